"""What is known about the models and tests of a trial list: speakers, sessions and other manifest columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import locate
from bbfdask.corpus.lists.trials import Trials


def sessions(utterances: pd.DataFrame) -> pd.Series:
    """Each utterance's session, empty where unknown. Segments of one recording are one session."""
    source = utterances["path"] + utterances["command"]
    given, speaker = utterances["session"], utterances["speaker"]
    # Files of one utterance each may well be pieces of one sitting, so they say nothing.
    segmented = (source + "\n" + speaker).duplicated().groupby(speaker).transform("any")
    return given.where(given != "", source.where(segmented & (speaker != ""), ""))


@dataclass(frozen=True)
class Sides:
    """`models` and `tests` have a text row for each category of `trials`, empty where a value is unknown.

    `enrolled` has a row for each `model` (its position) and `session` that it was enrolled in. `personal` are
    the columns that describe speakers.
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
        """Without `enrolment`, a model is an utterance if it is named like one, or else its target tests' speaker."""
        if utterances is None:
            facts = pd.DataFrame(
                {"speaker": [], "session": [], "sex": []}, index=pd.Index([], dtype="str"), dtype="str"
            )
        else:
            facts = utterances.assign(session=sessions(utterances)).drop(columns=["start", "end"])
        numbered = facts.reset_index(drop=True)
        tests = numbered.reindex(locate(trials.test.categories, facts.index), fill_value="").reset_index(drop=True)
        names = trials.model.categories
        if enrolment is None:
            links = pd.DataFrame({"model": range(len(names)), "row": locate(names, facts.index)}).query("row >= 0")
        else:
            distinct = pd.Index(enrolment["model"].unique())
            spelt = pd.DataFrame({"name": distinct[locate(names, distinct)], "model": range(len(names))})
            links = spelt.merge(enrolment.rename(columns={"model": "name"}))
            links["row"] = facts.index.get_indexer(links["utterance"])
        rows = numbered.iloc[links["row"]].set_axis(links["model"].to_numpy())
        enrolled = pd.DataFrame({"model": rows.index, "session": rows["session"].to_numpy()}).drop_duplicates()
        models = _agreed(rows).reindex(range(len(names)), fill_value="")
        personal = _personal(facts)
        if trials.label is not None:  # a target trial tells each side what the other knows of the speaker
            model, test = trials.model.codes[trials.label], trials.test.codes[trials.label]
            _complete(models, personal, model, tests, test)
            _complete(tests, personal, test, models, model)
        return cls(trials, models, tests, enrolled, personal)

    def part(self, rows: np.ndarray) -> "Sides":
        """Of only those trials."""
        trials = self.trials[rows]
        models = self.trials.model.categories.get_indexer(trials.model.categories)
        tests = self.trials.test.categories.get_indexer(trials.test.categories)
        enrolled = self.enrolled.assign(model=pd.Index(models).get_indexer(self.enrolled["model"])).query("model >= 0")
        facts = self.models.iloc[models].reset_index(drop=True), self.tests.iloc[tests].reset_index(drop=True)
        return Sides(trials, *facts, enrolled, self.personal)

    @property
    def speakers_known(self) -> bool:
        return bool((self.models["speaker"] != "").any())

    @cached_property
    def people(self) -> tuple[pd.Series, pd.Series]:
        """The speaker of each model, or its own name where that is unknown; and of each test, or empty."""
        names = pd.Series(self.trials.model.categories, dtype="str")
        return self.models["speaker"].where(self.models["speaker"] != "", names), self.tests["speaker"]

    def speaker_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """For each trial, the model's and the test's speaker as numbers from 0; -1 for an unknown test speaker."""
        both = pd.concat(self.people)
        numbers = pd.factorize(both.where(both != ""), sort=True)[0].astype(np.int32)
        return numbers[: len(self.models)][self.trials.model.codes], numbers[len(self.models) :][self.trials.test.codes]

    def shared_with(self, other: "Sides") -> list[str]:
        """The speakers, or failing that the models and tests, that both lists have."""

        def names(sides: Sides) -> set[str]:
            tests = sides.people[1].where(sides.people[1] != "", pd.Series(sides.trials.test.categories, dtype="str"))
            return {*sides.people[0], *tests} - {""}

        return sorted(names(self) & names(other))

    def groups(self, column: str) -> dict[str, np.ndarray]:
        """The trials for each value of a column.

        For a trait of the speaker, such as sex, those are the trials in which no side has another value. For any
        other column they are the trials whose test has the value.
        """
        numbers, values = pd.factorize(
            pd.concat([self.models[column], self.tests[column]]).replace("", None), sort=True
        )
        model, test = (
            numbers[: len(self.models)][self.trials.model.codes],
            numbers[len(self.models) :][self.trials.test.codes],
        )
        if column in self.personal:
            test = np.where((model < 0) | (test < 0) | (model == test), np.maximum(model, test), -1)
        order = np.argsort(test, kind="stable")
        edges = np.searchsorted(test[order], np.arange(len(values) + 1))
        return {value: order[edges[i] : edges[i + 1]] for i, value in enumerate(values)}

    def shares(self) -> dict[str, float | None]:
        """The two things that make a list easy. Each is None where sessions or sexes are unknown."""
        label, found = self.trials.label, dict[str, float | None](same_session_targets=None, cross_sex_impostors=None)
        if label is None:
            return found
        model, test = self.trials.model.codes[label], self.trials.test.codes[label]
        session = self.tests["session"].to_numpy()[test]
        known = (session != "") & np.isin(model, self.enrolled.loc[self.enrolled["session"] != "", "model"])
        if len(known) and known.mean() > 0.5:
            same = pd.MultiIndex.from_arrays([model[known], session[known]]).isin(
                pd.MultiIndex.from_frame(self.enrolled)
            )
            found["same_session_targets"] = float(same.mean())
        first, second = (
            side["sex"].map({"m": 1, "f": -1}).fillna(0).to_numpy(np.int8) for side in (self.models, self.tests)
        )
        product = first[self.trials.model.codes[~label]] * second[self.trials.test.codes[~label]]
        if product.any():
            found["cross_sex_impostors"] = float((product < 0).sum() / np.count_nonzero(product))
        return found


def _personal(rows: pd.DataFrame) -> list[str]:
    """The columns that describe speakers rather than utterances."""
    known = rows[rows["speaker"] != ""]
    n_speakers = known["speaker"].nunique()
    others = [
        name for name in rows if name not in ("speaker", "sex", "session", "path", "recording", "command", "channel")
    ]
    constant = [name for name in others if len(known.drop_duplicates(["speaker", name])) == n_speakers < len(known)]
    return ["speaker", "sex", *constant]


def _agreed(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each index value, empty in the columns where its rows disagree."""
    first = rows[~rows.index.duplicated()]
    return first.where((rows == first.reindex(rows.index)).groupby(level=0).all().reindex(first.index), "")


def _complete(side: pd.DataFrame, columns: list[str], here: np.ndarray, other: pd.DataFrame, there: np.ndarray) -> None:
    lacking = (side["speaker"] == "").to_numpy()[here] & (other["speaker"] != "").to_numpy()[there]
    found = _agreed(other[columns].iloc[there[lacking]].set_axis(here[lacking])).reindex(side.index, fill_value="")
    side[columns] = side[columns].where(side[columns] != "", found)
