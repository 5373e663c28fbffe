"""Folders, Kaldi directories, and generated trees in the layouts of TIMIT, NIST SRE and VoxCeleb."""

import re
import shutil

import numpy as np
import pytest
import soundfile as sf
from support import cli, score_text, scores

import bbfdask
from bbfdask.corpus.reading import read_corpus
from bbfdask.corpus.synthetic import Voice
from bbfdask.errors import InputError
from bbfdask.store.groups import read_attributes


def tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("")
    return root


def said(speaker, take, seconds=1.0, rate=8000):
    return Voice(np.random.default_rng(speaker), "m").say(np.random.default_rng([speaker, take]), seconds, rate)


def test_speaker_folders(tmp_path):
    tree(
        tmp_path,
        "ann/1.wav",
        "ann/1.flac",
        "ann/notes.txt",
        "ann/._1.wav",
        ".git/x/y.wav",
        "Bo b/day 1/2.WAV",
        "README",
    )
    sf.write(tmp_path / "ann/bare", np.zeros(9), 8000, format="WAV")
    (tmp_path / "ann/loop").symlink_to(tmp_path)
    (tmp_path / "spk2gender").write_text("ann F\n")
    rows = read_corpus(tmp_path).utterances
    assert rows[["speaker", "session", "sex"]].T.to_dict("list") == {
        "Bo b/day 1/2": ["Bo b", "day 1", ""],
        "ann/1.flac": ["ann", "", "f"],
        "ann/1.wav": ["ann", "", "f"],
        "ann/bare": ["ann", "", "f"],
    }


def test_librispeech_and_voxceleb_wrappers(tmp_path):
    tree(tmp_path, "LibriSpeech/dev-clean/84/121/84-121-0.flac", "LibriSpeech/test-other/85/9/85-9-0.flac")
    (tmp_path / "LibriSpeech/SPEAKERS.TXT").write_text(";ID |SEX| SUBSET\n84   | F | dev-clean | 8.02 | M\n")
    rows = read_corpus(tmp_path / "LibriSpeech").utterances
    assert rows[["speaker", "session", "sex"]].to_numpy().tolist() == [["84", "121", "f"], ["85", "9", ""]]
    assert list(read_corpus(tree(tmp_path / "vox", "dev/aac/id1/v/1.m4a")).utterances.index) == ["id1/v/1"]


def test_a_flat_folder_needs_a_pattern(shared):
    with pytest.raises(InputError, match="--pattern"):
        read_corpus(shared / "speech/digits")
    with pytest.raises(InputError, match="do not fit"):
        read_corpus(shared / "speech/digits", pattern="{speaker}-{take}")
    rows = read_corpus(shared / "speech/digits", pattern="{phrase}_{speaker}_{take}.wav").utterances
    assert (len(rows), rows["speaker"].nunique(), rows.loc["7_george_3", "phrase"]) == (480, 6, "7")


def test_kaldi_pipes_run_only_on_request(shared, tmp_path):
    with pytest.raises(InputError, match=r"--allow-commands:\n  line 1: sox"):
        read_corpus(shared / "formats/lists/kaldi")
    rows = read_corpus(shared / "formats/lists/kaldi", allow_commands=True).utterances
    assert rows.loc["lbi-1462-170142-0000", ["speaker", "sex", "end"]].tolist() == ["lbi-1462-170142", "f", 4.715]
    (tmp_path / "utt2spk").write_text("a x\nb y\n")
    (tmp_path / "wav.scp").write_text("a /k/sph2pipe -f wav -p -c 2 /d/c.sph |\nb flac -c -d -s '/d/e f.flac' |\n")
    assert read_corpus(tmp_path).utterances[["path", "channel"]].to_numpy().tolist() == [
        ["/d/c.sph", "B"],
        ["/d/e f.flac", ""],
    ]
    for command in ("flac -c -d a.flac; touch x |", "sph2pipe -t 0:5 a.sph |", "flac -c -d $(touch x) |"):
        (tmp_path / "wav.scp").write_text(f"a {command}\nb b.wav\n")
        with pytest.raises(InputError, match="not run unasked"):
            read_corpus(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("utt2spk", "a x 1.5\nb x 2.5\n", "line 2: .*Keep two columns"),
        ("spk2gender", '"x" "f"\n', "spk2gender has ids like"),
        ("utt2uniq", "c a\n", "utt2uniq has ids like"),
    ],
)
def test_kaldi_files_that_do_not_fit_are_named(tmp_path, name, text, message):
    (tmp_path / "utt2spk").write_text("a x\nb x\n")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path, audio=False)


