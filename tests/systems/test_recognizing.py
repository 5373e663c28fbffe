import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from hub import COMMIT, REPO, serving
from support import scores, tasks

import bbfdask
from bbfdask.errors import InputError
from bbfdask.frontend import style
from bbfdask.frontend.recognition import Words, hidden_features
from bbfdask.frontend.waveform import Waveform
from bbfdask.models import sphinx
from bbfdask.stages.data import Learnt
from bbfdask.stages.recognizers import SPHINX, WAV2VEC2, recognizer_for
from bbfdask.stages.system import Context

SYSTEMS = ["dnn-ivector", "bottleneck", "phonetic", "idiolect"]
SMALL = {"n_gaussians": 8, "n_factors": 6, "n_hidden": 4, "cut_seconds": 0.5, "norm": "none"}
CONTEXT = Context(16000, 0, 0, 0)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The folder of a small untrained network."""
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    folder, units = tmp_path_factory.mktemp("tiny"), ["<pad>", "<s>", "</s>", "<unk>", "|", *"AEKST"]
    configuration = transformers.Wav2Vec2Config(
        vocab_size=len(units), hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=16,
        conv_dim=[8] * 7, num_conv_pos_embeddings=4, num_conv_pos_embedding_groups=2,
    )  # fmt: skip
    torch.manual_seed(0)
    transformers.Wav2Vec2ForCTC(configuration).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({unit: number for number, unit in enumerate(units)}))
    return folder


@pytest.fixture(scope="module")
def trained(voices, tiny, run_lists, tmp_path_factory):
    """A workspace with all four systems, whose network's folder is gone, and the metrics of its run."""
    out = tmp_path_factory.mktemp("recognizing")
    folder = shutil.copytree(tiny, out / "network")
    metrics = run_lists(voices, out / "work", SMALL | {"recognizer": folder}, systems=SYSTEMS)
    shutil.rmtree(folder)
    return out / "work", metrics


@pytest.fixture(scope="module")
def sentence(shared):
    return sf.read(shared / "speech/libri" / pd.read_csv(shared / "speech/libri/manifest.csv")["path"][0], 96000)[0]


def lead_of_vowels(recognition, samples):
    level = np.log(samples.reshape(len(recognition.rows), -1).var(axis=1))
    return level[recognition.is_vowel].mean() - level[~recognition.is_vowel].mean()


def test_one_recognizer_serves_all_four_and_their_results_say_so(trained):
    out, metrics = trained
    assert len(list(out.glob("store/features/recognizer-*"))) == 1
    assert metrics["pretrained"] == dict.fromkeys(SYSTEMS, "with a recognizer from a folder")


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_single_answer_and_a_packed_file_agree_with_the_run(trained, voices, system, tmp_path):
    out, test = trained[0], voices / "voice02/s1/0.flac"
    listed = scores(out, system=system)
    assert len(set(listed.values())) > 8
    expected = pytest.approx(listed["voice01", "voice02/s1/0"], abs=2e-3)
    assert bbfdask.Speakers(out, system).verify("voice01", test)["score"] == expected
    bbfdask.pack(out, tmp_path / "packed.bbf", system=system)
    bbfdask.init(tmp_path / "new", model=tmp_path / "packed.bbf")
    speakers = bbfdask.Speakers(tmp_path / "new")
    speakers.enroll("ann", [voices / f"voice01/s0/{take}.flac" for take in (0, 1)])
    assert speakers.verify("ann", test)["score"] == expected


@pytest.mark.parametrize("system", ["dnn-ivector", "bottleneck"])
def test_cepstra_still_tell_voices_apart_beside_an_untrained_network(trained, system):
    assert trained[1]["lists"]["eval"]["systems"][system]["eer"] < 0.3


def test_another_setting_does_not_recognize_again(trained, voices, tiny, run_lists, tmp_path):
    out = shutil.copytree(trained[0], tmp_path / "work")
    metrics = run_lists(voices, out, {"recognizer": tiny, "n_gram_order": 3, "norm": "none"}, systems=["phonetic"])
    assert "vocabulary" in tasks(metrics) and "recognizer" not in tasks(metrics)


