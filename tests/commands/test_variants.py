"""A study: named variants, seeds, the user's own code, inputs from memory, and the tables that come of it."""

import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from support import cli, scores

import bbfdask
from bbfdask.code import Code
from bbfdask.errors import InputError
from bbfdask.experiment.choosing import resolve
from bbfdask.extending import BandSettings, CosineSystem, Derived

FUNCTION = """
import numpy as np
from helper_{n} import POWER

def spectrum(samples, rate):
    frames = samples[: len(samples) // 256 * 256].reshape(-1, 256)
    return (np.abs(np.fft.rfft(frames)) ** POWER).mean(axis=0)
"""
QUICK = {"n_gaussians": 4, "calibration_conditions": 0}


def manifest_of(folder):
    rows = pd.read_csv(folder / "manifest.csv")
    return rows.assign(utterance=rows["path"].str.removesuffix(".flac"))


@pytest.fixture(scope="module")
def study(voices, run_lists, tmp_path_factory):
    def run(out, settings=None, **options):
        settings = QUICK | {"big_1.n_gaussians": 8, "gmm-ubm.n_ceps": 12} | (settings or {})
        systems = ["small=gmm-ubm", "big_1=gmm-ubm"]
        return run_lists(voices, out, settings, systems=systems, dev_trials=voices / "dev.trials", **options)

    return run(tmp_path_factory.mktemp("study"), seeds=2, seed=3, note="100% _synthetic_ & 一"), run


def test_variants_keep_their_own_settings_and_each_seed_is_a_run_of_its_own(study, tmp_path):
    found, run = study
    sizes = {name: (each["system"], each["n_gaussians"], each["n_ceps"]) for name, each in found["resolved"].items()}
    assert sizes == {"small": ("gmm-ubm", 4, 12), "big_1": ("gmm-ubm", 8, 12)}
    run(tmp_path, seed=4)
    for name in ("small", "big_1", "fusion"):
        for kind in ("", ".llr"):
            assert scores(found.folder, system=f"{name}.seed4{kind}") == scores(tmp_path, system=name + kind)
    assert scores(found.folder, system="small") != scores(found.folder, system="small.seed4")
    own = found["lists"]["eval"]["systems"]["small"]
    of_seeds = [own["seeds"][seed]["min_cllr"] for seed in "34"]
    assert (own["min_cllr"], own["spread"]["min_cllr"]) == pytest.approx((np.mean(of_seeds), np.std(of_seeds, ddof=1)))
    assert json.loads((found.folder / "metrics.json").read_text()) == found


def test_the_result_has_the_tables_of_its_files(study):
    found, _ = study
    table = pd.read_csv(found.folder / "results.csv", dtype={"seed": str})
    assert list(table) == ["list", "system", "seed", "condition", "metric", "value", "low", "high"]
    assert (set(table["seed"]), set(table["system"])) == ({"3", "4", "mean"}, {"small", "big_1", "fusion"})
    pd.testing.assert_frame_equal(table, found.table)
    cell = {"list": "eval", "system": "big_1", "seed": "mean", "condition": "all", "metric": "cllr"}
    assert found.metrics["value"].sel(cell) == found["lists"]["eval"]["systems"]["big_1"]["cllr"]
    own = found.scores.query("list == 'eval' and system == 'small' and seed == 4").set_index(["model", "test"])
    assert own["llr"].to_dict() == pytest.approx(scores(found.folder, system="small.seed4.llr"))
    assert "lowest equal error rate" in found._repr_html_()
    words = shlex.split(found["command"])
    assert {"small=gmm-ubm", "big_1.n_gaussians=8", "seed=3"} <= set(words) and words[-2:] == ["--seeds", "2"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_the_latex_table_compiles(study, tmp_path):
    found, _ = study
    table = (found.folder / "results.tex").read_text()
    assert r"big\_1 &" in table and r"\textbf{" in table and table.count(r"\toprule") == 1
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{results}\end{document}"
    (tmp_path / "paper.tex").write_text(document)
    (tmp_path / "results.tex").write_text(table)
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-1500:]


@pytest.mark.parametrize(
    ("systems", "settings", "message"),
    [
        (["a=gmm", "A=ivector"], {}, "Two systems have the label"),
        (["../a=gmm"], {}, "cannot be a label"),
        (["fusion=gmm"], {}, "would pass for"),
        (["a=gnm"], {}, "Did you mean gmm"),
        (["a=gmm"], {"b.norm": "z"}, "no system in this run named 'b'"),
        (["a=builtin"], {"a.norm": "z"}, "trained already"),
        (["json:loads"], {}, "no system class"),
        (["function"], {"extractor": "no_such_module:f"}, "Cannot import no_such_module:f"),
    ],
)
def test_bad_variants_are_refused(systems, settings, message):
    with pytest.raises(InputError, match=message):
        resolve(systems, settings)


