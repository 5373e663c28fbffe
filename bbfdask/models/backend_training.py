"""Learning the back end in passes over the background's vectors. Dimensions and ranks shrink to what those support."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from bbfdask.errors import InputError
from bbfdask.models import Arrays, linear, plda
from bbfdask.models.backend import Recipe, damped
from bbfdask.models.passes import Pass, Sums
from bbfdask.models.sums import Block, Blocks, Scatter, Shape, direction_passes, require_sessions, within_speakers

_PLDA_ITERATIONS = 10
_SHIFT_WEIGHT = 2
_MOST_TRUST = 0.8  # whitening in full would bring up directions that hold only noise
_SCAFFOLDING = ("counts", "reshaping")  # the state that only training needs


class _Counts(NamedTuple):
    n_vectors: int
    n_speakers: int
    n_shifts: int
    width: int

    @classmethod
    def of(cls, state: Arrays) -> "_Counts":
        return cls(*state["counts"].tolist())

    @property
    def n_repeats(self) -> int:
        """The vectors besides each speaker's first, which alone show how a voice varies."""
        return self.n_vectors - self.n_speakers


def _census_pass(recipe: Recipe) -> Pass[Blocks]:
    """Count the vectors, and find their mean."""

    def gather(state: Arrays, blocks: Blocks) -> Sums:
        sums: Sums = {"total": 0.0, "n_vectors": 0, "n_shifts": 0, "extremes": []}
        speakers = set()
        for vectors, speaker, shifts in blocks():
            sums["total"] += vectors.sum(axis=0, dtype=np.float64)
            sums["n_vectors"] += len(vectors)
            sums["n_shifts"] += 0 if shifts is None else len(shifts)
            sums["extremes"] += [vectors.min(axis=0), vectors.max(axis=0)]
            speakers.update(speaker.tolist())
        return sums | {"n_speakers": len(speakers)}

    def update(state: Arrays, sums: Sums) -> Arrays:
        if not sums["n_vectors"]:
            raise InputError("The background has no speech to learn from. Give other speakers with --background.")
        if sums["n_speakers"] < 2 or not np.ptp(sums["extremes"], axis=0).any():
            raise InputError("The back end needs a background of at least two speakers whose vectors differ.")
        if recipe.needs_sessions:
            require_sessions(sums["n_vectors"], sums["n_speakers"])
        mean = sums["total"] / sums["n_vectors"]
        counts = _Counts(sums["n_vectors"], sums["n_speakers"], sums["n_shifts"], len(mean))
        return {"mean": mean if recipe.centre else np.zeros_like(mean), "counts": np.array(counts)}

    return Pass(gather, update)


def _nuisance_passes(recipe: Recipe) -> list[Pass[Blocks]]:
    """Find the directions in which one speaker's vectors vary most, and how far to damp them."""

    def shape_of(state: Arrays) -> Shape:
        counts = _Counts.of(state)
        supported = min(counts.width, counts.n_repeats) // (1 if recipe.nuisance_prior else 3)
        return Shape(counts.n_vectors, counts.width, max(min(recipe.nuisance_rank, supported), 1))

    def rows_of(state: Arrays, blocks: Blocks) -> Iterator[np.ndarray]:
        # Shifts count extra: two strangers who share a condition are moved alike, where other variation adds noise.
        counts = _Counts.of(state)
        for deviations, _, shifts in within_speakers(blocks()):
            yield deviations
            if shifts is not None and len(shifts):
                yield shifts * (_SHIFT_WEIGHT * math.sqrt(counts.n_vectors / counts.n_shifts))

    def finish(state: Arrays, nuisance: np.ndarray, squares: float) -> Arrays:
        rank, n_repeats = shape_of(state).rank, _Counts.of(state).n_repeats
        if recipe.nuisance_prior:
            trust = min(n_repeats / (n_repeats + recipe.nuisance_prior), _MOST_TRUST)
            directions, gains = linear.cautious_damping(nuisance, squares, rank, trust)
        else:
            directions, gains = linear.damping(nuisance, squares, rank, recipe.shrinkage)
        return state | {"nuisance": directions, "gains": gains}

    return direction_passes(rows_of, shape_of, finish)


