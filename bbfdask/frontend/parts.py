"""Cutting a long recording at quiet moments, for recognizers that take a few sentences at a time."""

from collections.abc import Iterable, Iterator

import numpy as np

RATE = 16000
FRAME = 320  # samples: 20 ms
_MOST_FRAMES, _FIRST_CUT, _LAST_CUT = 1000, 500, 900
_PAUSE_FRAMES = 10


def _quietest(samples: np.ndarray) -> int:
    """Return the number of the frame in the middle of the quietest stretch where a cut may lie."""
    power = samples[_FIRST_CUT * FRAME : _LAST_CUT * FRAME].reshape(-1, FRAME).var(axis=1)
    return _FIRST_CUT + _PAUSE_FRAMES // 2 + int(np.convolve(power, np.ones(_PAUSE_FRAMES), "valid").argmin())


def in_parts(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the samples of `blocks`, at 16 kHz, in parts of up to 20 s. Each has a whole number of frames.

    >>> sound = np.random.default_rng(0).normal(size=30 * RATE + 7)
    >>> sound[12 * RATE : 12 * RATE + 3200] = 0
    >>> [len(part) / RATE for part in in_parts(np.array_split(sound, 9))]
    [12.1, 17.9]
    """
    rest = np.empty(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block], dtype=np.float32)
        while len(rest) > _MOST_FRAMES * FRAME:
            part, rest = np.split(rest, [_quietest(rest) * FRAME])
            yield part
    if len(rest) >= FRAME:
        yield rest[: len(rest) // FRAME * FRAME]
