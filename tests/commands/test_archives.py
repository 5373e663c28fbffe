"""`search`, `group` and `audit`, and recordings of several voices, on calls that are joined from real speech."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
import soxr
from support import cli, scores, write_onnx_model
from typer.testing import CliRunner

import bbfdask
from bbfdask.cli import app
from bbfdask.cluster import clusters
from bbfdask.errors import InputError

RATE = 16000
ANN, BOB, CAT, DAN = "121", "1089", "1221", "1188"
HOSTILE = "=1+1<b>x"


class Libri:
    """Four readers' enrolment files, and their cuts of 3 s from the same chapter."""

    def __init__(self, folder):
        rows = pd.read_csv(folder / "manifest.csv", dtype=str, index_col="utterance")
        lines = {model: names for model, *names in map(str.split, (folder / "enroll.txt").read_text().splitlines())}
        self.enrolled, self.cuts = {}, {}
        for name in (ANN, BOB, CAT, DAN):
            own = rows[(rows["speaker"] == name) & (rows["session"] == rows.at[lines[name][0], "session"])]
            self.enrolled[name] = [folder / path for path in own.loc[lines[name], "path"]]
            self.cuts[name] = [folder / path for path in own.drop(lines[name])["path"]]

    def said(self, *speakers, start=0):
        """A cut of each of `speakers` in turn."""
        return np.concatenate([sf.read(self.cuts[each][(start + i) % 12])[0] for i, each in enumerate(speakers)])


@pytest.fixture(scope="module")
def libri(shared):
    return Libri(shared / "speech/libri")


@pytest.fixture(scope="module")
def team(libri, tmp_path_factory):
    bbfdask.init(folder := tmp_path_factory.mktemp("team"))
    for name, who in (("ann", ANN), (HOSTILE, BOB)):
        bbfdask.Speakers(folder).enroll(name, libri.enrolled[who])
    return folder


@pytest.fixture
def quietly(client):
    return {"cluster": client, "quiet": True}


@pytest.fixture
def command(client, monkeypatch):
    """The command line, on the shared workers."""
    monkeypatch.setattr(clusters.Local, "connect", lambda *_: clusters.Borrowed(client).connect(print))
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def spoken(hits, name):
    """The seconds that `hits` give to `name`, as a mask of tenths."""
    mask = np.zeros(300, bool)
    for start, end in hits.loc[hits["name"] == name, ["start", "end"]].to_numpy():
        mask[round(10 * start) : round(10 * end)] = True
    return mask


