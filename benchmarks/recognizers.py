"""The systems that rest on a recognizer, and `hmm`: their errors, what they add in fusion, and their speed.

python recognizers.py OUT accuracy SET [SYSTEM...]    SET is libri's folder, or its simulated-telephone copy
python recognizers.py OUT digits
python recognizers.py OUT speed                       after both, with libri, and with nothing else running
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
from common import LIBRI, ROOT, command, lists_of, row, target, timed

import bbfdask
from bbfdask.cluster.clusters import Local
from bbfdask.corpus.reading import read_corpus
from bbfdask.report.summary import eer

DIGITS = LIBRI.parent / "digits"
RECOGNIZING, BASE = ["dnn-ivector", "bottleneck", "phonetic", "idiolect"], "bbf-vector"
PLAIN = {"calibration_conditions": 0}  # or the recognizer would spend most of its time on those conditions
N_DRAWS = 10


def lead(found, first, second):
    """Return the first system's EER less the second's, in points, with its paired interval."""
    (pair,) = (each for each in found["comparisons"] if set(each["systems"]) == {first, second})
    sign = 100 if pair["systems"][0] == first else -100
    low, high = sorted(sign * end for end in pair["interval"])
    return f"{sign * pair['eer_difference']:+.1f} [{low:+.1f}, {high:+.1f}]"


def accuracy(out, workers, folder, *systems):
    folder, systems = Path(folder), systems or RECOGNIZING
    options = lists_of(folder, "cross", "cross-eval") | {"dev_trials": folder / "cross-dev.trials"} | workers

    def run(*chosen):
        return bbfdask.run(folder / "manifest.csv", out / folder.name, systems=chosen, settings=PLAIN, **options)[
            "lists"
        ]

    found = run("ivector", BASE, *systems)
    row("System", "cross", "cross-eval", "Less ivector, on cross", f"Fused with {BASE}", "Its change", "Its minCllr")
    for system in (BASE, "ivector"):
        own = [found[name]["systems"][system] for name in ("cross", "cross-eval")]
        row(system, *map(eer, own), "", "", "", f"{own[1]['min_cllr']:.3f}")
    for system in systems:
        fused = run(BASE, system)["cross-eval"]
        row(
            system, *(eer(found[name]["systems"][system]) for name in ("cross", "cross-eval")),
            lead(run("ivector", system)["cross"], system, "ivector"), eer(fused["systems"]["fusion"]),
            lead(fused, "fusion", BASE), f"{fused['systems']['fusion']['min_cllr']:.3f}",
        )  # fmt: skip
    run(*systems)  # which leaves them for `speed`


def digits(out, workers):
    """Both systems on the same lists, for several draws of the three clients. The settings were chosen on 0 to 4."""
    rows = read_corpus(DIGITS, pattern="{phrase}_{speaker}_{take}").utterances[["path", "speaker", "phrase"]]
    row("Digits", "Impostors", "dtw", "hmm", "Draws in which hmm leads")
    for what, chosen in (("5 to 9", rows[rows["phrase"] >= "5"]), ("all", rows)):
        found = []
        for seed in range(N_DRAWS):
            work, corpus = out / f"digits-{len(chosen)}-{seed}", chosen.reset_index()
            lists = bbfdask.run(corpus, work, systems=["hmm", "dtw"], settings=PLAIN, seed=seed, **workers)["lists"]
            found += [{"list": name} | {k: 100 * v["eer"] for k, v in lists[name]["systems"].items()} for name in lists]
        for name, own in pd.DataFrame(found).groupby("list"):
            cells = (f"{own[each].mean():.1f} ± {own[each].std():.1f}" for each in ("dtw", "hmm"))
            row(what, name, *cells, f"{(own['hmm'] < own['dtw']).sum()} of {N_DRAWS}")
    target("hmm's EER on all digits, in %", pd.DataFrame(found).query("list == 'trials'")["hmm"].mean(), at_most=6.6)


def speed(out, workers):
    """Time `verify` on one core: from Python, when all is loaded, and as a command."""
    row("System", "Seconds of audio", "Times real time, from Python", "Seconds of the command")
    long, digit = (
        max((LIBRI / "background").rglob("*.ogg"), key=lambda path: path.stat().st_size),
        DIGITS / "7_theo_3.wav",
    )
    sf.write(test := out / "test.flac", *sf.read(long, 15 * 16000))
    of_digits = max(out.glob("digits-*-0"), key=lambda path: int(path.name.split("-")[1]))
    for system in ("dtw", "hmm", *RECOGNIZING):
        work, path = (out / LIBRI.name, test) if system in RECOGNIZING else (of_digits, digit)
        speakers = bbfdask.Speakers(work, system)
        speakers.enroll("timed", path, replace=True)
        seconds, length = (
            np.median([timed(speakers.verify, "timed", path) for _ in range(4)][1:]),
            sf.info(path).duration,
        )
        whole = np.median([command(ROOT, "verify", work, "timed", path, "--system", system)[0] for _ in range(3)])
        row(system, f"{length:.1f}", f"{length / seconds:.3g}", f"{whole:.1f}")


if __name__ == "__main__":
    with Local().connect(lambda _: None) as client:
        part = {"accuracy": accuracy, "digits": digits, "speed": speed}[sys.argv[2]]
        part(Path(sys.argv[1]).absolute(), {"cluster": client, "quiet": True}, *sys.argv[3:])
