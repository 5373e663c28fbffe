"""The speech detector: what it refuses, and its errors and speed beside Silero's.

    apt-get install asterisk-moh-opsound-wav lomiri-sounds
    python detector.py PHONE

PHONE is libri's simulated-telephone copy. The keypad and line tones and the noises are *generated*.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import places
from common import LIBRI, machine, row, target, timed
from places import RATE, read
from silero_vad import load_silero_vad
from silero_vad.sequence_vad import get_speech_timestamps_sequence
from threadpoolctl import threadpool_limits

from bbfdask.frontend.detector import detect
from bbfdask.frontend.waveform import Waveform, inside

SPEECH = LIBRI.parent
RINGTONES = Path("/usr/share/sounds/lomiri/ringtones")
# Dial, ringing and busy tones of several countries: the frequencies, and the seconds on and off.
LINE_TONES = [
    ((350, 440), 5, 0), ((440, 480), 2, 4), ((480, 620), 0.5, 0.5), ((400, 450), 0.4, 0.2), ((425,), 1, 4),
    ((425,), 0.25, 0.25), ((400,), 0.375, 0.375), ((1100,), 0.5, 3),
]  # fmt: skip


def tones(rng):
    def sounded(hertz, on, off):
        time = np.arange(int(on * RATE)) / RATE
        return np.pad(sum(np.sin(2 * np.pi * each * time) for each in hertz), (0, int(off * RATE)))

    def dialled():
        on, off = rng.uniform(0.05, 0.3, 2)
        keys = ((rng.choice([697, 770, 852, 941]), rng.choice([1209, 1336, 1477])) for _ in range(12))
        return np.concatenate([sounded(key, on, off) for key in keys])

    plain = [*(dialled() for _ in range(16)), *(np.resize(sounded(*each), 8 * RATE) for each in LINE_TONES)]
    return plain + [places.office(rng)(each, rng) for each in plain]


def without_speech():
    rng, pieces = np.random.default_rng(0), [read(path) for path in sorted(places.MUSIC.iterdir())]
    return {
        "ESC-10, the four kinds that training never heard": [
            read(path) for path in places.clips(*places.UNHEARD_KINDS)
        ],
        "Music on hold, 10 s each": [
            each[at : at + 10 * RATE] for each in pieces for at in range(0, len(each) - 10 * RATE, 10 * RATE)
        ],
        "Ringtones": [read(path) for path in sorted(RINGTONES.iterdir())],
        "Keypad and line tones": tones(rng),
        "Noise and buzz": [make(rng)(places.pink(5 * RATE, rng), rng) for make in places.SHARED for _ in range(3)],
    }


def require_speech(phone):
    crowd = pd.read_csv(SPEECH / "crowd/manifest.csv")
    spans = crowd.itertuples()
    yield "crowd", [read(SPEECH / "crowd" / each.path)[int(each.start * RATE) : int(each.end * RATE)] for each in spans]
    for name, paths in (
        ("phone", phone.rglob("*.wav")),
        ("an4", SPEECH.glob("an4/*/*.ogg")),
        ("digits", SPEECH.glob("digits/*.wav")),
    ):
        yield name, [read(path) for path in paths]


def ours(samples):
    return detect(Waveform.of(samples.astype(np.float32), RATE))


def meetings(silero):
    turns = pd.read_csv(
        SPEECH / "meetings/reference.rttm", sep=" ", usecols=[1, 3, 4], names=["file", "start", "length"]
    )
    sounds, truth, heard = [], [], {"ours": [], "Silero": []}
    for name, own in turns.groupby("file"):
        sounds.append(sound := read(SPEECH / f"meetings/{name}.opus"))
        times = np.arange(0.005, len(sound) / RATE, 0.01)
        truth.append(inside(tuple(zip(own["start"], own["start"] + own["length"], strict=True)), times))
        heard["ours"].append(inside(ours(sound), times))
        heard["Silero"].append(silero.audio_forward(sound)[(times / 0.032).astype(int)] > 0.5)
        stamps = get_speech_timestamps_sequence(sound, silero)
        regions = tuple((each["start"] / RATE, each["end"] / RATE) for each in stamps)
        heard.setdefault("Silero, with its own smoothing", []).append(inside(regions, times))
    is_turn, errors = np.concatenate(truth), {}
    row("meetings", "Missed, % of the turns", "Passed, % of the rest")
    for name, parts in heard.items():
        errors[name] = 100 * np.mean(~np.concatenate(parts)[is_turn]), 100 * np.mean(np.concatenate(parts)[~is_turn])
        row(name, *(f"{each:.1f}" for each in errors[name]))
    mine = sum(errors.pop("ours"))
    for name, theirs in errors.items():
        target(f"misses and false alarms over those of {name}", mine / sum(theirs), at_most=1)
    seconds = sum(map(len, sounds)) / RATE
    mine, theirs = (min(timed(list, map(each, sounds)) for _ in range(7)) for each in (ours, silero.audio_forward))
    target(
        f"speed ({seconds / mine:.0f} times real time) over Silero's ({seconds / theirs:.0f})",
        theirs / mine,
        at_least=2,
    )


if __name__ == "__main__":
    machine()
    with threadpool_limits(1):
        refused = {name: [not ours(each) for each in sounds] for name, sounds in without_speech().items()}
        for name, each in refused.items():
            row(name, f"{sum(each)} of {len(each)} refused")
        target("recordings without speech refused, %", 100 * np.concatenate(list(refused.values())).mean(), at_least=95)
        for name, sounds in require_speech(Path(sys.argv[1])):
            target(
                f"of {name}'s {len(sounds):,} utterances refused, %",
                100 * np.mean([not ours(each) for each in sounds]),
                at_most=0.5,
            )
        meetings(load_silero_vad(sequence=True))
