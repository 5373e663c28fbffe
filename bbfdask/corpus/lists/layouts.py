"""The known layouts of trial lists, keys and score files, and how a table is matched to one."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.tables import NUMBER, Table, column_name, lines

# The columns of files without a header. A last column with `...` may be repeated, or absent.
TRIAL_LAYOUTS = (
    "model test",
    "model test label",  # Kaldi, BOSARIS, CN-Celeb
    "label model test",  # VoxCeleb
    "model sex test",  # NIST .ndx
    "model sex test side",
    "model test side",
    "model test side label extra...",  # NIST keys
    "model test word extra extra...",  # Kaldi's SRE08 keys
    "model test attack word",  # ASVspoof 2019
)
SCORE_LAYOUTS = (
    "model test score",  # Kaldi
    "score model test",  # VoxSRC
    "label score",  # bob.measure
    "score label",  # Kaldi's compute-eer
    "- word score",  # ASVspoof 2019
    "model test score label",
    "model test label score",  # SpeechBrain
    "label model probe score",  # a VoxCeleb list, scored
    "model test side score",  # NIST, since 2016
    "model test attack word score",  # SASV
    "model test score word number number number number",  # WeSpeaker's AS-norm
    "- - - model test side - score",  # NIST 2010
    "- - - - model test side - score",  # NIST 2008
    "claimed real probe score",  # bob
    "claimed model real probe score",
)
# The kinds of value that each of those columns takes, and how strongly they speak for it. So a column of fractions
# has a better claim to be the score than one of whole numbers, which may be ids.
_ID = {"id": 0, "integer": 0} | dict.fromkeys(["bit", "number", "sex", "side", "flag"], -2)
_EVIDENCE = {
    **dict.fromkeys(["model", "test", "claimed", "real"], _ID),
    "probe": {"id": 0, "integer": 0},
    "score": {"number": 3, "integer": 1, "bit": -1},
    "number": {"number": 0, "integer": 0, "bit": 0},
    "label": {"word": 4, "bit": 2, "flag": 0},
    "word": {"word": 4},
    "sex": {"sex": 3},
    "side": {"side": 1},
    "attack": {"attack": 1},
}
_ROLES = {"probe": "test", "word": "label"} | dict.fromkeys(["number", "sex", "attack"], "-")

TARGET, NONTARGET, SPOOF = 1, 0, 2
LABELS = (
    dict.fromkeys(["target", "tgt", "tar", "true", "genuine", "same", "yes", "y", "1", "+1", "1.0"], TARGET)
    | dict.fromkeys(["nontarget", "non-target", "non_target", "non", "imp", "impostor", "imposter"], NONTARGET)
    | dict.fromkeys(["false", "different", "no", "n", "0", "-1", "0.0", "-1.0"], NONTARGET)
    | {"spoof": SPOOF}
)
_KINDS = {
    "bit": r"[-+]?[01](\.0)?",
    "word": "|".join(word for word in LABELS if len(word) > 1 and word[0].isalpha()),
    "sex": "[mf]|(fe)?male",
    "side": "[ab]",
    "flag": "[yn]",
    "integer": "[-+]?[0-9]+",
    "number": NUMBER,
}
_FRACTION = "[-+\u2212]?[0-9]*[.,][0-9]+(e[-+]?[0-9]+)?"
_LONGEST_NUMBER = 100  # characters
_ROWS_TO_GUESS_BY, _MOST_ID_COLUMNS = 100_000, 8
_NO_VALUE = {"na", "n_a", "none", "null", "error", "failed", ""}

_SPELLINGS = {
    "model": "model model_id modelid enroll enrol enrollment enrolment enroll_id speaker",
    "test": "test test_id segment segment_id segmentid seg utterance utt probe probe_key probe_template_id",
    "side": "side channel segment_side",
    "label": "label key target targettype target_type trial_type type truth is_target",
    "score": "score llr",
    "claimed": "claimed claimed_id bio_ref_subject_id",
    "real": "real real_id probe_subject_id",
}
NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def _kind(values: Sequence[str]) -> str:
    """Return the kind in `_KINDS` that a column's values look like, or "id".

    A few mistyped labels or scores are let through, to be reported by line.
    """
    counts = Counter(value[:_LONGEST_NUMBER].lower() for value in values)
    for kind, pattern in _KINDS.items():
        if all(re.fullmatch(pattern, value) for value in counts):
            return kind
    for kind, pattern in (("word", _KINDS["word"]), ("number", _FRACTION)):
        if sum(n for value, n in counts.items() if re.fullmatch(pattern, value)) > len(values) / 2:
            return kind
    return "bit" if all(re.fullmatch(f"{_KINDS['bit']}|{_KINDS['word']}", value) for value in counts) else "id"


def _kinds(rows: list[list[str]], width: int) -> list[str]:
    """Return the `_kind` of each column."""
    return [_kind(column) for column in zip(*rows, strict=True)] or ["id"] * width


def _headed_columns(table: Table) -> list[int]:
    """Return the columns of labels, scores and the like, provided that the first value of each is a name."""
    first, *rest = table.sample
    kinds = _kinds(rest, table.width)
    typed = [i for i, kind in enumerate(kinds) if kind != "id"]
    for i in typed:
        if _kind([first[i], rest[0][i]]) != "id" or column_name(first[i]) in _NO_VALUE:
            return []
    if any(name == value for row in rest for name, value in zip(first, row, strict=True)):
        return []
    return [i for i in typed if kinds[i] != "integer"] or [i for i in typed if column_name(first[i]) in NAMES]


def may_have_header(table: Table) -> bool:
    """Return whether the first row is either a header of unknown names or a row with a mistyped value."""
    return not table.header and bool(_headed_columns(table))


def with_header(table: Table) -> Table:
    """Return `table` with its first row as the header."""
    names = [NAMES.get(name, name) for name in map(column_name, table.sample[0])]
    _, line = next(lines(table.path))
    return replace(table, header=names, header_line=line, first_line=table.first_line + 1, sample=table.sample[1:])


def open_table(path: Path) -> Table:
    """Open a list's table. Its header may have names that are not known, if it is plainly not a row."""
    table = Table.open(path, NAMES)
    headed = [] if table.header else _headed_columns(table)
    if len(headed) > 1 or any(column_name(table.sample[0][i]) in NAMES for i in headed):
        return with_header(table)
    return table


