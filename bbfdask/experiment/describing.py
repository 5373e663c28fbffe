"""The descriptions of a run's recordings and enrolments, as the driver holds them."""

from collections.abc import Iterable, Sequence

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.planner import Engine, Enrollee
from bbfdask.frontend.description import WIDTH, Descriptions
from bbfdask.stages.describing import Describe, DescribeEnrolment
from bbfdask.stages.kinds import FromAudio, PerUtterance
from bbfdask.store.packs import Item, read_items


def _gathered(items: Sequence[Item]) -> Descriptions:
    rows, order = np.empty((len(items), WIDTH), np.float32), sorted(range(len(items)), key=items.__getitem__)
    for place, row in zip(order, read_items(items[i] for i in order), strict=True):  # in their order on disk
        rows[place] = row[0]
    return Descriptions(rows)


def of_recordings(
    engine: Engine, rate: int, clips: Sequence[Clip], fronts: Iterable[PerUtterance] = ()
) -> Descriptions:
    """Those of the front ends `fronts` that read audio are computed at the same decoding."""
    engine.read([*(stage for stage in fronts if isinstance(stage, FromAudio)), Describe(rate)], clips)
    return _gathered(engine.utterances(Describe(rate), clips))


def of_enrolments(engine: Engine, rate: int, clients: Sequence[Enrollee]) -> Descriptions:
    return _gathered(engine.models(DescribeEnrolment(Describe(rate)), clients))


def unknown(n: int) -> Descriptions:
    """For `n` utterances whose audio is not read."""
    return Descriptions(np.broadcast_to(np.zeros(WIDTH, np.float32), (n, WIDTH)))
