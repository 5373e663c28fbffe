"""Even samples of a background that is too large to hold. Only `some_speakers` leaves anyone out."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from bbfdask.keys import number
from bbfdask.stages.data import Background, Utterance
from bbfdask.stages.kinds import PerUtterance

T = TypeVar("T")
_SESSION_FRAMES = 500


def _ranks(speaker: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return, for each row, how many rows of its speaker have a lower key."""
    order, ranks = np.lexsort((keys, speaker)), np.empty(len(keys), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(speaker[order], speaker[order])
    return ranks


def _turns(speaker: np.ndarray) -> np.ndarray:
    """Return, for each row, how many rows of its speaker come before it."""
    return _ranks(speaker, np.arange(len(speaker)))


def _lowest(keys: np.ndarray, assured: np.ndarray, most: int) -> np.ndarray:
    """Return the rising positions of all `assured` rows, and of as many with the lowest `keys` as make up `most`."""
    return np.sort(np.lexsort((keys, ~assured))[: max(most, assured.sum())])


def some_speakers(background: Sequence[Utterance], most: int, seed: int) -> list[Utterance]:
    """Return the utterances of up to `most` speakers, each of whom has the same chance."""
    # The word enters the draw, so another would choose other speakers.
    speakers = sorted({each.speaker for each in background}, key=lambda speaker: number(seed, "negatives", speaker))
    chosen = set(speakers[:most])
    return [each for each in background if each.speaker in chosen]


def spread(background: Sequence[Utterance], most: int, *, least_each: int = 1) -> list[Utterance]:
    """Return up to `least_each` utterances of every speaker, then one more of each in turn until there are `most`."""
    turns = _turns(np.array([each.speaker for each in background], np.int64))
    return [background[i] for i in _lowest(turns, turns < least_each, most)]


def drawn(speaker: np.ndarray, random_keys: np.ndarray, most: int, *, least_each: int = 1) -> np.ndarray:
    """Return the positions of up to `least_each` rows of every speaker, and of others until there are `most`.

    The rows with the lowest `random_keys` are taken.
    """
    return _lowest(random_keys, _ranks(speaker, random_keys) < least_each, most)


def by_turn(speaker: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Name the `chosen` rows by their speaker and their turn among that speaker's, so that any block can find its own.

    >>> by_turn(np.array([7, 7, 9, 9]), np.array([1, 2])).tolist()
    [[7, 1], [9, 0]]
    """
    return np.column_stack([speaker[chosen], _turns(speaker)[chosen]])


def picked(things: Iterable[tuple[int, T]], turns: np.ndarray) -> Iterator[tuple[int, T]]:
    """Of the `things` of some whole speakers, each with its speaker, yield those that `by_turn` named."""
    wanted, seen = {(speaker, turn) for speaker, turn in turns.tolist()}, Counter[int]()
    for speaker, thing in things:
        if (speaker, seen[speaker]) in wanted:
            yield speaker, thing
        seen[speaker] += 1


def sessions_of(source: PerUtterance, rows: np.ndarray) -> list[np.ndarray]:
    """Return the pieces of one utterance's matrix, with each long one in parts."""
    pieces = source.pieces(rows)
    return [part for piece in pieces for part in np.array_split(piece, math.ceil(len(piece) / _SESSION_FRAMES))]


def all_sessions(source: PerUtterance, data: Background) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the speaker and the rows of each session in `data`."""
    return ((utterance.speaker, session) for utterance, rows in data for session in sessions_of(source, rows))


def choose_sessions(speaker: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Given each session's `speaker`, choose `most` at random, but a pair of everyone's. Return them `by_turn`."""
    random_keys = np.random.default_rng(seed).permutation(len(speaker))
    return by_turn(speaker, drawn(speaker, random_keys, most, least_each=2))


def sessions(source: PerUtterance, data: Background, most: int, seed: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the speaker and the rows of the sessions that `choose_sessions` takes of `data`."""
    speaker = np.array([speaker for speaker, _ in all_sessions(source, data)], np.int64)
    return picked(all_sessions(source, data), choose_sessions(speaker, most, seed))
