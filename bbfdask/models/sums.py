"""Statistics of more vectors than memory holds. Each is a sum over blocks, so every speaker counts."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy

from bbfdask.errors import InputError
from bbfdask.models import Arrays
from bbfdask.models.passes import Pass, Sums

# The longest vectors whose covariance is held: in double precision, and at all.
_DOUBLE_UP_TO, _SQUARE_UP_TO = 1500, 4096
_SPARE_DIRECTIONS = 100
# Up to so many vectors, and values in all, it is quicker to decompose the vectors than their covariance.
FEW_VECTORS, _FEW_VALUES = 8000, 2**27


class Block(NamedTuple):
    """Some `vectors` (n, D), sorted by their `speaker`. The last speaker may go on in the next block.

    `shifts` (m, D) are what recording conditions did to some of them.
    """

    vectors: np.ndarray
    speaker: np.ndarray
    shifts: np.ndarray | None = None


Blocks = Callable[[], Iterable[Block]]  # reads the blocks of some whole speakers, if they are needed


def _speaker_means(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the number of the vectors of each speaker in `block`."""
    _, which, counts = np.unique(block.speaker, return_inverse=True, return_counts=True)
    shares = scipy.sparse.csr_array(((1 / counts[which]).astype(block.vectors.dtype), (which, np.arange(len(which)))))
    return shares @ block.vectors, counts


def within_speakers(blocks: Iterable[Block]) -> Iterator[Block]:
    """`blocks` with deviations from the speakers' means, whose products add up to the scatter within speakers."""
    last_speaker, last_mean, last_count = None, np.zeros(()), 0
    for block in blocks:
        means, counts = _speaker_means(block)
        deviations = np.repeat(means, counts, axis=0)
        np.subtract(block.vectors, deviations, out=deviations)
        if block.speaker[0] == last_speaker:
            # The gap between the means of a speaker's two parts is scatter within that speaker too.
            gap, share = means[0] - last_mean, last_count / (last_count + counts[0])
            deviations[: counts[0]] += np.sqrt(share) * gap
            means[0] -= share * gap
            counts[0] += last_count
        last_speaker, last_mean, last_count = block.speaker[-1], means[-1], counts[-1]
        yield block._replace(vectors=deviations)


def require_sessions(n_vectors: int, n_speakers: int) -> None:
    """Raise `InputError` unless some speaker has several vectors."""
    if n_vectors == n_speakers:
        raise InputError(
            "Every background speaker has only one piece of speech, so nothing shows how a voice varies. "
            "Add utterances or, where there is audio, raise the setting augment."
        )


class Scatter(NamedTuple):
    """Each speaker's mean (S, D) and number of vectors, and the summed `products` (D, D) of deviations from those."""

    means: np.ndarray
    counts: np.ndarray
    products: np.ndarray

    @staticmethod
    def gather(blocks: Iterable[Block]) -> Sums:
        """Return the sums of some whole speakers."""
        parts = []

        def noted(block: Block) -> Block:
            parts.append((np.unique(block.speaker), *_speaker_means(block)))
            return block

        products = sum(each.vectors.T @ each.vectors for each in within_speakers(map(noted, blocks)))
        if not parts:
            return {}
        speaker, means, counts = map(np.concatenate, zip(*parts, strict=True))
        starts = np.unique(speaker, return_index=True)[1]
        totals, counts = np.add.reduceat(means * counts[:, None], starts), np.add.reduceat(counts, starts)
        return {"means": [totals / counts[:, None]], "counts": [counts], "products": products}

    @classmethod
    def of(cls, sums: Sums) -> "Scatter":
        return cls(np.concatenate(sums["means"]), np.concatenate(sums["counts"]), sums["products"])

    @property
    def mean(self) -> np.ndarray:
        """Of all the vectors."""
        return self.counts @ self.means / self.counts.sum()

    @property
    def between(self) -> np.ndarray:
        """The covariance of the speakers' means."""
        centred = self.means - self.means.mean(axis=0)
        return centred.T @ centred / len(centred)

    @property
    def within(self) -> np.ndarray:
        """The covariance within speakers."""
        return self.products / (self.counts.sum() - len(self.counts))

    @property
    def total(self) -> np.ndarray:
        """The summed products of all vectors' deviations from `mean`."""
        centred = self.means - self.mean
        return self.products + (centred.T * self.counts) @ centred


class Shape(NamedTuple):
    """How many vectors there are, how long they are, and how many of their directions are wanted."""

    n_vectors: int
    width: int
    rank: int

    @property
    def is_few(self) -> bool:
        return self.n_vectors <= FEW_VECTORS and self.n_vectors * self.width <= _FEW_VALUES

    @property
    def needs_probe(self) -> bool:
        return not self.is_few and self.width > _SQUARE_UP_TO


def direction_passes(
    rows_of: Callable[[Arrays, Blocks], Iterable[np.ndarray]],
    shape_of: Callable[[Arrays], Shape],
    finish: Callable[[Arrays, np.ndarray, float], Arrays],
) -> list[Pass[Blocks]]:
    """Return two passes that condense many rows into one matrix with the same leading directions.

    Few rows are that matrix already, and short ones go by their covariance. Long ones take two steps of subspace
    iteration (Halko et al., 2011), which finds the directions approximately. Only then does the first pass read data.

    Parameters
    ----------
    rows_of
        Gives the rows of some blocks, for the state.
    shape_of
        Gives the size of the problem, for the state.
    finish
        Makes the next state from the state, the condensed matrix, and the sum of squares of all the rows.
    """

    def gather_probe(state: Arrays, blocks: Blocks) -> Sums:
        if not (shape := shape_of(state)).needs_probe:
            return {}
        size = shape.width, min(shape.rank + _SPARE_DIRECTIONS, shape.width)
        probe = np.random.default_rng(0).standard_normal(size, np.float32)
        return {"products": sum(rows.T @ (rows @ probe) for rows in rows_of(state, blocks))}

    def update_probe(state: Arrays, sums: Sums) -> Arrays:
        return state | {"probe": scipy.linalg.svd(sums["products"], full_matrices=False)[0]} if sums else state

    def gather(state: Arrays, blocks: Blocks) -> Sums:
        shape = shape_of(state)
        sums: Sums = {"rows": [], "products": 0, "squares": 0.0}
        for rows in rows_of(state, blocks):
            sums["squares"] += np.vecdot(rows, rows).sum(dtype=np.float64)
            if shape.is_few:
                sums["rows"].append(rows)
            elif shape.needs_probe:
                sums["products"] += rows.T @ (rows @ state["probe"])
            else:
                rows = rows.astype(np.float64) if shape.width <= _DOUBLE_UP_TO else rows
                sums["products"] += rows.T @ rows
        return sums

    def update(state: Arrays, sums: Sums) -> Arrays:
        shape, state = shape_of(state), {name: array for name, array in state.items() if name != "probe"}
        if shape.is_few:
            return finish(state, np.concatenate(sums["rows"]), sums["squares"])
        if shape.needs_probe:
            basis, squares, _ = scipy.linalg.svd(sums["products"], full_matrices=False)
        else:
            leading = max(shape.width - shape.rank, 0), shape.width - 1
            squares, basis = scipy.linalg.eigh(sums["products"], subset_by_index=leading)
        return finish(state, (basis * np.sqrt(np.maximum(squares, 0))).T.astype(np.float32), sums["squares"])

    return [Pass(gather_probe, update_probe), Pass(gather, update)]
