"""The GMM family's speed on one core: an EM iteration beside scikit-learn's, and one at the thesis's i-vector size."""

import multiprocessing
import resource
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import soundfile as sf
from common import libri, machine, target, timed
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from bbfdask.frontend.waveform import Waveform
from bbfdask.models import gmm, subspace
from bbfdask.stages.cepstral import CepstralSettings

N_GAUSSIANS, REPEATS = 128, 5


def em():
    utterances, listed, _ = libri()
    stage = CepstralSettings(n_ceps=24, deltas=2, vad_db=30).front_end(16000)
    frames = np.concatenate(
        [stage.compute(Waveform.of(*sf.read(p, dtype="float32")), "", {}) for p in utterances.loc[listed, "path"]]
    )
    model = gmm.grow(np.random.default_rng(0).permutation(frames)[:40_000], N_GAUSSIANS)
    start = {"weights_init": model["weights"], "means_init": model["means"], "precisions_init": 1 / model["variances"]}
    start = {name: value.astype(np.float32) for name, value in start.items()}
    start["weights_init"] = np.full(N_GAUSSIANS, 1 / N_GAUSSIANS, np.float32)
    terms, natural = gmm.Mixture(model).expand(frames), gmm.Mixture(model).coefficients

    def theirs(n):
        with warnings.catch_warnings(action="ignore"):  # it does not converge in so few
            mixture = GaussianMixture(
                N_GAUSSIANS, covariance_type="diag", max_iter=n, tol=0, init_params="random_from_data", **start
            )
            return timed(mixture.fit, frames)

    ours = np.median([timed(lambda: gmm.maximize(model, gmm.expect(model, [frames]))) for _ in range(REPEATS)])
    products = np.median([timed(lambda: (natural @ terms) @ terms.T) for _ in range(REPEATS)])
    sklearn = (theirs(1 + REPEATS) - theirs(1)) / REPEATS  # without its set-up
    print(
        f"{frames.shape} frames, {N_GAUSSIANS} Gaussians: {ours:.2f} s; "
        f"scikit-learn {sklearn:.2f} s; two products {products:.2f} s"
    )
    target("scikit-learn / ours", sklearn / ours, at_least=2)
    target("ours / the two matrix products", ours / products, at_most=1.5)


def thesis_size(n_gaussians=2048, n_features=60, rank=400, n_utterances=512):
    """On GENERATED statistics. Returns the seconds of the two steps, and the process's peak GB."""
    rng, size, sums = np.random.default_rng(0), n_gaussians * n_features, {}
    loadings = subspace.start(rank, size, 0)
    rows = (
        np.hstack([rng.gamma(1, 5, (1, n_gaussians)), rng.normal(0, 2, (1, size))], dtype=np.float32)
        for _ in range(n_utterances)
    )
    with threadpool_limits(1):
        expect = timed(lambda: sums.update(subspace.Subspace(loadings, n_gaussians).expect(rows)))
        return expect, timed(subspace.maximize, sums), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-9


if __name__ == "__main__":
    machine()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        expect, maximize, peak = fresh.submit(thesis_size).result()
    print(f"2,048 x 60 x 400, 512 generated utterances: E-step {expect:.1f} s, M-step {maximize:.1f} s")
    target("peak GB", peak, at_most=4)
    with threadpool_limits(1):
        em()
