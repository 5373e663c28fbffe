"""How work is cut into tasks. This may depend on the workers, so no result may depend on it."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.matrices import stretches

PACK_SECONDS = 600  # of audio in one task
SCORING_SECONDS = 3  # of scoring in one task
HELD_BYTES = 2**27  # of speaker models, or of anything else that one task holds at once
_TASKS_A_WORKER = 4  # so that none is left waiting for another's last task
_MOST_SHRINKING = 20  # a task that is smaller still is not worth its messages


def shares(work: np.ndarray, most: float, n_workers: int) -> np.ndarray:
    """Return each thing's share of a task, which does the `most` work, or less if every worker then gets several.

    >>> shares(np.full(16, 10.0), 100, n_workers=2)[0], shares(np.full(1600, 10.0), 100, n_workers=2)[0]
    (np.float64(0.5), np.float64(0.1))
    """
    return work / np.clip(work.sum() / (_TASKS_A_WORKER * n_workers), most / _MOST_SHRINKING, most)


def seconds_of(clips: Sequence[Clip]) -> np.ndarray:
    return np.array([clip.seconds for clip in clips])


def in_file_order(clips: Iterable[Clip]) -> list[Clip]:
    """Return `clips` so that none is decoded twice: by file, and each before its starts and its altered copies."""

    def place(clip: Clip) -> tuple:
        return str(clip.source), clip.start, -clip.stop, clip.channels, *map(str, clip.alterations)

    return sorted(clips, key=place)


def by_duration(clips: Sequence[Clip], n_workers: int, *, whole_files: bool = False) -> list[slice]:
    """Cut `clips` into the parts that are each worth a task.

    With `whole_files`, none is cut inside a file that both tasks would have to decode from its start.
    """
    parts = stretches(shares(seconds_of(clips), PACK_SECONDS, n_workers), 1)
    if not whole_files:
        return parts
    starts = [part.start for part in parts]
    kept = [i for i in starts if not i or clips[i].in_place or clips[i].source != clips[i - 1].source]
    return [slice(start, stop) for start, stop in pairwise([*kept, len(clips)])]
