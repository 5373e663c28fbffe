"""Looking at each file once, and at files that go while a run is at work."""

import json

import pytest

from bbfdask.cluster.clusters import Borrowed
from bbfdask.cluster.executor import Executor
from bbfdask.corpus.audio.clips import open_clip
from bbfdask.engine.planner import Planner
from bbfdask.errors import InputError
from bbfdask.experiment.survey import probe_all
from bbfdask.progress import Progress
from bbfdask.stages.describing import Describe
from bbfdask.store.journal import Journal
from bbfdask.store.workspace import Workspace

N_SAMPLES = 24000


class Meddling(Executor):
    """Deletes the file `victim` after the driver has seen it, just before a plan runs."""

    victim = None

    def answers(self, plan):
        if self.victim:
            self.victim.unlink()
        return super().answers(plan)


@pytest.fixture
def workspace(tmp_path):
    return Workspace.open(tmp_path / "out", create=True)


@pytest.fixture
def executor(client, workspace):
    with Meddling(Borrowed(client), workspace.marker, Progress(quiet=True), timeout=60) as running:
        yield running


@pytest.fixture
def files(corpus):
    return sorted(corpus.glob("voice00/*/*.flac"))


def test_a_file_that_vanishes_before_it_is_checked_is_one_more_bad_file(files, workspace, executor):
    kept, executor.victim = files[:2]
    found = probe_all(workspace, executor, files[:2])
    assert (found[executor.victim], found[kept].probe.n_samples) == ("is missing", N_SAMPLES)


def test_a_file_that_vanishes_later_is_called_missing(files, workspace, executor):
    planner, executor.victim = Planner(workspace, executor.count_workers), files[0]
    planner.utterances(Describe(16000), [open_clip(files[0], None)])
    with pytest.raises(InputError, match=r"0\.flac is missing"):
        executor.run(planner.plan)


def test_only_the_facts_that_this_code_found_are_remembered(files, workspace, executor):
    path, journal = files[0], Journal(workspace.store / "audio.jsonl")
    probe_all(workspace, executor, [path])
    prober, now, facts = journal.read()[str(path)]
    facts[1] = 7  # the number of samples
    for entry, expected in (([prober, now, facts], 7), (["older", now, facts], N_SAMPLES), ([now, facts], N_SAMPLES)):
        journal.add({str(path): entry})
        assert probe_all(workspace, executor, [path])[path].probe.n_samples == expected


def test_facts_are_added_to_their_file_and_outlast_a_torn_line(files, workspace, executor):
    probe_all(workspace, executor, files[:3])
    with (path := workspace.store / "audio.jsonl").open("a") as file:
        file.write('\n{"half a li')
    before = path.read_text()
    probe_all(workspace, executor, files)
    assert path.read_text().startswith(before)
    assert list(json.loads(path.read_text().removeprefix(before))) == [str(files[3])]
