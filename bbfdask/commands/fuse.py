"""Combining the score files of several systems into one of log-likelihood ratios."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.lists.writing import write_columns, write_scores
from bbfdask.corpus.streams import is_written_in_place
from bbfdask.errors import InputError
from bbfdask.evaluation.assessment import Scored, assess, shared_reason
from bbfdask.evaluation.calibration import Calibration, train_calibration
from bbfdask.evaluation.costs import operating_points
from bbfdask.evaluation.inputs import Inputs, scores_for
from bbfdask.experiment.in_memory import taking_tables
from bbfdask.files import File, optional_path, paths, refuse_overwriting


def _score_matrix(trials: Trials, files: Sequence[Trials]) -> np.ndarray:
    """Return each file's scores for `trials`, as (n_trials, n_files)."""
    return np.column_stack([scores_for(trials, file) for file in files])


def _train(inputs: Inputs, dev: Trials, dev_files: Sequence[Trials], prior: float) -> Calibration:
    assert dev.label is not None
    scores = _score_matrix(dev, dev_files)
    calibration = train_calibration(scores, dev.label, prior=prior)
    for file, column in zip(dev_files, scores.T, strict=True):
        inputs.note_reversed_sign(str(file.path), column, dev.label, remedy="The weights allow for that.")
    return calibration


def _write(fused: Trials) -> None:
    """Write the ratios beside their ids or, if the input had none, beside their labels."""
    assert fused.score is not None
    if fused.named:
        write_scores(fused.path, fused, fused.score)
    else:
        assert fused.label is not None
        write_columns(fused.path, [pd.Categorical(np.where(fused.label, "1", "-1")), fused.score])


@taking_tables("scores", "dev_scores", "dev_key", "key", "manifest")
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
    r"""Combine several systems' scores into natural-log likelihood ratios, by logistic regression.

    Parameters
    ----------
    scores : path or sequence of paths
        A score file for each system. All must have the same trials.
    out : path
        The file to write the ratios to.
    dev_scores : path or sequence of paths
        Each system's development scores, in the same order. Without them, the weights are learnt on the rows of
        `scores` that `dev_key` lists.
    dev_key : path, optional
        The labels of the development trials, unless `dev_scores` has them.
    key : path, optional
        The labels of the trials to measure the result on.
    manifest : path, optional
        The corpus, which gives the metrics their speakers, sessions and sexes.
    pattern : str, optional
        How the corpus's file names give speakers, such as ``{phrase}_{speaker}_{take}``.
    prior : float
        The target prior that the ratios are best at.
    columns : str or sequence of str
        The columns of a file whose layout is not known, as ``[FILE=]model,test,-,score``.

    Returns
    -------
    dict
        The `weights` and the `offset`, the number of `trials` written, and `notes`. `metrics` are those of the result,
        or None without labels. They are also None if several systems were fused on speakers of the same list, and
        `not_measured` then says so.

    Examples
    --------
    >>> import bbfdask, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     good, deaf, key = (Path(folder, name) for name in ("good.txt", "deaf.txt", "dev.key"))
    ...     _ = good.write_text("ann a 2.5\nann b -0.5\nbob a -1.5\nbob b 1.5\ncy c 2.0\n")
    ...     _ = deaf.write_text("ann a 0.5\nann b 0.5\nbob a 0.5\nbob b 0.5\ncy c 0.5\n")
    ...     _ = key.write_text("ann a target\nann b nontarget\nbob a nontarget\nbob b target\n")
    ...     fusion = bbfdask.fuse([good, deaf], Path(folder, "fused.txt"), dev_key=key)
    >>> fusion["trials"], [weight > 0 for weight in fusion["weights"]]
    (5, [True, False])
    """
    score_paths, dev_paths = paths(scores), paths(dev_scores)
    key_path, dev_key_path = optional_path(key), optional_path(dev_key)
    if not dev_paths and not dev_key:
        raise InputError("Calibration needs development trials: give --dev-key, --dev-scores or both.")
    if dev_paths and len(dev_paths) != len(score_paths):
        raise InputError(f"Give one --dev-scores for each of the {len(score_paths)} score files, in the same order.")
    if not is_written_in_place(Path(out)):
        refuse_overwriting(out, [*score_paths, *dev_paths, dev_key, key, manifest])
    keys = [key_path, dev_key_path]
    inputs = Inputs([*score_paths, *dev_paths], keys, manifest=manifest, pattern=pattern, columns=columns)
    files = [inputs.scores(path) for path in score_paths]
    first = files[0]
    has_labels = bool(key) or first.label is not None
    if manifest and not has_labels:
        raise InputError("--manifest serves the metrics of the result, which need labels. Give --key, or leave it out.")

    dev_files = [inputs.scores(path) for path in dev_paths] or files
    dev = inputs.labelled(dev_files[0], dev_key_path, "--dev-key")
    calibration = _train(inputs, dev, dev_files, prior)
    for file in files[1:]:
        scores_for(file, first)  # refuses a trial that only a later file has, which would otherwise vanish
    fused = replace(first, path=Path(out), score=calibration.apply(_score_matrix(first, files)))

    result: dict[str, Any] = calibration._asdict() | {"trials": len(fused), "metrics": None, "notes": inputs.notes}
    if has_labels:
        trials = inputs.labelled(first, key_path)
        sides, llr = inputs.sides(trials), scores_for(trials, fused)
        overlap = shared_reason(sides, inputs.sides(dev))
        # Files without ids show no speakers, so only their paths can tell that they were trained on.
        trained_on = {path.resolve() for path in dev_paths or score_paths}
        if not fused.named and any(path.resolve() in trained_on for path in score_paths):
            overlap = "this is the development list"
        # One system's calibration keeps the order of its scores, so its EER is fair even then.
        if overlap and len(files) > 1:
            result["not_measured"] = overlap
        else:
            result["metrics"] = assess(Scored(sides, {"llr": llr}, {"llr": overlap or llr}), operating_points())
    _write(fused)
    return result
