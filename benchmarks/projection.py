"""A PROJECTION of a default run of VoxCeleb2's size on 100 and 1,000 workers. Nothing of that size is computed.

The task times are measured in a real run on crowd, with voices as its background, whose bank and back end have their
full size. The tasks and their dependencies are those of the real planner, for a corpus of VoxCeleb's shape that has
no files. A simulation then hands each ready task to the next free worker.
"""

import heapq
import pickle
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from busy import timed_tasks
from common import LIBRI, machine, target
from scaling import task_cost

import bbfdask
from bbfdask.cluster.clusters import Local
from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import Protocol
from bbfdask.engine import fitting, tasks
from bbfdask.engine.planner import Planner
from bbfdask.engine.sizing import by_duration
from bbfdask.engine.stored import ModelsToMake
from bbfdask.experiment.choosing import resolve
from bbfdask.experiment.describing import plan_enrolments
from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.listening import survey_lacking
from bbfdask.experiment.pairing import Pairing
from bbfdask.experiment.system_run import Request, plan_systems
from bbfdask.store.workspace import Workspace

# About the sizes of VoxCeleb2's development part, as the background, and of VoxCeleb1-E's list.
N_BACKGROUND, N_BACKGROUND_SPEAKERS = 1_100_000, 6000
N_EVALUATED, N_EVALUATED_SPEAKERS, N_TRIALS = 145_000, 1251, 580_000
MEAN_SECONDS = 7.8
FETCH_SECONDS = 0.2  # assumed, not measured: to fetch and add one of the back end's sums, of 64 MB


class Work:
    """Says of each task, in a plan's order, which kind it is and how much it has to do."""

    def __init__(self, seconds_of_file):
        self._seconds_of_file, self._seconds_in = seconds_of_file, {}

    def _seconds(self, places):
        return np.array(
            [self._seconds_in[places.packs[i]][j] for i, j in zip(places.pack, places.position, strict=True)]
        )

    def of(self, task):
        """The amount is in seconds of audio or of expected work, in vectors, or 1 for a task whose size is fixed."""
        function, arguments = task.function, task.arguments
        if function is tasks.probe_files:
            return ("probe",), sum(map(self._seconds_of_file, arguments[0]))
        if function is tasks.read_clips:
            seconds = np.array([clip.seconds for clip in arguments[-1]])
            self._seconds_in |= {pack.path: seconds[pack.positions] for pack in arguments[0]}
            return ("read",), task.cost.seconds
        if function is tasks.derive:
            self._seconds_in[task.writes[0]] = seconds = self._seconds(arguments[-1])
            return (task.stage, type(arguments[2].source).__name__), seconds.sum()
        if function is tasks.keep and isinstance(arguments[2], ModelsToMake) and task.stage != "describe-enrolment":
            return (task.stage,), self._seconds(arguments[2].enrolments.places).sum()
        if function in (tasks.keep, tasks.score_models_on_cohort, tasks.score_tests_on_cohort):
            return (task.stage, function.__name__), len(arguments[1])
        if function is tasks.score:
            return (task.stage,), len(arguments[1].models) + len(arguments[1].tests)
        if function is fitting.gather:
            return (task.stage, "gather", arguments[1]), self._seconds(arguments[-1].places).sum()
        if function is fitting.update:
            return (task.stage, "update", arguments[1]), 1
        return (task.stage, function.__name__), max(len(task.inputs), 1)


def measured_rates(out):
    """The seconds that each kind of task takes for a unit of its work."""
    crowd, voices = LIBRI.parent / "crowd", LIBRI.parent / "voices"
    with Local(2).connect(lambda _: None) as client, timed_tasks(client) as plans:
        bbfdask.run(crowd, out, trials=crowd / "eval.trials", background=voices, cluster=client, quiet=True)
    clips = (
        clip for plan in plans for task in plan if task.function is tasks.read_clips for clip in task.arguments[-1]
    )
    lengths = defaultdict(float)
    for clip in clips:
        lengths[clip.source] = max(lengths[clip.source], clip.stop / clip.rate)
    work, seconds, amounts = Work(lengths.__getitem__), Counter(), Counter()
    for plan in plans:
        for task, span in plan.items():
            kind, amount = work.of(task)
            seconds[kind] += span.stop - span.start
            amounts[kind] += amount
    return {kind: seconds[kind] / amounts[kind] for kind in seconds}