def _centred(state: Arrays, block: Block) -> np.ndarray:
    return damped(state, block.vectors - state["mean"].astype(block.vectors.dtype))


def _principal_passes(recipe: Recipe) -> list[Pass[Blocks]]:
    """Find the projection onto the principal directions."""

    def shape_of(state: Arrays) -> Shape:
        counts = _Counts.of(state)
        return Shape(counts.n_vectors, counts.width, max(min(recipe.pca_dim or counts.width, counts.n_vectors // 2), 1))

    def rows_of(state: Arrays, blocks: Blocks) -> Iterator[np.ndarray]:
        return (_centred(state, block) for block in blocks())

    def finish(state: Arrays, centred: np.ndarray, squares: float) -> Arrays:
        return state | {"projection": linear.principal(centred, shape_of(state).rank)}

    return direction_passes(rows_of, shape_of, finish)


def _projected(state: Arrays, block: Block) -> np.ndarray:
    vectors = (_centred(state, block) @ state["projection"]).astype(np.float64)
    return vectors @ state["reshaping"] if "reshaping" in state else vectors


def _reshaping_pass(recipe: Recipe) -> Pass[Blocks]:
    """Find the whitening, LDA and WCCN that follow the projection."""

    def gather(state: Arrays, blocks: Blocks) -> Sums:
        return Scatter.gather(Block(_projected(state, block), block.speaker) for block in blocks())

    def update(state: Arrays, sums: Sums) -> Arrays:
        scatter, counts = Scatter.of(sums), _Counts.of(state)
        reshaping = np.eye(len(scatter.products))
        if recipe.whiten:
            reshaping /= np.sqrt(np.diagonal(scatter.total) / counts.n_vectors)
        if recipe.lda_dim or recipe.wccn:
            within = linear.shrunk(reshaping.T @ scatter.within @ reshaping, recipe.shrinkage)
            if recipe.lda_dim:
                between = reshaping.T @ scatter.between @ reshaping
                kept = linear.lda(between, within, min(recipe.lda_dim, counts.n_speakers - 1))
                reshaping, within = reshaping @ kept, kept.T @ within @ kept
            if recipe.wccn:
                reshaping = reshaping @ linear.whitening(within)
        return state | {"reshaping": reshaping}

    return Pass(gather, update)


def _plda_pass(recipe: Recipe) -> Pass[Blocks]:
    """Train PLDA. Its EM needs only each speaker's mean and the scatter about those, so one pass serves."""

    def gather(state: Arrays, blocks: Blocks) -> Sums:
        scaled = linear.unit if recipe.length_norm else np.asarray
        return Scatter.gather(Block(scaled(_projected(state, block)), block.speaker) for block in blocks())

    def update(state: Arrays, sums: Sums) -> Arrays:
        scatter = Scatter.of(sums)
        models = plda.improve(scatter, recipe.speaker_rank or len(scatter.products), recipe.channel_rank)
        *_, model = islice(models, _PLDA_ITERATIONS)
        shrunk = {name: linear.shrunk(model[name], recipe.shrinkage) for name in ("between", "within")}
        basis, spreads = plda.diagonalize(shrunk)
        return state | {"plda_mean": model["mean"], "basis": basis, "spreads": spreads}

    return Pass(gather, update)


def _finished(state: Arrays) -> Arrays:
    arrays = {name: array for name, array in state.items() if name not in _SCAFFOLDING}
    if "reshaping" in state:
        arrays["projection"] = (state["projection"] @ state["reshaping"]).astype(np.float32)
    return arrays


def backend_passes(recipe: Recipe) -> list[Pass[Blocks]]:
    """Return the passes that lead from an empty state to the arrays of a back end, for `backend.Transform`."""
    passes = [_census_pass(recipe)]
    if recipe.nuisance_rank:
        passes += _nuisance_passes(recipe)
    if recipe.projects:
        passes += _principal_passes(recipe)
    if recipe.whiten or recipe.lda_dim or recipe.wccn:
        passes.append(_reshaping_pass(recipe))
    if recipe.scoring == "plda":
        passes.append(_plda_pass(recipe))
    *earlier, last = passes
    return [*earlier, Pass(last.gather, lambda state, sums: _finished(last.update(state, sums)))]