def test_a_systems_setting_reaches_its_variants_and_the_command_line_beats_the_file(tmp_path):
    (config := tmp_path / "run.toml").write_text("[b]\ntest_seconds = 3\n")
    chosen = resolve(["gmm", "b=gmm", "c=gmm"], {"c.n_gaussians": 4, "gmm.n_gaussians": 8, "test_seconds": 5}, config)
    assert [system.n_gaussians for system in chosen.systems.values()] == [8, 8, 4]
    assert chosen.own_options["b"].test_seconds == 5


def test_a_variant_of_supplied_vectors_cannot_be_shortened(voices, run_lists, tmp_path):
    with pytest.raises(InputError, match="cannot be shortened"):
        run_lists(voices, tmp_path, {"vectors": {"a": np.ones(2)}, "e.test_seconds": 0.5}, systems=["e=embeddings"])


def test_a_variants_own_cuts_bring_a_long_recording_within_its_limit(corpus, run_lists, tmp_path):
    samples, rate = sf.read(path := corpus / "voice00/s1/0.flac")
    sf.write(path, np.tile(samples, 21), rate)
    run_lists(corpus, tmp_path / "out", {"dtw.test_seconds": 2, "dtw.enroll_seconds": 2}, systems=["dtw"])
    assert ("voice00", "voice00/s1/0") in scores(tmp_path / "out", system="dtw")


def test_a_variant_may_hear_less_of_the_tests(voices, run_lists, tmp_path):
    run_lists(voices, tmp_path / "both", {"short.test_seconds": 0.8}, systems={"short": "prosody", "whole": "prosody"})
    run_lists(voices, tmp_path / "one", {"test_seconds": 0.8}, systems=["prosody"])
    short, whole = (scores(tmp_path / "both", system=name) for name in ("short", "whole"))
    assert scores(tmp_path / "one", system="prosody") == short != whole