def voxceleb(options):
    rng = np.random.default_rng(0)
    speaker = np.append(
        np.arange(N_EVALUATED) * N_EVALUATED_SPEAKERS // N_EVALUATED,
        N_EVALUATED_SPEAKERS + np.arange(N_BACKGROUND) * N_BACKGROUND_SPEAKERS // N_BACKGROUND,
    )
    names = pd.Index([f"{number:07}" for number in range(len(speaker))])
    lengths = (16000 * (4 + rng.exponential(MEAN_SECONDS - 4, len(names)))).astype(int).tolist()
    clips = {name: Clip(name, (), 16000, (0,), (name,), 0, n, 8000) for name, n in zip(names, lengths, strict=True)}
    sides = np.arange(N_TRIALS) % N_EVALUATED, rng.integers(N_EVALUATED, size=N_TRIALS)
    model, test = (pd.Categorical.from_codes(side, names[:N_EVALUATED]) for side in sides)
    enrolment = pd.DataFrame({"model": names[:N_EVALUATED], "utterance": names[:N_EVALUATED]})
    protocol = Protocol(names[N_EVALUATED:], enrolment, (Trials.of(Path("E"), model, test, None),))
    utterances = pd.DataFrame({"speaker": speaker.astype(str)}, names)
    return Experiment(utterances, protocol, clips, {}, 16000, options, {}, None)


def planned_phases(folder, experiment, system, n_workers):
    """The tasks of the survey's two plans and of the main one, and the driver's seconds of planning the last two."""
    planner, began = Planner(Workspace.open(folder, create=True), lambda: n_workers), time.process_time()
    clips, probing = experiment.used_clips, planner.plan.step("check-audio")
    for part in by_duration(clips, n_workers):
        probing.add(tasks.probe_files, [clip.source for clip in clips[part]])
    edges = [0, len(planner.plan.tasks)]
    planner.read_audio(survey_lacking(planner, [system], experiment))
    edges.append(len(planner.plan.tasks))
    pairing = Pairing.of(experiment.protocol.lists, experiment)
    plan_enrolments(planner, 16000, pairing.specs)
    plan_systems(planner, [Request("", system, experiment, pairing)])
    all_tasks = planner.plan.tasks
    phases = [all_tasks[start:stop] for start, stop in zip(edges, [*edges[1:], None], strict=True)]
    return phases, time.process_time() - began


def makespan(phase, seconds, n_workers, handling):
    """The seconds that `phase` takes. The scheduler spends `handling` seconds on each task, one after another."""
    place = {task: position for position, task in enumerate(phase)}
    dependents, n_awaited = defaultdict(list), Counter()
    for task in phase:
        for dependency in filter(place.__contains__, task.dependencies):
            dependents[dependency].append(task)
            n_awaited[task] += 1
    ready, running = [place[task] for task in phase if not n_awaited[task]], []
    now = scheduler_free = 0.0
    while ready or running:
        while ready and len(running) < n_workers:
            position = heapq.heappop(ready)
            scheduler_free = max(scheduler_free, now) + handling
            heapq.heappush(running, (scheduler_free + seconds[phase[position]], position))
        now, position = heapq.heappop(running)
        for task in dependents[phase[position]]:
            n_awaited[task] -= 1
            if not n_awaited[task]:
                heapq.heappush(ready, place[task])
    return now


def main(folder):
    machine()
    kept = Path(sys.argv[1]) if sys.argv[1:] else folder / "rates"
    if not kept.exists():
        kept.write_bytes(pickle.dumps((measured_rates(folder / "crowd"), task_cost(folder))))
    rates, handling = pickle.loads(kept.read_bytes())
    rates["back-end-add", "add"] = FETCH_SECONDS
    options, systems, *_ = resolve(["bbf-vector"])
    experiment, (system,) = voxceleb(options), systems.values()
    print(f"The scheduler takes {1e3 * handling:.1f} ms a task.")
    for n_workers in (100, 1000):
        phases, planning = planned_phases(folder / str(n_workers), experiment, system, n_workers)
        work, seconds, by_kind = Work(lambda name: experiment.clips[name].seconds), {}, Counter()
        for task in (task for phase in phases for task in phase):
            kind, amount = work.of(task)
            seconds[task] = rates[kind] * amount
            by_kind[kind] += seconds[task]
        spans, total = [makespan(phase, seconds, n_workers, handling) for phase in phases], sum(seconds.values())
        ideal = total / n_workers
        print("The largest shares:", {kind: f"{each / total:.0%}" for kind, each in by_kind.most_common(4)})
        print(
            f"Projection for {n_workers} workers: {len(seconds):,} tasks of {total / 3600:.1f} core-hours, in "
            f"{' + '.join(f'{span:.0f}' for span in spans)} s; {100 * ideal / sum(spans):.0f}% efficient, "
            f"or {100 * ideal / (sum(spans) + planning):.0f}% with the driver's {planning:.0f} s of planning"
        )
        if n_workers == 100:
            target("projected % efficiency at 100 workers", 100 * ideal / sum(spans), at_least=70)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
