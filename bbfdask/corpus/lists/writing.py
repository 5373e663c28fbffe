"""Writing lists that the readers, and other toolkits, take back."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bbfdask.corpus.ids import as_arrow
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.streams import writing
from bbfdask.files import write_text

_ROWS_AT_ONCE = 500_000
# Any white space, a quote, a delimiter, or what would start a comment. Arrow's \s covers only a part of ASCII's.
_NEEDS_QUOTES = r'[\s\v\x1c-\x1f\x85\p{Z}",;|]|^#$'


def _quoted(ids: pd.Index) -> pa.Array:
    """Return `ids` with quotes around those that a reader would otherwise divide."""
    needs_quotes = pc.match_substring_regex(as_arrow(ids), _NEEDS_QUOTES).to_numpy()
    if needs_quotes.any():
        ids = ids.where(~needs_quotes, '"' + ids.str.replace('"', '""') + '"')
    return as_arrow(ids).cast(pa.string()).combine_chunks()


def _as_text(numbers: np.ndarray) -> pa.Array:
    """Return `numbers` as text. A whole one keeps its point, or it could be taken for an id or a label."""
    text = pa.array(numbers).cast(pa.string())
    if (numbers != np.floor(numbers)).all():
        return text
    return pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.0")


def write_columns(
    path: Path,
    columns: Sequence[pd.Categorical | np.ndarray | str],
    *,
    delimiter: str = " ",
    header: Sequence[str] = (),
) -> None:
    """Write a table of ids and numbers. Numbers read back exactly, and ids are quoted only where they must be.

    Parameters
    ----------
    path
        A file, a pipe, or `-` for standard output.
    columns
        Each is a Categorical of ids, an array of numbers, or a text that every line repeats.
    delimiter
        What stands between the columns.
    header
        The names for a first line, if there is to be one.
    """
    n_rows = max(len(column) for column in columns if not isinstance(column, str))
    names = {i: _quoted(column.categories) for i, column in enumerate(columns) if isinstance(column, pd.Categorical)}
    with writing(path) as file:
        if header:
            file.write(f"{delimiter.join(header)}\n".encode())
        for start in range(0, n_rows, _ROWS_AT_ONCE):
            rows, fields = slice(start, start + _ROWS_AT_ONCE), []
            for i, column in enumerate(columns):
                if isinstance(column, pd.Categorical):
                    fields.append(names[i].take(column.codes[rows]))
                elif isinstance(column, np.ndarray):
                    fields.append(_as_text(column[rows]))
                else:
                    fields.append(column)
            lines = pc.binary_join_element_wise(*fields, delimiter)
            file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
            file.write(b"\n")


def write_trials(path: Path, trials: Trials) -> None:
    """Write a line `model test` for each trial, with `target` or `nontarget` after it if the list has labels."""
    columns = [trials.model, trials.test]
    if trials.label is not None:
        columns.append(pd.Categorical.from_codes(trials.label.astype(np.int8), ["nontarget", "target"]))
    write_columns(path, columns)


def write_enrolment(path: Path, enrolment: pd.DataFrame) -> None:
    """Write a line `model utterance...` for each model of a table with the columns `model` and `utterance`."""
    models, names = (_quoted(pd.Index(enrolment[column])).to_pylist() for column in ("model", "utterance"))
    members = defaultdict[str, list[str]](list)
    for model, name in zip(models, names, strict=True):
        members[model].append(name)
    write_text(path, "".join(f"{model} {' '.join(members[model])}\n" for model in sorted(members)))


def write_scores(path: Path, trials: Trials, scores: np.ndarray) -> None:
    """Write a line `model test score` for each trial, as Kaldi has it.

    Parameters
    ----------
    path
        A file, a pipe, or `-` for standard output.
    trials
        The trials, whose names are written as their list spelt them.
    scores
        A number for each trial.
    """
    write_columns(path, [*trials.as_written, scores])
