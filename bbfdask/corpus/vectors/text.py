"""Vectors in a text table: an id and its numbers on each line, perhaps under a header."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.tables import NUMBER, Table, column_name
from bbfdask.corpus.vectors.arrays import ID_NAME
from bbfdask.corpus.vectors.blocks import Block, as_float32, rows_per_block
from bbfdask.errors import InputError

_EXPECTED = "expected an utterance's id, and then the numbers of its vector."


def _is_header(row: pd.Series) -> bool:
    """Return whether a row names the columns, in words or by counting them from 0 or 1."""
    first, others = row.iloc[0], row.iloc[1:]
    if not others.str.fullmatch(NUMBER, case=False).any():
        return True
    countings = ([str(base + i) for i in range(len(others))] for base in (0, 1))
    return others.tolist() in countings and bool(ID_NAME.fullmatch(column_name(first)))


def _data_rows(table: Table) -> Iterator[pd.DataFrame]:
    """Yield the table's rows in chunks, without its header, which files that were joined repeat."""
    header = None
    for number, rows in enumerate(table.chunks(text=range(table.width))):
        if number == 0 and len(table.sample) > 1 and _is_header(rows.iloc[0]):
            header = rows.iloc[0]
        if header is not None:
            rows = rows[(rows != header).any(axis=1)]
        if len(rows):
            yield rows


def _numbers(table: Table, rows: pd.DataFrame, column: int) -> np.ndarray:
    table.require(rows[column], f"value in column {column + 1}")
    try:
        return table.numbers(rows[column], "value")
    except InputError:
        line = rows[column].str.fullmatch(NUMBER, case=False).idxmin()
        raise table.refuse(line, f"column {column + 1} is no number. Give only an id and its vector.") from None


def _refuse_labels(path: Path, is_whole: np.ndarray, varies: np.ndarray) -> None:
    """Refuse a first or last column of speakers' numbers, which would make the vectors look far better than they are.

    `is_whole` and `varies` say of each dimension whether it has only whole numbers, and more than one value.
    """
    for dimension in (0, len(is_whole) - 1):
        if is_whole[dimension] and varies[dimension] and is_whole.mean() < 0.5:
            raise InputError(
                f"{path}: column {dimension + 2} has whole numbers, like labels. Give only ids and vectors."
            )


def read_text(path: Path) -> Iterator[Block]:
    """Yield the vectors of a table. A fault that only all its rows can show is raised after the last block."""
    table = Table.open(path, {})
    n_dims = table.width - 1
    if n_dims < 2:
        raise table.refuse(table.first_line, _EXPECTED)
    n_rows, first_vector = rows_per_block(n_dims), None
    is_whole, varies = np.ones(n_dims, bool), np.zeros(n_dims, bool)
    ids_are_numbers, ids_have_fractions = True, False
    for rows in _data_rows(table):
        ids = rows[0]
        table.require(ids, "id")
        matrix = np.column_stack([_numbers(table, rows, column) for column in range(1, table.width)])
        if first_vector is None:
            first_vector = matrix[0].copy()
        is_whole &= (matrix == matrix.round()).all(axis=0)
        varies |= (matrix != first_vector).any(axis=0)
        ids_are_numbers &= ids.str.fullmatch(NUMBER, case=False).all()
        ids_have_fractions |= ids.str.contains("[.,]").any()
        for start in range(0, len(ids), n_rows):
            yield ids.iloc[start : start + n_rows].tolist(), as_float32(matrix[start : start + n_rows])
    if first_vector is None:
        raise table.refuse(table.first_line, _EXPECTED)
    if ids_are_numbers and ids_have_fractions:
        raise InputError(f"{path} is a matrix of numbers without ids. Start each line with its utterance's id.")
    _refuse_labels(path, is_whole, varies)
