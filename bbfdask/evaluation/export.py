"""Score files in the forms that other toolkits read."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import sided, without_suffix
from bbfdask.corpus.lists.bosaris import write_bosaris
from bbfdask.corpus.lists.columns import SCORES, Columns
from bbfdask.corpus.lists.trial_files import read_trials
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.lists.writing import write_columns, write_scores
from bbfdask.corpus.streams import is_written_in_place
from bbfdask.errors import InputError
from bbfdask.evaluation.costs import operating_point
from bbfdask.files import File, refuse_overwriting

FORMATS = ("kaldi", "voxceleb", "nist", "sre10", "bosaris")


def _split_sides(trials: Trials, names: pd.Index) -> list[pd.Categorical]:
    """The segment and the side of each trial, from `names` of the tests that end in a separator and a letter."""
    return [pd.Categorical(part)[trials.test.codes] for part in (names.str[:-2], names.str[-1].str.lower())]


def _segments_and_sides(trials: Trials) -> list[pd.Categorical]:
    """NIST keeps the side in a column of its own. If any id names none, all tests are whole files, and side a."""
    if (loose := sided(trials.test.categories)).str.fullmatch(".+-[ab]").all() and loose.is_unique:
        return _split_sides(trials, loose)
    return [trials.test, pd.Categorical.from_codes(np.zeros(len(trials), np.int8), ["a"])]


def _nist_tests(trials: Trials) -> list[pd.Categorical]:
    """The segments and any sides. Since 2018 a segment's id keeps its extension, and since 2021 it has no side."""
    names = trials.test.categories
    is_nist_table = "segmentid" in trials.header.lower()
    is_bare = is_nist_table or not names.str.contains("/").any()
    if is_bare and names.str.fullmatch(".+:[abAB]").all():
        return _split_sides(trials, names)
    if is_nist_table or (is_bare and (without_suffix(pd.Series(names)) != names).all()):
        return [trials.test]
    return _segments_and_sides(trials)


def _within_0_and_1(scores: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The scores as VoxSRC requires them, with every order and tie kept; and a note if they had to change."""
    if scores.min() >= 0 and scores.max() <= 1:
        return scores, []
    distinct, positions = np.unique(scores, return_inverse=True)
    with np.errstate(all="ignore"):
        scaled = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    if np.isfinite(scaled).all() and (np.diff(scaled) > 0).all():
        return scaled[positions], ["Scaled the scores to lie within 0 and 1, as VoxSRC requires. Their order is kept."]
    # An infinite or far-off score would make the others equal.
    ranks = positions / max(len(distinct) - 1, 1)
    return ranks, ["Replaced the scores by their ranks, to lie within 0 and 1 as VoxSRC requires."]


def _check_options(out: Path, form: str, sex: str | None, task: str | None) -> None:
    if form not in FORMATS:
        raise InputError(f"There is no format {form!r}. Choose from: {', '.join(FORMATS)}.")
    if form != "sre10" and (sex is not None or task is not None):
        raise InputError(f"--sex and --task go only with --format sre10. Leave them out for {form}.")
    if form == "sre10" and (sex not in ("m", "f") or not (task is None or re.fullmatch(r"\w+-\w+", task))):
        raise InputError("The sre10 format needs --sex m or f, and a --task like core-core.")
    if form == "bosaris" and (is_written_in_place(out) or out.suffix == ".gz"):
        raise InputError(f"The bosaris format is HDF5, which needs a plain file, not {out}. Use a name like scores.h5.")


def export(
    scores: File,
    out: File,
    form: str,
    *,
    sex: str | None = None,
    task: str | None = None,
    columns: Sequence[str] | str = (),
) -> dict[str, Any]:
    """Write `scores` to `out` in one of the `FORMATS`, in the same order. Returns the number of `trials`, and `notes`.

    "nist" is the table of SRE 2018 and later. "sre10" is that year's submission, which needs the models' `sex`, is
    for the `task` core-core by default, and takes the scores as log-likelihood ratios for its decisions.
    """
    source, path = Path(scores), Path(out)
    _check_options(path, form, sex, task)
    if not is_written_in_place(path):
        refuse_overwriting(out, [scores])
    trials = read_trials(source, scores=True, columns=Columns.of(columns, {SCORES: [source]}))
    values, notes = trials.score, list[str]()
    assert values is not None
    if not trials.named:
        raise InputError(f"{scores} names no models and tests, so it cannot be exported.")
    if form == "kaldi":
        write_scores(path, trials, values)
    elif form == "voxceleb":
        if len(failed := np.flatnonzero(np.isnan(values))):
            raise InputError(f"VoxSRC takes no NaN. Give these trials of {scores} a score:{trials.describe(failed)}")
        values, notes = _within_0_and_1(values)
        write_columns(path, [values, trials.model, trials.test])
    elif form == "bosaris":
        write_bosaris(path, trials)
    elif form == "nist":
        tests = _nist_tests(trials)
        header = ["modelid", *["segmentid", "side"][: len(tests)], "LLR"]
        write_columns(path, [trials.model, *tests, values], delimiter="\t", header=header)
    else:
        decisions = pd.Categorical(np.where(values >= operating_point("sre10").threshold, "t", "f"))
        constants = [*(task or "core-core").split("-"), str(sex)]
        write_columns(path, [*constants, trials.model, *_segments_and_sides(trials), decisions, values])
    return {"trials": len(trials), "notes": [*trials.notes, *notes]}
