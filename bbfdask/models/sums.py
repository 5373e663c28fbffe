"""Statistics of more vectors than memory holds. Each is a sum over blocks, so every speaker counts."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bbfdask.errors import InputError

# The longest vectors whose covariance is held: in double precision, and at all.
_DOUBLE_UP_TO, _SQUARE_UP_TO = 1500, 4096
_PASSES, _SPARE_DIRECTIONS = 2, 100


class Block(NamedTuple):
    """Some `vectors` (n, D), sorted by their `speaker`. The last speaker may go on in the next block.

    `shifts` (m, D) are what recording conditions did to some of them.
    """

    vectors: np.ndarray
    speaker: np.ndarray
    shifts: np.ndarray | None = None


Blocks = Callable[[], Iterable[Block]]  # each call is a pass over all of them
Rows = Callable[[], Iterable[np.ndarray]]


def _speaker_means(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the number of the vectors of each speaker in `block`."""
    _, which, counts = np.unique(block.speaker, return_inverse=True, return_counts=True)
    shares = sparse.csr_array(((1 / counts[which]).astype(block.vectors.dtype), (which, np.arange(len(which)))))
    return shares @ block.vectors, counts


def within_speakers(blocks: Iterable[Block]) -> Iterator[Block]:
    """`blocks` with deviations from the speakers' means, whose products add up to the scatter within speakers."""
    last_speaker, last_mean, last_count, most_of_one = None, np.zeros(()), 0, 0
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
        most_of_one = max(most_of_one, counts.max())
        yield block._replace(vectors=deviations)
    if most_of_one < 2:
        raise InputError(
            "Every background speaker has only one piece of speech, so nothing shows how a voice varies. "
            "Add utterances or, where there is audio, raise the setting augment."
        )


class Census(NamedTuple):
    """The `mean` of all vectors, how many of each thing there are, and whether the vectors differ at all."""

    mean: np.ndarray
    n_vectors: int
    n_speakers: int
    n_shifts: int
    varied: bool

    @classmethod
    def of(cls, blocks: Iterable[Block]) -> "Census":
        total, n_vectors, n_shifts, speakers, first, varied = np.zeros(()), 0, 0, set[int](), None, False
        for vectors, speaker, shifts in blocks:
            total = total + vectors.sum(axis=0, dtype=np.float64)
            n_vectors += len(vectors)
            n_shifts += 0 if shifts is None else len(shifts)
            speakers.update(speaker.tolist())
            first = vectors[0].copy() if first is None else first
            varied = varied or bool((vectors != first).any())
        return cls(total / n_vectors, n_vectors, len(speakers), n_shifts, varied)


class Scatter(NamedTuple):
    """Each speaker's mean (S, D) and number of vectors, and the summed `products` (D, D) of deviations from those."""

    means: np.ndarray
    counts: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, blocks: Iterable[Block]) -> "Scatter":
        parts = []

        def noted(block: Block) -> Block:
            parts.append((np.unique(block.speaker), *_speaker_means(block)))
            return block

        products = _products(block.vectors for block in within_speakers(map(noted, blocks)))
        speaker, means, counts = map(np.concatenate, zip(*parts, strict=True))
        starts = np.unique(speaker, return_index=True)[1]
        totals, counts = np.add.reduceat(means * counts[:, None], starts), np.add.reduceat(counts, starts)
        return cls(totals / counts[:, None], counts, products)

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


def _products(rows: Iterable[np.ndarray]) -> np.ndarray:
    return np.asarray(sum(block.T @ block for block in rows))


def condensed(rows: Rows, rank: int) -> np.ndarray:
    """One matrix with the `rank` leading directions of all the `rows`, and their sums of squares along those.

    A single block is that already. Vectors too long for a covariance take a few passes of subspace iteration (Halko
    et al., 2011), which finds the directions approximately.
    """
    first, *others = islice(rows(), 2)
    if not others:
        return first
    width, dtype = first.shape[1], first.dtype
    del first, others
    if width <= _SQUARE_UP_TO:
        products = _products(block.astype(np.float64) if width <= _DOUBLE_UP_TO else block for block in rows())
        squares, basis = linalg.eigh(products, subset_by_index=(max(width - rank, 0), width - 1), overwrite_a=True)
    else:
        basis = np.random.default_rng(0).standard_normal((width, min(rank + _SPARE_DIRECTIONS, width)), np.float32)
        for _ in range(_PASSES):
            basis, squares, _ = linalg.svd(sum(block.T @ (block @ basis) for block in rows()), full_matrices=False)
    return (basis * np.sqrt(np.maximum(squares, 0))).T.astype(dtype)
