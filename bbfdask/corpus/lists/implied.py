"""What given lists imply: the enrolment that they lack, and the utterances that they evaluate.

A *take* is one performance, of which a corpus may have several copies.
"""

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import is_among, locate
from bbfdask.corpus.lists.id_lists import first_lines, require_known
from bbfdask.corpus.lists.sides import sessions
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import Protocol
from bbfdask.errors import InputError, listing


def takes_of(utterances: pd.DataFrame) -> pd.Series:
    """Return the id of each utterance's original, which is its own id unless it is a copy."""
    return utterances["copy_of"].where(utterances["copy_of"] != "", utterances.index.to_series())


def _untested(lists: tuple[Trials, ...], utterances: pd.DataFrame) -> pd.DataFrame:
    """Return the originals of the takes that no list tests: those of untested sessions, if a speaker has any."""
    tested_rows = np.concatenate([locate(trials.test.categories, utterances.index) for trials in lists])
    takes, session = takes_of(utterances), sessions(utterances)
    is_tested = is_among(takes, takes.iloc[tested_rows])
    is_free = (utterances["copy_of"] == "") & ~is_tested
    speaker_session = utterances["speaker"] + "\n" + session
    in_tested_session = (session != "") & is_among(speaker_session, speaker_session[is_tested])
    has_untested_session = (is_free & ~in_tested_session).groupby(utterances["speaker"]).transform("any")
    return utterances[is_free & ~(in_tested_session & has_untested_session)]


def enrol_for(lists: tuple[Trials, ...], utterances: pd.DataFrame) -> pd.DataFrame:
    """Make an enrolment for trial lists that came without one.

    A model that is named like an utterance is that utterance, as in VoxCeleb. A model that is named like a speaker
    gets their untested takes, from untested sessions where they have any.

    Parameters
    ----------
    lists
        The trial lists, whose tests are all in the corpus.
    utterances
        The corpus's table.

    Returns
    -------
    DataFrame
        A row for each `model` and `utterance`.
    """
    speakers = pd.Index(utterances["speaker"].unique())
    parts, untested = [], None
    for trials in lists:
        names = trials.model.categories
        rows = np.where(is_among(names, speakers), -1, locate(names, utterances.index))
        is_utterance = rows >= 0
        parts.append(pd.DataFrame({"model": names[is_utterance], "utterance": utterances.index[rows[is_utterance]]}))
        if is_utterance.all():
            continue
        problem = "model(s) are neither utterances nor speakers of the corpus, and there is no --enroll"
        lines = first_lines(trials, "model")[~is_utterance]
        named = speakers[require_known(names[~is_utterance], lines, speakers, trials.path, problem)]
        if untested is None:
            untested = _untested(lists, utterances)
        if len(lacking := named.difference(untested["speaker"])):
            reason = "every utterance of these speakers is tested, so none is left to enrol on. Give --enroll"
            raise InputError(f"{trials.path}: {reason}:{listing(lacking, len(lacking))}")
        theirs = untested[is_among(untested["speaker"], named)]
        parts.append(pd.DataFrame({"model": theirs["speaker"].to_numpy(), "utterance": theirs.index}))
    return pd.concat(parts).drop_duplicates() if len(lists) > 1 else pd.concat(parts)


def evaluated(protocol: Protocol, utterances: pd.DataFrame) -> pd.Index:
    """List the utterances that a protocol enrols or tests.

    Parameters
    ----------
    protocol
        A protocol whose tests are all in the corpus. It may still lack some of its lists.
    utterances
        The corpus's table.

    Returns
    -------
    Index
        Each id once, as the corpus spells it: the enrolled ones, and then the tests of each list.
    """
    enrolled = pd.Index([] if protocol.enrolment is None else protocol.enrolment["utterance"], dtype="str")
    tested = [utterances.index[locate(trials.test.categories, utterances.index)] for trials in protocol.lists]
    return enrolled.append(tested).rename(None).unique()
