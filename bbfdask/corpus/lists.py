"""Enrolment and background lists, and the check that every id in a list is known."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import locate
from bbfdask.corpus.tables import column_name, find_delimiter, lines, split
from bbfdask.corpus.trials import Trials
from bbfdask.errors import InputError, listing
from bbfdask.files import reading

_HEADINGS = {"model", "model_id", "modelid", "speaker", "utterance", "utterances", "utt", "segment", "segmentid", "id"}


def require_known(ids: pd.Index, line: np.ndarray, known: pd.Index, path: Path, problem: str) -> np.ndarray:
    """The position of each id in `known`. `line` is where the file first has each."""
    found = locate(ids, known)
    if len(lost := np.flatnonzero(found < 0)):
        lost = lost[np.argsort(line[lost], kind="stable")]
        named = listing((f"line {line[i]}: {ids[i]}" for i in lost), len(lost))
        raise InputError(f"{path}: {len(lost):,} {problem}. Correct or delete these lines:{named}")
    return found


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    numbered = list(lines(path))
    with reading(path):
        delimiter = find_delimiter([line for _, line in numbered[:200]])
        rows = [(number, [field for field in split(line, delimiter) if field]) for number, line in numbered]
    headings = [i for i, (_, fields) in enumerate(rows[:12]) if all(column_name(each) in _HEADINGS for each in fields)]
    rows = rows[headings[0] + 1 :] if headings else rows  # and any title above it
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows


def _utterances(path: Path, numbered: list[tuple[int, str]], known: pd.Index) -> pd.Index:
    line, ids = zip(*numbered, strict=True)
    return known[require_known(pd.Index(ids), np.array(line), known, path, "utterance(s) are not in the corpus")]


def read_background(path: Path, known: pd.Index) -> pd.Index:
    """The utterances of a list that has one on each line, as `known` spells them."""
    return _utterances(path, [(number, " ".join(fields)) for number, fields in _rows(path)], known).unique()


def read_enrolment_rows(path: Path) -> pd.DataFrame:
    """The `line`, `model`, `utterance` and `sex` in lines of `model utterance...`, or NIST's `model m|f path:side`."""
    rows = []
    for number, (model, *rest) in _rows(path):
        sex = rest.pop(0) if len(rest) > 1 and rest[0] in ("m", "f") and re.search(":[abAB]$", rest[1]) else ""
        if not rest:
            raise InputError(f"{path}, line {number}: expected a model and its utterances, but found only {model!r}.")
        rows += [(number, model, name, sex) for field in rest for name in (field.split(",") if sex else [field])]
    return pd.DataFrame(rows, columns=["line", "model", "utterance", "sex"])


def read_enrolment(path: Path, known: pd.Index) -> pd.DataFrame:
    """A row for each `model` and `utterance`, as `known` spells it. A model may have several lines."""
    rows = read_enrolment_rows(path)
    rows["utterance"] = _utterances(path, list(zip(rows["line"], rows["utterance"], strict=True)), known)
    return rows[["model", "utterance"]].drop_duplicates()


def first_lines(trials: Trials, side: str) -> np.ndarray:
    """The line on which each "model" or "test" first stands."""
    column = getattr(trials, side)
    found = np.zeros(len(column.categories), np.int32)
    found[column.codes[::-1]] = trials.line[::-1]
    return found


def require_listed(trials: Trials, known: pd.Index, enrolment: pd.DataFrame | None) -> None:
    """Refuse a list with a test that is not a `known` utterance, or with a model that `enrolment` lacks."""
    sides = {"test": (known, "test(s) are not in the corpus")}
    if enrolment is not None:
        sides["model"] = pd.Index(enrolment["model"].unique()), "model(s) are not in the enrolment list"
    for side, (ids, problem) in sides.items():
        require_known(getattr(trials, side).categories, first_lines(trials, side), ids, trials.path, problem)
