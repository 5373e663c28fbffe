"""Even samples of a background that is too large to hold. Only `some_speakers` leaves anyone out."""

from collections.abc import Iterator, Sequence

import numpy as np

from bbfdask.keys import number
from bbfdask.stages.kinds import Background, PerUtterance, Utterance

_SESSION_FRAMES = 500


def _places(speaker: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its speaker have a lower lot."""
    order, places = np.lexsort((lots, speaker)), np.empty(len(lots), int)
    places[order] = np.arange(len(order)) - np.searchsorted(speaker[order], speaker[order])
    return places


def _lowest(keys: np.ndarray, assured: np.ndarray, most: int) -> np.ndarray:
    """The positions, in order, of all `assured` rows and of as many with the lowest `keys` as make up `most`."""
    return np.sort(np.lexsort((keys, ~assured))[: max(most, assured.sum())])


def some_speakers(background: Sequence[Utterance], most: int, seed: int) -> list[Utterance]:
    """The utterances of up to `most` speakers, each of whom has the same chance."""
    speakers = sorted({each.speaker for each in background}, key=lambda speaker: number(seed, "negatives", speaker))
    chosen = set(speakers[:most])
    return [each for each in background if each.speaker in chosen]


def spread(background: Sequence[Utterance], most: int, *, least_each: int = 1) -> list[Utterance]:
    """Up to `least_each` utterances of every speaker, and then one more of each in turn until there are `most`."""
    turns = _places(np.array([each.speaker for each in background], np.int64), np.arange(len(background)))
    return [background[i] for i in _lowest(turns, turns < least_each, most)]


def drawn(speaker: np.ndarray, lots: np.ndarray, most: int, *, least_each: int = 1) -> np.ndarray:
    """The positions of up to `least_each` rows of every speaker, and of others until there are `most`, by low lots."""
    return _lowest(lots, _places(speaker, lots) < least_each, most)


def sessions(source: PerUtterance, data: Background, most: int, seed: int) -> Iterator[tuple[int, np.ndarray]]:
    """The speaker and rows of `most` of the background's pieces, at random but with a pair from every speaker.

    A long piece comes in parts, each of which counts as a piece.
    """

    def parts() -> Iterator[tuple[int, np.ndarray]]:
        for utterance, rows in data:
            for piece in source.pieces(rows):
                for part in np.array_split(piece, -(-len(piece) // _SESSION_FRAMES)):
                    yield utterance.speaker, part

    speakers = np.array([speaker for speaker, _ in parts()], np.int64)
    kept = set(drawn(speakers, np.random.default_rng(seed).permutation(len(speakers)), most, least_each=2))
    return (part for i, part in enumerate(parts()) if i in kept)
