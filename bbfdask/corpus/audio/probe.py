"""One pass over a recording: what identifies its content, and what is wrong with it."""

import hashlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile as sf

from bbfdask.corpus.audio.bandwidth import NARROWBAND_HERTZ, bandwidth
from bbfdask.corpus.audio.decode import InPlace, NotPlainError, decoded, open_in_place
from bbfdask.corpus.audio.decoded import Decoded
from bbfdask.corpus.audio.mixing import Levels, choose
from bbfdask.corpus.audio.sources import AudioError, Source
from bbfdask.corpus.audio.spectra import WIDEBAND_HERTZ, SpectrumSample, power_in_double
from bbfdask.keys import digest

MIN_RATE = 4000
_VERSION = 3  # raise it with any change to what `probe` finds, so that no workspace trusts what it found before


class Probe(NamedTuple):
    """Facts about a recording.

    Attributes
    ----------
    rate, n_samples
        The sample rate in hertz, and the length of each channel.
    hashes
        A hash of the samples of each channel, whatever the file's format. It is empty for one that never moves.
    bandwidths
        For each channel, the highest frequency that has sound of its own, in hertz.
    two_party
        Whether the channels are the sides of a call.
    mix
        The channels that mixing down averages.
    in_place
        Whether the file can be read span by span. Any other must be decoded from its start.
    """

    rate: int
    n_samples: int
    hashes: list[str]
    bandwidths: list[int]
    two_party: bool
    mix: list[int]
    in_place: bool


@cache
def prober_id() -> str:
    """Return a name for the code and the decoders on which a `Probe` depends."""
    return f"{_VERSION}, libsndfile {sf.__libsndfile_version__}, av {version('av')}"


def probe(source: Source) -> Probe:
    """Decode all of a recording, and measure it.

    Parameters
    ----------
    source
        A file, a command or a pipe.

    Returns
    -------
    Probe

    Raises
    ------
    AudioError
        If it is unreadable, truncated, empty, too long or not finite.
    """
    try:
        with open_in_place(source) as audio:
            return _measure(audio)
    except NotPlainError:
        return _measure(decoded(source, afresh=True))


def glance(source: Source) -> Probe:
    """Return a guess at the facts of a recording, from its header alone if that can be read. Only forecasts use it."""
    if isinstance(source, Path):
        with suppress(sf.LibsndfileError, TypeError, ValueError):
            header = sf.info(source)
            if header.frames and header.samplerate >= MIN_RATE:
                names = [digest(str(source), channel) for channel in range(header.channels)]
                bandwidths = [min(header.samplerate // 2, WIDEBAND_HERTZ)] * header.channels
                return Probe(header.samplerate, header.frames, names, bandwidths, False, [0], False)
    return probe(source)


def _measure(audio: InPlace | Decoded) -> Probe:
    rate, n_channels = audio.rate, audio.n_channels
    if rate < MIN_RATE:
        raise AudioError(f"has a sample rate of {rate} Hz; speech needs at least {MIN_RATE}")
    hashes = [hashlib.sha256(str(rate).encode()) for _ in range(n_channels)]
    spectra, levels = SpectrumSample(rate, n_channels), Levels(n_channels)
    n_samples, sounding, first = 0, np.zeros(n_channels, bool), None
    for block in audio.blocks():
        if not np.abs(block).max() < 1e15:
            raise AudioError("holds NaN, infinite or absurdly large samples")
        n_samples += len(block)
        channels = np.ascontiguousarray(block.T)
        for channel, running in zip(channels, hashes, strict=True):
            running.update(channel.data)
        first = channels[:, :1] if first is None else first
        sounding |= (channels != first).any(axis=1)
        if n_channels > 1:
            levels.add(channels)
        if n_channels > 1 or rate // 2 > NARROWBAND_HERTZ:  # or else the rate settles all there is to know
            spectra.add(channels)
    names = [each.hexdigest()[:32] if sounds else "" for each, sounds in zip(hashes, sounding, strict=True)]
    distinct = [c for c, name in enumerate(names) if name and name not in names[:c]]
    mix = choose(distinct, spectra.values, levels)
    return Probe(
        rate=rate,
        n_samples=n_samples,
        hashes=names,
        bandwidths=[bandwidth(power_in_double(channel), rate) for channel in spectra.values],
        two_party=mix.two_party,
        mix=mix.channels,
        in_place=isinstance(audio, InPlace),
    )
