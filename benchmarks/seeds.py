"""How often a run claims a difference between two SIMULATED systems that are equally good, over three seeds.

    python seeds.py

Each system finds some speakers easier than the other does, and each seed moves it as a whole and for each speaker.
"""

from pathlib import Path

import numpy as np
from common import row, target

from bbfdask.corpus.lists.sides import Sides
from bbfdask.corpus.lists.trials import Trials
from bbfdask.evaluation.assessment import Scored, assess

N_RUNS, N_TESTS = 200, 8
REPEATS = {label: {seed: f"{label}{seed}" for seed in range(3)} for label in "ab"}


def claims(n_speakers, of_seeds, lead, rng):
    """Return the share of runs that claim a difference with three seeds, and with the first alone."""
    model, test = np.divmod(np.arange(n_speakers**2 * N_TESTS), n_speakers * N_TESTS)
    is_target, found = model == test // N_TESTS, []
    sides = Sides.of(Trials.of(Path("simulated"), model.astype(str), test.astype(str), is_target))
    for _ in range(N_RUNS):
        scores, shared = {}, 0.7 * rng.standard_normal(len(model)) + is_target * rng.normal(2.2, 0.5, n_speakers)[model]
        for label, names in REPEATS.items():
            own = rng.normal(lead * (label == "a"), 0.3, n_speakers)
            for name in names.values():
                gaps = own + rng.normal(0, of_seeds) + rng.normal(0, 0.15, n_speakers)
                scores[name] = shared + is_target * gaps[model] + 0.5 * rng.standard_normal(len(model))
        scored, first = Scored(sides, scores, dict.fromkeys(scores, "raw")), {k: {0: f"{k}0"} for k in REPEATS}
        both = assess(scored, {}, repeats=REPEATS), assess(scored.common_to("a0", "b0"), {}, repeats=first)
        found.append([each["comparisons"][0]["differ"] for each in both])
    return np.mean(found, axis=0)


if __name__ == "__main__":
    rng, worst = np.random.default_rng(0), 0
    row("Speakers", "The seeds' effect", "True lead", "Claimed with three seeds", "With one")
    for n_speakers, of_seeds, lead in ((10, 0, 0), (30, 0, 0), (30, 0.15, 0), (30, 0.4, 0), (30, 0.15, 0.7)):
        three, one = claims(n_speakers, of_seeds, lead, rng)
        row(n_speakers, of_seeds, lead, f"{three:.1%}", f"{one:.1%}")
        worst = worst if lead else max(worst, three)
    target("false claims, at worst", worst, at_most=0.07)
