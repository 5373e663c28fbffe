"""Enrolment and background lists, and the check that every id in a list is known."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import locate
from bbfdask.corpus.lists.columns import NAMES, NO_COLUMNS, Columns
from bbfdask.corpus.lists.finding import spelt_as_corpus
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.tables import column_name, find_delimiter, lines, split
from bbfdask.errors import InputError, abridge, listing
from bbfdask.files import reading

UtterancesOrIds: TypeAlias = pd.DataFrame | pd.Index  # a table of utterances, or just their ids
NumberedFields = list[tuple[int, list[str]]]  # the number and fields of each line
IsUtterance = Callable[[list[str]], np.ndarray]

_HEADINGS = NAMES | {"id": "id", "sex": "sex", "gender": "sex"}
_SEPARATORS = re.compile(r"[\s,;|]+")
_SEXES, _SIDES = ("m", "f", "male", "female"), ("a", "b")
_SAMPLE_LINES = 200
_TITLE_LINES = 12  # a header is looked for this far down
_ABSENT = "utterance(s) are not in the corpus"


def require_known(
    ids: pd.Index, line: np.ndarray, known: pd.Index, path: Path, problem: str, advice: str = ""
) -> np.ndarray:
    """Return the position of each id in `known`, or refuse the list `path` for those that are not there.

    `line` is where the file first has each id. The message says that they have the `problem`, and ends with `advice`.
    """
    found = locate(ids, known)
    if len(lost := np.flatnonzero(found < 0)):
        lost = lost[np.argsort(line[lost], kind="stable")]
        named = listing((f"line {line[i]}: {ids[i]}" for i in lost), len(lost))
        valid = f"; a valid one is {known[0]!r}" if len(known) else ""
        raise InputError(f"{path}: {len(lost):,} {problem}{valid}. Correct or delete these lines:{named}{advice}")
    return found


def _ids(corpus: UtterancesOrIds) -> pd.Index:
    return corpus if isinstance(corpus, pd.Index) else corpus.index


def _utterance_test(corpus: UtterancesOrIds, path: Path) -> IsUtterance:
    """Return a test of which names, from the list `path`, are utterances of `corpus` or the paths of their files."""
    return lambda names: locate(spelt_as_corpus(pd.Index(names, dtype="str"), corpus, path), _ids(corpus)) >= 0


def _header(line: str, delimiter: str) -> list[str] | None:
    """Return the role of each column if `line` is a header, or else None."""
    names = [column_name(field) for field in split(line, delimiter)]
    if names and NAMES.get(names[0]) == "model":
        names = [name.rstrip("_0123456789") for name in names]  # model, utterance_1, utterance_2
    roles = [_HEADINGS.get(name, "-") for name in names]
    # Other names are let through beside those of a model and an utterance, but not in the words of a title.
    if "-" in roles and (delimiter == " " or not {"model", "test"} <= set(roles)):
        return None
    if "id" in roles:
        roles[roles.index("id")] = next((role for role in ("test", "model") if role not in roles), "-")
    if "speaker" in names and roles.count("model") > 1:
        roles[names.index("speaker")] = "-"
    return roles


def _rows(path: Path) -> tuple[NumberedFields, list[str] | None]:
    """Return the list's rows, and the role of each column if it has a header."""
    numbered, header = list(lines(path)), None
    with reading(path):
        delimiter = find_delimiter([line for _, line in numbered[:_SAMPLE_LINES]])
        for i, (_, line) in enumerate(numbered[:_TITLE_LINES]):
            if headed := [(each, roles) for each in (delimiter, " ") if (roles := _header(line, each))]:
                delimiter, header = headed[0]
                numbered = [(number, row) for number, row in numbered[i:] if row != line]  # and any title above it
                break
        if not numbered:
            raise InputError(f"{path} is empty.")
        return [(number, split(line, delimiter)) for number, line in numbered], header


