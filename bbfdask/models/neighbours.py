"""Dividing very many voiceprints into blocks that keep like ones together, without scoring all pairs."""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csgraph

from bbfdask.matrices import stretches
from bbfdask.models import linear
from bbfdask.models.voiceprints import Voiceprints

_CELL_SIZE, _N_CELLS_EACH = 400, 4  # a voiceprint is scored against those that share one of its nearest cells
_N_NEIGHBOURS = 3  # in each cell
_SKETCH_DIMS, _SAMPLE = 128, 3000
_MOST_IN_CELL = 4000


def _cells(prints: Voiceprints, seed: int) -> np.ndarray:
    """Return the nearest cells (size, _N_CELLS_EACH) of each. K-means finds them, in the principal directions."""
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.decomposition import PCA

    sample = prints.part(np.random.default_rng(seed).permutation(prints.size)[:_SAMPLE]).vectors
    directions = PCA(min(_SKETCH_DIMS, *sample.shape), svd_solver="randomized", random_state=seed).fit(sample)
    sketches = linear.unit(
        np.concatenate([directions.transform(prints.part(rows).vectors) for rows in prints.blocks()])
    )
    n_cells = max(prints.size // _CELL_SIZE, _N_CELLS_EACH)
    means = MiniBatchKMeans(n_cells, init="random", n_init=1, max_iter=3, batch_size=4096, random_state=seed)
    centres = linear.unit(means.fit(sketches).cluster_centers_)
    nearest = (
        np.argpartition(sketches[rows] @ centres.T, -_N_CELLS_EACH)[:, -_N_CELLS_EACH:]
        for rows in prints.blocks(n_cells)
    )
    return np.concatenate(list(nearest))


def neighbour_graph(prints: Voiceprints, seed: int) -> sparse.csr_array:
    """Return the scores of each voiceprint with a few of its nearest others, as far as its cells hold those."""
    cells = _cells(prints, seed).ravel()
    members = np.split(np.argsort(cells, kind="stable") // _N_CELLS_EACH, np.cumsum(np.bincount(cells))[:-1])
    pairs, values = [], []
    for rows in (own[some] for own in members for some in stretches(np.ones(len(own)), _MOST_IN_CELL)):
        scores = (own := prints.part(rows)).scores(own)
        np.fill_diagonal(scores, -np.inf)
        for _ in range(min(_N_NEIGHBOURS, len(rows) - 1)):
            best = np.arange(len(rows)), scores.argmax(axis=1)
            pairs.append(rows * prints.size + rows[best[1]])
            values.append(scores[best])
            scores[best] = -np.inf
    distinct, first = np.unique(np.concatenate(pairs), return_index=True)
    return sparse.csr_array((np.concatenate(values)[first], np.divmod(distinct, prints.size)), (prints.size,) * 2)


def blocks_of_neighbours(prints: Voiceprints, most: int, seed: int) -> list[np.ndarray]:
    """Return the rows of blocks of at most `most`, which are cut from the graph's tree of strongest links."""
    graph = neighbour_graph(prints, seed)
    graph.data = graph.data.max() + 1 - graph.data  # as lengths, which must be over zero
    tree = csgraph.minimum_spanning_tree(graph).tocoo()
    # Joining the strongest links first, up to a size, leaves pieces that are whole speakers or several.
    pieces = DisjointSet(range(prints.size))
    for link in np.argsort(tree.data, kind="stable").tolist():
        ends = int(tree.row[link]), int(tree.col[link])
        if sum(map(pieces.subset_size, ends)) <= most // 2:
            pieces.merge(*ends)
    subsets = [sorted(each) for each in pieces.subsets()]
    return [np.concatenate(subsets[some]) for some in stretches(np.array([len(each) for each in subsets]), most // 2)]
