"""SIMULATED calls: libri's clients joined into recordings of one voice, of two, or of many.

The cuts come from other chapters than the enrolments. Nobody overlaps, and each voice keeps its own microphone.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile as sf


class Call(NamedTuple):
    """A recording's `path`, and its `turns`, each with a speaker, a start and an end."""

    path: str
    turns: pd.DataFrame

    @property
    def speakers(self):
        return set(self.turns["speaker"])


class Readers:
    """The speakers of the list `stem` in `folder`: their `enrolments`, and the samples of their test `cuts`."""

    def __init__(self, folder, stem):
        rows = pd.read_csv(folder / "manifest.csv", dtype=str, index_col="utterance")
        trials = pd.read_csv(folder / f"{stem}.trials", sep=" ", names=["model", "test", "label"], dtype=str)
        lines = [line.split() for line in (folder / "enroll.txt").read_text().splitlines()]
        models, tests = set(trials["model"]), rows.loc[trials["test"].unique()]
        self.enrolments = {m: [folder / path for path in rows.loc[names, "path"]] for m, *names in lines if m in models}
        self.rate = sf.info(folder / tests["path"].iloc[0]).samplerate
        self.cuts = {
            speaker: [sf.read(folder / path, dtype="float32")[0] for path in own["path"]]
            for speaker, own in tests.groupby("speaker")
        }

    def turns(self, speakers, seconds, rng):
        """Yield the `speakers` in turn, with 1.5 to 6 s each time. A speaker's cuts repeat once they are used up."""
        streams = {
            each: np.concatenate([self.cuts[each][i] for i in rng.permutation(len(self.cuts[each]))])
            for each in speakers
        }
        while seconds > 0.5:
            for speaker in speakers:
                if seconds > 0.5:
                    n_samples = int(min(rng.uniform(1.5, 6), seconds) * self.rate)
                    yield speaker, np.resize(streams[speaker], n_samples)
                    streams[speaker] = np.roll(streams[speaker], -n_samples)
                    seconds -= n_samples / self.rate

    def write(self, path, turns, rng):
        """Join `turns` at like levels, half of them without a pause between."""
        parts, rows, n_samples = [], [], 0
        for speaker, samples in turns:
            pause = np.zeros(int(max(rng.uniform(-0.8, 0.8), 0) * self.rate), np.float32)
            parts += [0.04 * samples / np.concatenate(self.cuts[speaker]).std(), pause]
            rows.append((speaker, n_samples / self.rate, (n_samples + len(samples)) / self.rate))
            n_samples += len(samples) + len(pause)
        path.parent.mkdir(parents=True, exist_ok=True)
        sf.write(path, np.concatenate(parts).clip(-1, 1), self.rate)
        return Call(str(path), pd.DataFrame(rows, columns=["speaker", "start", "end"]))
