"""A 3D-Speaker network without metadata, such as CAM++, on its own filterbanks and on WeSpeaker's.

python onnx_presets.py MODEL OUT
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile as sf
from common import LIBRI, lists_of, row

import bbfdask
from bbfdask.frontend.waveform import Waveform
from bbfdask.models.linear import unit
from bbfdask.report.summary import eer
from bbfdask.stages.networks import PRESETS, Filterbanks

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from reference import kaldi_filterbanks


def least_cosine(model, preset, paths):
    """Between our vectors and those of kaldi-native-fbank's features, made as 3D-Speaker makes them."""
    session, stage = onnxruntime.InferenceSession(model), Filterbanks.at(16000, PRESETS[preset], "energy")

    def vector(frames):
        return unit(session.run(None, {session.get_inputs()[0].name: np.float32(frames)[None]})[-1].ravel())

    ours = (vector(stage.compute(Waveform.of(*sf.read(path, dtype="float32")), "", {})) for path in paths)
    return min(each @ vector(kaldi_filterbanks(path, "povey", 1)) for each, path in zip(ours, paths, strict=True))


if __name__ == "__main__":
    model, out = sys.argv[1:]
    paths = sorted(LIBRI.rglob("*.ogg"))[::60]
    row("Preset", "EER %", "With plain cosines", f"Least cosine with the reference, of {len(paths)}")
    for preset in PRESETS:
        rates = []
        for settings in ({}, {"centre": False, "norm": "none"}):
            chosen = {"model": model, "preset": preset} | settings
            found = bbfdask.run(LIBRI, out, systems=["onnx"], settings=chosen, **lists_of(LIBRI, "cross"))
            rates.append(eer(found["lists"]["cross"]["systems"]["onnx"]))
        row(preset, *rates, f"{least_cosine(model, preset, paths):.6f}")
