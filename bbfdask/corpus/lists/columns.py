"""The --columns option: which of a command's files each use of it describes, and how an error suggests one."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bbfdask.corpus.lists import layouts
from bbfdask.corpus.streams import is_hdf5
from bbfdask.corpus.tables import column_name
from bbfdask.errors import InputError

# In enrolment and background lists too, the role of an utterance is "test".
NAMES = (
    layouts.NAMES
    | dict.fromkeys(["speaker_id", "spk", "spk_id"], "model")
    | dict.fromkeys(["utterances", "utterance_id", "utt_id", "path", "file", "filename", "wav", "audio"], "test")
)
_IGNORED = ("", "skip", "ignore")
SCORES, TRIALS, ENROLMENT, BACKGROUND = "score file", "trial list or key", "enrolment list", "background list"


def _roles(text: str) -> list[str]:
    """Return the role of each column that an option such as `label,model,-,test` names."""
    names = [column_name(name) for name in re.split(r"\s*,\s*|\s+", text.strip())]
    if strange := [name for name in names if name not in NAMES and name not in _IGNORED]:
        raise InputError(
            f"--columns {text}: there is no column {strange[0]!r}. The names are model, test, utterance, side, label, "
            "score, claimed and real, and - for a column to pass over."
        )
    return [NAMES.get(name, "-") for name in names]


def _kinds_for(text: str) -> tuple[str, ...]:
    """Return the kinds of file that could have the columns in `text`, the likeliest first."""
    roles = _roles(text)
    if "score" in roles:
        return SCORES, TRIALS
    if "label" in roles or "claimed" in roles or re.search(r"\btest\b", text.lower()):
        return (TRIALS,)
    return (ENROLMENT, BACKGROUND, TRIALS) if "model" in roles else (BACKGROUND,)


def _files_with_columns(text: str, files: Sequence[Path], *, scores: bool) -> list[Path]:
    """Return those of several `files` that have the columns in `text`. They must be laid out alike."""
    roles, fitting, own_layouts = _roles(text), [], set()
    for path in files:
        if is_hdf5(path):
            continue
        table = layouts.open_table(path)
        if layouts.suits(layouts.with_header(table) if layouts.may_have_header(table) else table, roles):
            fitting.append(path)
            own = layouts.likeliest_roles(table, scores=scores)
            # A file that would be read this way without the option says nothing about the others.
            if len(own) != 1 or any(role not in ("-", theirs) for role, theirs in zip(roles, own[0], strict=False)):
                own_layouts.add((table.width, *map(tuple, own)))
    if len(own_layouts) > 1 or not fitting:
        option = shlex.quote(f"{(fitting or files)[0]}={text}")
        reason = "files that are laid out differently" if fitting else "none"
        raise InputError(
            f"Of {', '.join(map(str, files))}, --columns {text} suits {reason}. "
            f"Say which it is for, as in --columns {option}"
        )
    return fitting


@dataclass(frozen=True)
class Columns:
    """A command's `files` by their kind, and the roles that --columns has `given` to the columns of some."""

    files: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    given: dict[Path, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Sequence[str] | str, files: Mapping[str, Sequence[Path | None]]) -> "Columns":
        """Decide which of a command's files each --columns option describes.

        Parameters
        ----------
        options
            Texts of the form NAMES or FILE=NAMES. One that describes no file is refused.
        files
            The command's lists under `SCORES`, `TRIALS`, `ENROLMENT` and `BACKGROUND`. None is passed over.

        Returns
        -------
        Columns

        Examples
        --------
        >>> Columns.of("label,enrol,utt", {TRIALS: [Path("key.txt")]}).roles(Path("key.txt"))
        ['label', 'model', 'test']
        """
        columns = cls({kind: list(dict.fromkeys(filter(None, paths))) for kind, paths in files.items()})
        options = [options] if isinstance(options, str) else options
        if len(options) > 1 and all(column_name(option) in (*NAMES, *_IGNORED) for option in options):
            options = [",".join(options)]  # from Python, a list of names
        with_file = [option.rpartition("=") for option in options if "=" in option]
        described = [(text, [columns._file_named(file)]) for file, _, text in with_file]
        taken = [path for _, paths in described for path in paths]
        described += [(text, columns._files_for(text, taken)) for text in options if "=" not in text]
        for text, paths in described:
            for path in paths:
                if columns.given.setdefault(path.resolve(), _roles(text)) != _roles(text):
                    raise InputError(f"--columns describes {path} twice. Give it one --columns FILE=NAMES.")
        return columns

    @property
    def _paths(self) -> list[Path]:
        return list(dict.fromkeys(path for paths in self.files.values() for path in paths))

    def _file_named(self, file: str) -> Path:
        found = [path for path in self._paths if path.resolve() == Path(file).resolve()][:1]
        found = found or [path for path in self._paths if path.name == file]
        if len(found) != 1:
            have = ", ".join(map(str, self._paths)) or "none"
            raise InputError(f"--columns names {file}, which is not one of this command's lists. It has: {have}.")
        return found[0]

    def _kind_for(self, text: str) -> str | None:
        return next((kind for kind in _kinds_for(text) if self.files.get(kind)), None)

    def _files_for(self, text: str, taken: Sequence[Path]) -> list[Path]:
        """Return the files that an option without FILE= describes, among those not `taken` by one with it."""
        kind = self._kind_for(text)
        files = [path for path in self.files[kind] if path not in taken] if kind else []
        if not files:
            raise InputError(
                f"--columns {text} describes a {_kinds_for(text)[0]}, but this command has none that is still to be "
                "described. Leave it out, or write --columns FILE=NAMES."
            )
        return files if len(files) == 1 else _files_with_columns(text, files, scores=kind == SCORES)

    def roles(self, path: Path) -> list[str] | None:
        """Return the role that was given to each column of `path`, or None if no option describes it."""
        return self.given.get(path.resolve())

    def advice(self, path: Path, names: Sequence[str]) -> str:
        """Return the end of a message: how to give the columns of `path` these names, ready to be pasted."""
        names = list(names)
        while names[-1] == "-" and len(names) > 12:
            names.pop()
        text = ",".join(names)
        if path not in self._paths:  # it came with a corpus or a workspace
            return f"give the file a first line that names them, such as: {' '.join(names)}"
        kind = self._kind_for(text)
        option = shlex.quote(text if kind and self.files[kind] == [path] else f"{path}={text}")
        return f"{'change the option to' if self.roles(path) else 'add'} --columns {option}"


NO_COLUMNS = Columns()