def _with_mixed_separators_split(path: Path, rows: NumberedFields, is_utterance: IsUtterance) -> NumberedFields:
    """Return `rows` with any field divided that hides utterances, as in `model a,b,c`."""
    compound = list({field for _, fields in rows for field in fields if _SEPARATORS.search(field)})
    if not compound:
        return rows
    quoted = {text for _, line in lines(path) for text in re.findall('"((?:[^"]|"")*)"', line)}
    quoted_models = {text.replace('""', '"') for text in quoted} - {field for _, fields in rows for field in fields[1:]}
    pieces = {
        field: _SEPARATORS.split(field)
        for field, is_whole in zip(compound, is_utterance(compound), strict=True)
        if not is_whole and field not in quoted_models
    }
    distinct = list({piece for each in pieces.values() for piece in each})
    found = {piece for piece, is_one in zip(distinct, is_utterance(distinct), strict=True) if is_one}
    if not found:
        return rows
    first_fields = [pieces[field] for field in dict.fromkeys(fields[0] for _, fields in rows) if field in pieces]
    first_hides_utterances = any(piece in found for _, *rest in first_fields for piece in rest)
    # With numbers for ids, `Speaker 1` and `Speaker 2` could be two names, or one model and its utterances.
    end_in_numbers = all(each[-1].isdigit() for each in first_fields)
    share_a_start = len({start for start, *_ in first_fields}) < len(first_fields)
    if first_hides_utterances and end_in_numbers and share_a_start:
        raise InputError(
            f"{path}: {' '.join(first_fields[0])!r} could be a model's name, or a model and an utterance. "
            "Put quotes around names with spaces, or use one kind of separator."
        )
    divided = {field: each for field, each in pieces.items() if found.intersection(each)}
    result = []
    for number, (first, *rest) in rows:
        head = pieces.get(first, [first]) if first_hides_utterances else [first]
        result.append((number, head + [piece for field in rest for piece in divided.get(field, [field])]))
    return result


def _with_roles_by_position(rows: NumberedFields, is_utterance: IsUtterance) -> tuple[NumberedFields, list[str]]:
    """Read rows as `model [sex] utterance... [side]`. Return them with a sex in every row, and the columns' roles.

    A letter that is an utterance's id is neither a sex nor a side.
    """
    letters = list({field for _, fields in rows for field in fields[1:4] if field.lower() in _SEXES + _SIDES})
    spare = {letter for letter, is_one in zip(letters, is_utterance(letters), strict=True) if not is_one}
    sexes, sides = ({letter for letter in spare if letter.lower() in each} for each in (_SEXES, _SIDES))
    rows = [
        (number, [model, *rest] if len(rest) > 1 and rest[0] in sexes else [model, "", *rest])
        for number, (model, *rest) in rows
    ]
    has_sides = all(len(fields) == 4 and fields[-1] in sides for _, fields in rows)
    return rows, ["model", "sex", "test", "side"] if has_sides else ["model", "sex", "test"]


def _records(path: Path, rows: NumberedFields, roles: list[str]) -> pd.DataFrame:
    """Return a row of `line`, `model`, `utterance` and `sex` for each utterance that `rows` name.

    If the last role is that of an utterance, it goes for all further fields too.
    """
    records = []
    for number, fields in rows:
        widened = roles + [roles[-1] if roles[-1] == "test" else "-"] * (len(fields) - len(roles))
        facts = dict(zip(widened, fields, strict=False))
        names = [field for role, field in zip(widened, fields, strict=False) if role == "test" and field]
        if not names or ("model" in roles and not facts.get("model")):
            wanted = "a model and its utterances" if "model" in roles else "an utterance"
            raise InputError(f"{path}, line {number}: expected {wanted}, but found only {' '.join(fields).strip()!r}.")
        side = f":{facts['side'].lower()}" if facts.get("side") else ""
        sex = facts.get("sex", "")[:1].lower()
        records += [(number, facts.get("model", ""), name + side, sex) for name in names]
    return pd.DataFrame(records, columns=["line", "model", "utterance", "sex"])


