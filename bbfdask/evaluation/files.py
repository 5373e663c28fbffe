"""Evaluating, calibrating and fusing score files, from this toolkit or any other."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.lists.writing import write_columns, write_scores
from bbfdask.corpus.streams import is_written_in_place, shown_name
from bbfdask.errors import InputError
from bbfdask.evaluation.assessment import Scored, assess, shared_reason
from bbfdask.evaluation.calibration import train_calibration
from bbfdask.evaluation.costs import operating_points
from bbfdask.evaluation.inputs import Inputs
from bbfdask.evaluation.metrics import Roc
from bbfdask.files import File, optional_path, paths, refuse_overwriting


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
    if (rows < 0).all():
        is_swapped = (trials.find(replace(found, model=found.test, test=found.model)) >= 0).any()
        raise InputError(
            f"{found.path} has no score for any trial of {trials.path}. Do both name models and tests alike?"
            f"\n  {trials.path}, {trials.line_of(0)}\n  {found.path}, {found.line_of(0)}"
            + (found.swap_advice() if is_swapped else "")
        )
    faults = []
    if len(absent := np.flatnonzero(rows < 0)):
        faults.append(
            f"{len(absent):,} trial(s) of {trials.path} have no score in {found.path}:{trials.describe(absent)}"
        )
    if len(failed := rows[(rows >= 0) & np.isnan(found.score[rows])]):
        faults.append(f"{len(failed):,} score(s) in {found.path} are NaN:{found.describe(failed)}")
    if faults and not keep_missing:
        remedy = "Score them or delete them from the key; `evaluate --missing-as-rejected` counts them as rejected."
        raise InputError("\n".join([*faults, remedy]))
    return np.where(rows < 0, np.nan, found.score[rows])


def _reversal_notes(name: object, scores: np.ndarray, is_target: np.ndarray, remedy: str) -> list[str]:
    """A note if targets score lower than nontargets, by more than chance would explain."""
    scores, is_target = scores[np.isfinite(scores)], is_target[np.isfinite(scores)]
    n_fewer = min(np.count_nonzero(is_target), np.count_nonzero(~is_target))
    if not n_fewer or (eer := Roc.of(scores, is_target).eer()) < 0.5 + min(0.8 / np.sqrt(n_fewer), 0.25):
        return []
    return [
        f"The sign of {name} looks reversed: its targets score lower than its nontargets, as with distances or swapped "
        f"labels. The other way round, its EER is {1 - eer:.2%}. {remedy}"
    ]


def _system_names(given: Sequence[Path]) -> list[str]:
    if len(set(given)) < len(given):
        raise InputError(f"{max(given, key=given.count)} is given twice. Give each score file once.")
    names = [shown_name(path).name.removesuffix(".txt") for path in given]
    return names if len(set(names)) == len(names) else [str(path) for path in given]


def _check_breakdowns(by: Sequence[str], utterances: pd.DataFrame | None) -> None:
    for column in by:
        if utterances is None or column not in utterances.columns.drop(["start", "end"]):
            raise InputError(f"--by {column} needs a --manifest with that column.")
        if (utterances[column] == "").all():
            raise InputError(f"--by {column} needs a --manifest that gives it, but this one has no {column}.")


def evaluate(
    scores: File | Sequence[File],
    key: File | None = None,
    *,
    manifest: File | None = None,
    pattern: str | None = None,
    enroll: File | None = None,
    by: Sequence[str] | str = (),
    costs: Sequence[str] = (),
    llr: bool = False,
    condition: int | None = None,
    missing_as_rejected: bool = False,
    columns: Sequence[str] | str = (),
) -> dict[str, Any]:
    """The metrics of one or more score files, under `systems`, and comparisons between them.

    The first file's metrics also stand at the top level. `key` may be left out if the files have labels. `llr` says
    that the scores are natural-log likelihood ratios, calibrated on other speakers. Without `by`, the breakdown is by
    sex where that is known. `notes` say what was left out, and whether a system's sign looks reversed.
    """
    given, key_path, points = paths(scores), optional_path(key), operating_points(costs)
    inputs = Inputs(given, [key_path], manifest=manifest, pattern=pattern, enroll=enroll, columns=columns)
    names, by = _system_names(given), [by] if isinstance(by, str) else by
    _check_breakdowns(by, inputs.utterances)
    files = [inputs.scores(path) for path in given]
    trials = inputs.labelled(files[0], key_path).in_condition(condition)
    values = {
        name: scores_for(trials, each, keep_missing=missing_as_rejected)
        for name, each in zip(names, files, strict=True)
    }
    n_failed, n_scored = sum(int(np.isnan(each).sum()) for each in values.values()), len(files[0])
    del files
    for each in values.values():
        each[np.isnan(each)] = -np.inf
    if trials.label is None or not trials.measurable:
        raise InputError(f"{trials.path} needs both target and nontarget trials.")
    reason = "the scores are not declared to be log-likelihood ratios (--llr)"
    scored = Scored(inputs.sides(trials), values, values if llr else dict.fromkeys(values, reason))
    found = assess(scored, points, by=by or ("sex",))
    for name, each in values.items():
        if found["systems"][name]["eer"] > 0.5:
            inputs.notes += _reversal_notes(name, each, trials.label, "If they are distances, negate them.")
    counts = {
        "failed_trials": n_failed,
        "trials_not_in_key": max(n_scored - len(trials), 0),
        "unscored_in_key": len(trials.unscored or ()),
        "spoof_trials": trials.n_spoofs,
    }
    return found["systems"][names[0]] | found | counts | {"notes": inputs.notes}


def fuse(
    scores: File | Sequence[File],
    out: File,
    *,
    dev_scores: File | Sequence[File] = (),
    dev_key: File | None = None,
    key: File | None = None,
    manifest: File | None = None,
    pattern: str | None = None,
    prior: float = 0.5,
    columns: Sequence[str] | str = (),
) -> dict[str, Any]:
    """Write the log-likelihood ratios of the trials in `scores`, one file for each system, to `out`.

    The weights are learnt on `dev_scores`, in the same order, or else on the rows of `scores` that `dev_key` lists.
    Returns them, any `notes` and, given `key` or labelled scores, the metrics of the result.
    """
    given, dev_paths = paths(scores), paths(dev_scores)
    key_path, dev_key_path = optional_path(key), optional_path(dev_key)
    if not dev_paths and not dev_key:
        raise InputError("Calibration needs development trials: give --dev-key, --dev-scores or both.")
    if dev_paths and len(dev_paths) != len(given):
        raise InputError(f"Give one --dev-scores for each of the {len(given)} score files, in the same order.")
    if not is_written_in_place(Path(out)):
        refuse_overwriting(out, [*given, *dev_paths, dev_key, key, manifest])
    keys = [key_path, dev_key_path]
    inputs = Inputs([*given, *dev_paths], keys, manifest=manifest, pattern=pattern, columns=columns)
    files = [inputs.scores(path) for path in given]
    if manifest and not key and files[0].label is None:
        raise InputError("--manifest serves the metrics of the result, which need labels. Give --key, or leave it out.")
    dev_files = [inputs.scores(path) for path in dev_paths] or files
    dev = inputs.labelled(dev_files[0], dev_key_path, "--dev-key")
    assert dev.label is not None
    dev_values = np.column_stack([scores_for(dev, each) for each in dev_files])
    calibration = train_calibration(dev_values, dev.label, prior=prior)
    for each, values in zip(dev_files, dev_values.T, strict=True):
        inputs.notes += _reversal_notes(each.path, values, dev.label, "The weights allow for that.")
    for each in files[1:]:
        scores_for(each, files[0])  # a trial that only a later file has would vanish
    fused = replace(
        files[0],
        path=Path(out),
        score=calibration.apply(np.column_stack([scores_for(files[0], each) for each in files])),
    )
    assert fused.score is not None
    found: dict[str, Any] = calibration._asdict() | {"trials": len(fused), "metrics": None, "notes": inputs.notes}
    if key or fused.label is not None:
        trials = inputs.labelled(files[0], key_path)
        sides, values = inputs.sides(trials), scores_for(trials, fused)
        reason = shared_reason(sides, inputs.sides(dev))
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
