"""What systems will want of the audio, said early so that one decoding of a clip serves them all.

This only saves time. Whatever it overlooks is planned when it is needed.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.alterations import Decoy, altered
from bbfdask.engine.keys import ModelSpec
from bbfdask.engine.planner import Planner, by_maker
from bbfdask.engine.reading import Lacking
from bbfdask.experiment.describing import background_sample
from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.pretrained import Pretrained
from bbfdask.stages.bank import BACK_END_UTTERANCES
from bbfdask.stages.describing import Describe, FindSpeech
from bbfdask.stages.kinds import Fit, PerUtterance, resources
from bbfdask.stages.system import System


def comes_calibrated(system: System) -> bool:
    return isinstance(system, Pretrained) and system.is_calibrated


def wants_decoys(system: System, rate: int, *, has_conditions: bool) -> bool:
    """Say whether a calibration looks at each test's decoy: one that the run learns, or one that `system` came with."""
    earlier = system.at(rate).calibrated if isinstance(system, Pretrained) else None
    return has_conditions or bool(earlier and earlier.judge.sees_conditions)


def survey_lacking(planner: Planner, systems: Collection[System], heard: Experiment) -> Iterator[Lacking]:
    """Yield all that `systems`, and their calibrations, are known to want of the audio as it was recorded."""
    has_dev, rate = heard.protocol.dev_trials is not None, heard.rate
    has_conditions = has_dev and heard.options.calibration_conditions != 0
    for system in systems:
        listener, decoys = Listener(planner, system, heard), wants_decoys(system, rate, has_conditions=has_conditions)
        yield from listener.for_trials(heard.specs.values(), heard.tests, decoys=decoys)
        yield from listener.for_background()
        if isinstance(system, Pretrained) and (other := system.other_band(rate, heard.options.sample_rate)):
            yield from Listener(planner, other, heard.at(other.rate_in(rate))).for_background()
    yield planner.lacking(FindSpeech(rate), heard.used_clips)
    yield planner.lacking(Describe(rate), [clip for spec in heard.specs.values() for clip in spec.clips])
    if has_dev or any(map(comes_calibrated, systems)):
        yield planner.lacking(Describe(rate), heard.tests + (background_sample(heard) if has_conditions else []))


class Listener:
    """One `system` on an `experiment`, as far as it reads audio."""

    def __init__(self, planner: Planner, system: System, experiment: Experiment) -> None:
        self._scorer = system.recipe(experiment.context)
        self._training, self._cohort = experiment.divide(experiment.with_feasible_norm(system))
        pretrained = system.at(experiment.rate) if isinstance(system, Pretrained) else None
        self._planner = planner.on(self._training, pretrained=pretrained)

    def _lacking(self, wanted: Iterable[tuple[PerUtterance, Sequence[Clip]]]) -> Iterator[Lacking]:
        return (self._planner.lacking(stage, clips) for stage, clips in wanted)

    def _of_trials(
        self, specs: Iterable[ModelSpec], tests: Sequence[Clip]
    ) -> list[tuple[PerUtterance, Sequence[Clip]]]:
        makers = by_maker(self._scorer.models, specs)
        enrolled = [(maker.source, [clip for spec in own for clip in spec.clips]) for maker, own in makers]
        return [(self._scorer.source, tests), *enrolled]

    def for_trials(self, specs: Iterable[ModelSpec], tests: Sequence[Clip], *, decoys: bool) -> Iterator[Lacking]:
        """Yield what it lacks of these enrolments and `tests`, and perhaps of the tests' `decoys`."""
        decoy = Decoy.against(self._scorer)
        return self._lacking(self._of_trials(specs, [*tests, *(altered(clip, decoy) for clip in tests if decoys)]))

    def for_background(self) -> Iterator[Lacking]:
        """Yield what it lacks of the background, for the fits that are not stored and for the cohort."""
        planner, training, source = self._planner, self._training, self._scorer.source
        if planner.pretrained:
            heard = training if len(training) <= BACK_END_UTTERANCES else self._cohort
            return self._lacking([(source, list(heard.values()))])
        fits = [fit for fit in resources(self._scorer) if isinstance(fit, Fit) and planner.lacks(fit)]
        wanted = [(fit.source, [training[each] for each in fit.select(planner.keys.utterances)]) for fit in fits]
        return self._lacking([*wanted, (source, list(self._cohort.values()))] if fits else [])

    def silent(self, specs: Iterable[ModelSpec], tests: Sequence[Clip]) -> set[str]:
        """Return the contents of the clips that gave it no rows, once what it lacked `for_trials` is stored."""
        found = set[str]()
        for stage, clips in self._of_trials(specs, tests):
            n_rows = self._planner.utterances(self._planner.first_stored(stage), clips).spans.n_rows
            found.update(clip.content for clip, n in zip(clips, n_rows.tolist(), strict=True) if not n)
        return found
