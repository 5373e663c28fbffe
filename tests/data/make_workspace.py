"""Store two tiny workspaces of the current format, made from synthetic voices. Run it once for each new format.

One is at 8 kHz, with the systems that need no extra, whose fusion is packed too. The
other is at 16 kHz, with the networks and `embeddings`.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

import bbfdask
from bbfdask.corpus.synthetic import write_corpus
from bbfdask.store import model_files
from bbfdask.store.workspace import FORMAT

SYSTEMS = ["bbf-vector", "bbf", "bbf-classic", "gmm", "gmm-ubm", "gsv-svm", "jfa", "ivector", "dtw", "prosody"]
TINY = {
    "n_mels": 6, "n_ceps": 4, "n_fft": 16, "n_features": 32, "n_rounds": 8, "background_frames": 20, "augment": 1,
    "n_gaussians": 4, "n_factors": 3, "cohort_size": 3, "by_phrase": False, "calibration_conditions": 8,
}  # fmt: skip
NETWORK = {"layer_size": 8, "n_dims": 6, "n_epochs": 2, "cohort_size": 3, "calibration_conditions": 8}


def narrowband():
    write_corpus(Path("voices"), n_speakers=20, n_takes=1, seconds=2, rate=8000)
    bbfdask.run("voices/manifest.csv", "work", systems=SYSTEMS, settings=TINY)


def wideband():
    """Most sizes are left on auto, so that a later change of what auto means shows."""
    write_corpus(Path("voices"), n_speakers=20, n_takes=1, seconds=2)
    bbfdask.run("voices/manifest.csv", "first", systems=["xvector"], settings=NETWORK)
    bbfdask.export_onnx("first", "network.onnx")
    bbfdask.embed("first", "voices/manifest.csv", "vectors.npz", raw=True)
    systems = ["bbf-vector", "bbf-classic", "gmm-ubm", "jfa", "ivector", "xvector", "onnx", "bbf-net"]
    settings = {"n_features": 32, "n_rounds": 8, "background_frames": 20, "model": "network.onnx", "n_gaussians": 2}
    bbfdask.run("voices/manifest.csv", "work", systems=["embeddings"], settings={"vectors": "vectors.npz"})
    bbfdask.run("voices/manifest.csv", "work", systems=systems, settings=NETWORK | settings)
    for path in Path("work").glob("superseded/*/scores/*/embeddings*"):
        shutil.copy(path, f"work/scores/{path.parent.name}")
    shutil.rmtree("work/superseded")
    for name in ("vectors.npz", "voices/manifest.csv"):  # with these, `embeddings` can run again
        shutil.copy(name, "work")


def store(make, name, model_file=None):
    target = Path(__file__).absolute().with_name(name)
    assert not target.with_suffix(".tar.xz").exists(), "a released format's workspace never changes"
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        make()
        model, test, _ = Path("work/protocol/trials.txt").read_text().split()[:3]
        enrolled = dict(line.split() for line in Path("work/protocol/enroll.txt").read_text().splitlines())
        bbfdask.Speakers("work", "fusion").enroll("ann", f"voices/{enrolled[model]}.flac")
        if model_file:
            bbfdask.pack("work", target.with_name(model_file), system="fusion")
        shutil.copy(f"voices/{test}.flac", "work/test.flac")
        bbfdask.clean("work")
        # These name this machine's folders, or are not read again.
        for folder in ("figures", "logs"):
            shutil.rmtree(Path("work", folder))
        for name in ("store/audio.jsonl", "store/lists.json", "metrics.json", "report.html"):
            Path("work", name).unlink()
        shutil.make_archive(str(target), "xztar", "work", owner="root", group="root")


if __name__ == "__main__":
    store(narrowband, f"format-{FORMAT}", f"model-{model_files.FORMAT}.bbf")
    store(wideband, f"format-{FORMAT}-wideband")
