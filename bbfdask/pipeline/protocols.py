"""A run's lists: those that the user gave, those saved in the workspace, and those still to be made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus import writing
from bbfdask.corpus.design import Designer, enrol_for, evaluated
from bbfdask.corpus.leaks import Overlaps
from bbfdask.corpus.lists import first_lines, read_background, read_enrolment, require_known
from bbfdask.corpus.model import Corpus, Protocol
from bbfdask.corpus.reading import is_corpus, read_corpus
from bbfdask.corpus.trial_files import read_trials
from bbfdask.errors import InputError
from bbfdask.files import File, file_hash, optional_path
from bbfdask.files import paths as as_paths
from bbfdask.keys import digest
from bbfdask.pipeline.needs import Needs
from bbfdask.pipeline.settings import Options
from bbfdask.store.workspace import Workspace

_FILES = {
    "background": "background.txt",
    "enrolment": "enroll.txt",
    "trials": "trials.txt",
    "dev_trials": "dev-trials.txt",
}


@dataclass(frozen=True)
class Lists:
    """The files that the user named."""

    background: Path | None = None
    enroll: Path | None = None
    trials: Sequence[Path] = ()
    dev_trials: Path | None = None
    key: Path | None = None

    @classmethod
    def of(
        cls,
        background: File | None,
        enroll: File | None,
        trials: Sequence[File] | File,
        dev: File | None,
        key: File | None,
    ) -> "Lists":
        return cls(
            optional_path(background), optional_path(enroll), as_paths(trials), optional_path(dev), optional_path(key)
        )


def _join(corpus: Corpus, other: Corpus) -> tuple[Corpus, pd.Index]:
    """`corpus` with the utterances of a background corpus, and their ids."""
    rows = other.utterances[other.utterances["speaker"] != ""]
    if len(rows.index.intersection(corpus.utterances.index)):
        rows = rows.set_axis("background/" + rows.index)
    both = pd.concat([corpus.utterances, rows]).rename_axis("utterance")
    both = both.fillna({name: "" for name in both if name not in ("start", "end")})
    return replace(corpus, utterances=both, notes=corpus.notes + other.notes), rows.index


class Planner:
    """Reads and checks the lists before any computing, and makes the missing ones once the audio is known."""

    def __init__(
        self, corpus: Corpus, lists: Lists, options: Options, needs: Needs, workspace: Workspace, allow_commands: bool
    ) -> None:
        self._workspace, self._options, self._folder = workspace, options, workspace.root / "protocol"
        known, self._by_phrase = corpus.utterances.index, needs.by_phrase
        background = None if needs.background else known[:0]
        if lists.background and is_corpus(lists.background):
            pattern = options.background_pattern
            other = read_corpus(
                lists.background, pattern=pattern, sex=options.sex, allow_commands=allow_commands, audio=needs.audio
            )
            corpus, background = _join(corpus, other)
        elif lists.background:
            background = read_background(lists.background, known)
        self.utterances, self.notes = corpus.utterances, list(corpus.notes)
        self.key = read_trials(lists.key) if lists.key else None
        if self.key and self.key.label is None:
            raise InputError(f"{lists.key} has no labels, so it is no key. Give it with --trials.")
        paths = {path.resolve(): path for path in lists.trials or ([lists.key] if lists.key else [])}.values()
        trials = tuple(read_trials(path) for path in paths)
        if options.condition:
            if not (self.key or trials or any(each.label is not None for each in corpus.protocol.trials)):
                raise InputError("The setting condition needs a NIST key: give --key.")
            self.key = self.key.in_condition(options.condition) if self.key else None
            trials = tuple(
                each if self.key and each.flags is None else each.in_condition(options.condition) for each in trials
            )
        enrolment = read_enrolment(lists.enroll, known) if lists.enroll else None
        self._given = Protocol(
            background, enrolment, trials, read_trials(lists.dev_trials) if lists.dev_trials else None
        )
        self._standard = corpus.protocol
        self._record = workspace.recall("protocol")
        named = [lists.background, lists.enroll, *paths, lists.dev_trials]
        # The saved lists stay the user's to edit even when they are named on the command line.
        self._in_use = {path.resolve() for path in named if path}
        self._basis = digest(
            options.seed, options.max_trials, options.sex, options.condition, options.task, needs.by_phrase,
            [each.fingerprint() for each in self._given.lists], bool(trials),
            [None if each is None else _rows_hash(pd.DataFrame(each)) for each in (background, enrolment)],
        )  # fmt: skip
        self._saved = self._reuse() if not self._is_whole(self._given) else None
        self.protocol = self._saved or self._filled()
        self._check(self.protocol)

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
        """The files that were bad when the saved lists were made. They still count as skipped."""
        return self.utterances.index.intersection(self._record["left_out"] if self._saved else [])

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
            known = {"test": (self.utterances.index, "test(s) are not in the corpus")}
            if protocol.enrolment is not None:
                known["model"] = (
                    pd.Index(protocol.enrolment["model"].unique()),
                    "model(s) are not in the enrolment list",
                )
            for side, (ids, problem) in known.items():
                require_known(getattr(trials, side).categories, first_lines(trials, side), ids, trials.path, problem)

    def _facts(self, protocol: Protocol) -> str:
        """A hash of what the lists took from the corpus."""
        used = evaluated(protocol, self.utterances).union(protocol.background)
        columns = ["speaker", "session", "sex", *["phrase"] * self._by_phrase]
        return _rows_hash(self.utterances.loc[used, columns].reset_index())

    def _reuse(self) -> Protocol | None:
        paths = {part: self._folder / _FILES[part] for part in self._record.get("made", [])}
        hashes = self._record.get("hashes", {})
        edited = [path for path in paths.values() if path.exists() and file_hash(path) != hashes.get(path.name)]
        if not paths or self._record["basis"] != self._basis or not all(path.exists() for path in paths.values()):
            return None
        known, protocol = self.utterances.index, self._given
        try:
            if "background" in paths:
                protocol = replace(protocol, background=read_background(paths["background"], known))
            if "enrolment" in paths:
                protocol = replace(protocol, enrolment=read_enrolment(paths["enrolment"], known))
            if "trials" in paths:
                protocol = replace(protocol, trials=(read_trials(paths["trials"]),))
            if "dev_trials" in paths:
                protocol = replace(protocol, dev_trials=read_trials(paths["dev_trials"]))
            self._check(protocol)
        except InputError:
            if edited:
                raise
            return None  # the corpus has lost something that they name
        if not edited and self._facts(protocol) != self._record["facts"]:
            return None
        self.notes.append(
            f"Reused the lists in {self._folder}{', as edited' if edited else ''}. Delete them to have new ones made."
        )
        if (n_new := len(self.utterances) - self._record["n_utterances"]) > 0:
            self.notes.append(f"The corpus has gained {n_new:,} utterances since those lists were made.")
        return protocol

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
            by_phrase=self._by_phrase,
        )
        protocol = designer.complete(self.protocol, fixed_enrolment=self._given.enrolment is not None)
        self.notes += designer.notes
        return protocol

    def save(self, protocol: Protocol, bad: list[str]) -> Protocol:
        """Write the lists that were made, and return the protocol as they have it."""
        if self._saved or self._is_whole(self._given):
            return protocol
        given = {part: getattr(self._given, part) for part in _FILES}
        made = [part for part in _FILES if not _has(given[part]) and _has(getattr(protocol, part))]
        hashes = dict(self._record.get("hashes", {}))
        for part in made:
            path = self._folder / _FILES[part]
            if path.exists() and (path.resolve() in self._in_use or file_hash(path) != hashes.get(path.name)):
                raise InputError(
                    f"{path} was edited, but this run has other lists or settings and would replace it. "
                    "Move it away, or name it on the command line."
                )
        self._workspace.record("protocol", {"hashes": hashes})  # no list is reused until all are written
        for part in made:
            path, value = self._folder / _FILES[part], getattr(protocol, part)
            if part == "background":
                writing.write_columns(path, [pd.Categorical(value)])
            elif part == "enrolment":
                writing.write_enrolment(path, value)
            else:
                trials = value[0] if part == "trials" else value
                writing.write_trials(path, trials)
                trials = replace(trials, path=path, line=np.arange(1, len(trials) + 1, dtype=np.int32))
                protocol = (
                    replace(protocol, trials=(trials,)) if part == "trials" else replace(protocol, dev_trials=trials)
                )
            hashes[path.name] = file_hash(path)
            self._workspace.record("protocol", {"hashes": hashes})
        left_out = list(pd.Index(bad).difference(evaluated(protocol, self.utterances).union(protocol.background)))
        record = {
            "made": made,
            "basis": self._basis,
            "facts": self._facts(protocol),
            "n_utterances": len(self.utterances),
        }
        self._workspace.record("protocol", record | {"hashes": hashes, "left_out": left_out})
        names = ", ".join(_FILES[part] for part in made)
        self.notes.append(
            f"Made {names} in {self._folder}, with seed {self._options.seed}. Edit them and run again if you like."
        )
        return protocol


def _has(part: object) -> bool:
    return part is not None and not (isinstance(part, tuple) and not part)


def _rows_hash(rows: pd.DataFrame) -> str:
    """Independent of the rows' order."""
    return str(pd.util.hash_pandas_object(rows, index=False).to_numpy().sum())
