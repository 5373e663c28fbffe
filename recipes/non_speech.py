"""Sounds without speech, for the detector to learn from: tones, calls, knocks, and music from a sound font."""

import numpy as np
from scipy import signal

from bbfdask.frontend import channels
from bbfdask.frontend.channels import log_uniform

RATE = 8000
SOUND_FONT = "/usr/share/sounds/sf2/FluidR3_GM.sf2"  # from Debian's fluid-soundfont-gm


def _events(rng, n, make, seconds, pause):
    """What `make(times)` gives, again and again, with pauses between."""
    parts, jitter = [], rng.choice([0, 0.5])
    while sum(map(len, parts)) < n:
        parts.append(make(np.arange(int(seconds * np.exp(rng.normal(0, jitter)) * RATE) + 8) / RATE))
        parts.append(np.zeros(int(pause * np.exp(rng.normal(0, jitter)) * RATE)))
    return np.concatenate(parts)[:n]


def tones(rng, n):
    """Keypads, dial and ringing tones, beeps and alarms."""
    chords = np.exp(rng.uniform(np.log(150), np.log(3000), (rng.choice([1, 2, 12]), rng.integers(1, 4))))
    if rng.random() < 0.3:
        chords = np.array([[low, high] for low in (697, 770, 852, 941) for high in (1209, 1336, 1477)])
    wave, flutter = rng.choice([np.sin, np.sin, signal.square, signal.sawtooth]), rng.choice([0, 0, rng.uniform(4, 50)])

    def tone(times):
        return sum(wave(2 * np.pi * hertz * times) for hertz in rng.choice(chords)) * np.cos(np.pi * flutter * times)

    return _events(rng, n, tone, log_uniform(rng, 0.04, 3), log_uniform(rng, 0.02, 2))


def calls(rng, n):
    """Gliding pitches that no adult speaks in: birds, cats, hinges and sirens, or engines."""
    is_engine = rng.random() < 0.3
    pitch, swing = log_uniform(rng, *((20, 300) if is_engine else (420, 3000))), rng.uniform(0.02, 0.35)
    colour, slope = channels.microphone(rng, RATE), rng.uniform(0, 3)
    rough = rng.choice([0, log_uniform(rng, 0.01, 0.3)])

    def call(times):
        course = np.interp(times, np.linspace(0, times[-1], k := rng.integers(2, 7)), rng.normal(0, swing, k))
        hertz = pitch * np.exp(course + rough * rng.standard_normal(len(times)))
        phase = 2 * np.pi * np.cumsum(hertz) / RATE
        orders = range(1, min(int(0.5 * RATE / (pitch * np.exp(course.max()))), 40) + 2)
        sound = sum(np.sin((order * phase).astype(np.float32)) / order**slope for order in orders)
        return (sound + rough * rng.standard_normal(len(times))) * signal.windows.tukey(len(times), rng.random())

    seconds = log_uniform(rng, *((1.5, 6) if is_engine else (0.05, 2.5)))
    return channels.filtered(_events(rng, n, call, seconds, log_uniform(rng, 0.02, 1)), colour)


def knocks(rng, n):
    """Steps, keys, doors, breaths and bells: bursts of noise, and ringing that dies away."""
    colour, modes = channels.microphone(rng, RATE), np.exp(rng.uniform(4.5, 8.2, rng.choice([0, 0, 2, 6])))
    is_swelling, noisy = rng.random() < 0.35, log_uniform(rng, 0.02, 3)

    def knock(times):
        sound = noisy * rng.standard_normal(len(times)) + sum(np.sin(2 * np.pi * hertz * times) for hertz in modes)
        shape = np.hanning(len(times)) if is_swelling else np.exp(-6 * times / times[-1])
        return sound * shape * rng.uniform(0.2, 1)

    return channels.filtered(_events(rng, n, knock, log_uniform(rng, 0.01, 1.5), log_uniform(rng, 0.02, 1)), colour)


def riff(rng, n):
    """A synthesizer's bass line or lead, in the pitch of a voice but in strict time, over a drum machine."""
    step, lowest = int(rng.uniform(0.09, 0.3) * RATE), log_uniform(rng, 35, 220)
    times, glide = np.arange(step) / RATE, rng.choice([0, 0, 0.1])
    gate = np.exp(-times / log_uniform(rng, 0.05, 1)) * (times < rng.uniform(0.5, 1) * step / RATE)
    kick = np.sin(2 * np.pi * np.cumsum(50 + 150 * np.exp(-times / 0.03)) / RATE) * np.exp(-times / 0.08)
    wave, drums, bar = rng.choice([signal.square, signal.sawtooth]), rng.uniform(0, 1.5), []
    for _ in range(rng.choice([4, 8, 16])):
        hertz = lowest * 2 ** (rng.choice([0, 0, 3, 5, 7, 10, 12]) / 12 + rng.normal(0, glide) * times / times[-1])
        note = wave(2 * np.pi * np.cumsum(hertz) / RATE) * gate * (rng.random() < 0.8)
        note = signal.lfilter(*signal.cheby1(2, rng.uniform(1, 12), log_uniform(rng, 200, 3000), fs=RATE), note)
        snare = rng.standard_normal(step) * np.exp(-times / log_uniform(rng, 0.01, 0.1)) * rng.uniform(0.03, 0.4)
        bar.append(note / (np.abs(note).max() + 1e-9) + drums * (snare + kick * (rng.random() < 0.4)))
    return np.resize(np.concatenate(bar), n)


class Band:
    """Plays random tunes on the General MIDI instruments, drums and sound effects."""

    def __init__(self):
        import fluidsynth

        self._synth = fluidsynth.Synth(samplerate=2.0 * RATE)
        self._font = self._synth.sfload(SOUND_FONT)

    def play(self, rng, n):
        synth, n_players, step = self._synth, rng.choice([1, 1, 2, 3, 4, 5]), int(rng.uniform(0.07, 0.3) * 2 * RATE)
        scale = rng.integers(12) + np.array([0, 2, 4, 5, 7, 9, 11])
        players = []
        for channel in range(n_players):
            synth.all_sounds_off(channel)
            is_drum = rng.random() < 0.2
            synth.program_select(channel, self._font, 128 * is_drum, 0 if is_drum else int(rng.integers(128)))
            synth.cc(channel, 1, int(rng.choice([0, 0, 100])))  # vibrato
            notes = np.arange(35, 82) if is_drum else np.add.outer([0, 12], scale + 12 * rng.integers(2, 7)).ravel()
            players.append((notes, rng.uniform(0.15, 1), rng.choice([1, 1, 3]), rng.random() < 0.25))
        parts = []
        for _ in range(2 * n // step + 1):
            for channel, (notes, busy, at_once, _) in enumerate(players):
                if rng.random() < busy:
                    synth.all_notes_off(channel)
                    for note in rng.choice(notes, at_once * (rng.random() < 0.85)):
                        synth.noteon(channel, int(note), int(rng.integers(50, 128)))
            bends = np.cumsum(rng.normal(0, 1500, (8, n_players)), axis=0).clip(-8000, 8000)
            for bend in bends:
                for channel, (*_, slides) in enumerate(players):
                    synth.pitch_bend(channel, int(bend[channel] * slides))
                parts.append(synth.get_samples(step // 8 + 1)[::2])
        for channel in range(n_players):
            synth.all_sounds_off(channel)
        return signal.resample_poly(np.concatenate(parts).astype(np.float32), 1, 2)[:n].astype(np.float32)
