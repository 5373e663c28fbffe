"""Score files in the forms that other toolkits read."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import sided
from bbfdask.corpus.trial_files import read_trials
from bbfdask.corpus.trials import Trials
from bbfdask.corpus.writing import write_columns, write_scores
from bbfdask.errors import InputError
from bbfdask.evaluation.costs import operating_point
from bbfdask.files import File, refuse_overwriting, replacing

FORMATS = ("kaldi", "voxceleb", "nist", "sre10", "bosaris")
_MOST_CELLS = 2**29


def _segments_and_sides(trials: Trials) -> tuple[pd.Categorical, pd.Categorical]:
    """NIST keeps the side in a column of its own. If any id names none, all tests are whole files, and side a."""
    names = trials.test.categories
    if (loose := sided(names)).str.fullmatch(".+-[ab]").all() and loose.is_unique:
        return pd.Categorical(loose.str[:-2])[trials.test.codes], pd.Categorical(loose.str[-1])[trials.test.codes]
    return trials.test, pd.Categorical.from_codes(np.zeros(len(trials), np.int8), ["a"])


def _write_bosaris(path: Path, trials: Trials) -> None:
    import h5py

    shape = len(trials.model.categories), len(trials.test.categories)
    if shape[0] * shape[1] > _MOST_CELLS:
        raise InputError(
            f"BOSARIS stores a full matrix, and {shape[0]:,} by {shape[1]:,} is too large. Use --format kaldi."
        )
    scores, mask = np.zeros(shape), np.zeros(shape, np.int8)
    scores[trials.model.codes, trials.test.codes], mask[trials.model.codes, trials.test.codes] = trials.score, 1
    with replacing(path) as scratch, h5py.File(scratch, "w") as file:
        for name, side in (("row_ids", trials.model), ("column_ids", trials.test)):
            file[f"ID/{name}"] = np.array([each.encode() for each in side.categories])
        file["file_format"] = np.array([b"2.0"])
        file.create_dataset("scores", data=scores, compression="gzip")
        file.create_dataset("score_mask", data=mask, compression="gzip")


def export(scores: File, out: File, form: str, *, sex: str | None = None, task: str = "core-core") -> None:
    """Write `scores` to `out` in one of the `FORMATS`.

    "nist" is the table of SRE 2018 and later. "sre10" is that year's submission, which needs the models' `sex`, and
    takes the scores as log-likelihood ratios for its decisions.
    """
    if form not in FORMATS:
        raise InputError(f"There is no format {form!r}. Choose from: {', '.join(FORMATS)}.")
    refuse_overwriting(out, [scores])
    trials, path = read_trials(Path(scores), scores=True), Path(out)
    assert trials.score is not None
    if not trials.named:
        raise InputError(f"{scores} names no models and tests, so it cannot be exported.")
    if form == "kaldi":
        write_scores(path, trials, trials.score)
    elif form == "voxceleb":
        write_columns(path, [trials.score, trials.model, trials.test])
    elif form == "bosaris":
        _write_bosaris(path, trials)
    elif form == "nist":
        columns = [trials.model, *_segments_and_sides(trials), trials.score]
        write_columns(path, columns, delimiter="\t", header=["modelid", "segmentid", "side", "LLR"])
    else:
        if sex not in ("m", "f") or not re.fullmatch(r"\w+-\w+", task):
            raise InputError("The sre10 format needs --sex m or f, and a --task like core-core.")
        decisions = pd.Categorical(np.where(trials.score >= operating_point("sre10").threshold, "t", "f"))
        write_columns(
            path, [*task.split("-"), sex, trials.model, *_segments_and_sides(trials), decisions, trials.score]
        )
