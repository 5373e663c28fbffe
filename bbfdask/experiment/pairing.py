"""The trials that a run scores, as models and clips: those of its lists, and those that it makes for calibration."""

import math
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.ids import positions
from bbfdask.corpus.lists.leaks import resolve
from bbfdask.corpus.lists.trials import Trials
from bbfdask.engine.alterations import InCondition, altered
from bbfdask.engine.keys import ModelSpec
from bbfdask.evaluation.conditional import Kind
from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.options import Options
from bbfdask.frontend.channels import log_uniform
from bbfdask.keys import number

_N_TARGETS, _N_NONTARGETS = 2, 4  # tests in one condition
_MOST_SECONDS, _LEAST_ENROLMENT_SECONDS, _LEAST_TEST_SECONDS = 30, 2, 0.6
_SHORTENED_TESTS = 0.3
_CONDITIONS_A_SPEAKER, _MOST_CONDITIONS = 10, 200


class Pairing(NamedTuple):
    """Trial i is ``specs[model[i]]`` against ``tests[test[i]]``. Models that no list names have no name."""

    specs: list[ModelSpec]
    tests: list[Clip]
    model: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, lists: Sequence[Trials], experiment: Experiment) -> "Pairing":
        """The trials of `lists`, one list after another."""
        spelt = [resolve(each, experiment.enrolment, experiment.utterances.index) for each in lists]
        models, tests = (first.append(others).unique() for first, *others in zip(*spelt, strict=True))
        model, test = [], []
        for (own_models, own_tests), each in zip(spelt, lists, strict=True):
            model.append(positions(own_models, models).astype(np.int32)[each.model.codes])
            test.append(positions(own_tests, tests).astype(np.int32)[each.test.codes])
        specs = [experiment.specs[name] for name in models.tolist()]
        clips = [experiment.test(name) for name in tests.tolist()]
        return cls(specs, clips, np.concatenate(model), np.concatenate(test))

    @property
    def clips(self) -> list[Clip]:
        return [*self.tests, *(clip for spec in self.specs for clip in spec.clips)]

    def part(self, rows: np.ndarray) -> "Pairing":
        """Those trials, with only the specs and tests that they need, in their order."""
        (models, model), (tests, test) = (
            np.unique(side[rows], return_inverse=True) for side in (self.model, self.test)
        )
        specs, clips = [self.specs[i] for i in models], [self.tests[i] for i in tests]
        return Pairing(specs, clips, model.astype(np.int32), test.astype(np.int32))

    def in_content_order(self, rows: np.ndarray) -> np.ndarray:
        """The positions within `rows` that sort those trials by their audio, whatever their names and order were."""
        models = pd.factorize(np.array([spec.key for spec in self.specs]), sort=True)[0]
        tests = pd.factorize(np.array([clip.content for clip in self.tests]), sort=True)[0]
        return np.lexsort((tests[self.test[rows]], models[self.model[rows]]))


class Lessons(NamedTuple):
    """The `rows` of a pairing that calibration learns from, with the label and the `Kind` of each."""

    rows: np.ndarray
    is_target: np.ndarray
    kind: np.ndarray

    def part(self, positions: np.ndarray) -> "Lessons":
        return Lessons(*(column[positions] for column in self))

    def among(self, kept: np.ndarray) -> "Lessons":
        """The same lessons in the part of their pairing that has the sorted rows `kept`, and so theirs."""
        return self._replace(rows=np.searchsorted(kept, self.rows))


def _any_length(least: float, most: float, rng: np.random.Generator) -> float:
    most = min(most, _MOST_SECONDS)
    return log_uniform(rng, min(least, most), most)


