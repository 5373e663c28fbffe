"""How much of a job is done, and how long the rest will take."""

from collections import defaultdict

_STAGE_TRUST_SECONDS, _JOB_TRUST_SECONDS = 1, 5  # of measured work, which count as much as the forecast does


class Remaining:
    """The seconds that a job's tasks are expected to take, corrected by what those of each stage have taken.

    >>> work = Remaining()
    >>> work.add("boost", 1000)
    >>> work.finish("boost", 200)
    >>> work.learn("boost", expected=200, taken=400)
    >>> round(work.seconds(n_workers=4)), work.share_done
    (400, 0.2)
    """

    def __init__(self) -> None:
        self._left, self._expected, self._taken = (defaultdict[str, float](float) for _ in range(3))
        self._done = self._unplanned = self._after = 0.0
        self.is_whole = True  # or else there is more work, of unknown size

    def expect(self, unplanned: float, after: float) -> None:
        """Note the seconds of the tasks that are still to be planned, and those that the driver spends after them."""
        self._unplanned, self._after, self.is_whole = unplanned, after, True

    def add(self, stage: str, seconds: float) -> None:
        self._left[stage] += seconds

    def finish(self, stage: str, seconds: float) -> None:
        self._left[stage] -= seconds
        self._done += seconds

    def drop_planned(self) -> None:
        self._left.clear()

    def learn(self, stage: str, *, expected: float, taken: float) -> None:
        self._expected[stage] += expected
        self._taken[stage] += taken

    @property
    def share_done(self) -> float:
        return self._done / max(self._done + sum(self._left.values()) + self._unplanned + self._after, 1e-9)

    def seconds(self, n_workers: int) -> float:
        """Return the time left, if so many workers share the tasks."""
        overall = (sum(self._taken.values()) + _JOB_TRUST_SECONDS) / (sum(self._expected.values()) + _JOB_TRUST_SECONDS)
        work = self._unplanned * overall
        for stage, left in self._left.items():
            taken = self._taken[stage] + _STAGE_TRUST_SECONDS * overall
            work += max(left, 0) * taken / (self._expected[stage] + _STAGE_TRUST_SECONDS)
        return work / max(n_workers, 1) + self._after
