"""One pass over a recording: what identifies its content, and what is wrong with it."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbfdask.corpus.bandwidth import Spectra
from bbfdask.corpus.decode import AudioError, Source, blocks, open_audio

MAX_HOURS = 12
MIN_RATE = 4000
_STEP = 1024  # samples in a stretch of the level contours


class Probe(NamedTuple):
    """Facts about a recording. `hashes` has one for the samples of each channel, whatever the file format;
    it is empty for a channel that never moves. `bandwidth` is as measured, in hertz.
    """

    rate: int
    n_samples: int
    hashes: list[str]
    bandwidth: int
    two_party: bool


def _is_two_party(contours: np.ndarray, products: np.ndarray) -> bool:
    """Microphones in one room rise and fall together; the sides of a call take turns."""
    if contours.shape[1] != 2 or len(contours) < 4:
        return False
    spread = contours.std(axis=0)
    if spread.min() <= 0.01 * spread.max() or products[0, 1] ** 2 > 0.25 * products[0, 0] * products[1, 1]:
        return False
    return bool(np.corrcoef(contours.T)[0, 1] < 0.4)


def probe(source: Source) -> Probe:
    """Decode all of `source`. Raises `AudioError` if it is unreadable, truncated, empty, too long or not finite."""
    with open_audio(source) as audio:
        rate, n_channels = audio.samplerate, audio.channels
        if rate < MIN_RATE:
            raise AudioError(f"has a sample rate of {rate} Hz; speech needs at least {MIN_RATE}")
        if audio.frames > MAX_HOURS * 3600 * rate:
            raise AudioError(f"is longer than the limit of {MAX_HOURS} hours; cut it into shorter files")
        hashes = [hashlib.sha256(str(rate).encode()) for _ in range(n_channels)]
        n_samples, contours, sounding = 0, [np.empty((0, n_channels))], np.zeros(n_channels, bool)
        spectra, products = Spectra(rate), np.zeros((n_channels, n_channels))
        first = None
        for block in blocks(audio):
            if not np.abs(block).max() < 1e15:
                raise AudioError("holds NaN, infinite or absurdly large samples")
            n_samples += len(block)
            channels = np.ascontiguousarray(block.T)
            for channel, running in zip(channels, hashes, strict=True):
                running.update(channel.data)
            stretches = channels[:, : len(block) // _STEP * _STEP].reshape(n_channels, -1, _STEP)
            first = channels[:, :1] if first is None else first
            sounding |= (channels != first).any(axis=1)
            spectra.add(channels)
            if n_channels == 2:
                contours.append(stretches.std(axis=2, dtype=np.float64).T)
                products += np.matmul(channels, block, dtype=np.float64)
        if not n_samples:
            raise AudioError("is empty")
        # An MP3 without a length tag has only an estimate of its length.
        if n_samples < audio.frames and (audio.format != "MP3" or _has_length_tag(source)):
            raise AudioError(f"is truncated: {n_samples:,} of {audio.frames:,} samples can be read")
    two_party = _is_two_party(np.concatenate(contours), products)
    names = [each.hexdigest()[:32] if sounds else "" for each, sounds in zip(hashes, sounding, strict=True)]
    return Probe(rate, n_samples, names, spectra.bandwidth(), two_party)


def _has_length_tag(source: Source) -> bool:
    if not isinstance(source, Path):
        return False
    with source.open("rb") as file:
        head = file.read(2**16)
    return b"Xing" in head or b"Info\0" in head
