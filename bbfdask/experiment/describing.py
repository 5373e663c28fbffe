"""The descriptions of a run's recordings and enrolments: how much speech each holds, and in what conditions."""

from collections.abc import Sequence

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.keys import ModelSpec
from bbfdask.engine.planner import Planner
from bbfdask.engine.stored import Readable
from bbfdask.experiment.experiment import Experiment
from bbfdask.frontend.description import WIDTH, Descriptions
from bbfdask.stages.describing import Describe, DescribeEnrolment, FindSpeech

_MOST_OF_BACKGROUND = 5000  # recordings, which is plenty to show how usual ones differ


def background_sample(experiment: Experiment) -> list[Clip]:
    """Return the background's recordings that a calibration takes for the usual ones."""
    by_content = {each.content: experiment.clips[name] for name, each in experiment.background.items()}
    return [by_content[content] for content in sorted(by_content)[:_MOST_OF_BACKGROUND]]


def plan_speech(planner: Planner, rate: int, clips: Sequence[Clip]) -> Readable:
    return planner.utterances(FindSpeech(rate), clips)


def read_speech(planned: Readable) -> np.ndarray:
    """Return the seconds of speech that `plan_speech` has found in each clip."""
    return planned.read().rows.ravel().astype(np.float64)


def plan_recordings(planner: Planner, rate: int, clips: Sequence[Clip]) -> Readable:
    return planner.utterances(Describe(rate), clips)


def plan_enrolments(planner: Planner, rate: int, specs: Sequence[ModelSpec]) -> Readable:
    return planner.models(DescribeEnrolment(Describe(rate)), specs)


def read_descriptions(planned: Readable) -> Descriptions:
    return Descriptions(planned.read().rows)


def unknown(n: int) -> Descriptions:
    """Return the descriptions of `n` utterances that are not described."""
    return Descriptions(np.broadcast_to(np.zeros(WIDTH, np.float32), (n, WIDTH)))
