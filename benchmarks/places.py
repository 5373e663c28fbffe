"""Simulated recording conditions that share no code and no sounds with those that the systems train on.

Rooms come from pyroomacoustics' image sources, microphones from biquad filters, codecs from libsndfile, and sounds from
the four kinds of ESC-10 that recipes/ leaves out. The music is from Debian's asterisk-moh-opsound-wav.

Each condition is a function of a random stream, which draws one place. That is a function of a recording at 16 kHz and
of another stream, for the moment at which it is made.
"""

import io
from functools import cache
from pathlib import Path

import numpy as np
import pyroomacoustics
import soundfile as sf
import soxr
from common import LIBRI
from scipy import signal

RATE = 16000
UNHEARD_KINDS = ("chainsaw", "clock-tick", "rooster", "sea-waves")
MUSIC = Path("/usr/share/asterisk/moh")


@cache
def read(path):
    samples, rate = sf.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(axis=1), rate, RATE)


def clips(*kinds):
    return [path for kind in kinds for path in sorted((LIBRI.parent / "sounds" / kind).iterdir())]


def stretch(sound, n, moment):
    return np.resize(np.roll(sound, moment.integers(len(sound))), n)


def mixed(speech, sound, under_db):
    return speech + sound * speech.std() / (sound.std() + 1e-12) * 10 ** (-under_db / 20)


def pink(n, moment):
    return signal.lfilter([0.05, -0.096, 0.0506, -0.0044], [1, -2.495, 2.0173, -0.5222], moment.standard_normal(n))


def _response(rng, size, seconds, distance):
    size = np.array(size) * rng.uniform(0.8, 1.2, 3)
    absorption, order = pyroomacoustics.inverse_sabine(seconds, size)
    room = pyroomacoustics.ShoeBox(size, RATE, materials=pyroomacoustics.Material(absorption), max_order=min(order, 50))
    mouth = np.array([*(size[:2] * rng.uniform(0.25, 0.4, 2)), 1.3])
    room.add_source(mouth).add_microphone(mouth + distance * np.array([0.8, 0.58, -0.15])).compute_rir()
    return room.rir[0][0]


def clean(rng):
    return lambda speech, moment: speech


def microphone(rng):
    """A laptop's: little bass, and three peaks or dips."""
    sections = [signal.butter(2, rng.uniform(150, 400), "highpass", fs=RATE, output="sos")[0]]
    for hertz in (rng.uniform(400, 1200), rng.uniform(1500, 3500), rng.uniform(4000, 6500)):
        gain, turn = 10 ** (rng.choice([-1, 1]) * rng.uniform(5, 11) / 40), 2 * np.pi * hertz / RATE
        width, middle = np.sin(turn) / (2 * rng.uniform(1, 3)), -2 * np.cos(turn)
        section = [1 + width * gain, middle, 1 - width * gain, 1 + width / gain, middle, 1 - width / gain]
        sections.append(np.array(section) / section[3])
    return lambda speech, moment: signal.sosfilt(sections, speech)


def office(rng):
    """A small room, ventilation 20 dB down, and that microphone a metre away."""
    response, device = _response(rng, (5, 4, 2.8), rng.uniform(0.35, 0.55), 1), microphone(rng)

    def record(speech, moment):
        heard = signal.fftconvolve(speech, response)[: len(speech)]
        return device(mixed(heard, pink(len(speech), moment), 20), moment)

    return record


def hall(rng):
    """A large room, three metres from the microphone, with the sea 10 dB down."""
    response, sea = _response(rng, (14, 10, 6), rng.uniform(0.9, 1.2), 3), read(rng.choice(clips("sea-waves")))
    return lambda speech, moment: mixed(
        signal.fftconvolve(speech, response)[: len(speech)], stretch(sea, len(speech), moment), 10
    )


def buzz(rng):
    """A dimmer's chopped mains, 20 dB down."""
    hertz, angle = rng.choice([50, 60]), rng.uniform(0.5, 2.5)

    def record(speech, moment):
        phase = 2 * np.pi * hertz * np.arange(4 * len(speech)) / (4 * RATE) + moment.uniform(0, 7)
        current = signal.decimate(np.sin(phase) * (phase % np.pi > angle), 4)
        return mixed(speech, signal.lfilter([1, -0.9], [1], current), 20)

    return record


def music(rng):
    """One piece, 15 dB down."""
    piece = read(rng.choice(sorted(MUSIC.iterdir())))[10 * RATE : 60 * RATE]
    return lambda speech, moment: mixed(speech, stretch(piece, len(speech), moment), 15)


def machine(rng):
    """One chainsaw, 15 dB down."""
    saw = read(rng.choice(clips("chainsaw")))
    return lambda speech, moment: mixed(speech, stretch(saw, len(speech), moment), 15)


def _with_pauses(speech, moment, sound, under_db):
    """After every 3 s or so, a pause as long, which `sound(n)` fills."""
    parts = []
    for part in np.array_split(speech, max(round(len(speech) / (3 * RATE)), 1)):
        pause = sound(len(part))
        pause = pause * speech.std() / (pause.std() + 1e-12) * 10 ** (-under_db / 20)
        before = moment.integers(len(pause))
        parts += [pause[:before], part, pause[before:]]
    return np.concatenate(parts)


def noisy_pauses(rng):
    """Half is pauses, and one steady noise 25 dB down runs through all."""

    def record(speech, moment):
        paused = _with_pauses(speech, moment, np.zeros, 0)
        return mixed(paused, pink(len(paused), moment), 22)

    return record


def sounds_in_pauses(rng):
    """Half is pauses, each with another sound 15 dB down."""
    sounds = [read(path) for path in clips(*UNHEARD_KINDS)]
    return lambda speech, moment: _with_pauses(
        speech, moment, lambda n: stretch(sounds[moment.integers(len(sounds))], n, moment), 15
    )


def clipping(rng):
    """The loudest tenth or fifth of the samples are cut."""
    share = rng.uniform(0.1, 0.2)
    return lambda speech, moment: speech.clip(-(limit := np.quantile(np.abs(speech), 1 - share)), limit)


def codec(rng):
    """Opus at about 12 kbit/s."""

    def record(speech, moment):
        sf.write(file := io.BytesIO(), speech, RATE, "OPUS", format="OGG", compression_level=0.975)
        return sf.read(io.BytesIO(file.getvalue()))[0]

    return record


def upsampled(rng):
    """8 kHz audio, raised again by linear interpolation."""
    return lambda speech, moment: np.interp(
        np.arange(len(speech)) / 2, range(len(narrow := soxr.resample(speech, RATE, 8000))), narrow
    )


SHARED = [microphone, office, hall, buzz, music, machine, noisy_pauses, clipping, codec, upsampled]
