"""What is known about the models and tests of a trial list: speakers, sessions and other manifest columns."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import locate, positions
from bbfdask.corpus.lists.trials import Trials

_OF_THE_RECORDING = ("session", "path", "recording", "command", "channel")


def sessions(utterances: pd.DataFrame) -> pd.Series:
    """Return each utterance's session: the one that the corpus gives, or else the recording that it was cut from.

    Parameters
    ----------
    utterances
        The corpus's table.

    Returns
    -------
    Series of str
        It is indexed like `utterances`, and empty where the session is unknown.
    """
    given, speaker = utterances["session"], utterances["speaker"]
    if (given != "").all():
        return given
    source = utterances["path"] + utterances["command"]
    # Files of one utterance each may well be pieces of one sitting, so they say nothing.
    is_repeated = (source + "\n" + speaker).duplicated()
    if not is_repeated.any():
        return given
    has_segments = is_repeated.groupby(speaker).transform("any") & (speaker != "")
    return given.where(given != "", source.where(has_segments, ""))


def crossed(condition: str, columns: Container[str]) -> list[str]:
    """Return the columns that a `condition` names: one of `columns`, or several that are joined by +.

    >>> crossed("sex + room", ["sex", "room"])
    ['sex', 'room']
    """
    return [condition] if condition in columns else [part.strip() for part in condition.split("+")]


class People(NamedTuple):
    """The speaker of each model, or its own name where that is unknown; and of each test, or empty."""

    of_models: pd.Series
    of_tests: pd.Series


@dataclass(frozen=True)
class Sides:
    """The corpus's facts about the two sides of each trial.

    Attributes
    ----------
    trials
        The list.
    models, tests
        A row of text for each category of `trials.model` and of `trials.test`, empty where a value is unknown.
    enrolled
        A row for each `model`, as its position, and each `session` that it was enrolled in.
    personal
        The columns that describe speakers rather than utterances.
    """

    trials: Trials
    models: pd.DataFrame
    tests: pd.DataFrame
    enrolled: pd.DataFrame
    personal: list[str]

    @classmethod
    def of(
        cls, trials: Trials, utterances: pd.DataFrame | None = None, enrolment: pd.DataFrame | None = None
    ) -> "Sides":
        """Look up the models and tests of a list.

        Parameters
        ----------
        trials
            The list.
        utterances
            The corpus's table. Without it, nothing is known.
        enrolment
            A row for each `model` and `utterance`. Without it, a model is an utterance if it is named like one, or
            else the speaker of its target tests.

        Returns
        -------
        Sides
        """
        if utterances is None:
            facts = pd.DataFrame(columns=["speaker", "session", "sex"], index=pd.Index([], dtype="str"), dtype="str")
        else:
            facts = utterances.assign(session=sessions(utterances)).drop(columns=["start", "end"])
        ids, facts = facts.index, facts.reset_index(drop=True)
        tests = facts.reindex(locate(trials.test.categories, ids), fill_value="").reset_index(drop=True)
        links = _enrolled_rows(trials.model.categories, ids, enrolment)
        rows = facts.iloc[links["row"]].set_axis(links["model"].to_numpy())
        enrolled = pd.DataFrame({"model": rows.index, "session": rows["session"].array}).drop_duplicates()
        models = _agreed(rows).reindex(range(len(trials.model.categories)), fill_value="")
        personal = _personal_columns(facts)
        if trials.label is not None:  # a target trial tells each side what the other knows of the speaker
            model, test = trials.model.codes[trials.label], trials.test.codes[trials.label]
            _fill_in(models, model, source=tests, source_rows=test, columns=personal)
            _fill_in(tests, test, source=models, source_rows=model, columns=personal)
        return cls(trials, models, tests, enrolled, personal)

    def part(self, rows: np.ndarray) -> "Sides":
        """Return the sides of only the trials in `rows`, which is a mask or an array of positions."""
        trials = self.trials[rows]
        models = positions(trials.model.categories, self.trials.model.categories)
        tests = positions(trials.test.categories, self.trials.test.categories)
        enrolled = self.enrolled.assign(model=pd.Index(models).get_indexer(self.enrolled["model"]))
        return Sides(
            trials,
            models=self.models.iloc[models].reset_index(drop=True),
            tests=self.tests.iloc[tests].reset_index(drop=True),
            enrolled=enrolled[enrolled["model"] >= 0],
            personal=self.personal,
        )

    @property
    def speakers_known(self) -> bool:
        """Whether the speaker of any model is known."""
        return bool((self.models["speaker"] != "").any())

    @cached_property
    def people(self) -> People:
        """Who speaks in each model and each test."""
        names = pd.Series(self.trials.model.categories, dtype="str")
        return People(self.models["speaker"].where(self.models["speaker"] != "", names), self.tests["speaker"])

    def _numbered(self, of_models: pd.Series, of_tests: pd.Series) -> tuple[pd.Index, np.ndarray, np.ndarray]:
        """Return the sorted values of both sides, and each trial's model and test as a place in them; -1 if empty."""
        both = pd.concat([of_models, of_tests])
        numbers, values = pd.factorize(both.where(both != ""), sort=True)
        model_numbers, test_numbers = np.split(numbers.astype(np.int32), [len(of_models)])
        return values, model_numbers[self.trials.model.codes], test_numbers[self.trials.test.codes]

    def speaker_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Number the speakers from 0.

        Returns
        -------
        model, test : ndarray of int32 (n_trials,)
            The speakers of each trial. A test whose speaker is unknown has -1.
        """
        _, model, test = self._numbered(*self.people)
        return model, test

    def _names(self) -> set[str]:
        """Return the speakers of the list, with the names of the models and tests whose speakers are unknown."""
        test_names = pd.Series(self.trials.test.categories, dtype="str")
        of_tests = self.people.of_tests.where(self.people.of_tests != "", test_names)
        return {*self.people.of_models.tolist(), *of_tests.tolist()} - {""}

    def shared_with(self, other: "Sides") -> list[str]:
        """Return the speakers, or failing that the models and tests, that both lists have, in sorted order."""
        return sorted(self._names() & other._names())

    def groups(self, column: str) -> dict[str, np.ndarray]:
        """Divide the trials by one of the corpus's columns.

        Parameters
        ----------
        column
            The column's name, or several that are `crossed`. A value is then one of each, joined by +.

        Returns
        -------
        dict
            The positions of the trials for each value. For a trait of the speaker, such as sex, these are the trials
            in which no side has another value. For any other column they are the trials whose test has the value.
        """
        group, values = np.zeros(len(self.trials), np.int64), [""]
        for each in crossed(column, self.tests):
            own_values, own = self._values_of(each)
            is_known = (group >= 0) & (own >= 0)
            group[is_known], codes = pd.factorize(group[is_known] * len(own_values) + own[is_known], sort=True)
            group[~is_known] = -1
            values = [f"{values[code // len(own_values)]}+{own_values[code % len(own_values)]}" for code in codes]
        order = np.argsort(group, kind="stable")
        edges = np.searchsorted(group[order], np.arange(len(values) + 1))
        return {value[1:]: order[edges[i] : edges[i + 1]] for i, value in enumerate(values)}

    def _values_of(self, column: str) -> tuple[pd.Index, np.ndarray]:
        """Return the sorted values of a column, and each trial's as a place in them; -1 if it has none."""
        values, of_model, of_test = self._numbered(self.models[column], self.tests[column])
        if column not in self.personal:
            return values, of_test
        sides_agree = (of_model < 0) | (of_test < 0) | (of_model == of_test)
        return values, np.where(sides_agree, np.maximum(of_model, of_test), -1)

    def _same_session_share(self, is_target: np.ndarray) -> float | None:
        model, test = self.trials.model.codes[is_target], self.trials.test.codes[is_target]
        session = self.tests["session"].to_numpy()[test]
        is_known = (session != "") & np.isin(model, self.enrolled.loc[self.enrolled["session"] != "", "model"])
        if is_known.sum() <= len(is_known) / 2:
            return None
        tried = pd.MultiIndex.from_arrays([model[is_known], session[is_known]])
        return float(tried.isin(pd.MultiIndex.from_frame(self.enrolled)).mean())

    def _cross_sex_share(self, is_target: np.ndarray) -> float | None:
        sexes = (side["sex"].where(side["sex"].isin(["m", "f"]), "") for side in (self.models, self.tests))
        _, of_model, of_test = self._numbered(*sexes)
        is_counted = ~is_target & (of_model >= 0) & (of_test >= 0)
        return float((of_model != of_test)[is_counted].mean()) if is_counted.any() else None

    def shares(self) -> dict[str, float | None]:
        """Measure the two things that make a list easy.

        Returns
        -------
        dict
            `same_session_targets` is the share of the targets whose test is from an enrolled session, and
            `cross_sex_impostors` that of the nontargets whose sides differ in sex. Each is None if it is unknown.
        """
        label = self.trials.label
        return {
            "same_session_targets": None if label is None else self._same_session_share(label),
            "cross_sex_impostors": None if label is None else self._cross_sex_share(label),
        }


