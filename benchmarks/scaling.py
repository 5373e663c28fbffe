"""How time and worker memory grow with ten times the audio, models or trials (GENERATED data), and a task's cost."""

import shutil
import tempfile
import time
from pathlib import Path

from common import machine, target
from generated import experiment

from bbfdask.cluster.clusters import Local
from bbfdask.cluster.executor import Executor
from bbfdask.engine.plan import Plan
from bbfdask.progress import Progress

# Models, segments and trials. The stages that each tenfold step adds work to are timed apart from the fixed start-up.
BASE = (200, 60, 1200)
STEPS = {
    "audio": ((200, 600, 1200), ("check-audio", "spectrogram")),
    "models": ((2000, 60, 1200 * 10), ("random-features", "votes")),
    "trials": ((200, 60, 12_000), ("votes", "metrics")),
}


def measure(folder, sizes):
    metrics, peak = experiment(folder, *sizes)()
    shutil.rmtree(folder)
    return {name: stage["seconds"] for name, stage in metrics["stages"].items()} | {"all": metrics["seconds"]}, peak


def task_cost(folder, n_tasks=3000):
    """The CPU seconds that the driver, which holds the scheduler, spends on a task."""

    def plan_of(n):
        step = Plan().step("nothing")
        for number in range(n):
            step.add(abs, number)
        return step.plan

    with Executor(Local(2), folder, Progress(quiet=True), timeout=60) as executor:
        executor.run(plan_of(50))
        began = time.process_time()
        executor.run(plan_of(n_tasks))
        return (time.process_time() - began) / n_tasks


def main(folder):
    machine()
    measure(folder / "warm-up", (10, 10, 100))
    base, base_peak = measure(folder / "base", BASE)
    for name, (sizes, stages) in STEPS.items():
        seconds, peak = measure(folder / name, sizes)
        print(
            f"10 x {name}: whole run {base['all']:.1f} -> {seconds['all']:.1f} s, "
            f"worker {base_peak:.2f} -> {peak:.2f} GB"
        )
        target(
            f"growth of {' + '.join(stages)}",
            sum(seconds[s] for s in stages) / sum(base[s] for s in stages),
            at_most=10,
        )
        target("growth of worker memory", peak / base_peak, at_most=1.25)
    cost = task_cost(folder)
    print(f"driver and scheduler: {cost * 1e3:.2f} ms a task")
    print(f"Estimate: 2 s tasks keep {2 / cost:.0f} workers busy")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
