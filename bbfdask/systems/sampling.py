"""Taking a fair part of a background that is too large to hold."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from bbfdask.systems.stages import Background, PerUtterance, Utterance

_AT_A_TURN, _SESSION_FRAMES = 4, 500


def spread(background: Sequence[Utterance], most: int) -> list[Utterance]:
    """Up to `most` utterances, in their order. The speakers take turns to give a few, which shows how each varies."""
    turns = [
        i // _AT_A_TURN for _, group in groupby(background, lambda each: each.speaker) for i, _ in enumerate(group)
    ]
    return [background[i] for i in np.sort(np.argsort(turns, kind="stable")[:most])]


def sessions(source: PerUtterance, data: Background, most: int, seed: int) -> Iterator[tuple[int, np.ndarray]]:
    """The speaker and rows of up to `most` of the background's pieces, drawn fairly.

    A long piece comes in parts, each of which counts as a piece.
    """

    def parts(rows: np.ndarray) -> list[np.ndarray]:
        return [part for each in source.pieces(rows) for part in np.array_split(each, -(-len(each) // _SESSION_FRAMES))]

    total = sum(len(parts(rows)) for _, rows in data)
    kept = iter(np.random.default_rng(seed).permutation(total) < most)
    return ((utterance.speaker, part) for utterance, rows in data for part in parts(rows) if next(kept))
