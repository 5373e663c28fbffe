"""GENERATED inputs at the sizes that users bring: long score files, a long recording, a long manifest.

Name the parts to run: evaluate, recording, manifest (the default is these three), hundred-million.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
from common import child_peaks, machine, target, timed
from generated import score_files

from bbfdask.corpus.formats.parts.manifest import read_manifest
from bbfdask.corpus.synthetic import Voice, write_corpus

COMMAND = [sys.executable, "-m", "bbfdask"]
LLREVAL = """
import sys, time, pandas
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr
scores, key = (pandas.read_csv(p, sep=" ", names=["m", "t", c]) for p, c in zip(sys.argv[1:], ["score", "label"]))
both = key.merge(scores)
print(*scoreslabels_2_eer_cllr_mincllr(both["score"].to_numpy(), (both["label"] == "target").to_numpy(int)))
"""


def measured(name, command):
    done = []
    with child_peaks() as peaks:
        seconds = timed(lambda: done.append(subprocess.run(command, capture_output=True, text=True)))
    assert done[0].returncode == 0, done[0].stderr
    print(f"{name}: {seconds:.1f} s, {max(peaks.values()):.2f} GB", flush=True)
    return seconds, max(peaks.values()), done[0].stdout


def evaluated(how_many, folder, n_models, n_tests):
    scores, key = score_files(folder, n_models, n_tests)
    return measured(f"evaluate, {how_many} trials", [*COMMAND, "evaluate", scores, "--key", key, "--llr", "--json"])


def evaluate(folder):
    seconds, peak, text = evaluated("10 million", folder, 1000, 10_000)
    theirs, _, figures = measured(
        "pandas and llreval (no intervals)", [sys.executable, "-c", LLREVAL, folder / "scores", folder / "key"]
    )
    ours = [json.loads(text)[name] for name in ("rocch_eer", "cllr", "min_cllr")]
    np.testing.assert_allclose(ours, np.array(figures.split(), float), atol=1e-5)
    target("seconds", seconds, at_most=60)
    target("GB", peak, at_most=3)
    target("pandas and llreval over ours", theirs / seconds, at_least=1)


def hundred_million(folder):
    evaluated("100 million", folder, 2000, 50_000)


def recording(folder):
    manifest, rng = write_corpus(folder, n_speakers=6, n_takes=1), np.random.default_rng(0)
    minute = Voice(rng, "f").say(rng, 60, 16000)
    with sf.SoundFile(folder / "long.wav", "w", 16000, 1) as file:
        for _ in range(360):
            file.write(minute + rng.normal(0, 0.02, len(minute)))  # loud enough that the VAD keeps nearly all
    manifest.write_text(manifest.read_text() + "long.wav,long,s0,f\n")
    (folder / "trials").write_text("voice00/s0/0 long\nlong voice00/s0/0\n")
    (folder / "enroll").write_text("voice00/s0/0 voice00/s0/0\nlong long\n")
    lists = ["--trials", folder / "trials", "--enroll", folder / "enroll", "--system=bbf-classic"]
    _, peak, _ = measured(
        "a 6-hour recording as test and enrolment", [*COMMAND, "run", manifest, *lists, "--out", folder / "out"]
    )
    target("peak GB of any process", peak, at_most=2)


def manifest(folder):
    rows = "".join(f"audio/s{i % 7000}/v{i % 90}/{i}.wav,s{i % 7000},v{i % 90},{'mf'[i % 2]}\n" for i in range(10**6))
    (folder / "million.csv").write_text(f"path,speaker,session,sex\n{rows}")
    ours, theirs = timed(read_manifest, folder / "million.csv"), timed(pd.read_csv, folder / "million.csv", dtype=str)
    target(f"seconds for a million-row manifest (pandas alone: {theirs:.1f})", ours, at_most=10)


if __name__ == "__main__":
    machine()
    for part in sys.argv[1:] or ["evaluate", "recording", "manifest"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part.replace("-", "_")](Path(scratch))
