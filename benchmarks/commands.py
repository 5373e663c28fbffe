"""Every command and its Python function, for every system, on a small and a large input, beside a floor.

    python commands.py OUT [small|large] [SYSTEM|others...]

Let nothing else run beside it. `onnx` needs CAM++ in OUT/repo/campplus.onnx, where campplus.py leaves it. The speech
is crowd's; the vectors of `embeddings` and the score files are GENERATED.

A floor is the least that any tool must do: decode the audio, parse the score files with pandas, or read the files.
A command's gap is its seconds of CPU over those of the floor and of starting Python with NumPy. The Python functions
are called in one process, whose workers are running already. Only brief work is warmed up by an earlier call.
"""

import shutil
import sys
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile as sf
from common import LIBRI, ROOT, command, machine, python, row, timed
from generated import score_files

import bbfdask
from bbfdask.cluster.clusters import Local
from bbfdask.experiment.reference import settings_page
from bbfdask.systems import BUILTIN, SYSTEMS

CROWD = LIBRI.parent / "crowd"
MAKE_VECTORS = {BUILTIN, "bbf-vector", "bbf-net", "ivector", "xvector", "onnx"}
HAVE_FEATURES = {"bbf-vector", "bbf", "bbf-classic"}
N_EPOCHS = 2  # of the networks; their default of 30 takes as much longer
N_CONDITIONS = 10  # for each system's own run, or they would hide its work; the default run has up to 200


class Size(NamedTuple):
    """How many of crowd's speakers make the corpus, the seconds of a recording, and a score file's two sides."""

    n_speakers: int
    seconds: int
    n_models: int
    n_tests: int


SIZES = {"small": Size(24, 4, 20, 500), "large": Size(149, 30, 500, 4000)}


class Row(NamedTuple):
    """The seconds of one piece of work: as a command on the clock and of CPU, from Python, and of its floor."""

    name: str
    clock: float
    cpu: float
    from_python: float
    floor: float

    @property
    def gap(self):
        return self.cpu / (starting() + self.floor)


@cache
def starting():
    return min(python(ROOT, "-c", "import numpy")[1] for _ in range(5))


def decoding(*paths):
    return timed(lambda: [sf.read(path, dtype="float32") for path in paths])


@cache
def decoding_spans(manifest):
    rows, seconds = pd.read_csv(manifest), 0
    for path, spans in rows.groupby("path"):
        rate = sf.info(path := manifest.parent / path).samplerate
        first, stop = round(spans["start"].min() * rate), round(spans["end"].max() * rate)
        seconds += timed(sf.read, path, start=first, stop=stop, dtype="float32")
    return seconds


def parsing(*paths):
    return timed(lambda: [pd.read_csv(path, sep=" ", header=None, engine="pyarrow") for path in paths])


def reading(folder):
    return timed(lambda: [path.read_bytes() for path in folder.rglob("*") if path.is_file()])


