"""Speed against release 0.1.0, or against a peer, in one run. Let nothing else run beside it.

    python speed.py OUT [PART...]

The parts are run, answers, gallery, vectors and thresholds; by default, all. `vectors` needs CAM++ in
OUT/repo/campplus.onnx, where campplus.py leaves it. `gallery` enrols GENERATED speakers.
"""

import shutil
import sys
import time
from pathlib import Path

import numpy as np
import soundfile as sf
from common import LIBRI, LISTS, ROOT, boost, command, frames_of, libri, machine, released, target, timed
from threadpoolctl import threadpool_limits

import bbfdask
from bbfdask.experiment.trained.naming import open_model
from bbfdask.experiment.trained.stored_system import StoredSystem
from bbfdask.files import size_on_disk
from bbfdask.frontend.waveform import Waveform
from bbfdask.store.voices import EnrolledSpeakers
from bbfdask.store.workspace import Workspace

AN4 = LIBRI.parent / "an4"
ENROLMENT, TEST = sorted((LIBRI / "clients/1255").iterdir())[:2]
N_REPEATS, N_ENROLLED = 9, 10_000


def in_turns(*commands):
    """Return the median seconds of each of some commands, which take turns after a first run."""
    return np.median([[command(*each)[0] for each in commands] for _ in range(1 + N_REPEATS)][1:], axis=0)


def run(out):
    lists = [
        *(f"--{name}={path}" for name, path in LISTS.items()),
        *(f"--trials={LIBRI}/{n}.trials" for n in ("same", "cross")),
    ]
    cpu = {}
    for name, source in (("release", released(out)), ("now", ROOT)):
        shutil.rmtree(work := out / f"libri-{name}", ignore_errors=True)
        seconds, cpu[name] = command(
            source, "run", LIBRI / "manifest.csv", *lists, "--system=bbf-vector", "--out", work
        )
        eer = bbfdask.evaluate(work / "scores/cross/bbf-vector.txt", LIBRI / "cross.trials")["eer"]
        print(f"{name}: {seconds:.0f} s, {cpu[name]:.0f} s of CPU, {size_on_disk(work) / 1e6:.0f} MB, EER {eer:.2%}")
    target("the release's CPU over ours", cpu["release"] / cpu["now"], at_least=1.5)
    target("MB of disk", size_on_disk(work) / 1e6, at_most=200)


def answers(out):
    """Each side verifies with the first system of its own default run on AN4."""
    sources = {out / "an4-release": released(out), out / "an4-now": ROOT}
    for work, source in sources.items():
        command(source, "run", AN4, "--out", work)
        command(source, "enroll", work, "ann", *sorted((AN4 / "fash").iterdir())[:5], "--replace")
    test = sorted((AN4 / "fash").iterdir())[-1]
    verifying = [(source, "verify", work, "ann", test) for work, source in sources.items()]
    before, verify, same_system, compare = in_turns(
        *verifying, (*verifying[1], "--system=bbf-vector"), (ROOT, "compare", ENROLMENT, TEST)
    )
    print(f"the release's verify: {before:.2f} s")
    for name, seconds in (("verify", verify), ("verify with bbf-vector", same_system), ("compare", compare)):
        target(f"that over {name}'s {seconds:.2f} s", before / seconds, at_least=2)
    speakers = bbfdask.Speakers(work)
    for name, call in (
        ("verify", lambda: speakers.verify("ann", test)),
        ("compare", lambda: bbfdask.compare(ENROLMENT, TEST)),
    ):
        print(f"{name} from Python, warm: {1e3 * np.median([timed(call) for _ in range(N_REPEATS)]):.0f} ms")


def gallery(out):
    """One real enrolment is copied, with its model's numbers shuffled."""
    bbfdask.init(work := out / "gallery")
    bbfdask.Speakers(work).enroll("ann", ENROLMENT, replace=True)
    stored, voices, rng = (
        StoredSystem.open(Workspace.open(work), None),
        EnrolledSpeakers(work),
        np.random.default_rng(0),
    )
    model = stored.model_of(voices.get("ann"))
    for number in range(len(voices.homes()), N_ENROLLED):
        with voices.adding(f"copy {number}", [ENROLMENT], [None], None, narrowband=False, replace=True) as voice:
            stored.keep(voice, model._replace(matrix=np.append(1, rng.permutation(model.matrix[0, 1:]))[None]))
    print(f"the first identify, which makes the index: {command(ROOT, 'identify', work, TEST)[0]:.1f} s")
    verify, identify = in_turns((ROOT, "verify", work, "ann", TEST), (ROOT, "identify", work, TEST))
    print(f"verify {verify:.2f} s; identify among {N_ENROLLED:,}: {identify:.2f} s")
    target("identify over verify", identify / verify, at_most=2)


def vectors(out):
    """From decoded samples to a vector on one core. CAM++ gets its filterbanks for nothing, and has no detector."""
    import onnxruntime

    sounds = [sf.read(path, dtype="float32") for path in libri()[0]["path"][5::20]]
    trained = open_model("builtin").panel(narrowband=False).members[0]
    stage, options = trained.scorer.source, onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    network = onnxruntime.InferenceSession(out / "repo/campplus.onnx", options)
    calls = {
        "builtin": lambda sound: stage.compute(stage.source.compute(Waveform.of(*sound), "", {}), "", trained.fitted),
        "CAM++": lambda sound: network.run(None, {"feature": np.ones((1, len(sound[0]) // 160, 80), np.float32)}),
    }
    seconds, heard = dict.fromkeys(calls, 0.0), sum(len(samples) / rate for samples, rate in sounds)
    with threadpool_limits(1):
        for name, call in calls.items():
            call(sounds[-1])
            began = time.process_time()
            for sound in sounds:
                call(sound)
            seconds[name] = time.process_time() - began
            print(f"{name}: {heard / seconds[name]:.0f} times real time")
    target("CAM++ over builtin", seconds["CAM++"] / seconds["builtin"], at_least=5)


def thresholds(out):
    utterances, listed, enrolment = libri()
    rng, speakers = np.random.default_rng(0), utterances.loc[listed].groupby("speaker")["path"]
    background = np.concatenate([rng.permutation(frames_of(paths))[:200] for _, paths in speakers])
    clients = [
        frames_of(utterances.loc[names, "path"]) for _, names in list(enrolment.groupby("model")["utterance"])[-3:]
    ]
    boost(clients[0], background, n_rounds=1)  # compile
    seconds = {n: sum(timed(boost, each, background, 256, n_thresholds=n) for each in clients) for n in (None, 40, 10)}
    print(f"n_thresholds=10 over the exact search: {seconds[10] / seconds[None]:.2f}")
    target("n_thresholds=40 over the exact search", seconds[40] / seconds[None], at_most=2)


if __name__ == "__main__":
    machine()
    for part in (run, answers, gallery, vectors, thresholds):
        if part.__name__ in (sys.argv[2:] or [part.__name__]):
            part(Path(sys.argv[1]).absolute())
