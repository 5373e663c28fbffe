"""What the benchmarks share. Each prints its figures, and says of each target whether it was met."""

import os
import platform
import resource
import runpy
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile as sf
import soxr

from bbfdask.bbf.boost import Booster
from bbfdask.corpus.formats.parts.manifest import read_manifest
from bbfdask.corpus.lists.id_lists import read_background, read_enrolment
from bbfdask.frontend.spectrum import spectrogram
from bbfdask.frontend.waveform import Waveform

ROOT, RELEASE = Path(__file__).parents[1], "0bb8c79"
LIBRI = Path(os.environ.get("BBFDASK_SHARED", Path(__file__).parents[2] / "shared")) / "speech/libri"
LISTS = {"background": LIBRI / "background.txt", "enroll": LIBRI / "enroll.txt"}
write_background = runpy.run_path(str(Path(__file__).parents[1] / "recipes/data.py"))["write_background"]


def lists_of(folder, *names):
    """The arguments of `run` and `sweep` for a set with libri's lists."""
    trials = [folder / f"{name}.trials" for name in names]
    return {"background": folder / "background.txt", "enroll": folder / "enroll.txt", "trials": trials, "quiet": True}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def machine():
    from llvmlite.binding import get_host_cpu_name

    print(f"{get_host_cpu_name()} ({platform.machine()}), {os.cpu_count()} cores, Python {platform.python_version()}\n")


def target(what, value, *, at_most=None, at_least=None):
    met = value <= at_most if at_most is not None else value >= at_least
    goal = f"at most {at_most}" if at_most is not None else f"at least {at_least}"
    print(f"{'met   ' if met else 'MISSED'} {what}: {value:.3g} ({goal})", flush=True)


def timed(function, *args, **kwargs):
    began = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - began


def released(out):
    """Return a folder with the release's source."""
    if not (folder := out / "release").exists():
        folder.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", RELEASE, "bbfdask", "benchmarks"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def python(source, *words):
    """Run Python with the package in `source`. Return its seconds on the clock, and those of all its processes."""
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    variables |= {"PYTHONPATH": source, "BBFDASK_SHARED": LIBRI.parents[1]}
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, words)], cwd=source, env=variables, capture_output=True, text=True)
    seconds, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0, done.stderr[-3000:]
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def command(source, *words):
    """Run the command line of the package in `source`, as `python` does."""
    return python(source, "-m", "bbfdask", *words)


def libri():
    utterances = read_manifest(LIBRI / "manifest.csv").utterances
    return (
        utterances,
        read_background(LISTS["background"], utterances.index),
        read_enrolment(LISTS["enroll"], utterances.index),
    )


def frames_of(paths, rate=16000, **options):
    sounds = (soxr.resample(*sf.read(path, dtype="float32"), rate) for path in paths)
    return np.concatenate(
        [spectrogram(Waveform.of(sound, rate), n_fft=rate * 16 // 1000, **options) for sound in sounds]
    )


@contextmanager
def child_peaks(every=0.1):
    """The peak resident gigabytes of each child process, by pid, as Linux records them."""
    peaks, done = {}, threading.Event()

    def watch():
        while not done.wait(every):
            for child in psutil.Process().children(recursive=True):
                with suppress(OSError, IndexError):
                    peaks[child.pid] = (
                        int(Path(f"/proc/{child.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024e-9
                    )

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()


def boost(speaker, background, n_rounds, **options):
    """Run the rounds of one speaker model, for their time alone."""
    booster = Booster(speaker, background, **options)
    for _ in range(n_rounds):
        booster.add(booster.weigh(booster.propose()))
