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
from bbfdask.experiment.in_memory import taking_tables
from bbfdask.files import File, refuse_overwriting

FORMATS = ("kaldi", "voxceleb", "nist", "sre10", "bosaris")


def _split_sides(trials: Trials, names: pd.Index) -> dict[str, pd.Categorical]:
    """Return each trial's segment and side, given the tests' `names`, which end in a separator and the side."""
    segments, sides = pd.Categorical(names.str[:-2]), pd.Categorical(names.str[-1].str.lower())
    return {"segmentid": segments[trials.test.codes], "side": sides[trials.test.codes]}


def _segments_and_sides(trials: Trials) -> dict[str, pd.Categorical]:
    """Return each trial's segment and side. If any id names no side, all tests are whole files, on side a."""
    names = sided(trials.test.categories)
    if names.str.fullmatch(".+-[ab]").all() and names.is_unique:
        return _split_sides(trials, names)
    return {"segmentid": trials.test, "side": pd.Categorical.from_codes(np.zeros(len(trials), np.int8), ["a"])}


def _nist_tests(trials: Trials) -> dict[str, pd.Categorical]:
    """Return NIST's columns for the tests. Since 2018 an id keeps its extension, and since 2021 it has no side."""
    names = trials.test.categories
    is_nist_table = "segmentid" in trials.header.lower()
    is_bare = is_nist_table or not names.str.contains("/").any()
    if is_bare and names.str.fullmatch(".+:[abAB]").all():
        return _split_sides(trials, names)
    if is_nist_table or (is_bare and (without_suffix(pd.Series(names)) != names).all()):
        return {"segmentid": trials.test}
    return _segments_and_sides(trials)


def _within_0_and_1(scores: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return the scores as VoxSRC requires them, with order and ties kept, and a note if they had to change."""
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


@taking_tables("scores")
def export(
    scores: File,
    out: File,
    form: str,
    *,
    sex: str | None = None,
    task: str | None = None,
    columns: Sequence[str] | str = (),
) -> dict[str, Any]:
    r"""Write a score file in the form that another toolkit reads, with its trials in the same order.

    Parameters
    ----------
    scores : path
        The score file.
    out : path
        The file to write.
    form : {"kaldi", "voxceleb", "nist", "sre10", "bosaris"}
        "nist" is the table of SRE 2018 and later. "sre10" is that year's submission, whose decisions take the scores
        as log-likelihood ratios. "voxceleb" brings the scores within 0 and 1.
    sex : {"m", "f"}, optional
        The models' sex, which "sre10" needs.
    task : str, optional
        The task for "sre10", as TRAIN-TEST. The default is core-core.
    columns : str or sequence of str
        The score file's columns if its layout is not known, such as ``model,test,-,score``.

    Returns
    -------
    dict
        The number of `trials` written, and `notes` on how the file was read or its scores were changed.

    Examples
    --------
    >>> import bbfdask, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     scores, out = Path(folder, "scores.txt"), Path(folder, "submission.txt")
    ...     _ = scores.write_text("ann a.wav 2.5\nann b.wav 0.5\nbob a.wav -1.5\n")
    ...     _ = bbfdask.export(scores, out, "voxceleb")
    ...     print(out.read_text(), end="")
    1.0 ann a.wav
    0.5 ann b.wav
    0.0 bob a.wav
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
        write_columns(path, [trials.model, *tests.values(), values], delimiter="\t", header=["modelid", *tests, "LLR"])
    else:
        decisions = pd.Categorical(np.where(values >= operating_point("sre10").threshold, "t", "f"))
        constants = [*(task or "core-core").split("-"), str(sex)]
        write_columns(path, [*constants, trials.model, *_segments_and_sides(trials).values(), decisions, values])
    return {"trials": len(trials), "notes": [*trials.notes, *notes]}
