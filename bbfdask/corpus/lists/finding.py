"""Finding the utterances that a list names, by their ids or by the paths of their files."""

# ruff: noqa: PTH113, PTH118, PTH120, PTH121  # a list may hold millions of paths, which are quicker as text
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import composed, is_among, locate, plain, without_suffix
from bbfdask.corpus.lists.trials import Trials

_SIDE = ":[abAB]$"


def _tails(paths: pd.Series, depth: int) -> pd.Series:
    """The last `depth` parts of each path, or all that it has."""
    return paths.str.replace(f"^.*/((?:[^/]*/){{{depth - 1}}}[^/]*)$", r"\1", regex=True)


def _lookup(wanted: pd.Series | list[str], keys: pd.Series) -> np.ndarray:
    """The label in `keys` of each wanted key that singles one out, or -1."""
    keys = keys[~keys.duplicated(keep=False)]
    return np.append(keys.index, -1)[pd.Index(keys).get_indexer(wanted)]


def _same_or_absent(listed: str, file: str, folder: Path) -> bool:
    """False if the list names a file that exists and is not the corpus's, such as a copy with noise added."""
    present = [path for path in (os.path.join(folder, listed), listed) if os.path.isfile(path)]
    return not present or not os.path.isfile(file) or any(os.path.samefile(path, file) for path in present)


def _by_path(ids: pd.Series, keys: pd.Series, folder: Path) -> np.ndarray:
    """For each of the paths in `ids`, the label of the one in `keys` that it stands for, or -1."""
    found = np.full(len(ids), -1)
    for start in (folder.absolute(), Path.cwd()):
        lost = found < 0
        found[lost] = _lookup([os.path.normpath(os.path.join(start, path)) for path in ids[lost].tolist()], keys)
    depths = ids.str.count("/") + 1
    for depth in depths[
        (found < 0) & (depths <= keys.str.count("/").max())
    ].unique():  # relative to some folder above the files
        lost = (found < 0) & (depths == depth).to_numpy()
        found[lost] = _lookup(ids[lost], _tails(keys, depth))
    inner = keys.str.removeprefix(os.path.commonpath([os.path.dirname(keys.min()), os.path.dirname(keys.max())]) + "/")
    moved, inner_depths = found < 0, inner.str.count("/") + 1
    for depth in sorted(inner_depths.unique(), reverse=True):  # from where the corpus used to lie
        lost = found < 0
        found[lost] = _lookup(_tails(ids[lost], depth), inner[inner_depths == depth])
    # Two such paths that end alike are two files, of which the corpus has only one.
    ends = pd.DataFrame({"found": found, "id": ids.to_numpy()})[moved].drop_duplicates()["found"]
    return np.where(moved & np.isin(found, ends[ends.duplicated()]), -1, found)


def _find_files(ids: pd.Index, utterances: pd.DataFrame, folder: Path) -> np.ndarray:
    """The row of the one utterance in the file, or in the side of it, that each id is the path of; or -1."""
    rows = utterances[["path", "channel"]].reset_index(drop=True).query("path != ''")
    found = np.full(len(ids), -1)
    if rows.empty:
        return found
    listed = pd.Series(ids.str.replace("\\", "/"), dtype="str")
    sides = listed.str.extract(f"({_SIDE})")[0].fillna("").str.lower()
    listed = listed.str.replace(_SIDE, "", regex=True)
    wanted, files = composed(listed).str.removeprefix("./"), rows["path"].map(os.path.abspath)
    files, channels = composed(files), ":" + rows["channel"].replace("", "A").str.lower()
    # A list may name the files of another encoding: .wav for .flac.
    for spelt, keys in ((wanted, files), (without_suffix(wanted), without_suffix(files))):
        for has_side, theirs in ((False, keys), (True, keys + channels)):
            if (lost := (found < 0) & ((sides != "") == has_side).to_numpy()).any():
                found[lost] = _by_path((spelt + sides)[lost], theirs, folder)
    paths = utterances["path"].to_numpy()[found]
    agrees = [_same_or_absent(name, path, folder) for name, path in zip(listed.tolist(), paths, strict=True)]
    return np.where(agrees, found, -1)


def spelt_as_corpus(ids: pd.Index, corpus: pd.DataFrame | pd.Index, source: Path) -> pd.Index:
    """Return the `ids` of the list `source`, with each path of a file of `corpus` turned into its utterance's id.

    Whatever `locate` finds among the corpus's ids stays as it is, and so does whatever is not found at all.
    """
    if isinstance(corpus, pd.Index) or not len(lost := np.flatnonzero(locate(ids, corpus.index) < 0)):
        return ids
    rows = _find_files(ids[lost], corpus, source.parent)
    return _with_replaced(ids, lost[rows >= 0], corpus.index[rows[rows >= 0]])


def _with_replaced(ids: pd.Index, places: np.ndarray, replacements: pd.Index) -> pd.Index:
    if ids[places].equals(replacements):
        return ids
    names = ids.to_numpy(object, copy=True)
    names[places] = replacements
    return pd.Index(names, dtype="str")


def _renamed(column: pd.Categorical, names: pd.Index) -> pd.Categorical:
    codes, distinct = names.factorize()
    return pd.Categorical.from_codes(codes[column.codes], distinct)


def match_files(trials: Trials, utterances: pd.DataFrame, *, enrolled: bool) -> Trials:
    """`trials` with the corpus's ids in place of paths. Models are files too, unless a list has `enrolled` them."""
    models, tests = trials.model.categories, spelt_as_corpus(trials.test.categories, utterances, trials.path)
    if not enrolled:
        is_path = (models.str.contains("/") | (plain(models) != models)) & ~is_among(models, utterances["speaker"])
        models = _with_replaced(models, is_path, spelt_as_corpus(models[is_path], utterances, trials.path))
    if models.equals(trials.model.categories) and tests.equals(trials.test.categories):
        return trials
    return replace(
        trials, model=_renamed(trials.model, models), test=_renamed(trials.test, tests), written=trials.as_written
    )