def _enrolled_rows(models: pd.Index, ids: pd.Index, enrolment: pd.DataFrame | None) -> pd.DataFrame:
    """Return the pairs of a `model`, as its position in `models`, and the `row` in `ids` of one of its utterances."""
    if enrolment is None:
        links = pd.DataFrame({"model": range(len(models)), "row": locate(models, ids)})
        return links[links["row"] >= 0]
    numbers, names = pd.factorize(enrolment["model"])
    listed = pd.DataFrame({"number": locate(models, names), "model": range(len(models))})
    return listed.merge(pd.DataFrame({"number": numbers, "row": positions(enrolment["utterance"], ids)}))


def _personal_columns(utterances: pd.DataFrame) -> list[str]:
    """Return the columns that describe speakers: `speaker`, `sex`, and any other that has one value a speaker."""
    known = utterances[utterances["speaker"] != ""]
    speaker, names = pd.factorize(known["speaker"])
    if len(names) == len(known):  # with one utterance each, every column would pass
        return ["speaker", "sex"]
    others = [name for name in utterances if name not in ("speaker", "sex", *_OF_THE_RECORDING)]
    return ["speaker", "sex", *(name for name in others if (known[name].groupby(speaker).nunique() == 1).all())]


def _agreed(rows: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each index value, empty in the columns where its rows disagree."""
    if rows.index.is_unique:
        return rows
    first = rows[~rows.index.duplicated()]
    return first.where((rows == first.reindex(rows.index)).groupby(level=0).all().reindex(first.index), "")


def _fill_in(
    side: pd.DataFrame, rows: np.ndarray, *, source: pd.DataFrame, source_rows: np.ndarray, columns: list[str]
) -> None:
    """Give those `rows` of `side` that lack a speaker the `columns` on which their partners in `source` agree."""
    can_learn = (side["speaker"] == "").to_numpy()[rows] & (source["speaker"] != "").to_numpy()[source_rows]
    if can_learn.any():
        learnt = _agreed(source[columns].iloc[source_rows[can_learn]].set_axis(rows[can_learn]))
        side[columns] = side[columns].where(side[columns] != "", learnt.reindex(side.index, fill_value=""))
