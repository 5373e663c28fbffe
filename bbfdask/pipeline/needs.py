"""What a run's systems ask of the corpus and of the user's other files."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from bbfdask.pipeline.settings import Options
from bbfdask.systems.base import System


class Needs(NamedTuple):
    audio: bool
    background: bool
    by_phrase: bool
    phones: bool
    vectors: list[Path]
    files: list[Path]
    prefix: str = ""  # of the made lists' names, where a run has a second set of them

    @classmethod
    def of(cls, systems: Collection[System], options: Options) -> "Needs":
        vectors = {system.supplied for system in systems if system.supplied}
        return cls(
            audio=not all(system.supplied for system in systems),
            background=any(system.learns or system.norm != "none" for system in systems),
            by_phrase=any(s.text_dependent for s in systems) if options.by_phrase is None else options.by_phrase,
            phones=any(system.reads_phones for system in systems),
            vectors=sorted(vectors),
            files=sorted({value for system in systems for _, value in system if isinstance(value, Path)} - vectors),
        )
