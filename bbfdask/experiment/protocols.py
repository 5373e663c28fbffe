"""A run's lists: those that the user gave, those saved in the workspace, and those still to be made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from bbfdask.corpus.lists.agreement import require_agreement
from bbfdask.corpus.lists.columns import BACKGROUND, ENROLMENT, NO_COLUMNS, TRIALS, Columns
from bbfdask.corpus.lists.design import Designer, can_spare
from bbfdask.corpus.lists.finding import match_files
from bbfdask.corpus.lists.id_lists import read_background, read_enrolment, require_listed
from bbfdask.corpus.lists.implied import enrol_for, evaluated
from bbfdask.corpus.lists.leaks import Overlaps
from bbfdask.corpus.lists.trial_files import read_key, read_trials
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import Corpus, Protocol
from bbfdask.corpus.reading import is_corpus, read_corpus
from bbfdask.corpus.streams import is_pipe, shown_name
from bbfdask.errors import InputError
from bbfdask.experiment.needs import Needs
from bbfdask.experiment.options import Options
from bbfdask.experiment.saved_lists import SavedLists, rows_hash
from bbfdask.files import File, optional_path
from bbfdask.files import paths as as_paths
from bbfdask.keys import digest
from bbfdask.store.workspace import Workspace


@dataclass(frozen=True)
class Lists:
    """The files that the user named, and the --columns options that describe them."""

    background: Path | None = None
    enroll: Path | None = None
    trials: Sequence[Path] = ()
    dev_trials: Path | None = None
    key: Path | None = None
    columns: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        background: File | None,
        enroll: File | None,
        trials: Sequence[File] | File,
        dev: File | None,
        key: File | None,
        columns: Sequence[str] | str = (),
    ) -> "Lists":
        return cls(
            optional_path(background), optional_path(enroll), as_paths(trials), optional_path(dev), optional_path(key),
            [columns] if isinstance(columns, str) else columns,
        )  # fmt: skip

    def named(self) -> dict[str, list[str]]:
        """The files of each option, for metrics.json."""
        single = {"background": self.background, "enroll": self.enroll, "dev_trials": self.dev_trials, "key": self.key}
        found = {option: [str(path)] if path else [] for option, path in single.items()}
        return found | {"trials": [str(path) for path in self.trials]}


def _columns(lists: Lists) -> Columns:
    background = None if lists.background and lists.background.is_dir() else lists.background
    trials = [*lists.trials, lists.dev_trials, lists.key]
    return Columns.of(lists.columns, {TRIALS: trials, ENROLMENT: [lists.enroll], BACKGROUND: [background]})


def _is_corpus(path: Path, columns: Columns) -> bool:
    try:
        return not columns.roles(path) and is_corpus(path)
    except InputError:
        return False  # a list's lines may differ in length, and its reader names any other fault


def _pipe_names(paths: Sequence[Path]) -> dict[Path, Path]:
    """A name for each trial list that comes through a pipe, since that names its folder of scores."""
    names: dict[Path, Path] = {}
    for path in filter(is_pipe, dict.fromkeys(paths)):
        name = shown_name(path)
        names[path] = Path(f"{name}-{len(names) + 1}") if name in names.values() else name
    return names


def _join(corpus: Corpus, other: Corpus) -> tuple[Corpus, pd.Index]:
    """`corpus` with the utterances of a background corpus, and their ids."""
    rows = other.utterances[other.utterances["speaker"] != ""]
    if len(rows.index.intersection(corpus.utterances.index)):
        rows = rows.set_axis("background/" + rows.index)
    both = pd.concat([corpus.utterances, rows]).rename_axis("utterance")
    both = both.fillna({name: "" for name in both if name not in ("start", "end")})
    return replace(corpus, utterances=both, notes=corpus.notes + other.notes), rows.index


def with_background(
    corpus: Corpus,
    path: Path,
    options: Options,
    *,
    allow_commands: bool,
    audio: bool = True,
    columns: Columns = NO_COLUMNS,
) -> tuple[Corpus, pd.Index]:
    """Return `corpus` and the ids of its background, which `path` lists or, as another corpus, adds to it."""
    if not _is_corpus(path, columns):
        return corpus, read_background(path, corpus.utterances, columns)
    pattern = options.background_pattern
    other = read_corpus(path, pattern=pattern, sex=options.sex, allow_commands=allow_commands, audio=audio)
    other.require_speakers()
    return _join(corpus, other)


class ListKeeper:
    """Reads and checks the lists before any computing, and makes the missing ones once the audio is known."""

    def __init__(
        self, corpus: Corpus, lists: Lists, options: Options, needs: Needs, workspace: Workspace, allow_commands: bool
    ) -> None:
        self._options = options
        known, self._needs = corpus.utterances.index, needs
        background = None if needs.background else known[:0]
        own, columns = corpus.utterances, _columns(lists)
        if lists.background:
            corpus, background = with_background(
                corpus, lists.background, options, allow_commands=allow_commands, audio=needs.audio, columns=columns
            )
        self.utterances, self.notes = corpus.utterances, list(corpus.notes)
        paths = {path.resolve(): path for path in lists.trials or ([lists.key] if lists.key else [])}.values()
        pipes = _pipe_names([*paths, *filter(None, [lists.dev_trials])])
        enrolled = lists.enroll is not None or corpus.protocol.enrolment is not None

        def matched(listed: Trials) -> Trials:
            self.notes += [note for note in listed.notes if note not in self.notes]
            return replace(match_files(listed, own, enrolled=enrolled), path=pipes.get(listed.path, listed.path))

        self.key = matched(read_key(lists.key, columns)) if lists.key else None
        trials = tuple(matched(read_trials(path, columns=columns)) for path in paths)
        dev_trials = matched(read_trials(lists.dev_trials, columns=columns)) if lists.dev_trials else None
        if options.condition:
            if not (self.key or trials or any(each.label is not None for each in corpus.protocol.trials)):
                raise InputError("The setting condition needs a NIST key: give --key.")
            self.key = self.key.in_condition(options.condition) if self.key else None
            trials = tuple(
                each if self.key and each.flags is None else each.in_condition(options.condition) for each in trials
            )
        enrolment = read_enrolment(lists.enroll, own, columns) if lists.enroll else None
        self._given = Protocol(background, enrolment, trials, dev_trials)
        self._standard = corpus.protocol
        self.lacks_background = background is None and not self._can_spare(needs.least_background)
        if self.lacks_background:
            self._given = replace(self._given, background=(background := known[:0]))
        named = [lists.background, lists.enroll, *paths, lists.dev_trials]
        # The saved lists stay the user's to edit even when they are named on the command line.
        self._in_use = {path.resolve() for path in named if path}
        basis = digest(
            options.seed, options.max_trials, options.sex, options.condition, options.task, needs.by_phrase,
            [each.fingerprint() for each in self._given.lists], bool(trials),
            [None if each is None else rows_hash(pd.DataFrame(each)) for each in (background, enrolment)],
            *([] if needs.calibration else ["no development list"]),
            *(["wrong phrases"] if needs.wrong_phrases else []),
        )  # fmt: skip
        facts = self.utterances[["speaker", "session", "sex", *(["phrase"] if needs.by_phrase else [])]]
        facts = facts.assign(split=self.utterances["split"]) if "split" in self.utterances else facts
        self._store = SavedLists(workspace, self._given, basis, facts, self.notes, needs.prefix)
        copies = self.utterances.index[self.utterances["copy_of"] != ""]
        self._saved = None if self._is_whole(self._given) else self._store.reuse(copies)
        self.protocol = self._saved or self._filled()
        self._check(self.protocol)
        self._check_labels(makes_background=background is None and corpus.protocol.background is None)

    def _can_spare(self, least: int) -> bool:
        if not least or (protocol := self._filled()).background is not None:
            return True
        self._check(protocol)
        return can_spare(protocol, self.utterances, least, fixed_enrolment=self._given.enrolment is not None)

    @staticmethod
    def _is_whole(protocol: Protocol) -> bool:
        return protocol.background is not None and protocol.enrolment is not None and bool(protocol.trials)

    @property
    def needed(self) -> pd.DataFrame:
        """The utterances whose audio must be looked at."""
        if self.protocol.background is None or not self.protocol.trials:
            return self.utterances
        listed = evaluated(self.protocol, self.utterances).union(self.protocol.background)
        return self.utterances.loc[listed.union(self._left_out)]

    @property
    def _left_out(self) -> pd.Index:
        return self._store.left_out if self._saved else self.utterances.index[:0]

    def _filled(self) -> Protocol:
        """What needs no audio: a standard corpus's own lists, and an enrolment for given trials."""
        given, standard = self._given, self._standard
        enrolment = standard.enrolment if given.enrolment is None else given.enrolment
        if enrolment is None and given.lists:
            self._check(given)
            enrolment = enrol_for(given.lists, self.utterances)
        background = standard.background if given.background is None else given.background
        return Protocol(background, enrolment, given.trials or standard.trials, given.dev_trials)

    def _check(self, protocol: Protocol) -> None:
        for trials in protocol.lists:
            require_listed(trials, self.utterances.index, protocol.enrolment)

    def _check_labels(self, *, makes_background: bool) -> None:
        """Refuse labels that contradict the corpus's speakers, by whom the background is chosen and checked."""
        if self._options.splits_tests:  # a test may then be a target of others than the one speaker that it names
            return
        for trials in self.protocol.lists:
            if trials.label is None and self.key:
                trials = self.key[self.key.find(trials) >= 0]
            elif any(trials is each for each in self._standard.trials) and self._given.enrolment is None:
                continue  # the corpus's speakers came from these
            require_agreement(trials, self.utterances, self.protocol.enrolment, trust_all=makes_background)

    def complete(self, overlaps: Overlaps) -> Protocol:
        """The whole protocol, given the usable clips."""
        if mended := [name for name in self._left_out if name in overlaps.clips]:
            self.notes.append(f"{len(mended):,} file(s) that were bad when those lists were made are not in them.")
        if self._is_whole(self.protocol):
            return self.protocol
        designer = Designer(
            self.utterances,
            overlaps,
            seed=self._options.seed,
            max_trials=self._options.max_trials,
            by_phrase=self._needs.by_phrase,
            makes_dev=self._needs.calibration,
        )
        protocol = designer.complete(self.protocol, fixed_enrolment=self._given.enrolment is not None)
        if self._needs.wrong_phrases and not self.protocol.trials:
            protocol = designer.with_wrong_phrases(protocol)
        self.notes += designer.notes
        return protocol

    def save(self, protocol: Protocol, bad: list[str]) -> Protocol:
        """Write the lists that were made, and return the protocol as they have it."""
        if self._saved or self._is_whole(self._given):
            return protocol
        return self._store.save(protocol, bad, self._in_use, self._options.seed)