class Bench:
    """The inputs of one size in `folder`, and the `rows` that have been measured on them."""

    def __init__(self, folder, size, client):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        self.folder, self.size, self.rows, self.workers = folder, size, [], {"cluster": client, "quiet": True}
        table = pd.read_csv(CROWD / "manifest.csv")
        table = table[table["speaker"].isin(table["speaker"].unique()[: size.n_speakers])]
        self.corpus = folder / "corpus.csv"
        # Its files are only containers. As sessions, they would leave just the few speakers who are in two of them.
        table.assign(path=[CROWD / path for path in table["path"]], session=table["utterance"]).to_csv(
            self.corpus, index=False
        )
        vectors = np.random.default_rng(0).standard_normal((len(table), 192), np.float32)
        np.savez(folder / "vectors.npz", **dict(zip(table["utterance"], vectors, strict=True)))
        samples, rate = sf.read(CROWD / table["path"].iloc[0], frames=2 * size.seconds * 16000)
        self.first, self.second = folder / "first.flac", folder / "second.flac"
        for path, half in zip((self.first, self.second), np.array_split(samples, 2), strict=True):
            sf.write(path, half, rate)

    def measure(self, name, words, call, floor, *, before=lambda: None, is_brief=True):
        """Time the command line's `words` and Python's `call`, each after `before`. Brief work is warmed up first."""
        times = []
        for run in (partial(command, ROOT, *words), lambda: (timed(call),)):
            for _ in range(2 if is_brief else 1):
                before()
                seconds = run()
            times += seconds
        self.rows.append(found := Row(name, *times, floor))
        row(name, *(f"{each:.3g}" for each in (*found[1:], found.gap)))

    def settings(self, system):
        return {
            "onnx": {"model": self.folder.parent / "repo/campplus.onnx"},
            "embeddings": {"vectors": self.folder / "vectors.npz"},
            "bbf-net": {"n_epochs": N_EPOCHS},
            "xvector": {"n_epochs": N_EPOCHS},
        }.get(system, {}) | ({} if system == "embeddings" else {"calibration_conditions": N_CONDITIONS})

    def system(self, system):
        """Time the commands whose work depends on the system."""
        work, settings, packed = self.folder / "work", self.settings(system), self.folder / "packed.bbf"
        floor = timed(dict, np.load(settings["vectors"])) if system == "embeddings" else decoding_spans(self.corpus)
        self.measure(
            f"run {system}",
            ["run", self.corpus, "--out", work, "--system", system, *(f"--set={k}={v}" for k, v in settings.items())],
            partial(bbfdask.run, self.corpus, work, systems=[system], settings=settings, **self.workers),
            floor,
            before=partial(shutil.rmtree, work, ignore_errors=True),
            is_brief=False,
        )
        if system == "embeddings":  # which takes no audio
            return
        speakers, first, second, one = bbfdask.Speakers(work), self.first, self.second, decoding(self.second)
        work_of = {
            "enroll": ([work, "ann", first, "--replace"], partial(speakers.enroll, "ann", first, replace=True)),
            "verify": ([work, "ann", second], partial(speakers.verify, "ann", second)),
            "identify": ([work, second, "--run-models"], partial(speakers.identify, second, run_models=True)),
        }
        if system in HAVE_FEATURES:
            work_of["inspect"] = [work, "ann", second], partial(bbfdask.inspect, work, "ann", second)
        for name, (words, call) in work_of.items():
            self.measure(f"{name} {system}", [name, *words], call, one, is_brief=name == "enroll")
        self.measure(
            f"pack {system}",
            ["pack", work, "--out", packed],
            partial(bbfdask.pack, work, packed),
            reading(work / "store/fits") + reading(work / "store/cohorts"),
            before=partial(packed.unlink, missing_ok=True),
            is_brief=False,
        )
        self.measure(
            f"compare {system}",
            ["compare", first, second, "--model", packed],
            partial(bbfdask.compare, first, second, model=packed),
            decoding(first, second),
            is_brief=False,
        )
        if system in MAKE_VECTORS:
            words = ["embed", work, self.corpus, "--out", out := self.folder / "embedded.npz"]
            call = partial(bbfdask.embed, work, self.corpus, out, **self.workers)
            self.measure(f"embed {system}", words, call, floor, is_brief=False)
        if system == "xvector":
            words = ["export-onnx", work, "--out", out := self.folder / "exported.onnx"]
            call = partial(bbfdask.export_onnx, work, out)
            self.measure("export-onnx xvector", words, call, reading(work / "store/fits"), is_brief=False)

    def score_files(self):
        sides, out = (self.folder, self.size.n_models, self.size.n_tests), self.folder / "out.txt"
        (scores, key), (dev, dev_key) = score_files(*sides), score_files(*sides, prefix="dev-")
        second, second_dev = (shutil.copy(path, f"{path}2") for path in (scores, dev))
        work_of = {
            "evaluate": ([scores, "--key", key], partial(bbfdask.evaluate, scores, key), [scores, key]),
            "calibrate": (
                [scores, "--dev-scores", dev, "--dev-key", dev_key, "--out", out],
                partial(bbfdask.calibrate, scores, out, dev_scores=dev, dev_key=dev_key),
                [scores, dev, dev_key],
            ),
            "fuse": (
                [scores, second, "--dev-scores", dev, "--dev-scores", second_dev, "--dev-key", dev_key, "--out", out],
                partial(bbfdask.fuse, [scores, second], out, dev_scores=[dev, second_dev], dev_key=dev_key),
                [scores, second, dev, second_dev, dev_key],
            ),
            "export": (
                [scores, "--format", "voxceleb", "--out", out],
                partial(bbfdask.export, scores, out, "voxceleb"),
                [scores],
            ),
        }
        for name, (words, call, files) in work_of.items():
            self.measure(name, [name, *words], call, parsing(*files), is_brief=False)

    def corpora(self):
        work, grid, floor = self.folder / "work", self.folder / "grid.toml", decoding_spans(self.corpus)
        call = partial(bbfdask.check, self.corpus, **self.workers)
        self.measure("check", ["check", self.corpus], call, floor, is_brief=False)
        anew = {"before": partial(shutil.rmtree, work, ignore_errors=True), "is_brief": False}
        grid.write_text('system = "bbf-vector"\n[grid]\nn_features = [1024, 4096]\n')
        call = partial(bbfdask.sweep, grid, self.corpus, work, **self.workers)
        self.measure("sweep", ["sweep", grid, self.corpus, "--out", work], call, floor, **anew)
        if self.size is SIZES["small"]:  # it has one size
            self.measure("demo", ["demo", "--out", work], partial(bbfdask.demo, work, **self.workers), 0, **anew)
        words, call = ["run", self.corpus, "--out", work], partial(bbfdask.run, self.corpus, work, **self.workers)
        self.measure("run --dry-run", [*words, "--dry-run"], partial(call, dry_run=True), floor, **anew)
        self.measure("run, the default systems", words, call, floor, **anew)
        self.measure("run, again", words, call, 0, is_brief=False)
        self.measure("status", ["status", work], partial(bbfdask.status, work), 0)
        features, copy = work / "store/features", self.folder / "features"
        restore = partial(shutil.copytree, features.rename(copy), features)
        self.measure("clean", ["clean", work], partial(bbfdask.clean, work), 0, before=restore, is_brief=False)
        shutil.rmtree(copy)

    def galleries(self):
        team, first = self.folder / "team", self.first
        anew = partial(shutil.rmtree, team, ignore_errors=True)
        self.measure("init", ["init", team], partial(bbfdask.init, team), 0, before=anew)
        speakers = bbfdask.Speakers(team)
        words = ["enroll", team, "--from", self.corpus, "--replace", "--skip-bad"]
        call = partial(speakers.enroll_from, self.corpus, replace=True, skip_bad=True)
        self.measure("enroll --from", words, call, decoding_spans(self.corpus), is_brief=False)
        self.measure(
            "identify, enrolled", ["identify", team, first], partial(speakers.identify, first), decoding(first)
        )
        self.measure("speakers", ["speakers", team], speakers.names, 0)
        enrol = partial(speakers.enroll, "ann", first)
        self.measure("remove", ["remove", team, "ann"], partial(speakers.remove, "ann"), 0, before=enrol)
        self.measure("settings", ["settings"], settings_page, 0)

    def others(self):
        """Time the commands that need no one system."""
        self.score_files()
        self.corpora()
        self.galleries()


