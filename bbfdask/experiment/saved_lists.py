"""The lists that a run made, as its workspace keeps them for later runs and for the user to edit."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bbfdask.corpus.lists import writing
from bbfdask.corpus.lists.id_lists import read_background, read_enrolment, require_listed
from bbfdask.corpus.lists.implied import evaluated
from bbfdask.corpus.lists.trial_files import read_trials
from bbfdask.corpus.model import Protocol
from bbfdask.errors import InputError
from bbfdask.files import file_hash
from bbfdask.store.records import MADE_LISTS, ListsRecord
from bbfdask.store.workspace import REPORT_FILES, Workspace

_ROWS_AT_ONCE = 50_000  # hashing makes a Python string of every field
_FILES = {
    "background": "background.txt",
    "enrolment": "enroll.txt",
    "trials": "trials.txt",
    "dev_trials": "dev-trials.txt",
    "wrong_phrases": "wrong-phrases.txt",
}


def rows_hash(rows: pd.DataFrame) -> str:
    """Return a hash that does not depend on the rows' order."""
    parts = (rows.iloc[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
    return str(sum(int(pd.util.hash_pandas_object(part, index=False).to_numpy().sum()) for part in parts) % 2**64)


def _has(part: object) -> bool:
    return part is not None and not (isinstance(part, tuple) and not part)


class SavedLists:
    """They complete the `given` ones. `basis` stands for the settings and lists, and `facts` are the corpus's columns,
    that they are made from. `notes` are for the user. The files' names start with `prefix`.
    """

    def __init__(
        self, workspace: Workspace, given: Protocol, basis: str, facts: pd.DataFrame, notes: list[str], prefix: str
    ) -> None:
        self._workspace, self._given, self._basis, self._facts, self._notes = workspace, given, basis, facts, notes
        self._folder, self._kind = workspace.root / "protocol", MADE_LISTS.named(prefix + MADE_LISTS.name)
        self._record = workspace.recall(self._kind) or ListsRecord(hashes={})
        self._files = {part: prefix + name for part, name in _FILES.items()}

    @property
    def left_out(self) -> pd.Index:
        """The files that were bad when the lists were made. They still count as skipped."""
        return self._facts.index.intersection(self._record.left_out)

    def _used(self, protocol: Protocol) -> pd.Index:
        return evaluated(protocol, self._facts).union(protocol.background)

    def _facts_hash(self, protocol: Protocol) -> str:
        return rows_hash(self._facts.loc[self._used(protocol)].reset_index())

    def _evaluates_any(self, names: pd.Index, protocol: Protocol, with_enrolment: bool) -> bool:
        made = Protocol(enrolment=protocol.enrolment if with_enrolment else None, trials=protocol.trials)
        return bool(evaluated(made, self._facts).isin(names).any())

    def _edited(self, path: Path) -> bool:
        return path.exists() and file_hash(path) != self._record.hashes.get(path.name)

    def reuse(self, copies: pd.Index) -> Protocol | None:
        """The whole protocol, unless the lists have to be made anew. Made trials may use none of the `copies`."""
        paths = {part: self._folder / self._files[part] for part in self._record.made}
        if not paths or self._record.basis != self._basis or not all(path.exists() for path in paths.values()):
            return None
        known, edited = self._facts.index, any(map(self._edited, paths.values()))
        readers = {
            "background": lambda path: read_background(path, known),
            "enrolment": lambda path: read_enrolment(path, known),
            "trials": lambda path: (read_trials(path),),
            "dev_trials": read_trials,
            "wrong_phrases": read_trials,
        }
        try:
            protocol = replace(self._given, **{part: readers[part](path) for part, path in paths.items()})
            for trials in protocol.lists:
                require_listed(trials, known, protocol.enrolment)
        except InputError:
            if edited:
                raise
            return None  # the corpus has lost something that they name
        if not edited and self._facts_hash(protocol) != self._record.facts:
            return None
        if not edited and "trials" in paths and self._evaluates_any(copies, protocol, "enrolment" in paths):
            return None
        how = ", as edited" if edited else ""
        self._notes.append(f"Reused the lists in {self._folder}{how}. Delete them to have new ones made.")
        if (n_new := len(known) - self._record.n_utterances) > 0:
            self._notes.append(f"The corpus has gained {n_new:,} utterances since those lists were made.")
        return protocol

    def _write(self, protocol: Protocol, part: str, path: Path) -> Protocol:
        value = getattr(protocol, part)
        if part == "background":
            writing.write_columns(path, [pd.Categorical(value)])
        elif part == "enrolment":
            writing.write_enrolment(path, value)
        else:
            writing.write_trials(path, trials := value[0] if part == "trials" else value)
            trials = replace(trials, path=path, line=np.arange(1, len(trials) + 1, dtype=np.int32))
            written: Any = (trials,) if part == "trials" else trials
            return replace(protocol, **{part: written})
        return protocol

    def save(self, protocol: Protocol, bad: Sequence[str], in_use: set[Path], seed: int) -> Protocol:
        """Write the lists that were made, and return the protocol as they have it. Files `in_use` are the user's."""
        paths = {part: self._folder / name for part, name in self._files.items()}
        made = [part for part in _FILES if not _has(getattr(self._given, part)) and _has(getattr(protocol, part))]
        theirs = [part for part, path in paths.items() if self._edited(path) or path.resolve() in in_use]
        if clashes := [paths[part] for part in made if part in theirs]:
            raise InputError(
                f"{clashes[0]} was edited, but this run has other lists or settings and would replace it. "
                "Move it away, or name it on the command line."
            )
        if self._workspace.is_dry:
            return protocol
        hashes = dict(self._record.hashes)
        self._workspace.record(self._kind, ListsRecord(hashes=hashes))  # no list is reused until all are written
        # Lists that are not made again go too if the trials are replaced, since they went with those.
        replaced = [path for part, path in paths.items() if part in made or (part not in theirs and "trials" in made)]
        if any(path.exists() for path in replaced):
            self._workspace.supersede([*replaced, *(self._workspace.root / name for name in ("scores", *REPORT_FILES))])
        for part, path in paths.items():
            if part in made:
                protocol = self._write(protocol, part, path)
                hashes[path.name] = file_hash(path)
                self._workspace.record(self._kind, ListsRecord(hashes=hashes))
        record = ListsRecord(
            hashes=hashes,
            made=made,
            basis=self._basis,
            facts=self._facts_hash(protocol),
            n_utterances=len(self._facts),
            left_out=list(pd.Index(bad).difference(self._used(protocol))),
        )
        self._workspace.record(self._kind, record)
        names = ", ".join(self._files[part] for part in made)
        self._notes.append(f"Made {names} in {self._folder}, with seed {seed}. Edit them and run again if you like.")
        return protocol
