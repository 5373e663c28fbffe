"""What a speech recognizer makes of a recording, as one matrix with a row for each frame.

A *unit* is what the recognizer tells apart: a phone, or a letter for one that spells. Units and words are numbers.
"""

import re
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

MOST_UNITS = 2048  # float16 holds every whole number up to this
N_LIKELIEST = 3
_STARTING_UNIT, _WORD_HIGH, _WORD_LOW, _LETTERS, _VOWEL, _FIRST_UNIT = range(6)
_FIRST_HIDDEN = _FIRST_UNIT + 2 * N_LIKELIEST
_VOWELS = "aeiou\u00e6\u00f8\u0153\u0250\u0251\u0252\u0254\u0259\u025a\u025b\u025c\u0268\u026a\u026f\u0289\u028a\u028c"
_NO_WORD = re.compile(r"<[^<>]*>|\[[^][]*]")  # such as <unk> and [noise]


class Words(NamedTuple):
    """The number of each word of some speech, which is never 0, and how many letters each has."""

    numbers: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, text: str) -> "Words":
        """Read the words of `text`, without its capitals and punctuation.

        >>> Words.of("Don\\u2019t, [noise] DON'T").lengths.tolist(), len(set(Words.of("Don\\u2019t, DON'T").numbers))
        ([5, 5], 1)
        """
        plain = _NO_WORD.sub(" ", unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'"))
        spaced = "".join(each if each == "'" or unicodedata.category(each)[0] in "LMN" else " " for each in plain)
        words = [bare for word in spaced.split() if (bare := word.strip("'"))]
        numbers = [1 + zlib.crc32(word.encode()) % (MOST_UNITS**2 - 1) for word in words]
        return cls(np.array(numbers, np.int64), np.array([len(word) for word in words], np.int64))


def as_rows(
    names: Sequence[str], posteriors: np.ndarray, starts: np.ndarray, words: Mapping[int, str], hidden: np.ndarray
) -> np.ndarray:
    """Lay out what a recognizer has found in n frames.

    Parameters
    ----------
    names
        Those of its units: phones in ARPAbet or IPA, or letters.
    posteriors : ndarray (n, n_units)
    starts : ndarray (n,)
        The unit that starts in each frame, or -1.
    words
        The word that starts in each frame, where one does.
    hidden : ndarray (n, n_features)

    Returns
    -------
    ndarray of float16
        The rows of a `Recognition`. They keep only the likeliest few of the posteriors.
    """
    likeliest = np.argsort(-posteriors, axis=1, kind="stable")[:, :N_LIKELIEST]
    rows = np.zeros((len(posteriors), _FIRST_HIDDEN + hidden.shape[1]), np.float16)
    rows[:, _STARTING_UNIT] = starts
    for frame, text in words.items():
        if len((word := Words.of(text)).numbers):
            rows[frame, [_WORD_HIGH, _WORD_LOW]] = divmod(word.numbers[0], MOST_UNITS)
            rows[frame, _LETTERS] = min(word.lengths[0], MOST_UNITS)
    rows[:, _VOWEL] = np.array([name[:1].lower() in tuple(_VOWELS) for name in names])[likeliest[:, 0]]
    rows[:, _FIRST_UNIT:_FIRST_HIDDEN] = np.hstack([likeliest, np.take_along_axis(posteriors, likeliest, axis=1)])
    rows[:, _FIRST_HIDDEN:] = hidden
    return rows


def hidden_features(rows: np.ndarray) -> np.ndarray:
    """Return the network's hidden layer for each of the `rows` of a `Recognition`."""
    return rows[:, _FIRST_HIDDEN:].astype(np.float32)


class Recognition(NamedTuple):
    """The `rows` that `as_rows` makes, and the middle of each one's frame in seconds."""

    rows: np.ndarray
    times: np.ndarray

    def at(self, times: np.ndarray) -> "Recognition":
        """Return the frames that lie nearest to `times`."""
        return Recognition(self.rows[np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)], times)

    @property
    def units(self) -> np.ndarray:
        """The units that were said, in their order."""
        starts = self.rows[:, _STARTING_UNIT].astype(np.int64)
        return starts[starts >= 0]

    @property
    def words(self) -> Words:
        high, low, lengths = self.rows[:, [_WORD_HIGH, _WORD_LOW, _LETTERS]].astype(np.int64).T
        return Words((high * MOST_UNITS + low)[lengths > 0], lengths[lengths > 0])

    @property
    def is_vowel(self) -> np.ndarray:
        return self.rows[:, _VOWEL] > 0

    @property
    def alignment(self) -> np.ndarray:
        """For each frame, its `N_LIKELIEST` units and then their posteriors."""
        return self.rows[:, _FIRST_UNIT:_FIRST_HIDDEN].astype(np.float32)
