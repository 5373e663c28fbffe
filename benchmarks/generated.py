"""GENERATED score files and experiments of any size: noise for audio, and random features in place of boosted ones.

Everything else is the product's own: the front end, the store, a task and a pack for each model, scoring and metrics.
"""

import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import soundfile as sf
from common import child_peaks

import bbfdask
from bbfdask.cluster.clusters import Local
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.lists.writing import write_scores, write_trials
from bbfdask.keys import number
from bbfdask.stages.boosting import Boost
from bbfdask.stages.voting import Votes
from bbfdask.systems import SYSTEMS
from bbfdask.systems.bbf_classic import BbfClassic

N_FRAMES, N_FEATURES, N_COHORT = 10_000, 384, 32


def score_files(folder, n_models, n_tests, prefix=""):
    """Write scores and their key: every model against every test, in two orders. Ids and files start with `prefix`."""
    rng = np.random.default_rng(number(prefix))
    model, test = np.divmod(np.arange(n_models * n_tests, dtype=np.int32), n_tests)
    models = pd.Categorical.from_codes(model, [f"{prefix}speaker{i:05}" for i in range(n_models)])
    tests = pd.Categorical.from_codes(test, [f"{prefix}segment{i:06}" for i in range(n_tests)])
    trials = Trials.of(folder, models, tests, model == test % n_models)
    write_trials(key := folder / f"{prefix}key", trials)
    trials = trials[rng.permutation(len(trials))]
    write_scores(scores := folder / f"{prefix}scores", trials, rng.normal(8 * trials.label - 4.0, 8**0.5))
    return scores, key


def random_model(rng):
    return np.column_stack(
        [rng.integers(64, size=(N_FEATURES, 2)), rng.normal(0, 0.3, N_FEATURES), rng.random(N_FEATURES)]
    )


@dataclass(frozen=True)
class RandomFeatures(Boost):
    name = "random-features"

    def steps(self, enrolment, fitted, earlier):
        return iter(random_model(np.random.default_rng(number(enrolment.key))))


class Generated(BbfClassic):
    def recipe(self, context):
        real = super().recipe(context)
        return Votes(real.source, RandomFeatures(**vars(real.models)))


def experiment(folder, n_models, n_segments, n_trials, **settings):
    """Write the corpus, and return a function that runs it and gives the metrics and the peak GB of a worker."""
    SYSTEMS["generated"] = f"{__name__}:Generated"
    folder.mkdir(exist_ok=True)
    rng, long = np.random.default_rng(0), 80 * N_FRAMES + 80
    n_background = 2 * N_COHORT if settings.get("norm") else 2
    groups = {"m": (n_models, 800), "t": (n_segments, long), "b": (n_background, long)}
    sizes = {f"{kind}{i}": size for kind, (n, size) in groups.items() for i in range(n)}
    for name, size in sizes.items():
        sf.write(folder / f"{name}.wav", rng.integers(-3000, 3000, size, np.int16), 8000)
    (folder / "manifest.csv").write_text("path,speaker\n" + "".join(f"{name}.wav,{name}\n" for name in sizes))
    # Noise is no speech to the detector, so labels say that it is.
    (folder / "speech.txt").write_text("".join(f"{name} 0 {size / 8000}\n" for name, size in sizes.items()))
    (folder / "background.txt").write_text("".join(f"b{i}\n" for i in range(n_background)))
    pairs = np.sort(rng.choice(n_models * n_segments, n_trials, replace=False))
    rows = (f"m{p // n_segments} t{p % n_segments} {'non' * (p % 97 > 0)}target\n" for p in pairs.tolist())
    (folder / "trials").write_text("".join(rows))

    def run(*, scores_only=False):
        for part in ("store/scores", "store/moments") if scores_only else ("",):
            shutil.rmtree(folder / "out" / part, ignore_errors=True)
        with child_peaks() as peaks:
            metrics = bbfdask.run(
                folder / "manifest.csv",
                folder / "out",
                systems=["generated"],
                settings={"n_rounds": N_FEATURES, "speech_labels": folder / "speech.txt"} | settings,
                background=folder / "background.txt",
                trials=folder / "trials",
                cluster=Local(2),
                quiet=True,
            )
        return metrics, max(peaks.values())

    return run
