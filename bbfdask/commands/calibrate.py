"""Turning one system's score file into log-likelihood ratios."""

from collections.abc import Sequence
from typing import Any

from bbfdask.commands.fuse import fuse
from bbfdask.experiment.in_memory import taking_tables
from bbfdask.files import File


@taking_tables("scores", "dev_scores", "dev_key", "key", "manifest")
def calibrate(
    scores: File,
    out: File,
    *,
    dev_scores: File | None = None,
    dev_key: File | None = None,
    key: File | None = None,
    manifest: File | None = None,
    pattern: str | None = None,
    prior: float = 0.5,
    columns: Sequence[str] | str = (),
) -> dict[str, Any]:
    r"""Turn one system's scores into natural-log likelihood ratios, by logistic regression.

    Parameters
    ----------
    scores : path
        The score file.
    out : path
        The file to write the ratios to.
    dev_scores : path, optional
        The development scores. Without them, the calibration is learnt on the rows of `scores` that `dev_key` lists.
    dev_key, key, manifest, pattern, prior, columns
        As in `fuse`.

    Returns
    -------
    dict
        The one item of `weights` and the `offset`, the number of `trials` written, and `notes`. `metrics` are those of
        the result, or None without labels.

    Examples
    --------
    >>> import bbfdask, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     scores, key, out = (pathlib.Path(folder, name) for name in ("scores.txt", "dev.key", "llr.txt"))
    ...     _ = scores.write_text("ann a 11.0\nann b 9.0\nbob a 9.0\nbob b 11.0\ncy c 12.0\n")
    ...     _ = key.write_text("ann a target\nann b nontarget\nbob a nontarget\nbob b target\n")
    ...     calibration = bbfdask.calibrate(scores, out, dev_key=key)
    ...     model, test, llr = out.read_text().splitlines()[-1].split()
    >>> model, test, round(float(llr), 1)
    ('cy', 'c', 2.2)
    """
    return fuse(
        [scores],
        out,
        dev_scores=[dev_scores] if dev_scores else [],
        dev_key=dev_key,
        key=key,
        manifest=manifest,
        pattern=pattern,
        prior=prior,
        columns=columns,
    )
