"""Joining the ids of one list to those of another.

Lists hold up to millions of ids, so the lookups here stay in Arrow. Those of pandas make a Python string of each id.
"""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bbfdask.corpus.audio.containers import AUDIO_SUFFIXES

Texts = TypeVar("Texts", pd.Index, pd.Series)
_SUFFIX = rf"(?i)(?:\.(?:{'|'.join(AUDIO_SUFFIXES)}))+"


def as_arrow(texts: Iterable[str]) -> pa.ChunkedArray:
    """Return `texts` as an Arrow array, without a copy if pandas already keeps them in one."""
    if not isinstance(texts, pd.Index | pd.Series):
        texts = list(texts)
    return pa.chunked_array(pa.array(pd.array(texts, dtype="str", copy=False)), pa.large_string())


def release_spare_memory() -> None:
    """Hand back what Arrow has kept from lookups: hundreds of megabytes, after a million ids."""
    pa.default_memory_pool().release_unused()


def positions(ids: Iterable[str], known: Iterable[str]) -> np.ndarray:
    """Return the position at which each id first stands in `known`, exactly as it is spelt, or -1.

    >>> positions(["b", "z"], ["a", "b", "b"]).tolist()
    [1, -1]
    """
    found = pc.index_in(as_arrow(ids), value_set=as_arrow(known))
    return found.fill_null(-1).to_numpy().astype(np.intp)


def is_among(ids: Iterable[str], known: Iterable[str]) -> np.ndarray:
    """Return whether each id is in `known`, exactly as it is spelt."""
    return positions(ids, known) >= 0


def composed(texts: Texts) -> Texts:
    """Return `texts` in Unicode's composed form (NFC), so that an accent is spelt alike on every system."""
    is_ascii = pc.all(pc.string_is_ascii(as_arrow(texts))).as_py()
    return texts if is_ascii else texts.str.normalize("NFC")


def with_forward_slashes(paths: Texts) -> Texts:
    """Return `paths` with slashes in place of the backslashes of Windows. They are copied only if they have any."""
    return paths.str.replace("\\", "/") if paths.str.contains("\\", regex=False).any() else paths


def without_suffix(paths: pd.Series) -> pd.Series:
    """Return a Series of `paths` without their audio extensions. Other extensions stay.

    >>> without_suffix(pd.Series(["a.WAV.wav", "b.flac", "c.1"])).tolist()
    ['a', 'b', 'c.1']
    """
    return paths.str.replace(_SUFFIX + "$", "", regex=True)


def plain(ids: pd.Index) -> pd.Index:
    """Return `ids` without what varies between systems and copies: the Unicode form, slashes and audio extension.

    >>> plain(pd.Index(["./ann/1.wav", "call.sph:a"])).tolist()
    ['ann/1', 'call:a']
    """
    ids = with_forward_slashes(composed(ids)).str.removeprefix("./")
    n_dots = pc.count_substring(as_arrow(ids), ".").to_numpy()
    if not n_dots.any():
        return ids
    # Most lists have one extension throughout, and cutting it off is many times quicker than the pattern.
    extension = ids[0].rpartition(".")[2]
    if extension in AUDIO_SUFFIXES and (n_dots == 1).all() and ids.str.endswith(f".{extension}").all():
        return ids.str.removesuffix(f".{extension}")
    return ids.str.replace(_SUFFIX + "(:[ab])?$", r"\1", regex=True)


def sided(ids: pd.Index) -> pd.Index:
    """Return `ids` with NIST's names for one side of a call in one form, and all others as `plain` gives them.

    >>> list(sided(pd.Index(["data/phonecall/tel/taczw.sph:A", "sre10_phn/taczw-a", "taczw_A", "other/7"])))
    ['taczw-a', 'taczw-a', 'taczw-a', 'other/7']
    """
    ids = plain(ids)
    for side in "ab":
        ids = ids.str.replace(rf"^(?:.*/)?([^/]+)[-_:][{side}{side.upper()}]$", rf"\1-{side}", regex=True)
    return ids


def _without_first_side(ids: pd.Index) -> pd.Index:
    """Return `ids` without the side a, which NIST's lists give to a file of one channel."""
    return plain(ids).str.replace(":[aA]$", "", regex=True)


def _is_path(ids: pd.Index) -> np.ndarray:
    return ids.str.contains(r"[/\\]") & ~ids.str.contains(":[abAB]$")


def _sole_positions(ids: pd.Index, known: pd.Index) -> np.ndarray:
    """Return the `positions` of `ids`, with -1 also for an id that `known` has more than once."""
    numbers, distinct = known.factorize()
    if len(distinct) == len(known):
        return positions(ids, known)
    rows = np.flatnonzero(np.bincount(numbers)[numbers] == 1)
    return np.append(rows, -1)[positions(ids, known[rows])]


def locate(ids: pd.Index, known: pd.Index) -> np.ndarray:
    """Find ids among the known ones. One that is not there as written may match a single one by a looser spelling.

    Parameters
    ----------
    ids
        The ids to look for.
    known
        The ids to look among, each once.

    Returns
    -------
    ndarray of int (n_ids,)
        The position of each id in `known`, or -1.

    Examples
    --------
    >>> locate(pd.Index(["bob/1.wav", "ann/1", "eve/1"]), pd.Index(["ann/1", "bob/1"])).tolist()
    [1, 0, -1]
    """
    ids, known = ids.astype("str"), known.astype("str")
    found = positions(ids, known)
    for loosen in (plain, sided, _without_first_side):
        if not (lost := found < 0).any():
            break
        wanted, candidates = loosen(ids[lost]), loosen(known)
        guess = positions(wanted, known) if candidates.equals(known) else _sole_positions(wanted, candidates)
        if loosen is sided and len(known):  # two plain paths in different folders are different files
            guess = np.where(_is_path(ids[lost]) & _is_path(known[guess]), -1, guess)
        found[lost] = guess
    return found