def test_kaldi_segments_give_the_frames_of_the_files(voices, finished, run, tmp_path):
    (data := tmp_path / "data/all").mkdir(parents=True)
    files = {"wav.scp": "", "segments": "", "utt2spk": ""}
    for i, session in enumerate(sorted(voices.glob("voice*/s?"))):
        sf.write(tmp_path / f"{i}.flac", np.concatenate([sf.read(session / f"{t}.flac")[0] for t in (0, 1)]), 16000)
        files["wav.scp"] += (
            f"r{i} " + [f"{i}.flac", f"flac -c -d -s {i}.flac |", f"cat {tmp_path}/{i}.flac |"][i % 3] + "\n"
        )
        for take, span in enumerate(["0 1.5", "1.5 -1"]):
            files["segments"] += f"{session.parent.name}/{session.name}/{take} r{i} {span}\n"
            files["utt2spk"] += f"{session.parent.name}/{session.name}/{take} {session.parent.name}\n"
    for name, text in files.items():
        (data / name).write_text(text)
    lists = {"background": voices / "background.txt", "enroll": voices / "enroll.txt", "trials": voices / "eval.trials"}
    metrics = run(data, tmp_path / "out", allow_commands=True, **lists)
    assert metrics["lists"]["eval"]["same_session_targets"] == 0
    frames = [
        sum(read_attributes(path)["offsets"][-1] for path in out.glob("store/features/*/*.zarr"))
        for out in (finished, tmp_path / "out")
    ]
    assert frames[0] == frames[1]
    assert scores(tmp_path / "out").keys() == scores(finished).keys()


def timit_names(n_train, n_test):
    for part, count in (("TRAIN", n_train), ("TEST", n_test)):
        for i in range(count):
            speaker = f"{'MMF'[i % 3]}{part[1]}{i:03}"
            for sentence in (
                "SA1",
                "SA2",
                f"SI{500 + i}",
                f"SI{1200 + i}",
                f"SI{1900 + i}",
                *(f"SX{n}" for n in (9, 99, 189, 279, 369)),
            ):
                yield f"{part}/DR{i % 8 + 1}/{speaker}/{sentence}.WAV"


@pytest.mark.parametrize(
    "copy", [lambda name: [name], lambda name: [f"data/{name.lower()}", f"data/{name.lower()}.wav"]]
)
def test_timit_brings_the_thesiss_protocol(tmp_path, copy):
    corpus = read_corpus(
        tree(tmp_path, "DOC/SPKRINFO.TXT", *(each for name in timit_names(462, 168) for each in copy(name)))
    )
    (trials,), background = corpus.protocol.trials, corpus.utterances.loc[corpus.protocol.background]
    assert (len(trials.model.categories), trials.label.sum(), (~trials.label).sum()) == (168, 336, 280_560)
    assert set(trials[trials.label].test.categories.str[6:]) == {"sx279", "sx369"}
    assert set(corpus.protocol.enrolment.groupby("model").size()) == {8}
    assert background["sex"].value_counts().to_dict() == {"m": 177, "f": 73}
    assert (background["speaker"].nunique(), set(background["part"])) == (250, {"train"})


