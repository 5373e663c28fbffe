"""What a run's systems ask of the corpus, its lists and the user's other files."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from bbfdask.corpus.lists.design import LEAST_TO_LEARN
from bbfdask.experiment.options import Options
from bbfdask.experiment.pretrained import Pretrained
from bbfdask.stages.system import System

PHRASE_PREFIX = "phrase-"
_LEAST_TO_ADAPT = 10  # background speakers


def needs_background(system: System) -> bool:
    return system.learns or (system.norm != "none" and not isinstance(system, Pretrained))


def _least_background(systems: Mapping[str, System], dispensable: Collection[str]) -> int:
    learners = {
        name for name, system in systems.items() if needs_background(system) and not isinstance(system, Pretrained)
    }
    if learners - set(dispensable):
        return 0
    return LEAST_TO_LEARN if learners else _LEAST_TO_ADAPT


class Needs(NamedTuple):
    """Of some systems that are measured on the same lists.

    `files` are those that their settings name, besides vectors. The names of the lists that are made for them start
    with `prefix`. If fewer than `least_background` speakers can be spared, the run does without a background.
    """

    audio: bool
    background: bool
    least_background: int
    calibration: bool
    by_phrase: bool
    wrong_phrases: bool
    phones: bool
    transcripts: bool
    files: list[Path]
    prefix: str

    @classmethod
    def of(
        cls, by_name: Mapping[str, System], options: Options, prefix: str = "", dispensable: Collection[str] = ()
    ) -> "Needs":
        """The run may leave out the `dispensable` systems if it has no background for them."""
        systems = by_name.values()
        named = {value for system in systems for _, value in system if isinstance(value, Path)}
        return cls(
            audio=not all(system.supplied for system in systems),
            background=any(map(needs_background, systems)),
            least_background=_least_background(by_name, dispensable),
            calibration=not all(isinstance(s, Pretrained) and s.is_calibrated and not s.adapts for s in systems),
            by_phrase=all(s.text_dependent for s in systems) if options.by_phrase is None else options.by_phrase,
            wrong_phrases=any(system.rejects_wrong_phrases for system in systems),
            phones=any(system.reads_phones for system in systems),
            transcripts=any(system.reads_transcripts for system in systems),
            files=sorted(named - {system.supplied for system in systems}),
            prefix=prefix,
        )
