"""Resemblyzer's vectors through `embeddings`: plain, with the back end, and fused with bbf-vector.

pip install resemblyzer 'setuptools<81'
python pretrained.py SET OUT
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
import soxr
from accuracy import table

PARTIALS = 4  # of Resemblyzer's windows make a background session of about 4 s


def extract(folder, out):
    """A vector for each utterance, and for pieces of the background, with a manifest that names no audio."""
    import torch
    from resemblyzer import VoiceEncoder, preprocess_wav

    torch.set_num_threads(1)
    rows, encoder = pd.read_csv(folder / "manifest.csv", dtype=str), VoiceEncoder("cpu", verbose=False)
    background, vectors, pieces = set((folder / "background.txt").read_text().split()), {}, []
    for each in rows.itertuples():
        sound = soxr.resample(*sf.read(folder / each.path, dtype="float32"), 16000)
        vectors[each.utterance], partials, _ = encoder.embed_utterance(preprocess_wav(sound), return_partials=True)
        for i, part in enumerate(
            np.array_split(partials, -(-len(partials) // PARTIALS)) * (each.utterance in background)
        ):
            pieces.append({"utterance": f"{each.utterance}-piece{i}", "speaker": each.speaker})
            vectors[pieces[-1]["utterance"]] = part.mean(axis=0) / np.linalg.norm(part.mean(axis=0))
    pd.concat([rows.drop(columns="path"), pd.DataFrame(pieces)]).to_csv(out / "manifest.csv", index=False)
    (out / "pieces.txt").write_text("".join(f"{each['utterance']}\n" for each in pieces))
    np.savez(out / "vectors.npz", **vectors)


if __name__ == "__main__":
    folder, out = map(Path, sys.argv[1:])
    out.mkdir(parents=True, exist_ok=True)
    if not (out / "vectors.npz").exists():
        extract(folder, out)
    given, in_pieces = {"vectors": out / "vectors.npz"}, {"background": out / "pieces.txt"}
    for label, settings, lists in (
        (", plain cosine", {"centre": False, "norm": "none"}, {}),
        (", WCCN on pieces", {"wccn": True}, in_pieces),
        (", PLDA on pieces", {"scoring": "plda"}, in_pieces),
    ):
        table(folder, out / "work", ["embeddings"], given | settings, out / "manifest.csv", label, **lists)
    table(folder, out / "work", ["embeddings", "bbf-vector"], given)
