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
    """Return the last `depth` parts of each path, or all that it has."""
    return paths.str.replace(f"^.*/((?:[^/]*/){{{depth - 1}}}[^/]*)$", r"\1", regex=True)


def _lookup(wanted: pd.Series | list[str], keys: pd.Series) -> np.ndarray:
    """Return the index label of each wanted value in `keys`, or -1 if `keys` has it never or several times."""
    keys = keys[~keys.duplicated(keep=False)]
    return np.append(keys.index, -1)[pd.Index(keys).get_indexer(wanted)]


def _same_or_absent(listed: str, file: str, folder: Path) -> bool:
    """Return False if the list names a file that exists and is not the corpus's, such as a copy with noise added."""
    present = [path for path in (os.path.join(folder, listed), listed) if os.path.isfile(path)]
    return not present or not os.path.isfile(file) or any(os.path.samefile(path, file) for path in present)


def _by_path(listed: pd.Series, files: pd.Series, folder: Path) -> np.ndarray:
    """Return for each `listed` path the index label of the one among the absolute `files` that it means, or -1."""
    found = np.full(len(listed), -1)
    # A path may start at the list's folder, or where the user stands.
    for start in (folder.absolute(), Path.cwd()):
        lost = found < 0
        found[lost] = _lookup([os.path.normpath(os.path.join(start, path)) for path in listed[lost].tolist()], files)
    # Or it may start at some folder above the files.
    depths = listed.str.count("/") + 1
    for depth in depths[(found < 0) & (depths <= files.str.count("/").max())].unique():
        lost = (found < 0) & (depths == depth).to_numpy()
        found[lost] = _lookup(listed[lost], _tails(files, depth))
    # Or it may say where the corpus used to lie, so that only the part inside the corpus's folder agrees.
    root = os.path.commonpath([os.path.dirname(files.min()), os.path.dirname(files.max())])
    inner = files.str.removeprefix(root + "/")
    was_moved, inner_depths = found < 0, inner.str.count("/") + 1
    for depth in sorted(inner_depths.unique(), reverse=True):
        lost = found < 0
        found[lost] = _lookup(_tails(listed[lost], depth), inner[inner_depths == depth])
    # Two such paths that end alike are two files, of which the corpus has only one.
    matches = pd.DataFrame({"found": found, "path": listed.to_numpy()})[was_moved].drop_duplicates()["found"]
    return np.where(was_moved & np.isin(found, matches[matches.duplicated()]), -1, found)


def _find_files(ids: pd.Index, utterances: pd.DataFrame, folder: Path) -> np.ndarray:
    """Return the row of the one utterance in the file, or the side of it, that each id is the path of; or -1."""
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
    """Return `column` with `names` in place of its categories. Those that get the same name become one."""
    codes, distinct = names.factorize()
    return pd.Categorical.from_codes(codes[column.codes], distinct)


def match_files(trials: Trials, utterances: pd.DataFrame, *, enrolled: bool) -> Trials:
    """Turn the paths that a trial list gives into the corpus's ids.

    Parameters
    ----------
    trials
        The list as it was read.
    utterances
        The corpus's table.
    enrolled
        Whether an enrolment list defines the models. If not, they may be paths too.

    Returns
    -------
    Trials
        The same rows. If any name has changed, the list's own spelling is kept in `written`.
    """
    models, tests = trials.model.categories, spelt_as_corpus(trials.test.categories, utterances, trials.path)
    if not enrolled:
        is_path = (models.str.contains("/") | (plain(models) != models)) & ~is_among(models, utterances["speaker"])
        models = _with_replaced(models, is_path, spelt_as_corpus(models[is_path], utterances, trials.path))
    if models.equals(trials.model.categories) and tests.equals(trials.test.categories):
        return trials
    return replace(
        trials, model=_renamed(trials.model, models), test=_renamed(trials.test, tests), written=trials.as_written
    )
