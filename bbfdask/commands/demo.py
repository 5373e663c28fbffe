"""The whole job on a small synthetic corpus."""

from pathlib import Path
from typing import Any

from bbfdask.commands.run import run
from bbfdask.corpus.synthetic import write_corpus
from bbfdask.files import File
from bbfdask.progress import Progress
from bbfdask.store.workspace import Workspace, explaining_disk_errors

NOTE = "These voices are synthetic. The figures show that the system runs, and say nothing about real speech."


def demo(out: File = "bbfdask-demo", **options: Any) -> dict[str, Any]:
    """Synthesize 48 voices, and run bbf-vector, bbf and their fusion on them.

    Parameters
    ----------
    out : path
        The workspace. The voices go in its folder synthetic.
    **options
        As for `run`.

    Returns
    -------
    dict
        What metrics.json holds.

    Examples
    --------
    >>> metrics = bbfdask.demo("demo")  # doctest: +SKIP
    """
    root = Workspace.open(Path(out), create=True).root
    Progress(quiet=options.get("quiet", False)).say(f"Synthesizing voices in {root / 'synthetic'}. {NOTE}")
    with explaining_disk_errors(root):
        manifest = write_corpus(root / "synthetic", n_speakers=48)
    options.setdefault("systems", ["bbf-vector", "bbf"])
    return run(manifest, out, note=NOTE, **options)
