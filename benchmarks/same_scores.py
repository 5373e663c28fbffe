"""Whether every system gives the same scores as at another commit, on SYNTHETIC voices.

    python benchmarks/same_scores.py COMMIT [FOLDER]

Use it around any change that should leave results alone. Processors round differently, so both sides run here. With
FOLDER, the commit's scores are kept there for the next comparison.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
AUDIO_SYSTEMS = ["bbf-vector", "bbf", "bbf-classic", "gmm", "gmm-ubm", "gsv-svm", "jfa", "ivector", "dtw", "prosody"]
SMALL = {"n_rounds": 24, "n_features": 128, "by_phrase": False, "calibration_conditions": 8}
NETWORK = {"layer_size": 8, "n_dims": 6, "n_epochs": 2, "threads": 1, "calibration_conditions": 0}
BACK_END = {"whiten": True, "pca_dim": 5, "lda_dim": 4, "wccn": True, "scoring": "plda", "norm": "zt"}


def run_all(voices, out):
    """With whichever bbfdask is on the path."""
    from distributed import Client

    import bbfdask

    os.chdir(out)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client:

        def run(name, systems, settings):
            bbfdask.run(voices / "manifest.csv", name, systems=systems, settings=settings, cluster=client, quiet=True)

        run("audio", AUDIO_SYSTEMS, SMALL)
        run("network", ["xvector"], NETWORK)
        bbfdask.export_onnx("network", "network.onnx")
        bbfdask.embed("network", voices / "manifest.csv", "vectors.npz", raw=True, cluster=client, quiet=True)
        run("onnx", ["onnx"], {"model": "network.onnx", "calibration_conditions": 0})
        run("supplied", ["embeddings"], {"vectors": "vectors.npz"})
        run("back-end", ["embeddings"], {"vectors": "vectors.npz"} | BACK_END)


def scored_by(sources, voices, out):
    out.mkdir()
    subprocess.run(
        [sys.executable, __file__, "--run", voices, out], env=os.environ | {"PYTHONPATH": str(sources)}, check=True
    )


def scores_in(path):
    return np.array([float(line.split()[-1]) for line in path.read_text().splitlines()])


def main(commit, folder):
    from bbfdask.corpus.synthetic import write_corpus

    if not (folder / commit).exists():
        (sources := folder / f"{commit}-sources").mkdir(parents=True)
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit, "bbfdask"], capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", sources], input=archive.stdout, check=True)
        write_corpus(folder / "voices", n_speakers=24, n_takes=1, seconds=2)
        scored_by(sources, folder / "voices", folder / commit)
    shutil.rmtree(folder / "now", ignore_errors=True)
    scored_by(ROOT, folder / "voices", folder / "now")
    for path in sorted((folder / commit).glob("*/scores/trials/*.txt")):
        name = path.relative_to(folder / commit)
        before, now = scores_in(path), scores_in(folder / "now" / name)
        gap = np.abs(before - now).max() / before.std()
        print(f"{name.parts[0]:9} {path.stem:16}", f"differs by {gap:.1e} of a deviation" if gap else "identical")


if __name__ == "__main__":
    if sys.argv[1] == "--run":
        run_all(Path(sys.argv[2]), Path(sys.argv[3]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(sys.argv[1], Path(sys.argv[2] if sys.argv[2:] else scratch).absolute())
