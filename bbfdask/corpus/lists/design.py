"""Making the lists of a protocol that the user did not give.

A *client* is a speaker who is enrolled.
"""

import math
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import is_among
from bbfdask.corpus.lists.implied import evaluated, takes_of
from bbfdask.corpus.lists.leaks import Overlaps, resolve
from bbfdask.corpus.lists.sides import sessions
from bbfdask.corpus.lists.splits import DEV, EVAL, TRAIN, splits_of
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import Protocol
from bbfdask.errors import InputError
from bbfdask.keys import digest

ENROLMENT_SECONDS = 30
LEAST_TO_LEARN = 2  # background speakers
_MOST_CLIENTS, _MOST_TESTS_A_MODEL = 1000, 50
_DEV_SHARE_OF_CLIENTS, _LEAST_CLIENTS_FOR_DEV = 0.4, 10


def _dividing_splits(utterances: pd.DataFrame) -> pd.Series | None:
    """Return the corpus's splits, unless it is all one: someone who runs on that alone wants it divided."""
    splits = splits_of(utterances)
    return splits if splits is not None and splits[splits != ""].nunique() > 1 else None


def can_spare(protocol: Protocol, utterances: pd.DataFrame, least: int, *, fixed_enrolment: bool) -> bool:
    """Say whether a corpus has speakers for a background, beside those of a `protocol` that lacks one.

    If clients are still to be drawn, the background takes half of the free speakers, and is worth that only if it then
    has `least`. Otherwise any that can be learnt from will do.
    """
    speakers = utterances["speaker"]
    if (splits := _dividing_splits(utterances)) is not None and not (protocol.trials and (splits != TRAIN).all()):
        others = {*speakers.loc[evaluated(protocol, utterances)], *speakers[splits.isin([DEV, EVAL])], ""}
        return len(set(speakers[splits == TRAIN].unique()) - others) >= LEAST_TO_LEARN
    n_free = len(set(speakers.unique()) - set(speakers.loc[evaluated(protocol, utterances)].unique()) - {""})
    return n_free >= (LEAST_TO_LEARN if protocol.trials or fixed_enrolment else 2 * least)


