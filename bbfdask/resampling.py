"""Changing the sample rate of audio that arrives in blocks."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr


def resampled(
    blocks: Iterable[np.ndarray], old_rate: int, new_rate: int, n_channels: int | None = None
) -> Iterator[np.ndarray]:
    """Resample a stream of blocks as one signal.

    Parameters
    ----------
    blocks
        Float32 samples, each block (n,) or (n, n_channels).
    old_rate, new_rate
        The sample rates in hertz. If they are equal, the blocks pass unchanged.
    n_channels
        The number of channels, if the blocks have that axis.

    Yields
    ------
    ndarray
        Blocks of the same form at `new_rate`. Some may be empty.

    Examples
    --------
    >>> sum(len(block) for block in resampled([np.zeros(800, np.float32)] * 2, 16000, 8000))
    800
    """
    if old_rate == new_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(old_rate, new_rate, n_channels or 1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty((0, n_channels) if n_channels else 0, np.float32), last=True)