def summarize(rows):
    """Print `rows` as docs/figures.md has them: those of the systems in a grid, and the others in a list."""

    def cell(each):
        return f"{each.clock:.1f}; {each.from_python:.2f}; {each.gap:.0f}" if each else ""

    left = {each.name: each for each in rows}
    commands = ["run", "embed", "enroll", "verify", "identify", "compare", "inspect", "pack"]
    row("System", *(f"`{name}`" for name in commands))
    print("|---" * (1 + len(commands)) + "|")
    for system in (BUILTIN, *SYSTEMS):
        if f"run {system}" in left:
            row(f"`{system}`", *(cell(left.pop(f"{name} {system}", None)) for name in commands))
    print("\n| Command | Figures | Floor, s |\n|---|---|---|")
    for name, each in left.items():
        row(name, cell(each), f"{each.floor:.2f}")


def main(out, *chosen):
    machine()
    print(f"Starting Python with NumPy takes {starting():.2f} s.")
    parts = [part for part in chosen if part not in SIZES] or [BUILTIN, *SYSTEMS, "others"]
    with Local().connect(lambda _: None) as client:
        for name in [size for size in SIZES if size in chosen] or SIZES:
            bench = Bench(Path(out).absolute() / name, SIZES[name], client)
            print()
            row(name, "Command, s", "Its CPU, s", "Python, s", "Floor, s", "Gap")
            for part in parts:
                bench.others() if part == "others" else bench.system(part)
            print()
            summarize(bench.rows)
            worst = sorted(bench.rows, key=lambda each: -each.gap)[:12]
            print("\nThe widest gaps:", ", ".join(f"{each.name} {each.gap:.0f}" for each in worst))


if __name__ == "__main__":
    main(*sys.argv[1:])
