"""The speed of `search` on audio, and the time and memory of `search` and `group` on very many GENERATED vectors.

    python archive_speed.py OUT [audio|size] [--model MODEL]

Let nothing else run beside it. The audio is SIMULATED calls, as archive.py has them. Its time is that of the whole
command, in all its processes, less that of the same command on one short file.
"""

import argparse
import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
import soxr
from calls import Readers
from common import LIBRI, ROOT, command, machine, row, target, timed
from sklearn.metrics import adjusted_rand_score

import bbfdask
from bbfdask.corpus.audio.clips import open_clip
from bbfdask.engine.panel import Panel
from bbfdask.engine.trained import Cohort, SpeakerModel, TrainedSystem
from bbfdask.experiment.archives.matching import StoredTests, best_matches
from bbfdask.experiment.archives.searching import matches
from bbfdask.experiment.archives.voiceprints import read_voiceprints
from bbfdask.experiment.trained.deciding import Rule
from bbfdask.experiment.trained.naming import open_model
from bbfdask.matrices import Matrices
from bbfdask.models.groups import find_groups
from bbfdask.stages.data import Learnt
from bbfdask.stages.system import Context
from bbfdask.store.packs import PackIndex, pack_path, write_pack
from bbfdask.systems import system_class
from bbfdask.usage import peak_memory

N_DIMS, N_NAMES, N_COHORT, PACK_ROWS, FILES_A_SPEAKER = 192, 1000, 750, 2000, 10
# The number of files, their seconds and voices, and how they are saved.
ARCHIVES = {
    "10 min, two voices, FLAC": (12, 600, 2, "flac", 16000, None),
    "The same at 8 kHz, mu-law": (12, 600, 2, "wav", 8000, "ULAW"),
    "The same in Vorbis": (12, 600, 2, "ogg", 16000, None),
    "The same in MP3": (12, 600, 2, "mp3", 16000, None),
    "10 min, 12 voices, FLAC": (12, 600, 12, "flac", 16000, None),
    "1 min, two voices, FLAC": (60, 60, 2, "flac", 16000, None),
    "10 s, two voices, FLAC": (180, 10, 2, "flac", 16000, None),
}


def audio(out, model):
    readers, rng = Readers(LIBRI, "cross-eval"), np.random.default_rng(0)
    shutil.rmtree(team := out / "team", ignore_errors=True)
    bbfdask.init(team, model=model)
    for name, paths in readers.enrolments.items():
        bbfdask.Speakers(team).enroll(name, paths, allow_several_voices=True)

    def cpu_seconds(*paths):
        return command(ROOT, "search", team, *paths, "--out", out / "hits.csv", "--workers", 1)[1]

    start_up = min(cpu_seconds(own[0]) for own in list(readers.enrolments.values())[:3])
    print(f"One short file takes {start_up:.1f} s.")
    row("Files", "Times real time", "With the start-up", "Decoding alone", "Searched again")
    for what, (n_files, seconds, n_voices, suffix, rate, subtype) in ARCHIVES.items():
        shutil.rmtree(folder := out / "audio", ignore_errors=True)
        folder.mkdir()
        for number in range(n_files):
            turns = readers.turns(rng.choice(sorted(readers.cuts), n_voices, replace=False), seconds, rng)
            samples = soxr.resample(*sf.read(readers.write(out / "call.wav", turns, rng).path), rate)
            with sf.SoundFile(folder / f"{number}.{suffix}", "w", rate, 1, subtype) as file:
                for block in np.array_split(samples, 100):  # libsndfile's Vorbis encoder fails on a long one
                    file.write(block)
        total = sum(sf.info(path).duration for path in folder.iterdir())
        decoding = sum(timed(sf.read, path, dtype="float32") for path in folder.iterdir())
        first, again = cpu_seconds(folder), cpu_seconds(folder)
        row(what, *(f"{total / each:.0f}" for each in (first - start_up, first, decoding)), f"{again:.1f} s")
        if what == next(iter(ARCHIVES)):
            target("times real time, with the start-up", total / first, at_least=300)


