"""Measuring score files, from this toolkit or any other."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bbfdask.corpus.lists.sides import crossed
from bbfdask.corpus.streams import shown_name
from bbfdask.errors import InputError
from bbfdask.evaluation.assessment import Scored, assess
from bbfdask.evaluation.costs import operating_points
from bbfdask.evaluation.inputs import Inputs, scores_for
from bbfdask.experiment.in_memory import taking_tables
from bbfdask.files import File, optional_path, paths


def _system_names(files: Sequence[Path]) -> list[str]:
    """Name each system after its score file, or after the whole path if two files have one name."""
    if len(set(files)) < len(files):
        raise InputError(f"{max(files, key=files.count)} is given twice. Give each score file once.")
    names = [shown_name(path).name.removesuffix(".txt") for path in files]
    return names if len(set(names)) == len(names) else [str(path) for path in files]


def _check_breakdowns(by: Sequence[str], utterances: pd.DataFrame | None) -> None:
    for column in (column for each in by for column in crossed(each, () if utterances is None else utterances)):
        if utterances is None or column not in utterances.columns.drop(["start", "end"]):
            raise InputError(f"--by {column} needs a --manifest with that column.")
        if (utterances[column] == "").all():
            raise InputError(f"--by {column} needs a --manifest that gives it, but this one has no {column}.")


@taking_tables("scores", "key", "manifest", "enroll")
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
    r"""Measure one or more score files against a key, and compare them with each other.

    Parameters
    ----------
    scores : path or sequence of paths
        A score file for each system.
    key : path, optional
        The trials and their labels. It may be left out if the first score file has labels.
    manifest : path, optional
        The corpus, which gives the speakers, sessions and sexes. Its audio is not opened.
    pattern : str, optional
        How the corpus's file names give speakers, such as ``{phrase}_{speaker}_{take}``.
    enroll : path, optional
        The enrolment list, to count the targets that share a session with their model.
    by : str or sequence of str
        The manifest's columns to break the metrics down by. The default is the sex, where that is known.
    costs : sequence of str
        Operating points besides the standard ones, each as ``Ptarget:Cmiss:Cfa``.
    llr : bool
        Whether the scores are natural-log likelihood ratios, calibrated on other speakers. That adds Cllr and the
        actual costs.
    condition : int, optional
        The one common condition of a NIST key to keep.
    missing_as_rejected : bool
        Whether to count absent and NaN scores as rejections. Otherwise they are an error.
    columns : str or sequence of str
        The columns of a file whose layout is not known, as ``[FILE=]model,test,-,score``.

    Returns
    -------
    dict
        Each file's metrics under `systems`, and their `comparisons`. The first file's metrics also stand at the top
        level. `notes` say what was left out, and whether a system's sign looks reversed.

    Examples
    --------
    >>> import bbfdask, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     scores, key = Path(folder, "scores.txt"), Path(folder, "key.txt")
    ...     _ = scores.write_text("ann a 2.5\nann b 0.5\nbob a -1.5\nbob b 0.1\n")
    ...     _ = key.write_text("ann a target\nann b nontarget\nbob a nontarget\nbob b target\n")
    ...     metrics = bbfdask.evaluate(scores, key)
    >>> metrics["targets"], metrics["eer"], metrics["rocch_eer"]
    (2, 0.5, 0.25)
    """
    score_paths, key_path, points = paths(scores), optional_path(key), operating_points(costs)
    inputs = Inputs(score_paths, [key_path], manifest=manifest, pattern=pattern, enroll=enroll, columns=columns)
    names = _system_names(score_paths)
    by = [by] if isinstance(by, str) else by
    _check_breakdowns(by, inputs.utterances)

    files = [inputs.scores(path) for path in score_paths]
    trials, n_scored = inputs.labelled(files[0], key_path).in_condition(condition), len(files[0])
    by_system = {
        name: scores_for(trials, file, keep_missing=missing_as_rejected)
        for name, file in zip(names, files, strict=True)
    }
    del files  # their ids take more memory than all that follows
    if trials.label is None or not trials.measurable:
        raise InputError(f"{trials.path} needs both target and nontarget trials.")
    n_failed = 0
    for values in by_system.values():
        is_failed = np.isnan(values)
        n_failed += int(is_failed.sum())
        values[is_failed] = -np.inf

    not_llrs = dict.fromkeys(names, "the scores are not declared to be log-likelihood ratios (--llr)")
    scored = Scored(inputs.sides(trials), by_system, by_system if llr else not_llrs)
    metrics = assess(scored, points, by=by or ("sex",))
    for name, values in by_system.items():
        if metrics["systems"][name]["eer"] > 0.5:
            inputs.note_reversed_sign(name, values, trials.label, remedy="If they are distances, negate them.")
    counts = {
        "failed_trials": n_failed,
        "trials_not_in_key": max(n_scored - len(trials), 0),
        "unscored_in_key": len(trials.unscored or ()),
        "spoof_trials": trials.n_spoofs,
    }
    return metrics["systems"][names[0]] | metrics | counts | {"notes": inputs.notes}