def all_roles(table: Table, names: Sequence[str]) -> list[str]:
    """Return a role for every column. One that `names` leaves open may hold labels, or a NIST key's flags."""
    kinds, roles = _kinds(table.sample, table.width), [*names, *[""] * (table.width - len(names))]
    unnamed = [i for i, role in enumerate(roles) if role not in (*_SPELLINGS, "-")]
    for i in unnamed:
        roles[i] = "label" if kinds[i] == "word" and "label" not in roles else "-"
    # Later NIST keys have one Y or N among many other facts, and that is no common condition.
    unnamed = [i for i in unnamed if roles[i] == "-"]
    flags = [i for i in unnamed if kinds[i] == "flag"]
    if flags and 2 * len(flags) >= len(unnamed):
        for i in flags if table.header else unnamed:
            roles[i] = "flag"
    return roles


def are_enough(roles: Sequence[str], *, scores: bool) -> bool:
    """Return whether columns of these roles make a trial list or, with `scores`, a score file."""
    named = "test" in roles and ("model" in roles or "claimed" in roles)
    labelled = "label" in roles or {"claimed", "real"} <= set(roles)
    if not scores:
        return named
    return "score" in roles and (named or labelled)


def _evidence(table: Table, kinds: list[str], columns: Sequence[str]) -> float:
    """Rate how well the table's first rows suit these columns. Minus infinity says that they do not."""
    total = 0.0
    for i, (column, kind) in enumerate(zip(columns, kinds, strict=False)):
        if column == "attack" and all(re.fullmatch(r"bonafide|A\d\d|[A-C]{2}", row[i]) for row in table.sample):
            kind = "attack"
        total += _EVIDENCE[column].get(kind, -np.inf) if column in _EVIDENCE else 0
    return total


def suits(table: Table, roles: Sequence[str]) -> bool:
    """Return whether the table's first columns could have these roles."""
    return len(roles) <= table.width and _evidence(table, _kinds(table.sample, table.width), roles) > -np.inf


def equal_rows(first: pd.Series, second: pd.Series) -> np.ndarray:
    """Return which rows of two categorical columns hold the same text."""
    return second.cat.categories.get_indexer(first.cat.categories)[first.cat.codes] == second.cat.codes.to_numpy()


def _holds_throughout(table: Table, roles: list[str]) -> bool:
    """Return whether the whole file bears out a layout. A sorted one may begin with many rows of the model `1`."""
    if "label" in roles:
        return all(rows[roles.index("label")].cat.categories.str.lower().isin(LABELS).all() for rows in table.chunks())
    if "claimed" not in roles:
        return True
    # Any three ids and a number look like bob's form. But there a test has one speaker, who is sometimes claimed.
    claimed, real, test = map(roles.index, ("claimed", "real", "test"))
    has_target = False
    for rows in table.chunks():
        if not rows[[real, test]].drop_duplicates()[test].is_unique:
            return False
        has_target = has_target or bool(equal_rows(rows[claimed], rows[real]).any())
    return has_target