def test_a_network_comes_from_the_hub_by_name_and_is_pinned(tiny, tmp_path, monkeypatch):
    with serving(tiny, tmp_path / "cache") as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        code = f"from bbfdask import hub; print(*hub.download_folder('hf:{REPO}'))"
        folder, name = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert name == f"hf:{REPO}@{COMMIT}"
    assert {path.name for path in Path(folder).iterdir()} == {path.name for path in tiny.iterdir()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "whisper"}, "it is of the type whisper"),
        ({"conv_stride": [5, 2, 2, 2, 2, 2, 1]}, "a frame for every 320 samples"),
        ({"num_hidden_layers": 3}, "has no weights for"),
    ],
)
def test_an_unfit_network_is_refused_with_a_remedy(voices, tiny, run_lists, tmp_path, change, message):
    file = shutil.copytree(tiny, tmp_path / "network") / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=f"network cannot serve as a recognizer: .*{message}.*Name a CTC model"):
        run_lists(voices, tmp_path / "out", {"recognizer": file.parent}, systems=["phonetic"])


@pytest.mark.parametrize(
    ("system", "recognizer", "message"),
    [
        ("bottleneck", SPHINX, "has no hidden layer"),
        ("phonetic", "none", "needs a recognizer"),
        ("phonetic", "nowhere", "nowhere" if find_spec("transformers") else r"\[recognizer\]"),
    ],
)
def test_a_recognizer_that_cannot_serve_is_named(voices, run_lists, tmp_path, system, recognizer, message):
    with pytest.raises(InputError, match=message):
        run_lists(voices, tmp_path, {"recognizer": recognizer}, systems=[system])


@pytest.mark.skipif(not os.environ.get("BBFDASK_TEST_HUB"), reason="set BBFDASK_TEST_HUB to fetch 380 MB from the hub")
def test_the_usual_network_gives_what_transformers_makes_of_it(sentence):
    import torch
    import transformers

    recognizer = recognizer_for(WAV2VEC2, CONTEXT)
    found = recognizer.of(Waveform.of(sentence, 16000), {recognizer.weights: Learnt(recognizer.weights.read())})
    processor = transformers.Wav2Vec2Processor.from_pretrained(recognizer.weights.folder)
    network = transformers.Wav2Vec2ForCTC.from_pretrained(recognizer.weights.folder)
    with torch.inference_mode():
        given = processor(sentence, sampling_rate=16000, return_tensors="pt").input_values
        expected = network(torch.nn.functional.pad(given, (40, 40)), output_hidden_states=True)
    words = Words.of(processor.decode(expected.logits[0].argmax(-1))).numbers
    assert len(words) > 8 and found.words.numbers.tolist() == words.tolist()
    assert hidden_features(found.rows) == pytest.approx(expected.hidden_states[recognizer.layer][0].numpy(), abs=0.02)
    assert lead_of_vowels(found, sentence) > 1


def test_pocketsphinx_hears_the_same_whatever_it_heard_before(shared, sentence):
    seven = Waveform.of(*sf.read(shared / "speech/digits/7_jackson_0.wav", dtype="float32")).resampled(16000).speech(9)
    first = sphinx.words(seven), sphinx.phones(seven)
    sphinx.words(sentence[:32000]), sphinx.phones(sentence[:32000])
    assert all(first) and (sphinx.words(seven), sphinx.phones(seven)) == first


def test_the_vowels_of_pocketsphinx_are_the_loud_frames(sentence):
    found = recognizer_for(SPHINX, CONTEXT).of(Waveform.of(sentence, 16000), {})
    assert 0.2 < found.is_vowel.mean() < 0.5
    assert lead_of_vowels(found, sentence) > 1.5
    assert 6 < len(found.units) / 6 < 16  # phones in a second


