"""Text-dependent verification, with a hidden Markov model of each phrase that is adapted to the speaker."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.keys import digest
from bbfdask.matrices import Matrices, offsets_of
from bbfdask.models import Arrays, hmm
from bbfdask.models.passes import Pass, Sums
from bbfdask.stages.data import Background, Enrolment, TrialBlock, Utterance
from bbfdask.stages.kinds import Fitted, InPasses, PerModel, Scorer
from bbfdask.stages.system import Context, System, changed
from bbfdask.stages.ubm import Ubm, UbmSettings
from bbfdask.stages.workload import FitCost, Workload

_MOST_PHRASES, _LEAST_SPEAKERS = 100, 2
_ITERATIONS = 4
_PHRASE_RELEVANCE = 16
_USUAL_STATES = 20


def _shared(phrases: Sequence[Sequence[Utterance]]) -> dict[str, int]:
    """Number the `phrases` that the most speakers say, and return the number of each of their utterances' contents."""
    n_speakers = [len({each.speaker for each in utterances}) for utterances in phrases]
    chosen = sorted(range(len(phrases)), key=lambda i: -n_speakers[i])[:_MOST_PHRASES]
    return {each.content: i for i in chosen if n_speakers[i] >= _LEAST_SPEAKERS for each in phrases[i]}


@dataclass(frozen=True)
class PhraseModels(InPasses):
    """A model of each phrase that several background speakers say, as `Matrices` of `rows` and `offsets`.

    `phrases` has the number of each utterance's phrase, by its content, and `phrases_key` stands for it.
    """

    name = "phrases"

    ubm: Ubm
    phrases: Mapping[str, int] = field(compare=False, metadata={"keyed": False})
    phrases_key: str
    frames_a_state: float

    @property
    def learns(self) -> bool:
        return bool(self.phrases)

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        return [each for each in background if each.content in self.phrases]

    def start(self, data: Background, fitted: Fitted) -> Arrays:
        names, phrase = np.unique([self.phrases[each.content] for each in data.utterances], return_inverse=True)
        sizes = [hmm.count_states(np.median(data.sizes[phrase == i]), self.frames_a_state) for i in range(len(names))]
        return {"names": names, "rows": hmm.unadapted(fitted[self.ubm], sum(sizes)), "offsets": offsets_of(sizes)}

    def passes(self, fitted: Fitted) -> list[Pass[Background]]:
        def align(state: Arrays, data: Background, evenly: bool) -> Sums:
            models = Matrices(state["rows"], state["offsets"])
            found = Matrices(np.zeros_like(models.rows), models.offsets)
            for utterance, features in data:
                if len(features):
                    i = int(np.searchsorted(state["names"], self.phrases[utterance.content]))
                    found[i][:] += hmm.statistics(models[i], hmm.Frames.of(features, fitted[self.ubm]), evenly=evenly)
            return {"statistics": found.rows}

        def adapt(state: Arrays, sums: Sums) -> Arrays:
            prior = hmm.unadapted(fitted[self.ubm], len(state["rows"]))
            return state | {"rows": hmm.adapted(prior, sums["statistics"], self.ubm.n_gaussians, _PHRASE_RELEVANCE)}

        return [Pass(partial(align, evenly=not i), adapt) for i in range(_ITERATIONS if self.learns else 0)]

    def cost(self, given: Workload) -> FitCost:
        return FitCost(_ITERATIONS * given.n_frames * _USUAL_STATES * self.ubm.frame_seconds)


@dataclass(frozen=True)
class AdaptPhrase(PerModel):
    """Makes a speaker model: the rows of the speaker's states, then as many of the phrase's background model.

    The phrase is told by its sound. If none of the background's fits better than the UBM, the enrolment shows it.
    """

    name = "adapt-phrase"
    dims = ("state", "weights_offsets")

    ubm: Ubm
    phrases: PhraseModels
    relevance: float

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        ubm, known = fitted[self.ubm], fitted[self.phrases]
        utterances = [hmm.Frames.of(features, ubm) for features in enrolment.data]
        candidates = [hmm.unadapted(ubm, 1), *Matrices(known["rows"], known["offsets"])]
        best = np.argmax([sum(hmm.log_likelihood(model, each) for each in utterances) for model in candidates])
        phrase = candidates[best] if best else hmm.of_a_new_phrase(ubm, utterances, self.phrases.frames_a_state)
        return np.vstack([hmm.of_a_speaker(phrase, utterances, self.relevance), phrase])

    def nbytes(self, seconds: float) -> float:
        return 4 * _USUAL_STATES * self.ubm.n_parameters

    def work(self, seconds: float, n_background_speakers: int) -> float:
        return 15 * self.source.n_frames(seconds) * _USUAL_STATES * self.ubm.frame_seconds


@dataclass(frozen=True)
class Viterbi(Scorer):
    """Scores a test by its mean log-likelihood ratio along the best paths.

    The speaker's model is set against the likelier of the phrase's background model, which stands for another voice,
    and the UBM, which stands for other words.
    """

    name = "viterbi"

    ubm: Ubm

    def score(self, models: Matrices, tests: TrialBlock, fitted: Fitted) -> Iterator[np.ndarray]:
        for features, chosen in tests:
            frames, ratios = hmm.Frames.of(features, fitted[self.ubm]), []
            any_words = hmm.log_likelihood(hmm.unadapted(fitted[self.ubm], 1), frames)
            for i in chosen:
                speaker, any_voice = (hmm.log_likelihood(half, frames) for half in np.split(models[i], 2))
                ratios.append(speaker - max(any_voice, any_words))
            yield np.array(ratios) / frames.n_frames

    def trial_seconds(self, test_seconds: np.ndarray) -> np.ndarray:
        return 1e-4 + 2 * self.source.n_frames(1) * test_seconds * _USUAL_STATES * self.ubm.frame_seconds


class Hmm(System, UbmSettings):
    """Accepts only the right speaker who says the right phrase."""

    text_dependent = rejects_wrong_phrases = True
    min_enrolment_seconds = min_test_seconds = 0.1
    max_seconds = 30

    n_gaussians: Auto[int] = changed(UbmSettings, "n_gaussians", 32)
    state_ms: float = Field(50, ge=10, description="A phrase has a state for about so much speech, and 60 at most.")
    relevance: float = Field(8, gt=0, description="The frames that move a mean half way.")

    def recipe(self, context: Context) -> Scorer:
        frames = (ubm := self.ubm(context)).source
        shared = _shared(context.phrases)
        phrases = PhraseModels(frames, ubm, shared, digest(shared), self.state_ms / self.shift_ms)
        return Viterbi(frames, AdaptPhrase(frames, ubm, phrases, self.relevance), ubm)
