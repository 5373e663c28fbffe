"""The whole job on a small synthetic corpus."""

from pathlib import Path
from typing import Any

from bbfdask.commands.compare import compare
from bbfdask.commands.run import run
from bbfdask.corpus.synthetic import write_corpus
from bbfdask.files import File
from bbfdask.progress import Progress
from bbfdask.store.workspace import Workspace, explaining_disk_errors

NOTE = "These voices are synthetic. The figures show that the system runs, and say nothing about real speech."
_SPEAKER = "voice00"
_QUICKER = {"calibration_conditions": 20}  # bbf boosts a model in each, which would be most of the demo


def demo(out: File = "bbfdask-demo", **options: Any) -> dict[str, Any]:
    """Synthesize 48 voices, and run bbf-vector, bbf and their fusion on them, and compare two recordings with builtin.

    Parameters
    ----------
    out : path
        The workspace. The voices go in its folder synthetic.
    **options
        As for `run`.

    Returns
    -------
    dict
        What metrics.json holds, and under `comparison` the `recordings` of a pair and what `compare` says of them.

    Examples
    --------
    >>> metrics = bbfdask.demo("demo")  # doctest: +SKIP
    """
    root = Workspace.open(Path(out), create=True).root
    Progress(quiet=options.get("quiet", False)).say(f"Synthesizing voices in {root / 'synthetic'}. {NOTE}")
    with explaining_disk_errors(root):
        manifest = write_corpus(root / "synthetic", n_speakers=48)
    options.setdefault("systems", ["bbf-vector", "bbf"])
    if not options.get("config"):
        options["settings"] = _QUICKER | dict(options.get("settings") or {})
    metrics = run(manifest, out, note=NOTE, **options)
    pair = [str(Path(out, "synthetic", _SPEAKER, session, "0.flac")) for session in ("s0", "s1")]
    metrics["comparison"] = {"recordings": pair} | compare(*pair)
    return metrics
