"""Making the lists of a protocol that the user did not give."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import locate
from bbfdask.corpus.lists.id_lists import first_lines, require_known
from bbfdask.corpus.lists.leaks import Overlaps, resolve
from bbfdask.corpus.lists.sides import sessions
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import Protocol
from bbfdask.errors import InputError, listing
from bbfdask.keys import digest

ENROLMENT_SECONDS = 30
_MOST_CLIENTS, _MOST_TESTS = 1000, 50  # in all, and for one speaker
_DEV_SHARE, _LEAST_FOR_DEV = 0.4, 10  # of the clients


def _takes(utterances: pd.DataFrame) -> pd.Series:
    """The original of each utterance, which is its own id unless it is a copy."""
    return utterances["copy_of"].where(utterances["copy_of"] != "", utterances.index.to_series())


def enrol_for(lists: tuple[Trials, ...], utterances: pd.DataFrame) -> pd.DataFrame:
    """An enrolment for given lists. A model named like an utterance is that one, as in VoxCeleb.

    A model named like a speaker gets their untested takes, from untested sessions where they have any.
    """
    speakers, session = pd.Index(utterances["speaker"].unique()), sessions(utterances)
    tested = np.zeros(len(utterances), bool)
    for trials in lists:
        tested[locate(trials.test.categories, utterances.index)] = True
    is_copy, takes = utterances["copy_of"] != "", _takes(utterances)
    tested = takes.isin(takes[tested]).to_numpy()
    sitting = utterances["speaker"] + "\n" + session
    heard = sitting.isin(sitting[tested]) & (session != "")
    has_no_other = (heard | tested | is_copy).groupby(utterances["speaker"]).transform("all")
    spare = utterances[~tested & ~is_copy & (~heard | has_no_other)]
    parts = []
    for trials in lists:
        names = trials.model.categories
        own = np.where(speakers.get_indexer(names) < 0, locate(names, utterances.index), -1)
        parts.append(pd.DataFrame({"model": names[own >= 0], "utterance": utterances.index[own[own >= 0]]}))
        problem = "model(s) are neither utterances nor speakers of the corpus, and there is no --enroll"
        named = speakers[
            require_known(names[own < 0], first_lines(trials, "model")[own < 0], speakers, trials.path, problem)
        ]
        if len(lacking := named.difference(spare["speaker"])):
            reason = "every utterance of these speakers is tested, so none is left to enrol on. Give --enroll"
            raise InputError(f"{trials.path}: {reason}:{listing(lacking, len(lacking))}")
        theirs = spare[spare["speaker"].isin(named)]
        parts.append(pd.DataFrame({"model": theirs["speaker"].to_numpy(), "utterance": theirs.index}))
    return pd.concat(parts).drop_duplicates()


def evaluated(protocol: Protocol, utterances: pd.DataFrame) -> pd.Index:
    """The utterances that a protocol enrols or tests."""
    names = [] if protocol.enrolment is None else [protocol.enrolment["utterance"].to_numpy()]
    names += [utterances.index[locate(each.test.categories, utterances.index)].to_numpy() for each in protocol.lists]
    return pd.Index(np.concatenate(names) if names else [], dtype="str").unique()


class Designer:
    """Draws a protocol from the usable utterances. Its lots come from the seed and the audio, not from names.

    With `by_phrase`, a speaker has a model for each phrase, and all its trials are of that phrase. Copies of a take are
    neither enrolled nor tested; they go into the background with their speaker.
    """

    def __init__(
        self, utterances: pd.DataFrame, overlaps: Overlaps, *, seed: int, max_trials: int, by_phrase: bool = False
    ) -> None:
        utterances = utterances if by_phrase else utterances.assign(phrase="")
        self._all, self._overlaps, self._max_trials = utterances, overlaps, max_trials
        rows = utterances.assign(session=sessions(utterances)).loc[list(overlaps.clips)]
        content = np.array([clip.content for clip in overlaps.clips.values()], object)
        rows = rows[["speaker", "session", "sex", "phrase"]].assign(
            is_copy=rows["copy_of"] != "",
            seconds=[clip.seconds for clip in overlaps.clips.values()],
            lot=pd.util.hash_array(content, hash_key=digest(seed)[:16]),
        )
        rows = rows[rows["speaker"] != ""].sort_index().sort_values(["lot", "is_copy"], kind="stable")
        # One copy of repeated audio stays, or none if it is filed under several speakers.
        self._rows = rows[~rows["lot"].duplicated() & (rows.groupby("lot")["speaker"].transform("nunique") == 1)]
        self._originals = self._rows[~self._rows["is_copy"]]
        n_repeats = len(rows) - len(self._rows)
        self.notes = [f"Left out {n_repeats:,} utterances that repeat another's audio."] if n_repeats else []

    def _speakers(self, names: pd.Index) -> set[str]:
        return set(self._all.loc[names, "speaker"])

    def _choose_clients(self, free: pd.DataFrame, most: int) -> list[str]:
        """Speakers who can be both enrolled and tested, in an order that spreads the sexes evenly."""
        people = free.groupby("speaker", sort=False).agg(sex=("sex", "first"), n=("lot", "size"))
        n_sessions = (
            free[free["session"] != ""].groupby("speaker")["session"].nunique().reindex(people.index, fill_value=0)
        )
        able = people[n_sessions > 1] if (n_sessions > 1).sum() > 1 else people[people["n"] > 1]
        by_sex = able.groupby("sex")["n"]
        place = (by_sex.cumcount() + 0.5) / by_sex.transform("size")
        return list(place.sort_values(kind="stable").index[:most])

    def _enrol(self, speakers: list[str]) -> pd.DataFrame:
        """About `ENROLMENT_SECONDS` of each speaker, from at most half of their sessions or else utterances."""
        parts = []
        theirs = self._originals[self._originals["speaker"].isin(speakers)]
        for (speaker, phrase), rows in theirs.groupby(["speaker", "phrase"]):
            known = rows[rows["session"] != ""]
            unit, rows = (
                (pd.factorize(known["session"])[0], known)
                if known["session"].nunique() > 1
                else (np.arange(len(rows)), rows)
            )
            order = np.argsort(unit, kind="stable")
            rows = rows.iloc[order[unit[order] < (unit.max() + 1) // 2]]
            rows = rows[rows["seconds"].cumsum() - rows["seconds"] < ENROLMENT_SECONDS]
            parts.append(pd.DataFrame({"model": f"{speaker}/{phrase}" if phrase else speaker, "utterance": rows.index}))
        return pd.concat(parts)

    def _trials(self, enrolment: pd.DataFrame, name: str) -> Trials:
        """Every test against every model of its sex, or against as many as `max_trials` allows."""
        takes = _takes(self._all.loc[enrolment["utterance"]])
        enrolled = enrolment.join(
            self._all.assign(session=sessions(self._all))[["speaker", "session", "sex", "phrase"]], on="utterance"
        )
        models = enrolled.drop_duplicates(["model", "phrase"]).sort_values(["model", "phrase"])
        tests = self._originals[self._originals["speaker"].isin(models["speaker"]) & ~self._originals.index.isin(takes)]
        sittings = [each["speaker"] + "\n" + each["session"] + "\n" + each["phrase"] for each in (tests, enrolled)]
        fresh = ~sittings[0].isin(sittings[1]) & (tests["session"] != "")
        if tests[fresh]["speaker"].nunique() > 1:
            tests = tests[fresh | ~tests["speaker"].isin(enrolled.loc[enrolled["session"] != "", "speaker"])]
        sex = models.groupby("speaker")["sex"].first()
        if sex.value_counts().max() < 2:  # no two of one sex: impostors across sexes are better than none
            sex[:] = ""
        groups = models.groupby([models["speaker"].map(sex), "phrase"])
        each = np.clip(self._max_trials // max((groups.size() ** 2).sum(), 1), 1, _MOST_TESTS)
        tests = tests.groupby(["speaker", "phrase"]).head(each).sort_index()
        parts, rivals = [], max(self._max_trials // max(len(tests), 1), 2)
        for (_, phrase), group in groups:
            group = group.sort_values("speaker", kind="stable")
            theirs = tests[tests["speaker"].isin(group["speaker"]) & (tests["phrase"] == phrase)]
            start = np.searchsorted(group["speaker"].to_numpy(), theirs["speaker"].to_numpy())
            model = ((start[:, None] + np.arange(min(rivals, len(group)))) % len(group)).ravel()
            test = np.repeat(np.arange(len(theirs)), min(rivals, len(group)))
            label = group["speaker"].to_numpy()[model] == theirs["speaker"].to_numpy()[test]
            parts.append(
                pd.DataFrame({"model": group["model"].to_numpy()[model], "test": theirs.index[test], "label": label})
            )
        rows = pd.concat(parts).sort_values(["model", "test"])
        if rows["label"].all() or not rows["label"].any():
            raise InputError("Trials need at least two enrolled speakers, with utterances besides their enrolment.")
        trials = Trials.of(Path(name), rows["model"], rows["test"], rows["label"].to_numpy())
        return trials[~self._overlaps.self_tests(trials, enrolment, self._all.index)]

    def _with_trials(self, given: Protocol, fixed_enrolment: bool) -> Protocol:
        enrolment = given.enrolment
        dev = evaluated(Protocol(dev_trials=given.dev_trials), self._all)
        if enrolment is not None and given.dev_trials:
            models = resolve(given.dev_trials, enrolment, self._all.index)[0]
            dev = dev.union(pd.Index(enrolment.loc[enrolment["model"].isin(models), "utterance"]))
        taken = self._speakers(dev)
        if fixed_enrolment:
            assert enrolment is not None
            mine = enrolment[~self._all.loc[enrolment["utterance"], "speaker"].isin(taken).to_numpy()]
            if mine.empty:
                raise InputError(
                    "Every enrolled speaker is in the development list. Give --trials, or enrol others too."
                )
            return replace(given, trials=(self._trials(mine, "trials"),))
        if given.background is not None:
            taken |= (theirs := self._speakers(given.background))
            if both := theirs & self._speakers(self._all.index.difference(given.background)):
                self.notes.append(f"{len(both):,} speaker(s) are not evaluated, since the background has their names.")
        free = self._originals[~self._originals["speaker"].isin(taken)]
        n_free = free["speaker"].nunique()
        most = min(n_free // 2 if given.background is None else n_free, _MOST_CLIENTS, math.isqrt(self._max_trials))
        if len(clients := self._choose_clients(free, most)) < 2:
            n_able = len(self._choose_clients(free, n_free))
            more = ""
            if given.background is None:
                more = ", and two more for the background (or give --background another corpus)"
            raise InputError(
                f"Too few speakers: {n_free} are free, and {n_able} of them have two or more utterances. An experiment "
                f"needs two such speakers{more}. About 20 allow calibration; 50 give a useful figure."
            )
        owner = (made := self._enrol(clients))["utterance"].map(self._all["speaker"])
        if len(clients := list(pd.Index(clients).intersection(owner, sort=False))) < 2:
            raise InputError("Fewer than two speakers say any phrase twice. Use --set by_phrase=false.")
        n_dev = round(_DEV_SHARE * len(clients)) if len(clients) >= _LEAST_FOR_DEV and not given.dev_trials else 0
        in_dev = owner.isin(clients[:n_dev])
        if not n_dev and not given.dev_trials:
            self.notes.append(
                f"With under {_LEAST_FOR_DEV} clients there is no development list, and so no calibration."
            )
        return replace(
            given,
            enrolment=pd.concat([made] if enrolment is None else [enrolment, made]),
            trials=(self._trials(made[~in_dev], "trials"),),
            dev_trials=self._trials(made[in_dev], "dev-trials") if n_dev else given.dev_trials,
        )

    def complete(self, given: Protocol, *, fixed_enrolment: bool) -> Protocol:
        """`given`, with trials and a background. Unless `fixed_enrolment`, making trials adds models."""
        protocol = given if given.trials else self._with_trials(given, fixed_enrolment)
        if protocol.background is None:
            used = evaluated(protocol, self._all)
            rest = self._rows.index[~self._rows["speaker"].isin(self._speakers(used))]
            rest = rest.difference(self._overlaps.between(rest, used)["first"])
            if rest.empty:
                raise InputError("No speaker is left for the background. Give other speakers with --background CORPUS.")
            protocol = replace(protocol, background=rest)
        return protocol
