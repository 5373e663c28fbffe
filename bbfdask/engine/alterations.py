"""Clips that are altered as they are read. To every stage they are recordings like any other."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.frontend.conditions import CALIBRATION, Condition
from bbfdask.frontend.decoy import decoy
from bbfdask.frontend.vad import marked
from bbfdask.frontend.waveform import Waveform, inside
from bbfdask.keys import number
from bbfdask.stages.features import Framed
from bbfdask.stages.kinds import Scorer, upstream

_DECOY_SECONDS = 20
_FAINT = 10 ** (-60 / 20)


def _as_speech(heard: Waveform, samples: np.ndarray) -> Waveform:
    """Wrap `samples` that were made of the speech in `heard`. Faint ones are labelled, or they might pass for hiss."""
    excerpt = heard.excerpt(samples, 0)
    return replace(excerpt, regions=((0.0, len(samples) / heard.rate),)) if samples.std() < _FAINT else excerpt


class InCondition(NamedTuple):
    """As if recorded in the calibration's condition `seed`. `kind` enters the clip's key, with a version."""

    seed: int
    kind: str = "condition-2"

    def __call__(self, waveform: Waveform, content: str) -> Waveform:
        take = np.random.default_rng(number(content))
        samples = Condition(self.seed, CALIBRATION).apply(np.concatenate(list(waveform.blocks())), waveform.rate, take)
        return replace(waveform, blocks=lambda: [samples])


class Decoy(NamedTuple):
    """With another voice. If it `keeps_pauses`, they follow it as they were."""

    keeps_pauses: bool
    kind: str = "decoy-1"

    @classmethod
    def against(cls, scorer: Scorer) -> "Decoy":
        """A system that finds speech by level alone hears the sounds in the pauses, so its decoys must have them."""
        return cls(any(isinstance(stage, Framed) and stage.vad == "energy" for stage in upstream(scorer.source)))

    def __call__(self, waveform: Waveform, content: str) -> Waveform:
        heard = marked(waveform)
        if not len(speech := heard.speech(_DECOY_SECONDS)):
            return heard.excerpt(speech, 0)
        samples = decoy(speech, waveform.rate)
        if self.keeps_pauses and waveform.regions is None and heard.regions:
            start = waveform.speech(_DECOY_SECONDS)
            is_speech = inside(heard.regions, np.arange(len(start)) / waveform.rate)
            # In the proportion that the start of the recording has.
            n_kept = len(samples) * int((~is_speech).sum()) // max(int(is_speech.sum()), waveform.rate // 2)
            samples = np.append(samples, np.resize(start[~is_speech], min(n_kept, len(start))))
        return _as_speech(heard, samples)


class WithoutPauses(NamedTuple):
    kind: str = "without-pauses-1"

    def __call__(self, waveform: Waveform, content: str) -> Waveform:
        heard = marked(waveform)
        return _as_speech(heard, heard.speech(_DECOY_SECONDS))


Alteration = InCondition | Decoy | WithoutPauses


def altered(clip: Clip, alteration: Alteration) -> Clip:
    return replace(clip, alterations=(*clip.alterations, alteration))
