"""The exact search against a single pass over the differences, and against LightGBM and XGBoost, on one core.

Real speech, 128 bins, 2,700 drawn frames. Pass --no-peers to leave the two libraries out.
"""

import sys
import time

import numba
import numpy as np
from common import boost, frames_of, libri, machine, target, timed

from bbfdask.bbf.lanes import count_fired
from bbfdask.bbf.layout import aligned

ROUNDS, DRAWN, N_SPEAKERS, XGBOOST_ROUNDS = 512, 2700, 6, 32


@numba.njit
def compiled_pass(bins, threshold):
    total = 0
    for k1 in range(len(bins)):
        for k2 in range(k1):
            first, second, count = bins[k1], bins[k2], np.int32(0)
            for i in range(len(first)):
                count = np.int32(count + np.int32(first[i] - second[i] >= threshold))
            total += count
    return total


@numba.njit
def tuned_pass(values, stride, n, threshold):
    total = 0
    for k1 in range(len(values) // stride):
        for k2 in range(k1):
            total += count_fired(values, k1 * stride, k2 * stride, n, threshold)
    return total


def one_pass(frames):
    """Seconds to count all pairs against one threshold: as a plain Numba loop, and with the product's own vectors."""
    bins, n = np.ascontiguousarray(frames[:DRAWN].T), DRAWN + -DRAWN % 64
    values = aligned(128 * (n + 16), np.float32)
    values[:] = np.nan
    values.reshape(128, -1)[:, :DRAWN] = bins
    calls = (lambda: compiled_pass(bins, np.float32(0)), lambda: tuned_pass(values, n + 16, n, np.float32(0)))
    assert calls[0]() == calls[1]()
    return [np.mean([timed(call) for _ in range(200)]) for call in calls]


def peers(speaker, background):
    """For each library: the seconds of set-up, differences included, and of one round."""
    import lightgbm
    import xgboost

    began, frames = time.perf_counter(), np.concatenate([speaker, background])
    differences = np.concatenate([frames[:, [k]] - frames[:, k + 1 :] for k in range(127)], axis=1)
    forming, label, share = time.perf_counter() - began, np.arange(len(frames)) < len(speaker), DRAWN / len(frames)
    options = {"objective": "binary", "num_leaves": 2, "max_bin": 40, "bagging_fraction": share, "bagging_freq": 1}
    options |= {"num_threads": 1, "verbose": -1, "force_col_wise": True}
    data = lightgbm.Dataset(differences, label, params=options)
    yield "LightGBM", forming + timed(data.construct), timed(lightgbm.train, options, data, ROUNDS) / ROUNDS
    began = time.perf_counter()
    data = xgboost.QuantileDMatrix(differences, label, max_bin=40, nthread=1)
    options = {"objective": "binary:logistic", "max_depth": 1, "max_bin": 40, "subsample": share, "nthread": 1}
    yield (
        "XGBoost",
        forming + time.perf_counter() - began,
        timed(xgboost.train, options, data, XGBOOST_ROUNDS) / XGBOOST_ROUNDS,
    )


def main():
    machine()
    utterances, listed, enrolment = libri()
    rng = np.random.default_rng(0)
    speakers = utterances.loc[listed].groupby("speaker")["path"]
    background = np.concatenate([rng.permutation(frames_of(paths))[:200] for _, paths in speakers])
    models = list(enrolment.groupby("model")["utterance"])[:N_SPEAKERS]
    enrolled = [frames_of(utterances.loc[names, "path"]) for _, names in models]

    def train(speaker, scale=1):
        subset, scale = DRAWN / (len(speaker) + len(background)), np.float32(scale)
        return timed(boost, speaker * scale, background * scale, n_rounds=ROUNDS, subset=subset)

    boost(enrolled[0], background, n_rounds=1)  # compile
    passes, seconds = zip(*((one_pass(background), train(speaker)) for speaker in enrolled), strict=True)
    (plain, tuned), ours = np.mean(passes, axis=0), np.mean(seconds)
    print(f"one pass: {plain * 1e3:.2f} ms as a plain Numba loop, {tuned * 1e3:.2f} ms tuned")
    print(f"exact round, with drawing and reweighting: {ours / ROUNDS * 1e3:.2f} ms; a speaker: {ours:.2f} s")
    target("round / plain pass", ours / ROUNDS / plain, at_most=3.5)
    target("round / tuned pass", ours / ROUNDS / tuned, at_most=3.5)
    for scale in (1e-6, 1e6):
        target(f"time at scale {scale:g} / at scale 1", train(enrolled[0], scale) / train(enrolled[0]), at_most=1.5)
    if "--no-peers" not in sys.argv:
        for name, setup, one_round in peers(enrolled[0], background):
            total, how = setup + ROUNDS * one_round, f" (projected from {XGBOOST_ROUNDS} rounds)" * (name == "XGBoost")
            print(f"{name}: set-up {setup:.1f} s, round {one_round * 1e3:.1f} ms, speaker {total:.0f} s{how}")
            target(f"{name} / ours, on the same speaker", total / seconds[0], at_least=10)


if __name__ == "__main__":
    main()
