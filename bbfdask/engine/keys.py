"""The keys under which results are stored. Each is made of all that its result depends on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bbfdask.code import code_of
from bbfdask.corpus.audio.clips import Clip
from bbfdask.keys import digest
from bbfdask.stages.data import Utterance
from bbfdask.stages.kinds import Fit, Resource, Stage, Stepwise


def distinct(clips: Sequence[Clip]) -> Sequence[Clip]:
    """Return `clips` without repeats, in an order that depends on their audio alone."""
    if len(clips) == 1:
        return clips
    by_content = {clip.content: clip for clip in clips}
    return [by_content[content] for content in sorted(by_content)]


@dataclass(frozen=True, slots=True)
class ModelSpec:
    """A speaker model that is wanted. `own` are the background speakers who are the same person.

    One that no list names has an empty `name`.
    """

    name: str
    clips: tuple[Clip, ...]
    own: tuple[int, ...] = ()
    key: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", digest([clip.content for clip in self.ordered], sorted(self.own)))

    @property
    def ordered(self) -> Sequence[Clip]:
        """The clips as the model is trained on them."""
        return distinct(self.clips)

    @property
    def narrowband(self) -> bool:
        return any(clip.narrowband for clip in self.clips)

    @property
    def seconds(self) -> float:
        return sum(clip.seconds for clip in self.clips)


def in_training_order(background: Iterable[Utterance]) -> list[Utterance]:
    """Return `background` in the order in which fits take it."""
    return sorted(background, key=lambda utterance: (utterance.speaker, utterance.content))


class StageKeys:
    """The keys of stages whose fits learn from `background`.

    A fit that is made again may differ, as on another kind of processor, and must not meet what came of the old one.
    So where `is_lost` says that the fit of some key was made and is gone, it gets another, as all that reads it does.
    The `given` stages have their keys already.
    """

    def __init__(
        self,
        background: Mapping[Utterance, Clip],
        is_lost: Callable[[Fit, str], bool],
        given: Mapping[Resource, str] | None = None,
    ) -> None:
        self.clips, self.utterances, self._is_lost = background, in_training_order(background), is_lost
        self.n_speakers = len({utterance.speaker for utterance in background})
        self._keys = dict[Stage, str]((given or {}).items())

    def of(self, stage: Stage) -> str:
        """Return the key of the stage's folder. A `Stepwise` model shares that with its longer selves."""
        if stage not in self._keys:
            fields = {name: self._keyed(value) for name, value in stage.keyed_fields().items()}
            learnt_on = stage.select(self.utterances) if isinstance(stage, Fit) else None
            key = digest(stage.name, stage.version, fields, learnt_on)
            if code := code_of(type(stage)):
                key = digest(key, code.key)
            while isinstance(stage, Fit) and self._is_lost(stage, key):
                key = digest(key, "made again")
            self._keys[stage] = key
        return self._keys[stage]

    def whole(self, stage: Stage) -> str:
        """Return a key that also tells a `Stepwise` model from a longer one."""
        return digest(self._keyed(stage))

    def _keyed(self, value: Any) -> Any:
        if isinstance(value, Stepwise):
            return [self.of(value), value.n_steps]
        return self.of(value) if isinstance(value, Stage) else value