def voices(speaker, seed):
    """Vectors of these speakers. As real voices do, they differ much in some directions and little in others."""
    spreads = (10 + np.arange(N_DIMS)) ** -0.5
    means = np.random.default_rng(0).standard_normal((speaker.max() + 1, N_DIMS), np.float32)
    return (
        (means[speaker] + 0.7 * np.random.default_rng(seed).standard_normal((len(speaker), N_DIMS))) * spreads
    ).astype("f4")


def generated_system():
    """Cosines under adaptive S-norm, with builtin's calibration, so that all its work is done."""
    system = system_class("embeddings")(vectors=Path(), centre=False, norm="as")
    scorer = system.recipe(context := Context(16000, 0, 0, 0, {".": ""}, vector_length=N_DIMS))
    fitted, segments = {scorer.backend: Learnt()}, Matrices.of_rows(-voices(np.arange(N_COHORT), 1))
    cohort = Cohort(Cohort.strangers(N_COHORT), segments, scorer.models_of(segments, fitted), None)
    calibrated = open_model("builtin").panel(narrowband=False).calibrated
    return TrainedSystem(
        name="generated", system=system, context=context, fitted=fitted, read_cohort=lambda: cohort,
        calibrated=calibrated, wideband=True, origin=None,
    )  # fmt: skip


def stored(folder, n, make):
    """Return the places of `n` rows in packs. `make` is given the numbers of those of one pack."""
    keys = [f"{number:032}" for number in range(n)]
    for first in range(0, n, PACK_ROWS):
        if not (path := pack_path(folder, own := keys[first : first + PACK_ROWS])).exists():
            write_pack(path, own, Matrices.of_rows(make(np.arange(first, first + len(own)))), ("row", "column"))
    return PackIndex(folder).places(keys)


def search(out, n):
    trained, cut = generated_system(), next(LIBRI.glob("clients/*/*-0.ogg"))
    described = open_model("builtin").panel(narrowband=False).members[0].describe(open_clip(cut, None))
    versions = [
        stored(out / f"{n}-voices", n, lambda rows: voices(rows % (5 * N_NAMES), [2, rows[0]])),
        stored(out / f"{n}-decoys", n, lambda rows: voices(rows % N_NAMES + N_NAMES, [3, rows[0]])),
    ]
    tests = StoredTests(stored(out / f"{n}-described", n, lambda rows: np.repeat(described, len(rows), 0)), versions)
    enrolled = trained.scorer.models_of(Matrices.of_rows(voices(np.arange(N_NAMES), 4)), trained.fitted)
    began = time.perf_counter()
    models = trained.set_of([SpeakerModel(each, (), described) for each in enrolled], condensed=True)
    table = pd.concat(best_matches(Panel([trained], None), [models], [tests])).rename(columns={"test": "voice"})
    rule = Rule.of(None, 0.01, "", trained.calibrated, 2 * N_NAMES, beyond=True)
    found = matches(
        table.assign(narrowband=False).reset_index(), np.full(len(table), 2 * N_NAMES), {(False, 2 * N_NAMES): rule}
    )
    return time.perf_counter() - began, peak_memory(), f"{len(found):,} matches"


def group(out, n):
    trained, speaker = generated_system(), np.random.default_rng(0).integers(n // FILES_A_SPEAKER, size=n)
    places = stored(out / f"{n}-files", n, lambda rows: voices(speaker[rows], [5, rows[0]]))
    began = time.perf_counter()
    groups = find_groups(read_voiceprints(trained, places), None, are_ratios=True)
    seconds = time.perf_counter() - began
    return (
        seconds,
        peak_memory(),
        f"ARI {adjusted_rand_score(speaker, np.where(groups < 0, -1 - np.arange(n), groups)):.3f}",
    )


def size(out, model):
    for work, n in ((search, 1_000_000), (group, 100_000)):
        results = []
        for each in (n // 10, n):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results.append(process.submit(work, out / "generated", each).result())
            seconds, memory, found = results[-1]
            row(work.__name__, f"{each:,}", f"{seconds:.1f} s", f"{memory / 1e9:.2f} GB", found)
        target("gigabytes", memory / 1e9, at_most=2)
        target("time for ten times the input", seconds / results[0][0], at_most=15)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", default=["audio", "size"])
    parser.add_argument("--model", default="builtin")
    given = parser.parse_intermixed_args()
    machine()
    for part in given.parts:
        {"audio": audio, "size": size}[part](given.out.absolute(), given.model)