def test_search_marks_each_speakers_turns_and_lists_bad_files(libri, team, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "@calls").mkdir()
    sf.write(folder / "both.wav", libri.said(ANN, BOB, CAT, ANN, BOB, DAN), RATE)
    sf.write(folder / "strangers.flac", libri.said(CAT, DAN, CAT, DAN), RATE)
    sf.write(folder / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 3 * RATE), RATE)
    (folder / "empty.wav").write_bytes(b"")
    shutil.copy(folder / "both.wav", folder / "odd\nname.wav")
    said = command("search", team, "@calls", "@calls/both.wav", "--out", "hits.csv", "--far", 0.01)
    assert said.count("Skipped: ") == 3 and "empty.wav is empty" in said and "hiss.wav has no speech" in said
    hits = pd.read_csv("hits.csv")
    assert list(hits) == ["name", "path", "start", "end", "score", "llr"]
    assert hits["llr"].is_monotonic_decreasing
    assert (set(hits["path"]), set(hits["name"])) == ({"'@calls/both.wav"}, {"ann", f"'{HOSTILE}"})
    for name, turns in (("ann", [0, 3]), (f"'{HOSTILE}", [1, 4])):
        truth, marked = np.isin(np.arange(300) // 30, turns), spoken(hits, name)
        assert (truth & marked).sum() > 0.7 * (truth | marked).sum()
    page = (tmp_path / "hits.html").read_text()
    assert page.count("<rect") == len(hits) and "<b>x" not in page and "empty.wav is empty" in page


def test_search_hears_each_side_of_a_call_and_telephone_speech(libri, team, quietly, tmp_path):
    silence = np.zeros(6 * RATE)
    sides = [np.append(libri.said(CAT, CAT), silence), np.append(silence, libri.said(ANN, ANN))]
    sf.write(tmp_path / "call.wav", np.column_stack(sides), RATE)
    phone = soxr.resample(libri.said(DAN, DAN, BOB, BOB), RATE, 8000), 8000
    hits = bbfdask.search(team, [tmp_path / "call.wav", phone], **quietly)["hits"].set_index("name")
    assert set(zip(hits.index, hits["path"], hits["channel"], strict=True)) == {
        ("ann", str(tmp_path / "call.wav"), "B"),
        (HOSTILE, "recording 2", ""),
    }
    assert hits["start"].min() > 5
    assert bbfdask.search(team, tmp_path / "call.wav", channel="A", **quietly)["hits"].empty


def test_a_new_name_costs_no_task_and_a_new_file_only_its_own(libri, quietly, plans, tmp_path):
    bbfdask.init(team := tmp_path / "team")
    bbfdask.Speakers(team).enroll("ann", libri.enrolled[ANN])
    sf.write(tmp_path / "one.flac", libri.said(ANN, ANN, CAT, CAT), RATE)
    alone = bbfdask.search(team, tmp_path, **quietly)["hits"]
    bbfdask.Speakers(team).enroll("cat", libri.enrolled[CAT])
    plans.clear()
    both = bbfdask.search(team, tmp_path, **quietly)["hits"]
    assert (set(both["name"]), plans) == ({"ann", "cat"}, [])
    again = both[both["name"] == "ann"]
    assert again["score"].tolist() == pytest.approx(alone["score"].tolist())
    assert again["llr"].tolist() == pytest.approx((alone["llr"] - np.log(2)).tolist())  # it allows for the names
    assert bbfdask.search(team, tmp_path, names="ann", **quietly)["hits"].equals(alone)
    sf.write(tmp_path / "two.flac", libri.said(DAN, DAN), RATE)
    bbfdask.search(team, tmp_path, **quietly)
    work = repr([task.arguments for plan in plans for task in plan.tasks])
    assert "two.flac" in work and "one.flac" not in work


def test_a_speaker_is_found_late_in_a_file_of_several_sections(libri, team, quietly, tmp_path, monkeypatch):
    monkeypatch.setattr("bbfdask.experiment.hearing.SECTION_SECONDS", 10)
    sf.write(tmp_path / "long.mp3", libri.said(CAT, DAN, CAT, DAN, CAT, DAN, CAT, ANN, DAN), RATE)
    found = bbfdask.search(team, tmp_path, **quietly)
    assert found["voices"] >= 6
    assert set(found["hits"]["name"]) == {"ann"}
    ((start, end),) = found["hits"][["start", "end"]].to_numpy()
    assert 20.5 < start < start + 1.5 < end < 24.5


def test_one_who_talks_all_through_a_long_file_counts_as_the_root_of_its_sections(libri, team, quietly, monkeypatch):
    said = libri.said(ANN, ANN)
    (once,) = bbfdask.search(team, (said, RATE), **quietly)["hits"]["llr"].unique()
    monkeypatch.setattr("bbfdask.experiment.hearing.SECTION_SECONDS", 6)
    found = bbfdask.search(team, (np.tile(said, 4), RATE), **quietly)
    assert found["voices"] == 4 and found["hits"]["llr"].unique() == pytest.approx([once - np.log(2)])


def test_search_refuses_mistakes_before_any_work(libri, team, tmp_path):
    bbfdask.init(tmp_path / "nobody")
    audio = libri.cuts[ANN][0]
    (tmp_path / "nobody/report.html").write_text("a run's")
    for arguments, options, message in (
        ((tmp_path / "nobody", audio), {}, "No one is enrolled"),
        ((team, audio), {"names": ["eve"]}, "'eve' is not enrolled"),
        ((team, tmp_path / "typo"), {}, "typo does not exist"),
        ((team, tmp_path), {}, "no audio"),
        ((team, audio, audio), {}, "name of a .csv file"),
        ((team, audio, tmp_path / "nobody/report.csv"), {}, "would overwrite"),
        ((team, audio), {"far": 1e-6}, "needs 10,000,000 impostor trials"),
        ((team, audio), {"far": 2}, "--far takes a rate"),
        ((team, audio), {"far": 0.01, "cost": "sre08"}, "Give one of them"),
    ):
        with pytest.raises(InputError, match=message):
            bbfdask.search(*arguments, **options)


def test_group_overwrites_no_labels_and_keeps_no_vectors_among_other_files(libri, tmp_path):
    (manifest := tmp_path / "manifest.csv").write_text("path,speaker\na.wav,ann\n")
    for options, message in (
        ({"out": manifest}, "labels would be lost"),
        ({"manifest": manifest}, "labels would be lost"),
        ({"work": tmp_path}, "holds other files"),
        ({"speakers": 2.5}, "whole number"),
    ):
        with pytest.raises(InputError, match=message):
            bbfdask.group(libri.cuts[ANN], **options)
    assert list(tmp_path.iterdir()) == [manifest]


def test_a_second_voice_is_noticed_in_any_section(libri, team, monkeypatch):
    monkeypatch.setattr("bbfdask.experiment.trained.mixed.SECTION_SECONDS", 9)
    found = bbfdask.Speakers(team).verify("ann", (libri.said(ANN, ANN, ANN, DAN, DAN, DAN), RATE))
    assert "more than one voice" in found["note"]


def test_a_second_of_speech_is_no_hit(libri, team, quietly):
    found = bbfdask.search(team, (libri.said(ANN, start=8)[RATE : 2 * RATE], RATE), **quietly)
    assert found["hits"].empty and found["undecided"] == ["recording 1"]


def test_a_network_without_a_calibration_ranks_but_does_not_decide(libri, quietly, tmp_path):
    network = {"model": write_onnx_model(tmp_path / "net.onnx"), "settings": {"preset": "wespeaker"}}
    bbfdask.init(tmp_path / "team", **network)
    bbfdask.Speakers(tmp_path / "team").enroll("ann", libri.cuts[ANN][0])
    files = [libri.cuts[each][0] for each in (BOB, ANN, DAN)]
    found = bbfdask.search(tmp_path / "team", files, tmp_path / "hits.csv", **quietly)
    assert found["hits"]["path"][0] == str(files[1]) and found["hits"]["llr"].isna().all()
    assert "no calibration" in found["note"]
    assert "--speakers" in bbfdask.group(files, **network, **quietly)["note"]


def test_two_voices_get_no_decision_and_are_not_enrolled(libri, team, tmp_path):
    sf.write(call := tmp_path / "call.wav", libri.said(ANN, DAN, ANN, DAN), RATE)
    speakers, one = bbfdask.Speakers(team), (libri.said(ANN, ANN, ANN, ANN), RATE)
    assert speakers.verify("ann", one)["decision"] == "accept"
    for found in (speakers.verify("ann", call), bbfdask.compare(call, libri.cuts[ANN][5]), bbfdask.compare(one, call)):
        assert (found["decision"], found["llr"]) == (None, None) and "more than one voice" in found["note"]
    assert speakers.identify(call)["identity"] is None
    bbfdask.init(tmp_path / "team")
    refused = cli("enroll", tmp_path / "team", "eve", call)
    assert refused.returncode == 1 and "call.wav holds more than one voice" in refused.stderr
    speakers = bbfdask.Speakers(tmp_path / "team")
    assert speakers.enroll("eve", call, allow_several_voices=True)["recordings"] == 1
    (tmp_path / "corpus/ann").mkdir(parents=True)
    for path in (call, libri.cuts[ANN][0]):
        shutil.copy(path, tmp_path / "corpus/ann")
    found = speakers.enroll_from(tmp_path / "corpus", skip_bad=True)
    assert found["enrolled"][0]["recordings"] == 1 and "more than one voice" in found["skipped"][0]


def test_a_run_scores_the_best_voice_of_each_test(libri, quietly, tmp_path):
    tests = {"ac": (ANN, CAT), "bd": (BOB, DAN), "ab": (ANN, BOB), "cd": (CAT, DAN)}
    rows = [(f"e{name}", own[0], name) for name, own in libri.enrolled.items()] + [("one", libri.cuts[ANN][9], ANN)]
    for name, pair in tests.items():
        sf.write(tmp_path / f"{name}.wav", libri.said(*pair, *pair), RATE)
        rows.append((name, tmp_path / f"{name}.wav", pair[0]))
    pd.DataFrame(rows, columns=["utterance", "path", "speaker"]).to_csv(tmp_path / "all.csv", index=False)
    labels = {(model, test): model in pair for model in libri.enrolled for test, pair in tests.items()}
    lines = [f"{model} {test} {'non' * (not label)}target\n" for (model, test), label in labels.items()]
    (tmp_path / "eval.trials").write_text("".join([*lines, f"{ANN} one target\n"]))

    def run(**options):
        given = {"model": "builtin", "trials": tmp_path / "eval.trials", **quietly, **options}
        bbfdask.run(tmp_path / "all.csv", tmp_path / "out", **given)
        return [scores(tmp_path / "out", system=each) for each in ("builtin", "builtin.llr")]

    (tmp_path / "plain.trials").write_text("".join(f"{model} {test}\n" for model, test in [*labels, (ANN, "one")]))
    bbfdask.run(tmp_path / "all.csv", tmp_path / "out", model="builtin", trials=tmp_path / "plain.trials", **quietly)
    whole, targets = scores(tmp_path / "out", "plain", "builtin"), [trial for trial, label in labels.items() if label]
    by_voice, llr = run(settings={"several_voices": True})
    assert all(by_voice[trial] > whole[trial] for trial in targets)
    assert {trial: llr[trial] > 0 for trial in labels} == labels
    assert by_voice[ANN, "one"] == whole[ANN, "one"]
    assert list((tmp_path / "out/superseded").glob("*/scores/plain"))
    _, taught = run(settings={"several_voices": True, "calibration_conditions": 4}, dev_trials=tmp_path / "eval.trials")
    assert min(taught[trial] for trial in targets) > max(taught[trial] for trial in labels if trial not in targets)


def test_group_sorts_a_pile_and_writes_a_corpus(libri, command, quietly, plans, tmp_path):
    (pile := tmp_path / "pile").mkdir()
    for name, cuts in libri.cuts.items():
        for number, path in enumerate(cuts[: 1 if name == DAN else 4]):
            shutil.copy(path, pile / f"{name}-{number}.ogg")
    sf.write(pile / f"{BOB}-phone.wav", soxr.resample(libri.said(BOB, BOB, start=6), RATE, 8000), 8000)
    sf.write(pile / "two.wav", libri.said(ANN, DAN, ANN, DAN, start=4), RATE)
    sf.write(pile / "word.wav", libri.said(ANN, start=8)[RATE : RATE + 11_000], RATE)
    (pile / "bad.wav").write_text("no audio")
    found = json.loads(
        command("group", pile, "--out", tmp_path / "groups.csv", "--manifest", tmp_path / "m.csv", "--json")
    )
    table = pd.read_csv(tmp_path / "groups.csv", index_col="path").rename(lambda path: path.rpartition("/")[2])
    assert list(table) == ["group"] and found["speakers"] == 4 and "bad.wav" in found["skipped"][0]
    assert {each["reason"] for each in found["groups"]} == {None, "more than one voice", "too little speech"}
    assert sorted(table.index[table["group"].isna()]) == ["two.wav", "word.wav"]
    assert table.dropna().groupby(lambda name: name.partition("-")[0])["group"].nunique().tolist() == [1] * 4
    assert table.at[f"{BOB}-phone.wav", "group"] == "speaker1"
    assert bbfdask.check(tmp_path / "m.csv", **quietly)["speakers"] == 4
    plans.clear()
    backwards = sorted(pile.glob("[!b]*"), reverse=True)
    assert bbfdask.group(backwards, speakers=2, work=tmp_path / "groups.work", **quietly)["speakers"] == 2
    assert not plans
    with pytest.raises(InputError, match="only 14 recordings"):
        bbfdask.group(pile, speakers=15, work=tmp_path / "groups.work", **quietly)


def test_audit_finds_a_wrong_label_a_second_name_and_a_copy(libri, command, tmp_path):
    rows = [(f"{name}-{n}", path, name, "test") for name, cuts in libri.cuts.items() for n, path in enumerate(cuts[:6])]
    rows += [(f"again-{n}", path, HOSTILE, "train") for n, path in enumerate(libri.enrolled[CAT])]
    rows += [("stray", libri.cuts[ANN][7], DAN, "test"), ("copy", tmp_path / "copy.mp3", BOB, "train")]
    rows.append(("gone", tmp_path / "gone.wav", BOB, "train"))
    sf.write(tmp_path / "copy.mp3", soxr.resample(libri.said(BOB, start=2)[8123:], RATE, 44100), 44100)
    pd.DataFrame(rows, columns=["utterance", "path", "speaker", "split"]).to_csv(tmp_path / "all.csv", index=False)
    said = command("audit", tmp_path / "all.csv", "--out", tmp_path / "audit.csv")
    assert "gone.wav is missing" in said and "1 lie across splits" in said
    labels, twins, copies = (
        pd.read_csv(tmp_path / f"audit{part}.csv", dtype=str) for part in ("", ".speakers", ".copies")
    )
    assert list(labels) == ["utterance", "speaker", "suggested", "score"] and len(labels) == len(rows) - 1
    assert labels.iloc[0, :3].tolist() == ["stray", DAN, ANN]
    assert twins.drop(columns="score").to_numpy().tolist() == [[CAT, f"'{HOSTILE}", "test", "train"]]
    ((_, copy),) = copies.iterrows()
    starts = {copy["utterance"]: float(copy["start"]), copy["other"]: float(copy["other_start"])}
    assert starts[f"{BOB}-2"] - starts["copy"] == pytest.approx(8123 / RATE, abs=0.06)
    with pytest.raises(InputError, match="is a manifest"):
        bbfdask.audit(tmp_path / "all.csv", tmp_path / "all.csv")
