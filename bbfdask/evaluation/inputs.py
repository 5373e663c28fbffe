"""The score files, keys and corpus that `evaluate`, `calibrate` and `fuse` are given."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bbfdask.corpus.lists.agreement import require_agreement
from bbfdask.corpus.lists.columns import ENROLMENT, SCORES, TRIALS, Columns
from bbfdask.corpus.lists.finding import match_files
from bbfdask.corpus.lists.id_lists import read_enrolment, require_listed
from bbfdask.corpus.lists.sides import Sides
from bbfdask.corpus.lists.trial_files import read_key, read_trials
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.reading import read_corpus
from bbfdask.errors import InputError
from bbfdask.files import File, optional_path


class Inputs:
    """Reads each of a command's files with its --columns, and matches it to the corpus if there is a `manifest`.

    `notes` gathers what the user should know about how they were understood.
    """

    def __init__(
        self,
        scores: Sequence[Path],
        keys: Sequence[Path | None],
        *,
        manifest: File | None,
        pattern: str | None,
        enroll: File | None = None,
        columns: Sequence[str] | str,
    ) -> None:
        if not scores:
            raise InputError("Give at least one score file.")
        if not manifest and (enroll or pattern):
            raise InputError(f"{'--enroll' if enroll else '--pattern'} needs --manifest.")
        enrolment = optional_path(enroll)
        self._columns = Columns.of(columns, {SCORES: scores, TRIALS: keys, ENROLMENT: [enrolment]})
        # No audio is opened here, so a wav.scp's commands are never run.
        self._corpus = read_corpus(Path(manifest), pattern=pattern, audio=False) if manifest else None
        self.utterances = self._corpus.utterances if self._corpus else None
        self._enrolment = None
        if enrolment and self.utterances is not None:
            self._enrolment = read_enrolment(enrolment, self.utterances, self._columns)
        self.notes: list[str] = []

    def _matched(self, trials: Trials) -> Trials:
        self.notes += [note for note in trials.notes if note not in self.notes]
        if self.utterances is None or not trials.named:
            return trials
        return match_files(trials, self.utterances, enrolled=self._enrolment is not None)

    def scores(self, path: Path) -> Trials:
        return self._matched(read_trials(path, scores=True, columns=self._columns))

    def labelled(self, scored: Trials, key: Path | None, option: str = "--key") -> Trials:
        """The trials of `key` or, without one, those of a score file that has labels of its own."""
        if key is None:
            if scored.label is None:
                raise InputError(f"{scored.path} has no labels. Give its key with {option}.")
            return scored
        trials = self._matched(read_key(key, self._columns))
        assert trials.label is not None
        if scored.label is not None and scored.named:
            rows = trials.find(scored)
            if n_changed := np.count_nonzero((rows >= 0) & (scored.label[rows] != trials.label)):
                self.notes.append(f"{n_changed:,} label(s) in {scored.path} differ from those of {key}, which count.")
        return trials

    def sides(self, trials: Trials) -> Sides:
        """What the corpus says of the models and tests. Refuses labels that contradict it."""
        if self._corpus is None:
            return Sides.of(trials)
        if not trials.named:
            raise InputError(f"{trials.path} names no models and tests, so --manifest cannot be used with it.")
        utterances = self._corpus.utterances
        require_listed(trials, utterances.index, self._enrolment)
        require_agreement(trials, utterances, self._enrolment)
        self._corpus.require_speakers()
        return Sides.of(trials, utterances, self._enrolment)
