"""The score files, keys and corpus that `evaluate`, `calibrate` and `fuse` are given."""

from collections.abc import Sequence
from dataclasses import replace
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
from bbfdask.evaluation.metrics import Roc
from bbfdask.files import File, optional_path


def _rows_of(trials: Trials, file: Trials) -> np.ndarray:
    """Return the row of each trial in `file`, or -1. Files without ids are joined line by line."""
    if file.named and trials.named:
        return trials.find(file)
    if file.label is not None and trials.label is not None and np.array_equal(file.label, trials.label):
        return np.arange(len(trials))
    raise InputError(
        f"{file.path} and {trials.path} cannot be joined: one has no ids, and their labels do not line up."
    )


def scores_for(trials: Trials, file: Trials, *, keep_missing: bool = False) -> np.ndarray:
    """Look up the score of each trial in a score file.

    Parameters
    ----------
    trials : Trials
        The trials that are wanted, such as a key's.
    file : Trials
        The score file, in any order.
    keep_missing : bool
        Whether an absent or NaN score gives NaN. Otherwise it is an error.

    Returns
    -------
    (n_trials,) array
    """
    assert file.score is not None
    rows = _rows_of(trials, file)
    if (rows < 0).all():
        is_swapped = (trials.find(replace(file, model=file.test, test=file.model)) >= 0).any()
        raise InputError(
            f"{file.path} has no score for any trial of {trials.path}. Do both name models and tests alike?"
            f"\n  {trials.path}, {trials.line_of(0)}\n  {file.path}, {file.line_of(0)}"
            + (file.swap_advice() if is_swapped else "")
        )
    faults = []
    if len(absent := np.flatnonzero(rows < 0)):
        faults.append(
            f"{len(absent):,} trial(s) of {trials.path} have no score in {file.path}:{trials.describe(absent)}"
        )
    if len(failed := rows[(rows >= 0) & np.isnan(file.score[rows])]):
        faults.append(f"{len(failed):,} score(s) in {file.path} are NaN:{file.describe(failed)}")
    if faults and not keep_missing:
        remedy = "Score them or delete them from the key; `evaluate --missing-as-rejected` counts them as rejected."
        raise InputError("\n".join([*faults, remedy]))
    return np.where(rows < 0, np.nan, file.score[rows])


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
        """Read a score file."""
        return self._matched(read_trials(path, scores=True, columns=self._columns))

    def labelled(self, scored: Trials, key: Path | None, option: str = "--key") -> Trials:
        """Return the trials of `key` or, without one, those of a score file that has labels of its own."""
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
        """Return what the corpus says of the models and tests, and refuse labels that contradict it."""
        if self._corpus is None:
            return Sides.of(trials)
        if not trials.named:
            raise InputError(f"{trials.path} names no models and tests, so --manifest cannot be used with it.")
        utterances = self._corpus.utterances
        require_listed(trials, utterances.index, self._enrolment)
        require_agreement(trials, utterances, self._enrolment)
        self._corpus.require_speakers()
        return Sides.of(trials, utterances, self._enrolment)

    def note_reversed_sign(self, name: str, scores: np.ndarray, is_target: np.ndarray, *, remedy: str) -> None:
        """Add a note if the targets score lower than the nontargets, by more than chance would explain."""
        is_finite = np.isfinite(scores)
        scores, is_target = scores[is_finite], is_target[is_finite]
        n_rarer = min(np.count_nonzero(is_target), np.count_nonzero(~is_target))
        if not n_rarer:
            return
        eer, chance_margin = Roc.of(scores, is_target).eer(), min(0.8 / np.sqrt(n_rarer), 0.25)
        if eer >= 0.5 + chance_margin:
            self.notes.append(
                f"The sign of {name} looks reversed: its targets score lower than its nontargets, as with distances "
                f"or swapped labels. The other way round, its EER is {1 - eer:.2%}. {remedy}"
            )
