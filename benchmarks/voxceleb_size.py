"""VoxCeleb's sizes, on GENERATED vectors and statistics.

Name the parts to run: trials, background, ivector (the default is all three).
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from common import child_peaks, machine, target

from bbfdask.cluster.clusters import Local
from bbfdask.cluster.executor import Executor
from bbfdask.engine.fitting import hold, plan_fit
from bbfdask.engine.plan import Plan
from bbfdask.engine.stored import StoredBackground
from bbfdask.matrices import Matrices
from bbfdask.progress import Progress
from bbfdask.stages.data import Utterance
from bbfdask.stages.system import Context
from bbfdask.store.groups import read_group
from bbfdask.store.packs import PackIndex, pack_path, write_pack
from bbfdask.systems.ivector import Ivector

WIDTH = 256
COMMAND = [sys.executable, "-m", "bbfdask", "run", "--workers=2", "--system=embeddings"]
PLAIN_SCRIPT = """
import sys, numpy as np, pandas as pd
stored = np.load(f"{sys.argv[1]}/vectors.npz"); ids, x = pd.Index(stored["ids"]), stored["vectors"]
trials = pd.read_csv(f"{sys.argv[1]}/trials.txt", sep=" ", names=["label", "model", "test"])
background = ids.get_indexer(open(f"{sys.argv[1]}/background.txt").read().split())
x -= x[background].mean(axis=0); x /= np.linalg.norm(x, axis=1, keepdims=True)
top = np.partition(x @ x[background[:: len(background) // 250][:250]].T, -60, axis=1)[:, -60:]
mean, spread, m, t = top.mean(axis=1), top.std(axis=1), ids.get_indexer(trials.model), ids.get_indexer(trials.test)
raw = np.vecdot(x[m], x[t]); trials["score"] = ((raw - mean[m]) / spread[m] + (raw - mean[t]) / spread[t]) / 2
trials.to_csv(f"{sys.argv[1]}/plain.txt", sep=" ", columns=["model", "test", "score"], header=False, index=False)
y = trials.label.to_numpy()[np.argsort(trials.score.to_numpy())]
miss, false_alarm = np.cumsum(y) / y.sum(), 1 - np.cumsum(1 - y) / (1 - y).sum()
print(miss[np.argmax(miss >= false_alarm)])
"""


def write_corpus(folder, *, n_utterances, n_speakers, n_models, n_trials, n_background, n_background_speakers):
    """Vectors of Gaussian speakers, in random order, with ids and trials like VoxCeleb's. Half are targets."""
    rng = np.random.default_rng(0)
    speaker = np.concatenate(
        [
            np.arange(n_utterances) * n_speakers // n_utterances,
            n_speakers + np.arange(n_background) * n_background_speakers // n_background,
        ]
    )
    ids = np.array([f"id{10001 + each}/{number // 8:011x}/{number % 8:05}" for number, each in enumerate(speaker)])
    voices, order = rng.standard_normal((speaker[-1] + 1, WIDTH), np.float32), rng.permutation(len(ids))
    vectors = rng.standard_normal((len(ids), WIDTH), np.float32)
    for start in range(0, len(ids), 10_000):
        vectors[start : start + 10_000] += 0.6 * voices[speaker[order[start : start + 10_000]]] + 0.3
    np.savez(folder / "vectors.npz", ids=ids[order], vectors=vectors)
    names, sexes = [each[:7] for each in ids], np.array(["m", "f"])[speaker % 2]
    table = {"utterance": ids, "speaker": names, "session": [each[8:19] for each in ids], "sex": sexes}
    pd.DataFrame(table).to_csv(folder / "manifest.csv", index=False)
    (folder / "background.txt").write_text("\n".join(ids[n_utterances:]) + "\n")

    model = np.resize(np.sort(rng.choice(n_utterances, n_models, replace=False)), n_trials)
    first, count = np.searchsorted(speaker, speaker[model]), np.bincount(speaker)[speaker[model]]
    own = first + (model - first + rng.integers(1, count)) % count
    test = np.where(np.arange(n_trials) // n_models % 2, own, rng.integers(n_utterances, size=n_trials))
    trials = pd.DataFrame({"label": (speaker[model] == speaker[test]).astype(int), "m": ids[model], "t": ids[test]})
    trials = trials[model != test].drop_duplicates().sort_values("m", kind="stable")
    trials.to_csv(folder / "trials.txt", sep=" ", header=False, index=False)


def measured(command):
    """Run `command`. Return the CPU seconds of all its processes, its own peak GB, theirs, and its output."""
    with child_peaks(every=0.25) as peaks, tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        text = output.read()
    assert process.returncode == 0, text
    return usage.ru_utime + usage.ru_stime, peaks[process.pid], max(peaks.values()), text


def run_on(folder, out, *settings):
    lists = [f"--trials={folder}/trials.txt", f"--background={folder}/background.txt"]
    sets = [f"--set={each}" for each in (f"vectors={folder}/vectors.npz", *settings)]
    seconds, driver, most, _ = measured([*COMMAND, folder / "manifest.csv", *lists, *sets, f"--out={folder / out}"])
    return seconds, driver, most, json.loads((folder / out / "metrics.json").read_text())


def trials(folder):
    print("VoxCeleb1-E's shape: 150,000 vectors, 145,000 models, 580,000 trials; adaptive S-norm", flush=True)
    sizes = {"n_utterances": 150_000, "n_speakers": 1251, "n_models": 145_000, "n_trials": 580_000}
    write_corpus(folder, **sizes, n_background=6000, n_background_speakers=1000)
    plain, unwritten, ours = [], [], []
    for turn in range(3):
        seconds, *_, eer = measured([sys.executable, "-c", PLAIN_SCRIPT, folder])
        plain.append(seconds)
        unwritten.append(measured([sys.executable, "-c", re.sub(".*to_csv.*", "", PLAIN_SCRIPT), folder])[0])
        seconds, _, most, metrics = run_on(folder, f"out-{turn}")
        ours.append(seconds)
    found = metrics["lists"]["trials"]["systems"]["embeddings"]["eer"]
    print(f"EER {100 * found:.2f}% in {np.median(ours):.1f} CPU seconds, {metrics['seconds']:.1f} s on the clock")
    print(f"The plain script: {100 * float(eer):.2f}% in {np.median(plain):.1f} CPU seconds")
    target("CPU / the plain script's", np.median(ours) / np.median(plain), at_most=6)
    print(f"Against that script without its file of scores, the ratio is {np.median(ours) / np.median(unwritten):.1f}")
    target("peak GB of any process", most, at_most=1.5)
    target("MB of disk", sum(path.stat().st_size for path in (folder / "out-0").rglob("*")) / 1e6, at_most=400)


def background(folder):
    found = []
    for n_background, n_speakers in ((100_000, 600), (1_000_000, 6000)):
        sizes = {"n_utterances": 4000, "n_speakers": 40, "n_models": 4000, "n_trials": 16_000}
        write_corpus(folder, **sizes, n_background=n_background, n_background_speakers=n_speakers)
        seconds, driver, most, metrics = run_on(folder, f"out-{n_speakers}", "scoring=plda", "lda_dim=200")
        learnt = metrics["learnt_from"]["embeddings"]["back-end"]
        assert (learnt["speakers"], learnt["utterances"]) == (n_speakers, n_background)
        print(
            f"PLDA on {n_background:,} vectors of {n_speakers:,} speakers: {seconds:.0f} CPU seconds, "
            f"{metrics['seconds']:.0f} s on the clock, {driver:.2f} GB in the driver, {most:.2f} in any process"
        )
        found.append((seconds, driver))
    target("GB in the driver", driver, at_most=2)
    target("growth of the time", found[1][0] / found[0][0], at_most=10)
    target("growth of the driver's memory", found[1][1] / found[0][1], at_most=10)


def bytes_on_sockets():
    """What this process has sent and received on its open connections, as the kernel counts. It holds the scheduler."""
    listing = subprocess.run(["ss", "-tinpHO"], capture_output=True, text=True, check=True).stdout
    own = "".join(line for line in listing.splitlines() if f"pid={os.getpid()}," in line)
    return sum(map(int, re.findall(r"bytes_(?:sent|received):(\d+)", own)))


def bytes_in_files():
    counts = psutil.Process().io_counters()
    return counts.read_chars + counts.write_chars


def ivector(folder):
    """One iteration of EM at 2,048 Gaussians, 60 features and 400 factors, over three blocks."""
    system = Ivector(n_gaussians=2048, n_ceps=20, deltas=2, n_factors=400, factor_iterations=1)
    stage = system.recipe(Context(16000, 0, 300, 3000)).source.loadings
    assert stage.source.size == 2048 * 60
    rng, n_utterances, keys = np.random.default_rng(0), 300, [str(number) for number in range(300)]
    counts, sums = rng.gamma(1, 5, (n_utterances, 2048)), rng.normal(0, 2, (n_utterances, stage.source.size))
    statistics = Matrices.of_rows(np.hstack([counts, sums], dtype=np.float32))
    write_pack(pack_path(folder, keys), keys, statistics, stage.source.dims)
    utterances = [Utterance(key, speaker) for speaker, key in enumerate(keys)]
    data, plan = StoredBackground.of(utterances, PackIndex(folder).places(keys), keep=False), Plan()
    # Real blocks have thousands of utterances. These small ones are said to be as large, and give the same sums.
    plan_fit(plan, folder / "fits/loadings/fit.zarr", stage, {}, data, np.full(n_utterances, stage.sums_bytes / 50))
    assert plan.totals()[stage.name] == 3 + 1
    with Executor(Local(2), folder, Progress(quiet=True), timeout=60) as executor, child_peaks() as peaks:
        warm_up = Plan()
        warm_up.step("import").add(hold, stage)
        executor.run(warm_up)
        before, began = bytes_on_sockets() + bytes_in_files(), time.monotonic()
        executor.run(plan)
        moved = bytes_on_sockets() + bytes_in_files() - before
    assert read_group(folder / "fits/loadings/fit.zarr")["loadings"].shape == (400, 2048 * 60)
    print(
        f"An i-vector iteration on 2 workers: {time.monotonic() - began:.0f} s, {max(peaks.values()):.1f} GB a worker, "
        f"3 sums of {stage.sums_bytes / 1e6:.0f} MB"
    )
    target("MB through the driver and the scheduler", moved / 1e6, at_most=50)


if __name__ == "__main__":
    machine()
    for part in sys.argv[1:] or ["trials", "background", "ivector"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"trials": trials, "background": background, "ivector": ivector}[part](Path(scratch))