def _enrolment_part(rows: pd.DataFrame) -> pd.Index:
    """Choose about `ENROLMENT_SECONDS` of one speaker's rows, from at most half of the sessions, or else utterances."""
    in_sessions = rows[rows["session"] != ""]
    if in_sessions["session"].nunique() > 1:
        rows = in_sessions
        groups, _ = pd.factorize(rows["session"])
    else:
        groups = np.arange(len(rows))
    n_groups, order = groups.max() + 1, np.argsort(groups, kind="stable")
    first_half = rows.iloc[order[groups[order] < n_groups // 2]]
    seconds_before = first_half["seconds"].cumsum() - first_half["seconds"]
    return first_half.index[seconds_before < ENROLMENT_SECONDS]


def _from_other_sessions(tests: pd.DataFrame, enrolled: pd.DataFrame) -> pd.DataFrame:
    """Return `tests` without those that may be of an enrolled session, unless that leaves under two speakers."""

    def occasions(rows: pd.DataFrame) -> pd.Series:
        return rows["speaker"] + "\n" + rows["session"] + "\n" + rows["phrase"]

    is_other = (tests["session"] != "") & ~is_among(occasions(tests), occasions(enrolled))
    if tests.loc[is_other, "speaker"].nunique() < 2:
        return tests
    has_sessions = is_among(tests["speaker"], enrolled.loc[enrolled["session"] != "", "speaker"])
    return tests[is_other | ~has_sessions]


def _paired(models: pd.DataFrame, tests: pd.DataFrame, most_models: int) -> pd.DataFrame:
    """Pair each test with its speaker's model and those after it in a ring of `models`, `most_models` in all."""
    models = models.sort_values("speaker", kind="stable")
    model_speakers, test_speakers = models["speaker"].to_numpy(), tests["speaker"].to_numpy()
    n_each = min(most_models, len(models))
    own_model = np.searchsorted(model_speakers, test_speakers)
    model = ((own_model[:, None] + np.arange(n_each)) % len(models)).ravel()
    test = np.repeat(np.arange(len(tests)), n_each)
    is_target = model_speakers[model] == test_speakers[test]
    return pd.DataFrame({"model": models["model"].to_numpy()[model], "test": tests.index[test], "label": is_target})


class Designer:
    """Draws a protocol from the usable utterances. The draw depends on the seed and the audio, and not on names.

    Copies of a take are neither enrolled nor tested; they go into the background with their speaker. A corpus's column
    `split` decides which list an utterance may be in.

    Parameters
    ----------
    utterances
        The corpus's table.
    overlaps
        Holds the clips of the usable utterances.
    seed
        Decides every random choice.
    max_trials
        About how many trials a list may have.
    by_phrase
        Whether a speaker has a model for each phrase, with trials of only that phrase.
    makes_dev
        Whether some clients are set aside for a development list.

    Attributes
    ----------
    notes : list of str
        What the user should know about the draw.
    """

    def __init__(
        self,
        utterances: pd.DataFrame,
        overlaps: Overlaps,
        *,
        seed: int,
        max_trials: int,
        by_phrase: bool = False,
        makes_dev: bool = True,
    ) -> None:
        self._corpus = utterances.assign(session=sessions(utterances), phrase=utterances["phrase"] if by_phrase else "")
        self._overlaps, self._max_trials, self._makes_dev = overlaps, max_trials, makes_dev
        self._splits = _dividing_splits(utterances)
        rows = self._corpus.loc[list(overlaps.clips)]
        content = np.array([clip.content for clip in overlaps.clips.values()], object)
        rows = rows[["speaker", "session", "sex", "phrase"]].assign(
            is_copy=rows["copy_of"] != "",
            seconds=[clip.seconds for clip in overlaps.clips.values()],
            random_key=pd.util.hash_array(content, hash_key=digest(seed)[:16]),
        )
        # The rows stay in this random order, so that taking the first few is a draw. Equal audio has equal keys.
        rows = rows[rows["speaker"] != ""].sort_index().sort_values(["random_key", "is_copy"], kind="stable")
        has_one_speaker = rows.groupby("random_key")["speaker"].transform("nunique") == 1
        self._usable = rows[has_one_speaker & ~rows["random_key"].duplicated()]
        self._originals = self._usable[~self._usable["is_copy"]]
        n_repeats = len(rows) - len(self._usable)
        self.notes = [f"Left out {n_repeats:,} utterances that repeat another's audio."] if n_repeats else []

    def _speakers_of(self, utterances: pd.Index) -> set[str]:
        return set(self._corpus.loc[utterances, "speaker"].unique())

    @staticmethod
    def _possible_clients(rows: pd.DataFrame) -> list[str]:
        """Return the speakers who can be both enrolled and tested, in an order that spreads the sexes evenly."""
        people = rows.groupby("speaker", sort=False).agg(sex=("sex", "first"), n_utterances=("random_key", "size"))
        n_sessions = rows[rows["session"] != ""].groupby("speaker")["session"].nunique()
        has_two_sessions = n_sessions.reindex(people.index, fill_value=0) > 1
        able = people[has_two_sessions] if has_two_sessions.sum() > 1 else people[people["n_utterances"] > 1]
        by_sex = able.groupby("sex")["n_utterances"]
        place_within_sex = (by_sex.cumcount() + 0.5) / by_sex.transform("size")
        return list(place_within_sex.sort_values(kind="stable").index)

    def _draw_clients(self, taken: set[str], *, leave_background: bool) -> list[str]:
        """Draw clients from the speakers who are not `taken`, leaving half of them if a background is to be made."""
        free = self._originals[~is_among(self._originals["speaker"], taken)]
        n_free, able = free["speaker"].nunique(), self._possible_clients(free)
        clients = able[: min(n_free // 2 if leave_background else n_free, _MOST_CLIENTS, math.isqrt(self._max_trials))]
        if len(clients) < 2:
            more = ", and two more for the background (or give --background another corpus)" if leave_background else ""
            raise InputError(
                f"Too few speakers: {n_free} are free, and {len(able)} of them have two or more utterances. An "
                f"experiment needs two such speakers{more}. About 20 allow calibration; 50 give a useful figure."
            )
        return clients

    def _enrol(self, clients: list[str]) -> pd.DataFrame:
        """Return an enrolment with a model for each client, or for each of their phrases."""
        theirs = self._originals[is_among(self._originals["speaker"], clients)]
        return pd.concat(
            pd.DataFrame({"model": f"{speaker}/{phrase}" if phrase else speaker, "utterance": _enrolment_part(rows)})
            for (speaker, phrase), rows in theirs.groupby(["speaker", "phrase"])
        )

    def _trials(self, enrolment: pd.DataFrame, name: str) -> Trials:
        """Try every test against every model of its sex and phrase, or against as many as `max_trials` allows."""
        enrolled = enrolment.join(self._corpus[["speaker", "session", "sex", "phrase"]], on="utterance")
        models = enrolled.drop_duplicates(["model", "phrase"]).sort_values(["model", "phrase"])
        is_enrolled = is_among(self._originals.index, takes_of(self._corpus.loc[enrolment["utterance"]]))
        tests = self._originals[is_among(self._originals["speaker"], models["speaker"]) & ~is_enrolled]
        tests = _from_other_sessions(tests, enrolled)

        sexes = models.groupby("speaker")["sex"].first()
        if sexes.value_counts().max() < 2:  # no two of one sex: impostors across sexes are better than none
            sexes[:] = ""
        groups = models.groupby([models["speaker"].map(sexes), "phrase"])
        n_model_pairs = max((groups.size() ** 2).sum(), 1)
        tests_a_model = np.clip(self._max_trials // n_model_pairs, 1, _MOST_TESTS_A_MODEL)
        tests = tests.groupby(["speaker", "phrase"]).head(tests_a_model).sort_index()
        models_a_test = max(self._max_trials // max(len(tests), 1), 2)

        parts, rows_of_phrase = [], tests.groupby("phrase").indices
        for (_, phrase), group in groups:
            of_phrase = tests.iloc[rows_of_phrase.get(phrase, [])]
            parts.append(_paired(group, of_phrase[is_among(of_phrase["speaker"], group["speaker"])], models_a_test))
        rows = pd.concat(parts).sort_values(["model", "test"])
        if rows["label"].all() or not rows["label"].any():
            raise InputError("Trials need at least two enrolled speakers, with utterances besides their enrolment.")
        trials = Trials.of(Path(name), rows["model"], rows["test"], rows["label"].to_numpy())
        return trials[~self._overlaps.self_tests(trials, enrolment, self._corpus.index)]

    def with_wrong_phrases(self, protocol: Protocol) -> Protocol:
        """Add a list of the targets of its trials, and of their tests against the speaker's models of other phrases."""
        assert protocol.enrolment is not None
        (trials,), facts = protocol.trials, self._corpus[["speaker", "phrase"]]
        targets = pd.DataFrame({"model": trials.model, "test": trials.test})[trials.label].astype("str")
        n_phrases = protocol.enrolment.join(facts, on="utterance").groupby("model")["phrase"].nunique()
        targets = targets[targets["model"].map(n_phrases) == 1].join(facts, on="test")
        parts, models_a_test = [], max(self._max_trials // max(len(targets), 1), 2)
        for _, own in targets.groupby("speaker"):
            by_phrase = own.assign(speaker=own["phrase"])  # which takes the place of the speaker in the pairing
            tests = by_phrase.drop_duplicates("test").set_index("test")
            parts.append(_paired(by_phrase.drop_duplicates("phrase"), tests, models_a_test))
        if not parts or (rows := pd.concat(parts).sort_values(["model", "test"]))["label"].all():
            return protocol
        self.notes.append("The nontargets of wrong-phrases.txt are the right speakers, who say another phrase.")
        listed = Trials.of(Path("wrong-phrases"), rows["model"], rows["test"], rows["label"].to_numpy())
        return replace(protocol, wrong_phrases=listed)

    def _dev_speakers(self, given: Protocol) -> set[str]:
        """Return the speakers whom the development list tests or enrols."""
        utterances = evaluated(Protocol(dev_trials=given.dev_trials), self._corpus)
        if given.enrolment is not None and given.dev_trials:
            models, _ = resolve(given.dev_trials, given.enrolment, self._corpus.index)
            enrolled = given.enrolment.loc[is_among(given.enrolment["model"], models), "utterance"]
            utterances = utterances.union(pd.Index(enrolled))
        return self._speakers_of(utterances)

    def _with_trials_for_its_models(self, given: Protocol) -> Protocol:
        """Return `given` with trials for the models that it has, but for those of development speakers."""
        assert given.enrolment is not None
        speakers = self._corpus.loc[given.enrolment["utterance"], "speaker"]
        enrolment = given.enrolment[~is_among(speakers, self._dev_speakers(given))]
        if enrolment.empty:
            raise InputError("Every enrolled speaker is in the development list. Give --trials, or enrol others too.")
        within = self if self._splits is None else self._within(self._tested_split)
        return replace(given, trials=(within._trials(enrolment, "trials"),))

    def _with_new_clients(self, given: Protocol) -> Protocol:
        """Return `given` with new models and their trials. With enough of them, some make a development list."""
        taken = self._dev_speakers(given)
        if given.background is not None:
            in_background = self._speakers_of(given.background)
            taken |= in_background
            if both := in_background & self._speakers_of(self._corpus.index.difference(given.background)):
                self.notes.append(f"{len(both):,} speaker(s) are not evaluated, since the background has their names.")
        drawn = self._draw_clients(taken, leave_background=given.background is None)
        made = self._enrol(drawn)
        speakers = made["utterance"].map(self._corpus["speaker"])
        clients = pd.Index(drawn).intersection(speakers, sort=False)
        if len(clients) < 2:
            raise InputError("Fewer than two speakers say any phrase twice. Use --set by_phrase=false.")
        n_dev = 0
        if self._makes_dev and not given.dev_trials:
            if len(clients) >= _LEAST_CLIENTS_FOR_DEV:
                n_dev = round(_DEV_SHARE_OF_CLIENTS * len(clients))
            else:
                self.notes.append(
                    f"With under {_LEAST_CLIENTS_FOR_DEV} clients there is no development list to calibrate on."
                )
        in_dev = is_among(speakers, clients[:n_dev])
        return replace(
            given,
            enrolment=made if given.enrolment is None else pd.concat([given.enrolment, made]),
            trials=(self._trials(made[~in_dev], "trials"),),
            dev_trials=self._trials(made[in_dev], "dev-trials") if n_dev else given.dev_trials,
        )

    def _in_split(self, split: str) -> pd.DataFrame:
        assert self._splits is not None
        return self._originals[self._splits.loc[self._originals.index].to_numpy() == split]

    @property
    def _tested_split(self) -> str:
        return EVAL if len(self._in_split(EVAL)) else DEV

    def _within(self, split: str) -> "Designer":
        """Return a designer that enrols and tests only the utterances of one `split`."""
        within = copy(self)
        within._originals = self._in_split(split)
        return within

    def _list_of_split(self, split: str, name: str, taken: set[str]) -> tuple[pd.DataFrame, Trials]:
        """Return the enrolment and the trials of the speakers of a `split` who are not `taken`, from it alone."""
        within = self._within(split)
        try:
            enrolment = within._enrol(within._draw_clients(taken, leave_background=False))
            return enrolment, within._trials(enrolment, name)
        except InputError as error:
            raise InputError(f"In the split {split}: {error}") from None

    def _with_clients_of_splits(self, given: Protocol) -> Protocol:
        """Return `given` with the trials of the split EVAL, and a development list of the split DEV if there is one."""
        taken = self._dev_speakers(given) | (set() if given.background is None else self._speakers_of(given.background))
        tested = self._tested_split
        (made, trials), dev_trials = self._list_of_split(tested, "trials", taken), given.dev_trials
        if self._makes_dev and not dev_trials:
            taken |= set(self._in_split(tested)["speaker"])
            if set(self._in_split(DEV)["speaker"]) - taken:
                for_dev, dev_trials = self._list_of_split(DEV, "dev-trials", taken)
                made = pd.concat([made, for_dev])
            else:
                self.notes.append(f"No split {DEV} has other speakers than the trials, so nothing is calibrated.")
        self.notes.append(f"The lists follow the corpus's column split, and the trials are those of {tested}.")
        enrolment = made if given.enrolment is None else pd.concat([given.enrolment, made])
        return replace(given, enrolment=enrolment, trials=(trials,), dev_trials=dev_trials)

    def _of_training_split(self, free: pd.Index) -> pd.Index:
        """Return those of the `free` utterances that are for training, and whose speakers are for nothing else."""
        assert self._splits is not None
        speakers, is_training = self._usable["speaker"], self._splits.loc[self._usable.index].to_numpy() == TRAIN
        is_shared = is_among(speakers, self._speakers_of(self._splits.index[self._splits.isin([DEV, EVAL])]))
        if n_shared := speakers[is_training & is_shared].nunique():
            self.notes.append(
                f"{n_shared:,} speaker(s) of the split {TRAIN} are in another too, and are not learnt from."
            )
        if (kept := free.intersection(speakers.index[is_training & ~is_shared])).empty:
            raise InputError(
                f"The split {TRAIN} has no speaker of its own, so there is no background. Give one with --background, "
                "or rename the column split to have the speakers drawn at random."
            )
        return kept

    def _background(self, protocol: Protocol, *, given_trials: bool) -> pd.Index:
        """Return the utterances that share neither a speaker nor samples with those that are evaluated."""
        used = evaluated(protocol, self._corpus)
        rest = self._usable.index[~is_among(self._usable["speaker"], self._speakers_of(used))]
        rest = rest.difference(self._overlaps.between(rest, used)["first"])
        if self._splits is not None and (not given_trials or (self._splits == TRAIN).any()):
            return self._of_training_split(rest)
        if rest.empty:
            raise InputError("No speaker is left for the background. Give other speakers with --background CORPUS.")
        return rest

    def complete(self, given: Protocol, *, fixed_enrolment: bool) -> Protocol:
        """Make the trials and the background, where a protocol lacks them.

        Parameters
        ----------
        given
            The lists that the user or the corpus gave.
        fixed_enrolment
            Whether trials are made for the models of `given`. Otherwise new models are enrolled for them.

        Returns
        -------
        Protocol
            `given`, with an enrolment, trials and a background.
        """
        protocol = given
        if not protocol.trials and fixed_enrolment:
            protocol = self._with_trials_for_its_models(given)
        elif not protocol.trials:
            protocol = self._with_new_clients(given) if self._splits is None else self._with_clients_of_splits(given)
        if protocol.background is None:
            protocol = replace(protocol, background=self._background(protocol, given_trials=bool(given.trials)))
        return protocol
