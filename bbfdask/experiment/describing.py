"""The descriptions of a run's recordings and enrolments: how much speech each holds, and in what conditions."""

from collections.abc import Sequence

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.keys import ModelSpec
from bbfdask.engine.planner import Planner
from bbfdask.engine.stored import Readable
from bbfdask.frontend.description import WIDTH, Descriptions
from bbfdask.stages.describing import Describe, DescribeEnrolment


def plan_recordings(planner: Planner, rate: int, clips: Sequence[Clip]) -> Readable:
    return planner.utterances(Describe(rate), clips)


def plan_enrolments(planner: Planner, rate: int, specs: Sequence[ModelSpec]) -> Readable:
    return planner.models(DescribeEnrolment(Describe(rate)), specs)


def read_descriptions(planned: Readable) -> Descriptions:
    return Descriptions(planned.read().rows) if len(planned) else unknown(0)


def unknown(n: int) -> Descriptions:
    """Return the descriptions of `n` utterances whose audio is not read."""
    return Descriptions(np.broadcast_to(np.zeros(WIDTH, np.float32), (n, WIDTH)))