def _widened(layout: str, width: int) -> list[str]:
    """Return the columns of `layout`, with a last one that ends in `...` repeated to fill the `width`."""
    columns = layout.split()
    if layout.endswith("..."):
        return columns[:-1] + [columns[-1].removesuffix("...")] * (width - len(columns) + 1)
    return columns


def _agrees(header: Sequence[str], roles: Sequence[str]) -> bool:
    """Return whether a layout fits what a header does say. Under a header, only its name makes a column the score."""
    return all(name == role for name, role in zip(header, roles, strict=True) if name in _SPELLINGS or role == "score")


def likeliest_roles(table: Table, *, scores: bool) -> list[list[str]]:
    """Return the ways to read the table, each with a role for every column.

    The header gives the only one if it says enough. Otherwise there is one for each known layout that fits best.
    """
    if table.header and are_enough(roles := all_roles(table, table.header), scores=scores):
        return [roles]
    kinds, fitting = _kinds(table.sample, table.width), []
    for layout in SCORE_LAYOUTS if scores else TRIAL_LAYOUTS:
        columns = _widened(layout, table.width)
        if len(columns) == table.width and (evidence := _evidence(table, kinds, columns)) > -np.inf:
            roles = all_roles(table, [_ROLES.get(column, column) for column in columns])
            if not table.header or table.width > 4 or _agrees(table.header, roles):
                fitting.append((evidence, roles))
    if len(fitting) > 1 or any("claimed" in roles for _, roles in fitting):
        fitting = [(evidence, roles) for evidence, roles in fitting if _holds_throughout(table, roles)]
    if any("claimed" in roles for _, roles in fitting):
        return [roles for _, roles in fitting]
    best = max((evidence for evidence, _ in fitting), default=0)
    return [roles for evidence, roles in fitting if evidence == best]


def numeric_columns(table: Table) -> list[int]:
    """Return the columns that could be the score: those of fractions or, failing them, of whole numbers."""
    kinds = _kinds(table.sample, table.width)
    found = ([i for i, kind in enumerate(kinds) if kind == wanted] for wanted in ("number", "integer", "bit"))
    return next(filter(None, found), [])


def _likely_ids(rows: pd.DataFrame, free: list[int], roles: list[str]) -> tuple[int, ...]:
    """Choose `free` columns for the model and the test that `roles` lacks: the plainest that tell rows apart."""
    named = [roles.index(role) for role in ("model", "test") if role in roles]
    n_values = rows[free].nunique()

    def demerits(chosen: tuple[int, ...]) -> tuple[int, int, int]:
        counts = n_values[list(chosen)]
        n_repeated_rows, n_constant_columns = rows.duplicated([*named, *chosen]).sum(), (counts == 1).sum()
        return n_repeated_rows, n_constant_columns, counts.sum()

    return min(combinations(free, 2 - len(named)), key=demerits, default=())


def guess(table: Table, *, scores: bool) -> list[str] | None:
    """Guess the roles of the columns of a table in no known layout. Return None if it lacks what is needed."""
    kinds, rows = _kinds(table.sample, table.width), next(table.chunks()).head(_ROWS_TO_GUESS_BY)
    header = table.header or [""] * table.width
    roles = [name if name in _SPELLINGS and name not in header[:i] else "" for i, name in enumerate(header)]

    def free(*suitable: str) -> list[int]:
        return [i for i, kind in enumerate(kinds) if not roles[i] and kind in suitable]

    def name(role: str, candidates: list[int]) -> None:
        if candidates and role not in roles:
            roles[candidates[0]] = role

    if scores:
        name("score", sorted((i for i in numeric_columns(table) if not roles[i]), key=lambda i: -rows[i].nunique()))
    name("label", free("word"))
    missing = [role for role in ("model", "test") if role not in roles]
    plain = free("id", "integer")
    candidates = plain if len(plain) >= len(missing) else free("id", "integer", "bit", "sex", "side", "flag")
    for role, i in zip(missing, _likely_ids(rows, candidates[:_MOST_ID_COLUMNS], roles), strict=False):
        roles[i] = role
    name("side", free("side"))
    name("label", [i for i in free("bit", "flag", "id") if rows[i].cat.categories.str.lower().isin(LABELS).sum() > 1])
    return [role or "-" for role in roles] if are_enough(roles, scores=scores) else None
