import shutil
from contextlib import contextmanager

import pytest
from support import FAST, SHARED

import bbfdask
from bbfdask.cluster.clusters import Local
from bbfdask.cluster.executor import Executor
from bbfdask.corpus.synthetic import write_corpus


@pytest.fixture(scope="session")
def shared():
    if not SHARED.exists():
        pytest.skip("needs the real speech and sample files in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def client():
    with Local(2).connect(lambda _: None) as connected:
        yield connected


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """Synthetic speech with lists: voices 0-3 are evaluated, 4-7 are for development, and 8-15 are the background."""
    folder = tmp_path_factory.mktemp("voices")
    write_corpus(folder, n_speakers=16, n_takes=2, seconds=1.5)
    names = [f"voice{i:02}" for i in range(16)]
    (folder / "enroll.txt").write_text("".join(f"{n} {n}/s0/0 {n}/s0/1\n" for n in names[:8]))
    (folder / "background.txt").write_text("".join(f"{n}/s{s}/0\n" for n in names[8:] for s in (0, 1)))
    for stem, group in (("eval", names[:4]), ("dev", names[4:8])):
        rows = (f"{m} {n}/s1/{t} {'target' if m == n else 'nontarget'}\n" for m in group for n in group for t in (0, 1))
        (folder / f"{stem}.trials").write_text("".join(rows))
    return folder


@pytest.fixture
def corpus(voices, tmp_path):
    """A copy of `voices` to change."""
    return shutil.copytree(voices, tmp_path / "corpus")


@pytest.fixture(scope="session")
def run(client):
    """`bbfdask.run` with few rounds, on the shared cluster."""

    def call(corpus, out, settings=None, **options):
        options = {"cluster": client, "quiet": True, "systems": ["bbf-classic"]} | options
        fast = FAST if "bbf-classic" in options["systems"] else {}
        return bbfdask.run(corpus, out, settings=fast | (settings or {}), **options)

    return call


@pytest.fixture(scope="session")
def run_lists(run):
    """`run` on a folder like `voices`, with its lists."""

    def call(folder, out, settings=None, **options):
        lists = {"background": folder / "background.txt", "enroll": folder / "enroll.txt"}
        return run(folder / "manifest.csv", out, settings, **lists | {"trials": folder / "eval.trials"} | options)

    return call


@pytest.fixture(scope="session")
def finished(voices, run_lists, tmp_path_factory):
    """The workspace of an undisturbed run on `voices`."""
    run_lists(voices, out := tmp_path_factory.mktemp("finished"))
    return out


@pytest.fixture
def one_client(corpus):
    (corpus / "eval.trials").write_text("voice00 voice00/s1/0 target\nvoice00 voice01/s1/0 nontarget\n")
    return corpus


@pytest.fixture
def plans(monkeypatch):
    """The plans that are run during the test, apart from empty ones."""
    seen, answers = [], Executor.answers

    def noting(self, plan):
        if plan.tasks:
            seen.append(plan)
        return answers(self, plan)

    monkeypatch.setattr(Executor, "answers", noting)
    return seen


@pytest.fixture
def interrupted(monkeypatch):
    """A context in which a run is stopped, as by Ctrl-C, once it has stored the group of the given name."""
    run = Executor.run

    @contextmanager
    def after(name):
        def run_until(self, plan):
            for position, task in enumerate(plan.tasks):
                if name in [path.stem for path in task.writes]:
                    del plan.tasks[position + 1 :]
                    run(self, plan)
                    raise KeyboardInterrupt
            run(self, plan)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Executor, "run", run_until)
            yield

    return after
