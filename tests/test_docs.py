"""The manual: its links, its generated page, and every example in it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from support import COMMAND, ROOT
from typer.main import get_command
from typer.testing import CliRunner

import bbfdask
from bbfdask import extending
from bbfdask.cli import app
from bbfdask.cluster import clusters
from bbfdask.corpus.synthetic import write_corpus
from bbfdask.experiment.choosing import resolve
from bbfdask.experiment.reference import settings_page

# In this order, each page finds what the earlier ones made.
PAGES = [
    "start", "corpora", "lists", "audio", "evaluation", "studies", "speakers", "models", "systems", "clusters",
    "archives", "workspace", "python",
]  # fmt: skip
NOT_RUN_HERE = {
    "figures": "the benchmarks",
    "architecture": "none",
    "extending": "its own test",
    "bbf": "none",
    "builtin": "none",
    "conditions": "none",
    "settings": "none",
    "glossary": "none",
    "index": "those of the README",
    "recognizers": "none",
    "reference": "none",
    "thesis": "the benchmarks",
}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == settings_page(), "run: bbfdask settings > docs/settings.md"


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted([*bbfdask.__all__, *extending.__all__])


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md")]
    assert {page.stem for page in pages} == {"README", "CONTRIBUTING", *PAGES, *NOT_RUN_HERE}
    for page in pages:
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], (page, anchor)


def test_the_examples_run(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path / "recordings", n_speakers=21, n_takes=2, seconds=1.5).unlink()
    for name, take in (("ann1", "s0/0"), ("ann2", "s0/1"), ("call", "s1/0")):
        shutil.copy(f"recordings/voice20/{take}.flac", f"{name}.wav")
    shutil.rmtree("recordings/voice20")
    shutil.copytree(ROOT / "deploy", "deploy")
    monkeypatch.setattr(clusters.Local, "connect", lambda *_: clusters.Borrowed(client).connect(print))  # starts sooner
    n_commands = 0
    for page in [*(ROOT / f"docs/{name}.md" for name in PAGES), ROOT / "README.md"]:
        for kind, text in blocks(page):
            if kind == "toml":
                (file := tmp_path / text.split()[1]).write_text(text)
                assert "[grid]" in text or resolve(config=file).systems
            elif kind == "python":
                (tmp_path / "example.py").write_text(text)
                subprocess.run([sys.executable, "example.py"], check=True, capture_output=True)
            elif "xvector" not in text or find_spec("torch"):
                for line in text.replace("\\\n", "").splitlines():
                    if ".venv" not in line:  # .ci/run has those
                        program, *args = shlex.split(line, comments=True)
                        done = CliRunner().invoke(app, args, catch_exceptions=False)
                        assert (program, done.exit_code) == ("bbfdask", 0), (line, done.output)
                        n_commands += 1
    assert n_commands > 20


def test_help_lists_every_command_under_a_job():
    listed = re.findall(r"^  ([a-z][a-z-]+)  ", CliRunner().invoke(app, ["--help"]).output, re.MULTILINE)
    assert sorted(listed) == sorted(get_command(app).commands)


def test_help_loads_nothing_heavy():
    done = subprocess.run([sys.executable, "-Ximporttime", "-mbbfdask", "--help"], capture_output=True, text=True)
    assert "sweep" in done.stdout
    assert not re.search(r"\| +(numpy|pandas|pydantic|dask)$", done.stderr, re.MULTILINE)


def test_a_system_of_ones_own_needs_no_change_to_the_package(voices, tmp_path):
    ((_, module),) = blocks(ROOT / "docs/extending.md")
    (tmp_path / module.split()[1]).write_text(module)

    def command(*args):
        return subprocess.check_output([*COMMAND, *args], cwd=tmp_path, text=True)

    lists = [f"--background={voices}/background.txt", f"--enroll={voices}/enroll.txt"]
    lists += [f"--trials={voices}/eval.trials", f"--dev-trials={voices}/dev.trials", "--set=calibration_conditions=2"]
    assert "actDCF" in command("run", voices, "--out=work", "--system=spread=spread:Spread", "--workers=1", *lists)
    score = float((tmp_path / "work/scores/eval/spread.txt").read_text().split()[2])
    said = command("--code=spread:Spread", "verify", "work", "voice00", voices / "voice00/s1/0.flac")
    assert f"score {score:.6g}" in said


def test_the_notebook_runs(tmp_path):
    write_corpus(tmp_path / "recordings", n_speakers=8, n_takes=2, seconds=1.5).unlink()
    execute = [
        sys.executable,
        "-m",
        "jupyter",
        "execute",
        "--inplace",
        shutil.copy(ROOT / "examples/study.ipynb", tmp_path),
    ]
    path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    done = subprocess.run(execute, cwd=tmp_path, env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "has the lowest equal error rate" in (tmp_path / "study.ipynb").read_text()