def _likely_names(rows: NumberedFields, is_utterance: IsUtterance, *, models: bool) -> list[str] | None:
    """Guess names for the columns from where a row's utterances stand. Return None if that gives no list."""
    _, fields = rows[min(1, len(rows) - 1)]  # the first row may be a header
    names = ["utterance" if is_one else "-" for is_one in is_utterance(fields)]
    if "utterance" not in names or "-" not in names:
        return None
    if models:
        names[names.index("-")] = "model"
    after = names.index("utterance") + 1
    if names[after : after + 1] == ["-"] and fields[after].lower() in _SIDES:
        names[after] = "side"
    return names


def _in_corpus(
    path: Path, records: pd.DataFrame, corpus: UtterancesOrIds, columns: Columns, *, models: bool
) -> pd.DataFrame:
    """Return `records` with the utterances as the corpus spells them, or refuse those that it lacks."""
    known = _ids(corpus)
    ids = spelt_as_corpus(pd.Index(records["utterance"]), corpus, path)
    if ((found := locate(ids, known)) < 0).any():
        advice = ""
        rows, _ = _rows(path)
        names = _likely_names(rows, _utterance_test(corpus, path), models=models)
        if names and records["line"][found < 0].nunique() == len(rows):
            number, fields = rows[0]
            advice = (
                f"\nLine {number} is {abridge(' '.join(fields), 200)!r}. If the columns are in another order, name "
                f"them, with - for any to pass over: {columns.advice(path, names)}"
            )
        require_known(ids, records["line"].to_numpy(), known, path, _ABSENT, advice)
    return records.assign(utterance=known[found])


def _given_roles(path: Path, rows: NumberedFields, roles: list[str] | None, needed: set[str]) -> list[str] | None:
    """Return the `roles` from --columns, after checking that they suit this list."""
    if roles and not needed <= set(roles) <= {"model", "test", "side", "-"}:
        names = "model, utterance" if "model" in needed else "utterance"
        raise InputError(f"--columns for {path} must name {names}, and may have side and - besides.")
    if roles and len(roles) > (width := max(len(fields) for _, fields in rows)):
        raise InputError(f"{path} has {width} column(s), but --columns names {len(roles)}.")
    return roles


def _enrolment(path: Path, is_utterance: IsUtterance, columns: Columns) -> pd.DataFrame:
    """Return the `_records` of an enrolment list, with the utterances as it spells them."""
    rows, header = _rows(path)
    rows = _with_mixed_separators_split(path, rows, is_utterance)
    header = header if header and {"model", "test"} <= set(header) else None
    given = _given_roles(path, rows, columns.roles(path), {"model", "test"})
    roles = given or header
    return _records(path, rows, roles) if roles else _records(path, *_with_roles_by_position(rows, is_utterance))


def read_enrolment(path: Path, corpus: UtterancesOrIds, columns: Columns = NO_COLUMNS) -> pd.DataFrame:
    """Read an enrolment list, in which a model may have several lines.

    Parameters
    ----------
    path
        The list.
    corpus
        The corpus's table, or just its ids. With a table, the list may name the utterances' files.
    columns
        The command's --columns.

    Returns
    -------
    DataFrame
        A row for each `model` and `utterance`, with the utterance as the corpus spells it.
    """
    records = _enrolment(path, _utterance_test(corpus, path), columns)
    return _in_corpus(path, records, corpus, columns, models=True)[["model", "utterance"]].drop_duplicates()


def read_training_list(path: Path) -> pd.DataFrame:
    """Read NIST's lines of `model [m|f] path:side,...` as rows of `line`, `model`, `utterance` and `sex`."""

    def is_file(names: list[str]) -> np.ndarray:
        return np.array([re.fullmatch(r"(?i)[^\s,]+(:[ab]|\.sph)", name) is not None for name in names], bool)

    return _enrolment(path, is_file, NO_COLUMNS)


