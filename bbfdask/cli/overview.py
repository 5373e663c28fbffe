"""The list of commands in `bbfdask --help`, under a heading for each job."""

from typing import Any

from typer.core import TyperGroup

JOBS = {
    "Recognize people": ["compare", "init", "enroll", "verify", "identify", "speakers", "remove"],
    "Run experiments": ["demo", "check", "run", "sweep", "status", "clean", "settings"],
    "Work through many recordings": ["search", "group", "audit"],
    "Look into trained systems, and share them": ["inspect", "embed", "pack", "export-onnx"],
    "Work on score files": ["evaluate", "calibrate", "fuse", "export"],
}


class ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(80)) for name in names])
