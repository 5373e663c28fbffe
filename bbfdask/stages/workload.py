"""The terms in which a fit says what it will cost.

All such figures are rough, and are for one core of the machine in docs/figures.md. benchmarks/forecast.py checks them.
"""

from typing import NamedTuple

PRODUCT_SECONDS = 2e-11  # for each multiplication in a large product of float32 matrices


class Workload(NamedTuple):
    """What a fit is given: so many speakers, whose utterances hold so many sessions, frames of speech and bytes."""

    n_speakers: int
    n_sessions: float
    n_frames: float
    nbytes: float


class FitCost(NamedTuple):
    """The seconds of a fit that workers can have `shared`, and those that one spends `alone`.

    The fit takes `nbytes`, and a worker holds up to `held` bytes besides its block of the background.
    """

    shared: float = 0
    alone: float = 0
    nbytes: float = 0
    held: float = 0