def test_timit_runs_though_it_tests_on_other_models_enrolments(run, tmp_path):
    for i, name in enumerate(timit_names(4, 3)):
        sf.write(tree(tmp_path / "timit", name) / name, said(i // 10, i, 0.5, 16000), 16000, format="NIST")
    found = run(tmp_path / "timit", tmp_path / "out")["lists"]["trials"]
    assert (found["trials"], found["same_session_targets"]) == (3 * 2 + 3 * 2 * 10, 1)


def call(path, first, second, take):
    path.parent.mkdir(parents=True, exist_ok=True)
    turns = np.arange(16000) // 4000 % 2
    sf.write(
        path, np.c_[said(first, take, 2) * turns, said(second, take, 2) * (1 - turns)], 8000, "ULAW", format="NIST"
    )


@pytest.fixture(scope="module")
def sre(tmp_path_factory):
    """Speakers 0-3 are women and 4-5 men. Each call has two of them, and both its sides are used."""
    root = tmp_path_factory.mktemp("sre")
    lists = dict.fromkeys(["10/train/core.trn", "10/trials/core-core.ndx", "10/keys/core-core.trialkey.csv"], "")
    lists["10/keys/core.modelkey.csv"] = "model,speaker\n" + "".join(f"30{i},pin{i}\n" for i in range(6))
    for i in range(6):
        for take, kind in enumerate("et"):
            call(root / f"10/data/phonecall/tel/{kind}{i // 2}.sph", i // 2 * 2, i // 2 * 2 + 1, take)
        lists["10/train/core.trn"] += f"30{i} {'fm'[i > 3]} phonecall/tel/e{i // 2}.sph:{'AB'[i % 2]}\n"
        for j in range(4, 6) if i > 3 else range(4):
            lists["10/trials/core-core.ndx"] += f"30{i} {'fm'[i > 3]} phonecall/tel/t{j // 2}.sph:{'AB'[j % 2]}\n"
            flags = f"{'YN'[(i, j) == (0, 1)]},N,N,N,N,{'YN'[(i, j) == (0, 2)]},N,N,N,N"
            lists["10/keys/core-core.trialkey.csv"] += (
                f"30{i},t{j // 2},{'ab'[j % 2]},{'non' * (i != j)}target,{flags}\n"
            )
        call(root / f"08/data/train/data/short2/b{i}.sph", 10 + i, 20 + i, 0)
        name = f"08/data/train/{'male' if i > 3 else 'female'}/short2.trn"
        lists[name] = lists.get(name, "") + f"80{i} {'fm'[i > 3]} b{i}.sph:B\n"
    for name, text in lists.items():
        (tree(root, name) / name).write_text(text)
    return root


def test_sre_with_a_condition_a_sex_and_a_background_corpus(sre, run, tmp_path):
    metrics = run(sre / "10", tmp_path, {"sex": "f", "condition": 5}, background=sre / "08")
    found = metrics["lists"]["trials"]
    assert (metrics["sample_rate"], found["trials"], found["systems"]["bbf-classic"]["targets"]) == (8000, 14, 4)
    assert (found["same_session_targets"], found["cross_sex_impostors"], metrics["allowed_overlap"]) == (0, 0, None)
    with pytest.raises(InputError, match="--background"):
        run(sre / "10", tmp_path)


def test_an_sre_index_is_labelled_by_its_key(sre, run, tmp_path):
    lists = {"trials": sre / "10/trials/core-core.ndx", "key": sre / "10/keys/core-core.trialkey.csv"}
    found = run(sre / "10", tmp_path, background=sre / "08", **lists)["lists"]["core-core"]
    assert (found["trials"], found["trials_not_in_key"], len(scores(tmp_path, "core-core"))) == (19, 1, 20)
    again = bbfdask.evaluate(tmp_path / "scores/core-core/bbf-classic.txt", lists["key"])
    assert again["eer"] == found["systems"]["bbf-classic"]["eer"]


@pytest.mark.parametrize("side", ["", " A"])
def test_sre_summed_tests_have_both_sides_and_no_one_speaker(sre, run, side, tmp_path):
    root, pairs = shutil.copytree(sre / "10", tmp_path / "10"), [(i, j) for i in range(4) for j in range(2)]
    for j in range(2):
        samples, rate = sf.read(root / f"data/phonecall/tel/t{j}.sph")
        sf.write(tree(root, name := f"data/summed/s{j}.sph") / name, samples.T.ravel(), rate, format="NIST")
    (root / "trials/core-summed.ndx").write_text("".join(f"30{i} f summed/s{j}.sph{side}\n" for i, j in pairs))
    assert list(read_corpus(root, task="core-summed").protocol.trials[0].test[:2]) == ["s0-a", "s1-a"]
    key = (f"30{i},s{j},a,{'non' * (i // 2 != j)}target,Y,N,N,N,N,N,N,N,N,N\n" for i, j in pairs)
    (root / "keys/core-summed.trialkey.csv").write_text("".join(key))
    assert read_corpus(root, task="core-summed").utterances.loc["s0-a", ["speaker", "channel"]].tolist() == ["", "mix"]
    if side:
        metrics = run(root, tmp_path / "out", {"task": "core-summed"}, background=sre / "08")
        assert metrics["lists"]["trials"]["systems"]["bbf-classic"]["targets"] == 4
        assert list((tmp_path / "out/store/features").glob("find-turns-*"))
    shutil.copy(root / "train/core.trn", root / "train/8summed.trn")
    with pytest.raises(InputError, match="Only tests may be summed"):
        read_corpus(root, task="8summed-core")


def test_sre08_keys(sre, tmp_path):
    root, keys = shutil.copytree(sre / "08", tmp_path / "08"), "data/keys/NIST_SRE08_KEYS.v0.1"
    texts = {
        f"{keys}/model-keys/NIST_SRE08_short2.model.key": "model_id,gender,segment,speaker\n"
        "800,f,b0:b,77,PHN\n801,f,b1:b,78,PHN\n",
        f"{keys}/trial-keys/NIST_SRE08_short2-short3.trial.key": "mod,seg,ch,tt,1,2,3,4,5,6,7,8\n"
        "800,b5,a,target,N,N,N,N,N,Y,N,N\n801,b5,a,nontarget,N,N,N,N,N,Y,Y,N\n801,b4,a,nontarget,Y,N,N,N,N,N,N,N\n",
    }
    for name, text in texts.items():
        (tree(root, name) / name).write_text(text)
    corpus = read_corpus(root, condition=6)
    assert list(corpus.protocol.trials[0].label) == [True, False]
    assert corpus.utterances.loc["b5-a", ["speaker", "sex", "channel"]].tolist() == ["77", "f", "A"]


def test_voxceleb_trials_need_no_other_list(corpus, run, tmp_path):
    (corpus / "manifest.csv").unlink()
    rows = [
        (1, "voice00/s0/0", "voice00/s1/0"),
        (0, "voice00/s1/0", "voice01/s0/0"),
        (0, "voice01/s0/0", "voice00/s0/0"),
    ]
    (tmp_path / "veri_test.txt").write_text("".join(f"{label} {a}.wav {b}.wav\n" for label, a, b in rows))
    run(corpus, tmp_path / "out", trials=tmp_path / "veri_test.txt")
    assert score_text(tmp_path / "out", "veri_test").startswith("voice00/s0/0.wav voice00/s1/0.wav 0.")
    assert len((tmp_path / "out/protocol/background.txt").read_text().split()) == 14 * 4


def test_check_lists_every_problem(corpus):
    (corpus / "voice00/s0/0.flac").write_text("")
    (corpus / "voice01/s0/0.flac").unlink()
    shutil.copy(corpus / "voice02/s0/0.flac", corpus / "voice03/s0/0.flac")
    sf.write(corpus / "voice04/s0/0.flac", np.eye(1, 9000, 4000)[0] / 2, 16000)
    sf.write(corpus / "voice05/s0/0.flac", said(0, 0), 8000)
    (corpus / "manifest.csv").write_text((corpus / "manifest.csv").read_text().replace(",voice07,", ",Voice07,", 1))
    done = cli("check", corpus, "--workers", 1)
    assert done.returncode == 1
    for text in (
        "5 problem(s)",
        "Voice07, voice07",
        "is empty",
        "is missing",
        "several names",
        "no speech",
        "1 of 61 files",
        "8000 Hz: 1",
    ):
        assert text in done.stdout


def test_check_summarizes(voices, client):
    found = bbfdask.check(voices, cluster=client, quiet=True)
    assert [found[name] for name in ("speakers", "sessions", "hours", "rates", "problems")] == [
        16,
        32,
        0.027,
        {"16000 Hz": 64},
        [],
    ]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("ann{s}{t}/0", "A run on this corpus alone would stop"),
        ("set{t}/ann{s}/0", "--pattern '{speaker}/\\*' finds 2"),
    ],
)
def test_check_reports_what_would_stop_a_run(client, tmp_path, template, message):
    for s, t in np.ndindex(2, 2):
        name = template.format(s=s, t=t) + ".wav"
        sf.write(tree(tmp_path, name) / name, said(s, t), 8000)
    (problem,) = bbfdask.check(tmp_path, cluster=client, quiet=True)["problems"]
    assert re.search(message, problem)


def test_parts_of_a_corpus_are_never_taken_for_speakers(tmp_path):
    parts = tree(tmp_path / "a", "train/ann/1.wav", "test/ann/2.wav", "val/bob/1.wav")
    assert set(read_corpus(parts).utterances["speaker"]) == {"ann", "bob"}
    with pytest.raises(InputError, match="but extra like a speaker"):
        read_corpus(tree(parts, "extra/ann/3.wav"))
    people = tree(tmp_path / "b", "Dev/mon/1.wav", "Ann/mon/1.wav", "Bob/tue/1.wav")
    assert set(read_corpus(people).utterances["speaker"]) == {"Ann", "Bob", "Dev"}


def test_a_key_from_elsewhere_selects_the_condition(sre, run, tmp_path):
    root = shutil.copytree(sre / "10", tmp_path / "10")
    key = shutil.move(root / "keys/core-core.trialkey.csv", tmp_path)
    (tmp_path / "own").write_text("300 t0-a target\n300 t1-a nontarget\n300 t1-b nontarget\n")
    found = run(root, tmp_path / "out", {"condition": 5}, background=sre / "08", key=key, trials=tmp_path / "own")[
        "lists"
    ]["own"]
    assert (found["trials"], found["trials_not_in_key"], found["key_trials_not_listed"]) == (2, 1, 16)


def test_videos_are_recordings_unless_their_sound_lies_beside_them(tmp_path):
    corpus = read_corpus(tree(tmp_path, "ann/a.MOV", "ann/b.3gp", "bob/c.mkv", "bob/d.mov", "bob/d.wav"))
    assert [path[-5:] for path in corpus.utterances["path"]] == ["a.MOV", "b.3gp", "c.mkv", "d.wav"]


def test_check_passes_two_speakers_since_builtin_needs_no_background(client, tmp_path):
    for s, t in np.ndindex(2, 2):
        sf.write(tree(tmp_path, name := f"ann{s}/{s}{t}.wav") / name, said(s, t), 8000)
    assert bbfdask.check(tmp_path, cluster=client, quiet=True)["problems"] == []
