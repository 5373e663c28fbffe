"""A corpus and a protocol, whatever form they came in."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bbfdask.corpus.lists.trials import Trials
from bbfdask.errors import InputError

MAX_UTTERANCES = 10_000_000
# Text, empty where unknown. `channel` is A, B, ... or "mix"; `command` replaces `path` for a Kaldi pipe.
# `copy_of` names the utterance of which this one is an altered copy, or a recording by another microphone.
TEXT_COLUMNS = ("path", "speaker", "session", "sex", "phrase", "channel", "recording", "command", "copy_of")
TRANSCRIPT_COLUMNS = ("transcript", "transcription", "text", "sentence", "wrd", "words")  # a corpus may have one
SPAN_COLUMNS = ("start", "end")  # seconds; NaN for the file's own start and end
SEXES = (
    dict.fromkeys(["m", "male", "males", "man", "men", "masculine", "male_masculine"], "m")
    | dict.fromkeys(["f", "female", "females", "woman", "women", "feminine", "female_feminine"], "f")
    | dict.fromkeys(["", "u", "unknown", "na", "n/a", "?", "-", "do_not_wish_to_say"], "")
)


def as_sexes(words: pd.Series) -> pd.Series:
    """Return `words` as "m", "f" or "" where they are in `SEXES`, and otherwise in lower case."""
    plain = {word: unicodedata.normalize("NFKC", word).lower().rstrip(".") for word in words.unique()}
    return words.map({word: SEXES.get(each, each) for word, each in plain.items()}).astype("str")


class NoAudioError(InputError):
    """The corpus names utterances and speakers but no recordings, so it goes only with vectors."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} names no audio. Add a column path (for Kaldi, a wav.scp), "
            "or run it on vectors: --system embeddings --set vectors=FILE."
        )


def utterance_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` indexed by their column `utterance`, with all `TEXT_COLUMNS` and `SPAN_COLUMNS` present."""
    empty = pd.Series("", rows.index, dtype="str")  # the absent columns share its memory
    blanks = dict.fromkeys(TEXT_COLUMNS, empty) | dict.fromkeys(SPAN_COLUMNS, float("nan"))
    rows = rows.assign(**{name: blank for name, blank in blanks.items() if name not in rows})
    return rows.astype(dict.fromkeys(["utterance", *TEXT_COLUMNS], "str")).set_index("utterance")


@dataclass(frozen=True)
class Protocol:
    """The lists of an experiment. One that is still to be made is None or empty.

    Attributes
    ----------
    background
        The ids of the utterances that a system learns from.
    enrolment
        A row for each `model` and `utterance`.
    trials
        The lists that are evaluated.
    dev_trials
        The list that scores are calibrated on.
    wrong_phrases
        A list that a run makes, whose nontargets are the right speakers saying other phrases.
    """

    background: pd.Index | None = None
    enrolment: pd.DataFrame | None = None
    trials: tuple[Trials, ...] = ()
    dev_trials: Trials | None = None
    wrong_phrases: Trials | None = None

    @property
    def lists(self) -> tuple[Trials, ...]:
        """All the trial lists, with the development list last."""
        return (*self.trials, *filter(None, [self.wrong_phrases, self.dev_trials]))


@dataclass(frozen=True)
class Corpus:
    """A set of utterances.

    Attributes
    ----------
    utterances
        The corpus's table, as `utterance_table` makes it.
    protocol
        The lists that a standard corpus brings.
    notes
        Tell the user how the corpus was understood.
    doubt
        Why the column `speaker` probably holds something else, and how to mend that. Whatever relies on the speakers
        calls `require_speakers` first.
    """

    utterances: pd.DataFrame
    protocol: Protocol = field(default_factory=Protocol)
    notes: tuple[str, ...] = ()
    doubt: str = ""

    def require_speakers(self) -> None:
        """Stop if the speakers are in doubt."""
        if self.doubt:
            raise InputError(self.doubt)
