"""Joining the ids of one list to those of another."""

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.containers import AUDIO_SUFFIXES

_SUFFIX = rf"(?i)(?:\.(?:{'|'.join(AUDIO_SUFFIXES)}))+"


def without_suffix(paths: pd.Series) -> pd.Series:
    return paths.str.replace(_SUFFIX + "$", "", regex=True)


def plain(ids: pd.Index) -> pd.Index:
    """Without what varies between systems and copies: the Unicode form, the slashes and the audio extension."""
    ids = ids.str.normalize("NFC").str.replace("\\", "/").str.removeprefix("./")
    return ids.str.replace(_SUFFIX + "(:[ab])?$", r"\1", regex=True)


def sided(ids: pd.Index) -> pd.Index:
    """NIST's names for one side of a call, in one form. Other ids stay as they are.

    >>> list(sided(pd.Index(["data/phonecall/tel/taczw.sph:A", "sre10_phn/taczw-a", "taczw_A", "other/7"])))
    ['taczw-a', 'taczw-a', 'taczw-a', 'other/7']
    """
    ids = plain(ids)
    for side in "ab":
        ids = ids.str.replace(rf"^(?:.*/)?([^/]+)[-_:][{side}{side.upper()}]$", rf"\1-{side}", regex=True)
    return ids


def _first_side(ids: pd.Index) -> pd.Index:
    """NIST lists give a file of one channel the side a."""
    return plain(ids).str.replace(":[aA]$", "", regex=True)


def _is_path(ids: pd.Index) -> np.ndarray:
    return ids.str.contains(r"[/\\]") & ~ids.str.contains(":[abAB]$")


def locate(ids: pd.Index, known: pd.Index) -> np.ndarray:
    """The position of each id among the distinct `known` ids, or -1.

    An id that is not there as written is matched by a looser spelling, provided that singles out one known id.
    """
    ids, known = ids.astype("str"), known.astype("str")
    found = known.get_indexer(ids)
    for loosen in (plain, sided, _first_side):
        if not (lost := found < 0).any():
            break
        positions = pd.Series(range(len(known)), loosen(known))
        positions = positions[~positions.index.duplicated(keep=False)]
        guess = positions.reindex(loosen(ids[lost]), fill_value=-1).to_numpy()
        if loosen is sided and len(known):  # two plain paths in different folders are different files
            guess = np.where(_is_path(ids[lost]) & _is_path(known[guess]), -1, guess)
        found[lost] = guess
    return found