def test_a_function_is_keyed_on_its_code_and_never_imported_unasked(voices, run_lists, plans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine_1.py").write_text(FUNCTION.format(n=1) + f"open('{tmp_path}/imported', 'w').close()\n")

    def run(power):
        (tmp_path / "helper_1.py").write_text(f"POWER = {power}\n")
        plans.clear()
        run_lists(voices, "work", {"extractor": "mine_1:spectrum"}, systems=["function"])
        return scores(tmp_path / "work", system="function")

    first = run(0.5)
    assert run(0.5) == first and not plans
    assert run(0.3) != first  # on the same workers, and within a second
    bbfdask.pack("work", "own.bbf")
    (tmp_path / "imported").unlink()
    verify = ["verify", "work", "voice00", test := voices / "voice00/s1/0.flac", "--json"]
    for refused in (cli(*verify), cli("compare", test, test, "--model", "own.bbf")):
        assert refused.returncode == 1 and "bbfdask --code MODULE:NAME" in refused.stderr
    assert not (tmp_path / "imported").exists()
    score = json.loads(cli("--code", "mine_1:spectrum", *verify).stdout)["score"]
    assert score == scores(tmp_path / "work", system="function")["voice00", "voice00/s1/0"]


@pytest.mark.parametrize(
    ("extractor", "message"),
    [(lambda samples, rate: samples[:100] * np.nan, "not finite"), (lambda samples, rate: samples, "differ in length")],
)
def test_a_function_that_gives_no_vector_is_named(extractor, message, voices, run_lists, tmp_path):
    with pytest.raises(InputError, match=message):
        run_lists(voices, tmp_path, {"extractor": extractor}, systems=["function"])


def test_an_edit_is_noticed_in_a_function_that_another_wraps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wrapping.py").write_text("def pooled(frames, samples, rate): return frames(samples)\n")

    def key(n):
        text = f"import functools, wrapping\ndef frames(samples): return samples[:{n}]\n"
        (tmp_path / "wrapped.py").write_text(f"{text}embed = functools.partial(wrapping.pooled, frames)\n")
        return Code.named("wrapped:embed").key, Code.named(sys.modules["wrapped"].embed).key

    first, again, edited = key(4), key(4), key(5)
    assert first == again and set(first).isdisjoint(edited)


def test_a_value_that_a_notebooks_class_uses_may_change_between_runs(voices, run_lists, plans, tmp_path):
    class FirstBands(Derived):
        name = "first-bands"

        def compute(self, data, content, fitted):
            return data.std(axis=0, keepdims=True)[:, :n_bands]

    class Few(CosineSystem, BandSettings):
        def recipe(self, context):
            return self.vector_scorer(vectors := FirstBands(self.bands(context.rate)), vectors)

    def run():
        plans.clear()
        run_lists(voices, tmp_path, systems=[Few])
        return scores(tmp_path, system="Few")

    n_bands = 4
    first = run()
    assert run() == first and not plans
    n_bands = 20
    assert run() != first


def test_a_class_may_be_an_object_or_come_from_an_entry_point(voices, run_lists, tmp_path, monkeypatch):
    class Deviations(Derived):
        name = "deviations"

        def compute(self, data, content, fitted):
            return data.std(axis=0, keepdims=True)

    class Spread(CosineSystem, BandSettings):
        def recipe(self, context):
            return self.vector_scorer(vectors := Deviations(self.bands(context.rate)), vectors)

    found = run_lists(voices, tmp_path / "work", {"Spread.n_mels": 20}, systems=[Spread])
    assert found["resolved"]["Spread"]["n_mels"] == 20
    answer = bbfdask.Speakers(tmp_path / "work").verify("voice00", voices / "voice00/s1/0.flac")
    assert answer["score"] == scores(tmp_path / "work", system="Spread")["voice00", "voice00/s1/0"]

    (info := tmp_path / "plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[bbfdask.systems]\nplugged = plugin:Plugged\n")
    (tmp_path / "plugin.py").write_text("from bbfdask.systems.gmm import Gmm\nclass Plugged(Gmm): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert type(resolve(["plugged"]).systems["plugged"]) is sys.modules["plugin"].Plugged


def test_tables_audio_and_vectors_may_be_in_memory(voices, run_lists, client, tmp_path):
    rows = manifest_of(voices)
    corpus = rows.assign(path=[sf.read(voices / path, dtype="int16") for path in rows["path"]])
    trials = pd.read_csv(voices / "eval.trials", sep=" ", names=["model", "test", "label"])
    enrolment = [
        (model, each)
        for model, *own in map(str.split, (voices / "enroll.txt").read_text().splitlines())
        for each in own
    ]
    lists = {
        "enroll": pd.DataFrame(enrolment, columns=["model", "utterance"]),
        "background": pd.DataFrame({"utterance": (voices / "background.txt").read_text().split()}),
        "trials": {"eval": trials.assign(label=trials["label"] == "target")},
        "cluster": client,
        "quiet": True,
    }
    found = bbfdask.run(corpus, tmp_path / "memory", systems="prosody", **lists)
    run_lists(voices, tmp_path / "files", systems=["prosody"])
    assert scores(tmp_path / "memory", system="prosody") == scores(tmp_path / "files", system="prosody")
    again = bbfdask.evaluate(found.scores[["model", "test", "score"]], trials, manifest=rows)
    assert again["eer"] == found["lists"]["eval"]["systems"]["prosody"]["eer"]
    vectors = {name: np.eye(16)[int(name[5:7])] + 0.01 * n for n, name in enumerate(rows["utterance"])}
    table = bbfdask.sweep(
        {"centre": [True, False]},
        rows,
        tmp_path / "vectors",
        settings={"system": "embeddings", "vectors": vectors},
        **lists,
    )
    assert table["eer"].shape == (2, 1)
    with pytest.raises(TypeError, match="'wrokers'"):
        bbfdask.run(rows, tmp_path / "memory", wrokers=1)
    with pytest.raises(InputError, match="only one of"):
        bbfdask.run(rows, tmp_path / "memory", workers=1, cluster=client)


def test_made_lists_follow_the_column_split(corpus, run, tmp_path):
    rows = manifest_of(corpus)
    number = rows["speaker"].str[5:].astype(int)
    rows["split"] = np.select([number < 3, number < 7, number < 15], ["Test", "dev-clean", "train"], "")
    rows.loc[rows["utterance"] == "voice00/s0/0", "split"] = "train"

    def speakers_in(name):
        return sorted(
            {int(word[5:7]) for word in (tmp_path / "out/protocol" / name).read_text().split() if "/" in word}
        )

    rows.to_csv(corpus / "manifest.csv", index=False)
    found = run(corpus / "manifest.csv", tmp_path / "out", {"calibration_conditions": 0}, systems=["prosody"])
    assert [speakers_in(f"{name}.txt") for name in ("trials", "dev-trials", "background")] == [
        [0, 1, 2],
        [3, 4, 5, 6],
        list(range(7, 15)),
    ]
    assert "voice00/s0/0" not in "".join(path.read_text() for path in (tmp_path / "out/protocol").iterdir())
    assert any("are in another too" in note for note in found["notes"])
    (corpus / "enroll.txt").write_text("".join(f"voice0{i} voice0{i}/s1/0\n" for i in range(3)))
    run(corpus / "manifest.csv", tmp_path / "given", systems=["prosody"], enroll=corpus / "enroll.txt")
    tests = {test for _, test in scores(tmp_path / "given", "trials", "prosody")}
    assert "voice01/s0/0" in tests and "voice00/s0/0" not in tests
    rows.assign(split=rows["split"].replace("", "fold3")).to_csv(corpus / "manifest.csv", index=False)
    with pytest.raises(InputError, match="has the split 'fold3'"):
        run(corpus / "manifest.csv", tmp_path / "other", systems=["prosody"])
