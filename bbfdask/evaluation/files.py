"""Evaluating, calibrating and fusing score files, from this toolkit or any other."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bbfdask.corpus.lists import read_enrolment, require_listed
from bbfdask.corpus.reading import read_corpus
from bbfdask.corpus.sides import Sides
from bbfdask.corpus.trial_files import read_key, read_trials
from bbfdask.corpus.trials import Trials
from bbfdask.corpus.writing import write_columns, write_scores
from bbfdask.errors import InputError
from bbfdask.evaluation.assessment import Scored, assess, shared_reason
from bbfdask.evaluation.calibration import train_calibration
from bbfdask.evaluation.costs import operating_points
from bbfdask.files import File, paths, refuse_overwriting


def scores_for(trials: Trials, found: Trials, *, keep_missing: bool = False) -> np.ndarray:
    """The score in `found` of each of `trials`. Unless `keep_missing`, an absent or NaN score is an error."""
    assert found.score is not None
    if found.named and trials.named:
        rows = trials.find(found)
    elif len(found) == len(trials) and found.label is not None and np.array_equal(found.label, trials.label):  # type: ignore[arg-type]
        rows = np.arange(len(trials))
    else:
        raise InputError(
            f"{found.path} and {trials.path} cannot be joined: one has no ids, and their labels do not line up."
        )
    faults = []
    if len(absent := np.flatnonzero(rows < 0)):
        faults.append(
            f"{len(absent):,} trial(s) of {trials.path} have no score in {found.path}:{trials.describe(absent)}"
        )
    if len(failed := rows[(rows >= 0) & np.isnan(found.score[rows])]):
        faults.append(f"{len(failed):,} score(s) in {found.path} are NaN:{found.describe(failed)}")
    if faults and (not keep_missing or len(absent) == len(trials)):
        remedy = "Score them or delete them from the key; `evaluate --missing-as-rejected` counts them as rejected."
        raise InputError("\n".join([*faults, remedy]))
    return np.where(rows < 0, np.nan, found.score[rows])


def _labelled(first: Trials, key: File | None, condition: int | None = None) -> Trials:
    if key is not None:
        return read_key(Path(key)).in_condition(condition)
    if first.label is None:
        raise InputError(f"{first.path} has no labels. Give its key.")
    return first.in_condition(condition)


def _sides(trials: Trials, utterances: pd.DataFrame | None, enroll: File | None = None) -> Sides:
    if utterances is None:
        if enroll:
            raise InputError("--enroll needs --manifest.")
        return Sides.of(trials)
    enrolment = read_enrolment(Path(enroll), utterances.index) if enroll else None
    require_listed(trials, utterances.index, enrolment)
    return Sides.of(trials, utterances, enrolment)


def _utterances(manifest: File | None, pattern: str | None = None) -> pd.DataFrame | None:
    # No audio is opened here, so a wav.scp's commands are never run.
    return read_corpus(Path(manifest), pattern=pattern, audio=False).utterances if manifest else None


def evaluate(
    scores: File | Sequence[File],
    key: File | None = None,
    *,
    manifest: File | None = None,
    pattern: str | None = None,
    enroll: File | None = None,
    by: Sequence[str] = ("sex",),
    costs: Sequence[str] = (),
    llr: bool = False,
    condition: int | None = None,
    missing_as_rejected: bool = False,
) -> dict[str, Any]:
    """The metrics of one or more score files, under `systems`, and comparisons between them.

    The first file's metrics also stand at the top level. `key` may be left out if the files have labels. `llr` says
    that the scores are natural-log likelihood ratios, calibrated on other speakers.
    """
    given, points, utterances = paths(scores), operating_points(costs), _utterances(manifest, pattern)
    columns = ["sex"] if utterances is None else utterances.columns.drop(["start", "end"])
    if strange := [column for column in by if column not in columns]:
        raise InputError(f"--by {strange[0]} needs a --manifest with that column.")
    files = [read_trials(path, scores=True) for path in given]
    trials = _labelled(files[0], key, condition)
    names = [path.name.removesuffix(".txt") for path in given]
    names = names if len(set(names)) == len(names) else [str(path) for path in given]
    values = {
        name: scores_for(trials, each, keep_missing=missing_as_rejected)
        for name, each in zip(names, files, strict=True)
    }
    n_failed, n_scored = sum(int(np.isnan(each).sum()) for each in values.values()), len(files[0])
    del files
    for each in values.values():
        each[np.isnan(each)] = -np.inf
    if not trials.measurable:
        raise InputError(f"{trials.path} needs both target and nontarget trials.")
    reason = "the scores are not declared to be log-likelihood ratios (--llr)"
    scored = Scored(_sides(trials, utterances, enroll), values, values if llr else dict.fromkeys(values, reason))
    found = assess(scored, points, by=by)
    counts = {
        "failed_trials": n_failed,
        "trials_not_in_key": max(n_scored - len(trials), 0),
        "unscored_in_key": len(trials.unscored or ()),
    }
    return found["systems"][names[0]] | found | counts


def fuse(
    scores: File | Sequence[File],
    out: File,
    *,
    dev_scores: File | Sequence[File] = (),
    dev_key: File | None = None,
    key: File | None = None,
    manifest: File | None = None,
    prior: float = 0.5,
) -> dict[str, Any]:
    """Write the log-likelihood ratios of the trials in `scores`, one file for each system, to `out`.

    The weights are learnt on `dev_scores`, in the same order, or else on the rows of `scores` that `dev_key` lists.
    Returns them and, given `key` or labelled scores, the metrics of the result.
    """
    given, dev_paths, utterances = paths(scores), paths(dev_scores), _utterances(manifest)
    if not dev_paths and not dev_key:
        raise InputError("Calibration needs development trials: give --dev-key, --dev-scores or both.")
    if dev_paths and len(dev_paths) != len(given):
        raise InputError(f"Give one --dev-scores for each of the {len(given)} score files, in the same order.")
    refuse_overwriting(out, [*given, *dev_paths, dev_key, key, manifest])
    files = [read_trials(path, scores=True) for path in given]
    dev_files = [read_trials(path, scores=True) for path in dev_paths] or files
    dev = _labelled(dev_files[0], dev_key)
    assert dev.label is not None
    calibration = train_calibration(
        np.column_stack([scores_for(dev, each) for each in dev_files]), dev.label, prior=prior
    )
    for each in files[1:]:
        scores_for(each, files[0])  # a trial that only a later file has would vanish
    fused = replace(
        files[0],
        path=Path(out),
        score=calibration.apply(np.column_stack([scores_for(files[0], each) for each in files])),
    )
    assert fused.score is not None
    found: dict[str, Any] = calibration._asdict() | {"trials": len(fused), "metrics": None}
    if key or fused.label is not None:
        trials = _labelled(fused, key)
        sides, values = _sides(trials, utterances), scores_for(trials, fused)
        reason = shared_reason(sides, _sides(dev, utterances))
        if {path.resolve() for path in given} & {path.resolve() for path in dev_paths or given} and not fused.named:
            reason = "this is the development list"
        if reason and len(files) > 1:
            found["not_measured"] = reason
        else:
            found["metrics"] = assess(Scored(sides, {"llr": values}, {"llr": reason or values}), operating_points())
    if fused.named:
        write_scores(Path(out), fused, fused.score)
    else:
        assert fused.label is not None
        write_columns(Path(out), [pd.Categorical(np.where(fused.label, "1", "-1")), fused.score])
    return found


def calibrate(scores: File, out: File, *, dev_scores: File | None = None, **options: Any) -> dict[str, Any]:
    """`fuse`, for one system."""
    return fuse([scores], out, dev_scores=[dev_scores] if dev_scores else [], **options)
