"""What a run's systems ask of the corpus, its lists and the user's other files."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from bbfdask.experiment.options import Options
from bbfdask.stages.system import System

PHRASE_PREFIX = "phrase-"


def needs_background(system: System) -> bool:
    return system.learns or system.norm != "none"


class Needs(NamedTuple):
    """Of some systems that are measured on the same lists.

    `files` are those that their settings name, besides vectors. The names of the lists that are made for them start
    with `prefix`.
    """

    audio: bool
    background: bool
    by_phrase: bool
    phones: bool
    files: list[Path]
    prefix: str

    @classmethod
    def of(cls, systems: Collection[System], options: Options, prefix: str = "") -> "Needs":
        named = {value for system in systems for _, value in system if isinstance(value, Path)}
        return cls(
            audio=not all(system.supplied for system in systems),
            background=any(map(needs_background, systems)),
            by_phrase=all(s.text_dependent for s in systems) if options.by_phrase is None else options.by_phrase,
            phones=any(system.reads_phones for system in systems),
            files=sorted(named - {system.supplied for system in systems}),
            prefix=prefix,
        )