def _enrolled_in(spec: ModelSpec, condition: InCondition, rng: np.random.Generator) -> ModelSpec:
    """`spec` in `condition`, on a random part of their audio."""
    seconds = _any_length(_LEAST_ENROLMENT_SECONDS, sum(clip.seconds for clip in spec.ordered), rng)
    clips: list[Clip] = []
    for i in rng.permutation(len(spec.ordered)):
        if not clips or seconds > _LEAST_TEST_SECONDS:
            clips.append(altered(spec.ordered[i].head(seconds), condition))
            seconds -= clips[-1].seconds
    return replace(spec, name="", clips=tuple(clips))


def _tested_in(clip: Clip, condition: InCondition, rng: np.random.Generator) -> Clip:
    is_short = rng.random() < _SHORTENED_TESTS
    return altered(
        clip.head(_any_length(_LEAST_TEST_SECONDS, clip.seconds, rng) if is_short else _MOST_SECONDS), condition
    )


def count_conditions(options: Options, n_speakers: int) -> int:
    """Return in how many random conditions the trials of so many development speakers are heard."""
    if options.calibration_conditions is not None:
        return options.calibration_conditions
    return min(_CONDITIONS_A_SPEAKER * n_speakers, _MOST_CONDITIONS)


def with_conditions(pairing: Pairing, dev: Lessons, n_conditions: int, seed: int) -> tuple[Pairing, Lessons]:
    """`pairing` and `dev`, with trials added that are development trials in `n_conditions` random conditions.

    Each two conditions take one model and a few of its tests. Every way of hearing the two sides, in either condition
    or as they were, makes a trial.
    """
    model, test = pairing.model[dev.rows], pairing.test[dev.rows]
    able = pd.unique(model[np.isin(model, model[dev.is_target]) & np.isin(model, model[~dev.is_target])])
    if not len(able) or not n_conditions:
        return pairing, dev
    rng, specs, tests, made = np.random.default_rng(seed), pairing.specs[:], pairing.tests[:], []
    for turn, own in enumerate(np.resize(rng.permutation(able), math.ceil(n_conditions / 2))):
        conditions = [InCondition(number(seed, turn, which)) for which in range(2)]
        specs += [_enrolled_in(specs[own], each, rng) for each in conditions]
        versions_of_model = [own, len(specs) - 2, len(specs) - 1]
        for is_target, most in ((True, _N_TARGETS), (False, _N_NONTARGETS)):
            for theirs in rng.permutation(test[(model == own) & (dev.is_target == is_target)])[:most]:
                tests += [_tested_in(tests[theirs], each, rng) for each in conditions]
                versions_of_test = [theirs, len(tests) - 2, len(tests) - 1]
                made += [
                    (versions_of_model[i], versions_of_test[j], is_target, Kind.SHARED if i == j else Kind.UNSHARED)
                    for i, j in product(range(3), repeat=2)
                    if (i, j) != (0, 0)  # both as recorded: the list has that trial already
                ]
    new_model, new_test, labels, kinds = np.array(made, np.int32).T
    longer = Pairing(specs, tests, np.append(pairing.model, new_model), np.append(pairing.test, new_test))
    rows = np.append(dev.rows, len(pairing.model) + np.arange(len(made)))
    return longer, Lessons(rows, np.append(dev.is_target, labels.astype(bool)), np.append(dev.kind, kinds))


def without_silence(pairing: Pairing, lessons: Lessons, silent: Container[str]) -> tuple[Pairing, Lessons]:
    """Without the clips whose content is `silent`, as a random cut may be, and the trials that then lack a side."""
    specs = [
        replace(spec, clips=tuple(clip for clip in spec.clips if clip.content not in silent)) for spec in pairing.specs
    ]
    has_model = np.array([bool(spec.clips) for spec in specs])
    has_test = np.array([clip.content not in silent for clip in pairing.tests])
    kept = has_model[pairing.model] & has_test[pairing.test]
    rows, is_target, kind = lessons.part(kept[lessons.rows])
    return pairing._replace(specs=specs).part(kept), Lessons(np.cumsum(kept)[rows] - 1, is_target, kind)