def test_a_recognizer_gives_sound_classes_their_vowels(shared, run, tmp_path):
    for speaker in sorted(path for path in (shared / "speech/an4").iterdir() if path.is_dir())[:6]:
        (folder := tmp_path / "an4" / speaker.name).mkdir(parents=True)
        for path in sorted(speaker.iterdir())[:4]:
            shutil.copy(path, folder)
    settings = {"sound_classes": True, "recognizer": SPHINX, "calibration_conditions": 0}
    metrics = run(tmp_path / "an4", tmp_path / "out", settings)
    assert metrics["pretrained"] == {"bbf-classic": "with the recognizer pocketsphinx"}
    (model, test), score = next(iter(scores(tmp_path / "out", "trials").items()))
    path = next((tmp_path / "an4").glob(f"{test}.*"))
    assert bbfdask.Speakers(tmp_path / "out").verify(model, path)["score"] == pytest.approx(score, abs=1e-3)


@pytest.fixture
def transcribed(corpus):
    """The corpus with transcripts, in which each voice has favourite words."""
    table, rng = pd.read_csv(corpus / "manifest.csv"), np.random.default_rng(0)
    words = [f"w{number}" for number in range(12)]
    likings = {speaker: rng.dirichlet(np.full(12, 0.2)) for speaker in table["speaker"].unique()}
    table["text"] = [" ".join(rng.choice(words, 40, p=likings[speaker])) for speaker in table["speaker"]]
    table.to_csv(corpus / "manifest.csv", index=False)
    return corpus


def test_transcripts_need_no_recognizer_and_an_edit_is_noticed(transcribed, run_lists, tmp_path):
    def eer():
        settings = {"style_share": 0, "calibration_conditions": 4}
        metrics = run_lists(
            transcribed, tmp_path / "out", settings, systems=["idiolect"], dev_trials=transcribed / "dev.trials"
        )
        assert not metrics.get("pretrained")
        return metrics["lists"]["eval"]["systems"]["idiolect"]["eer"]

    assert eer() == 0
    with pytest.raises(InputError, match=r"has no recognizer.*--set recognizer="):
        bbfdask.Speakers(tmp_path / "out").verify("voice01", transcribed / "voice02/s1/0.flac")
    table = pd.read_csv(transcribed / "manifest.csv")
    table.assign(text=table["text"].sample(frac=1, random_state=0).array).to_csv(
        transcribed / "manifest.csv", index=False
    )
    assert eer() > 0.2


def test_the_recognizer_hears_only_what_has_no_transcript(transcribed, tiny, run_lists, tmp_path):
    def scored(name):
        run_lists(transcribed, tmp_path / name, {"recognizer": tiny, "transcripts": True}, systems=["idiolect"])
        return pd.Series(scores(tmp_path / name, system="idiolect"))

    before, table = scored("all"), pd.read_csv(transcribed / "manifest.csv")
    assert not list(tmp_path.glob("all/store/features/recognizer-*/*"))
    table.loc[table["path"] == "voice01/s1/0.flac", "text"] = ""
    table.to_csv(transcribed / "manifest.csv", index=False)
    assert {test for _, test in before.index[before != scored("most")]} == {"voice01/s1/0"}


def test_a_named_recognizer_hears_all_as_it_will_in_verify(trained, transcribed, tiny, run_lists, tmp_path):
    run_lists(transcribed, tmp_path / "out", {"recognizer": tiny, "norm": "none"}, systems=["idiolect"])
    assert scores(tmp_path / "out", system="idiolect") == scores(trained[0], system="idiolect")


@pytest.mark.parametrize("system", ["phonetic", "idiolect"])
def test_a_test_that_is_cut_to_silence_is_not_scored(corpus, tiny, run_lists, tmp_path, system):
    samples, rate = sf.read(path := corpus / "voice00/s1/0.flac")
    sf.write(path, np.pad(samples, (rate, 0)), rate)
    with pytest.raises(InputError, match="speech"):
        run_lists(corpus, tmp_path / "out", {"recognizer": tiny, "test_seconds": 0.8}, systems=[system])


def test_styles_are_the_less_alike_the_further_they_differ():
    regions = np.array([(0.0, 4.0), (5.0, 10.0)])
    usual, *others = (style.marks(style.style_of(n_letters, regions)) for n_letters in (100, 100, 110, 130, 190))
    products = [usual @ other for other in others]
    assert products[0] == pytest.approx(1) and products == sorted(set(products), reverse=True)
