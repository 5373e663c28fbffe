"""Checking that a list's labels agree with who the corpus says is speaking."""

import re
from pathlib import PurePath

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import is_among, locate, positions
from bbfdask.corpus.lists.trials import Trials
from bbfdask.errors import InputError, listing

_EXAMPLES = 3


def _model_rows(trials: Trials, utterances: pd.DataFrame, enrolment: pd.DataFrame | None) -> np.ndarray:
    """Return for each model the row of an utterance that shows whose it is, or -1 if there is none."""
    names = trials.model.categories
    if enrolment is None:
        return np.where(is_among(names, utterances["speaker"]), -1, locate(names, utterances.index))
    rows = positions(enrolment["utterance"], utterances.index)
    model, model_names = pd.factorize(enrolment["model"])
    speaker, _ = pd.factorize(utterances["speaker"])
    models = pd.DataFrame({"model": model, "speaker": speaker[rows], "row": rows}).drop_duplicates(["model", "speaker"])
    of_one_speaker = models.drop_duplicates("model", keep=False)
    return np.append(of_one_speaker["row"], -1)[locate(names, model_names[of_one_speaker["model"].to_numpy()])]


def _numbered(column: pd.Series) -> np.ndarray:
    """Number the values of `column`, with -1 for empty ones. One more -1 at the end answers for the row -1."""
    return np.append(pd.factorize(column.where(column != ""))[0], -1).astype(np.int32)


def _likely_pattern(first: str, second: str) -> str:
    """Return a --pattern under which two files, which a list says are of one speaker, would be so."""
    one, other = PurePath(first), PurePath(second)
    start = re.match(r"[^-_]+([-_])", one.name)
    if start and other.name.startswith(start[0]):
        return "{speaker}" + start[1] + "*"
    return "{speaker}/*" if one.parent.name == other.parent.name else "{speaker}/*/*"


def require_agreement(
    trials: Trials, utterances: pd.DataFrame, enrolment: pd.DataFrame | None, *, trust_all: bool = False
) -> None:
    """Refuse targets that join different speakers, and nontargets that join one speaker saying one phrase.

    Parameters
    ----------
    trials
        The list. One without labels always passes.
    utterances
        The corpus's table.
    enrolment
        A row for each `model` and `utterance`, if there is one.
    trust_all
        Whether to believe a speaker who is named after the utterance or recording, which is how Kaldi's recipes
        mark an unknown one.
    """
    if trials.label is None:
        return
    names = utterances["speaker"]
    if not trust_all:
        names = names.where((names != utterances.index) & (names != utterances["recording"]), "")
    speaker, phrase = _numbered(names), _numbered(utterances["phrase"])
    model_rows = _model_rows(trials, utterances, enrolment).astype(np.int32)
    test = locate(trials.test.categories, utterances.index).astype(np.int32)[trials.test.codes]
    # Failing all else, a model is the speaker of its first target. The order is reversed, since the last write stays.
    clues = np.flatnonzero(trials.label & (model_rows < 0)[trials.model.codes] & (speaker[test] >= 0))[::-1]
    model_rows[trials.model.codes[clues]] = test[clues]
    model = model_rows[trials.model.codes]
    both_known, same_speaker = (speaker[model] >= 0) & (speaker[test] >= 0), speaker[model] == speaker[test]
    bad_targets = np.flatnonzero(both_known & trials.label & ~same_speaker)
    bad_nontargets = np.flatnonzero(both_known & ~trials.label & same_speaker & (phrase[model] == phrase[test]))
    if not len(bad_targets) and not len(bad_nontargets):
        return

    def examples(rows: np.ndarray) -> str:
        lines = (
            f"{trials.line_of(i)}, whose speakers are {names.iloc[model[i]]!r} and {names.iloc[test[i]]!r}"
            for i in rows
        )
        return listing(lines, len(rows), _EXAMPLES)

    n_targets, message = int(trials.label.sum()), [f"The labels in {trials.path} contradict the corpus's speakers."]
    if len(bad_targets):
        count = f"{len(bad_targets):,} of {n_targets:,}"
        message.append(f"{count} targets join different speakers:{examples(bad_targets)}")
    if len(bad_nontargets):
        count = f"{len(bad_nontargets):,} of {len(trials) - n_targets:,}"
        message.append(f"{count} nontargets join one speaker:{examples(bad_nontargets)}")
    pair = bad_targets[0] if len(bad_targets) else trials.label.argmax()
    pattern = _likely_pattern(*utterances["path"].iloc[[model[pair], test[pair]]])
    message.append(
        f"If the speakers are wrong, say how the files' names give them, as in --pattern '{pattern}', or correct the "
        "manifest. Otherwise correct the labels."
    )
    if not len(bad_targets):
        message.append("If those nontargets are wrong phrases, give the corpus a phrase column.")
    raise InputError("\n".join(message))