def _background_roles(rows: NumberedFields, is_utterance: IsUtterance) -> list[str]:
    """Return the roles of `speaker utterance...`, `utterance speaker` or `utterance side`; none for one id a line."""
    sample = [fields for _, fields in rows[:_SAMPLE_LINES]]
    if min(map(len, sample)) < 2 or is_utterance([" ".join(fields) for fields in sample]).any():
        return []
    # The share of utterances in each of the first two columns.
    first, second = (is_utterance([fields[i] for fields in sample]).mean() for i in (0, 1))
    has_sides = all(len(fields) == 2 and fields[1].lower() in _SIDES for fields in sample)
    if has_sides and is_utterance([":".join(fields) for fields in sample]).all():
        return ["test", "side"]
    if second > first:
        return ["model", "test"]
    return ["test", "model"] if first > second and max(map(len, sample)) == 2 else []


def _speaker_clash(records: pd.DataFrame, utterances: pd.DataFrame) -> str:
    """Describe two lines that are of one speaker by the list and of two by the corpus, or the reverse, if any are."""
    pairs = records.join(utterances["speaker"], on="utterance").drop_duplicates(["model", "speaker"])
    for column in ("model", "speaker"):
        if (repeated := pairs[column].duplicated()).any():
            rows = pairs[pairs[column] == pairs[column][repeated].iloc[0]].head(2).itertuples()
            return listing(
                (f"line {row.line}: {row.model!r}, whom the corpus calls {row.speaker!r}" for row in rows), 2
            )
    return ""


def read_background(path: Path, corpus: UtterancesOrIds, columns: Columns = NO_COLUMNS) -> pd.Index:
    """Read a background list. If it names speakers, they must agree with the corpus's.

    Parameters
    ----------
    path, corpus, columns
        As for `read_enrolment`.

    Returns
    -------
    Index
        Each utterance once, as the corpus spells it.
    """
    rows, header = _rows(path)
    is_utterance = _utterance_test(corpus, path)
    header = header if header and len(header) > 1 and "test" in header else None
    roles = _given_roles(path, rows, columns.roles(path), {"test"}) or header or _background_roles(rows, is_utterance)
    if not roles:
        rows, roles = [(number, [" ".join(filter(None, fields))]) for number, fields in rows], ["test"]
    records = _in_corpus(path, _records(path, rows, roles), corpus, columns, models=False)
    if "model" in roles and isinstance(corpus, pd.DataFrame) and (clash := _speaker_clash(records, corpus)):
        names = [{"test": "utterance", "model": "-"}.get(role, role) for role in roles]
        raise InputError(
            f"The speakers in {path} are not the corpus's:{clash}\n"
            f"Correct them, or the corpus's as with --pattern. To go by the corpus alone, {columns.advice(path, names)}"
        )
    return pd.Index(records["utterance"]).unique()


def first_lines(trials: Trials, side: str) -> np.ndarray:
    """Return the line on which each category of the `side` "model" or "test" first stands."""
    column = getattr(trials, side)
    found = np.zeros(len(column.categories), np.int32)
    found[column.codes[::-1]] = trials.line[::-1]  # reversed, since the last write stays
    return found


def require_listed(trials: Trials, known: pd.Index, enrolment: pd.DataFrame | None) -> None:
    """Refuse a list with a test or a model that cannot be found.

    Parameters
    ----------
    trials
        The list.
    known
        The corpus's utterance ids, among which the tests must be.
    enrolment
        A table whose column `model` must have the models. Without it, they are not checked.
    """
    sides = {"test": (known, "test(s) are not in the corpus")}
    if enrolment is not None:
        sides["model"] = pd.Index(enrolment["model"].unique()), "model(s) are not in the enrolment list"
    is_swapped = (locate(trials.test.categories[:_SAMPLE_LINES], known) < 0).all()
    is_swapped = is_swapped and (locate(trials.model.categories[:_SAMPLE_LINES], known) >= 0).all()
    advice = trials.swap_advice() if is_swapped else ""
    for side, (ids, problem) in sides.items():
        require_known(getattr(trials, side).categories, first_lines(trials, side), ids, trials.path, problem, advice)
