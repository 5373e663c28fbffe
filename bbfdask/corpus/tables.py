"""Text tables as people save them. Manifests, trial lists and score files are all read through here."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bbfdask.corpus.streams import open_bytes, open_text
from bbfdask.errors import InputError
from bbfdask.files import reading
from bbfdask.threads import in_threads

_SAMPLE_LINES = 200
_TITLE_LINES = 12  # a header is looked for this far down
_CHUNK_CHARACTERS = 2**23
_BLANK, _COMMENT = ' \t\n,;"\xa0', r"^#(\s|$)"
_PLAIN = b"\n" + bytes(range(ord("!"), ord("~") + 1)).translate(None, b'"#,;')
_LONGEST_LINE = 2**20
# Between tabs, a field is quoted only if it is so from end to end. Any other quote is text, as in Common Voice.
_TAB_FIELD = re.compile(r'\t(?: *"((?:[^"]|"")*)" *(?=\t|$)|([^\t]*))')


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that is neither blank nor a '# ' comment."""
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
            if "\0" in line or len(line) == _LONGEST_LINE:
                raise InputError(f"{path}, line {number}: this is not a list in UTF-8 text. Save it as UTF-8.")
            if line.strip(_BLANK) and not (line.startswith("#") and re.match(_COMMENT, line)):
                yield number, line.rstrip("\n")


def split(line: str, delimiter: str) -> list[str]:
    """Return the fields of a line, without the empty ones at its end. The delimiter " " is any white space.

    >>> split('ann, "a, b",,', ",")
    ['ann', 'a, b']
    """
    if delimiter == "\t":
        fields = [quoted.replace('""', '"') or plain for quoted, plain in _TAB_FIELD.findall("\t" + line)]
    else:
        text = re.sub(r"\s", " ", line).strip() if delimiter == " " else line
        fields = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def find_delimiter(sample: list[str]) -> str:
    """Return the first of tab, semicolon, bar and comma that divides most lines; or else " ", for white space."""
    sample = [re.sub(r'"[^"]*"', "x", line) for line in sample]
    for delimiter in "\t;|,":
        rows = [split(line, delimiter) for line in sample]
        divided = [row for row in rows if len(row) > 1]
        # `a b 0,5` has a decimal comma, and `a b<tab>target` mixes its white space.
        has_spaces = sum(len(row) == 2 and " " in "".join(row) for row in divided) > len(rows) / 2
        is_by_spaces = has_spaces and len({len(split(line, " ")) for line in sample}) == 1
        if len(divided) > len(rows) / 2 and not is_by_spaces:
            return delimiter
    return " "


def column_name(text: str) -> str:
    """Return a heading in lower case, with underscores between its words.

    >>> column_name(" Start (ms)")
    'start_ms'
    """
    return re.sub(r"[\W_]+", "_", text.strip().lower()).strip("_")


class _Header(NamedTuple):
    line: str
    delimiter: str
    names: list[str]


def _find_header(top: list[str], names: Mapping[str, str]) -> _Header | None:
    """Return the first of a file's `top` lines that names two known columns. Above it there may be a title."""
    for i, line in enumerate(top[:_TITLE_LINES]):
        for delimiter in "\t;|, ":
            given = [column_name(field) for field in split(line, delimiter)]
            n_known = len({names[name] for name in given if name in names})
            # A title may use these words too, but then the row below does not line up with it.
            lines_up = delimiter != " " or all(len(split(row, " ")) == len(given) for row in top[i + 1 : i + 2])
            if n_known >= 2 and lines_up:
                # A spelling stays as it is where another column has the standard name itself.
                standard = [name if names.get(name) in given else names.get(name, name) for name in given]
                return _Header(line, delimiter, standard)
    return None


@dataclass(frozen=True)
class Table:
    """The layout of a text table.

    Attributes
    ----------
    path, delimiter
        The file, and what stands between its fields, as `split` takes it.
    header, header_line
        The columns' names and the line that gives them, if it has one.
    first_line
        The number of the line of the first row.
    width
        The number of columns.
    sample
        The fields of its first rows.
    """

    path: Path
    delimiter: str
    header: list[str] | None
    first_line: int
    width: int
    sample: list[list[str]]
    header_line: str = ""

    @classmethod
    def open(cls, path: Path, names: Mapping[str, str]) -> "Table":
        """Find the layout. `names` maps the spellings of known columns to their names; two of them make a header."""
        top = list(islice(lines(path), _SAMPLE_LINES))
        if not top:
            raise InputError(f"{path} is empty.")
        with reading(path):
            found = _find_header([line for _, line in top], names)
            header, header_line = (found.names, found.line) if found else (None, "")
            if found:
                start = [line for _, line in top].index(header_line)
                top = [(number, line) for number, line in top[start:] if line != header_line]
            if not top:
                raise InputError(f"{path} has a header but no rows.")
            delimiter = found.delimiter if found else find_delimiter([line for _, line in top])
            sample = [split(line, delimiter) for _, line in top]
        first_line, _ = top[0]
        width = len(header) if header else mode(map(len, reversed(sample)))  # in a tie, the first row is the odd one
        if not header and len(sample[0]) != width:
            raise InputError(
                f"{path}, line {first_line}: it has {len(sample[0])} field(s) where the other lines have {width}. "
                "If it is a title, delete it."
            )
        sample = [row for row in sample if len(row) == width]
        return cls(path, delimiter, header, first_line, width, sample, header_line)

    def refuse(self, line: int, reason: str) -> InputError:
        """Return the error for a fault on one line."""
        return InputError(f"{self.path}, line {line}: {reason}")

    def refuse_past(self, limit: int, what: str) -> None:
        """Refuse a file of more than `limit` lines without parsing it."""
        n_lines = 0
        with open_bytes(self.path) as file:
            while n_lines <= limit + self.first_line and (block := file.read(2**20)):
                n_lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        if n_lines > limit + self.first_line:
            raise InputError(f"{self.path} has more than the limit of {limit:,} {what}. Split it.")

    def read_text(self) -> pd.DataFrame:
        """Return all the rows as text, indexed by line number, with the columns 0, 1, ..."""
        # Text is not shrunk into categories, so smaller chunks cost nothing, and they lower the peak of memory.
        return pd.concat(self.chunks(text=range(self.width), n_characters=_CHUNK_CHARACTERS // 4))

    def chunks(self, *, text: Collection[int] = (), n_characters: int | None = None) -> Iterator[pd.DataFrame]:
        """Yield the rows, indexed by line number, with the columns 0, 1, ... Those not in `text` are categorical."""
        with open_text(self.path) as file:
            number = self.first_line
            deque(islice(file, number - 1), maxlen=0)  # skips the lines above the first row
            blocks = iter(lambda: file.read(n_characters or _CHUNK_CHARACTERS) + file.readline(), "")
            for block, plain in in_threads(lambda block: (block, self._divide_plain(block, text)), blocks):
                if plain is not None:
                    number += len(plain)
                    yield plain.set_axis(pd.RangeIndex(number - len(plain), number))
                    continue
                rows = pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").flatten()
                # Files that were joined repeat their header.
                blank = pc.or_(pc.equal(pc.utf8_trim(rows, _BLANK), ""), pc.equal(rows, self.header_line))
                keep = pc.invert(pc.or_(blank, pc.match_substring_regex(rows, _COMMENT)) if "#" in block else blank)
                line = number + np.flatnonzero(keep)
                number += len(rows)
                if len(line):
                    yield self._divide(rows.filter(keep), line, quoted='"' in block, text=text)

    def _divide_plain(self, block: str, text: Collection[int]) -> pd.DataFrame | None:
        """Divide a `block` of lines as a program writes them, several times as fast. Return None for any other."""
        data = block.encode()
        if data.translate(None, _PLAIN + self.delimiter.encode()) or (self.header_line and self.header_line in block):
            return None
        names = [str(c) for c in range(self.width)]
        kinds = {
            str(c): pa.string() if c in text else pa.dictionary(pa.int32(), pa.string()) for c in range(self.width)
        }
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=kinds, null_values=[""], strings_can_be_null=True),
            )
        except pa.ArrowInvalid:  # a row has more or fewer fields
            return None
        if any(column.null_count for column in table.columns):
            return None
        columns = {c: column.combine_chunks().to_pandas().array for c, column in enumerate(table.columns)}
        return pd.DataFrame(columns)

    def _split_quoted(self, row: str, line: int) -> list[str]:
        """Return the fields of a row that holds a quote."""
        if self.delimiter == "\t" and row.count("\t") == self.width - 1:  # every tab divides, whatever the quotes
            return ["".join(split(field, "\t")) for field in row.split("\t")]
        fields = split(row, self.delimiter)
        if self.delimiter == "\t":
            is_open = row.count("\t") < self.width - 1 and row.rpartition("\t")[2].startswith('"')
        else:
            is_open = '"' not in "".join(fields)
        if is_open and row.count('"') % 2:
            raise self.refuse(line, "a quote is not closed. Values cannot hold line breaks.")
        return fields

    def _divide(self, rows: pa.Array, line: np.ndarray, *, quoted: bool, text: Collection[int]) -> pd.DataFrame:
        """Divide `rows`, which stand on the lines `line`, into columns. `quoted` says whether any holds a quote."""
        if self.delimiter == " ":
            fields = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(rows))
        else:
            fields = pc.split_pattern(pc.utf8_rtrim(rows, self.delimiter + " \t\xa0"), self.delimiter)
        if quoted:
            # Arrow knows nothing of quotes, so those rows are divided again, appended, and taken in their place.
            with_quotes, order = np.flatnonzero(pc.match_substring(rows, '"')), np.arange(len(rows))
            redone = map(self._split_quoted, rows.take(with_quotes).to_pylist(), line[with_quotes])
            order[with_quotes] = len(rows) + np.arange(len(with_quotes))
            fields = pa.concat_arrays([fields, pa.array(list(redone), fields.type)]).take(order)
        lengths = pc.list_value_length(fields).to_numpy()
        if lengths.max() > self.width:
            reason = f"it has more than {self.width} fields. Put quotes around a value that holds the delimiter."
            raise self.refuse(line[(lengths > self.width).argmax()], reason)
        values, starts, columns = pc.utf8_trim_whitespace(fields.flatten()), np.cumsum(lengths) - lengths, {}
        for c in range(self.width):
            column = values.take(pa.array(starts + c, mask=lengths <= c)).fill_null("")
            columns[c] = (column if c in text else column.dictionary_encode()).to_pandas().array
        return pd.DataFrame(columns, index=line)

    def require(self, column: pd.Series, what: str) -> None:
        """Refuse a row that has no value in `column`, which the message calls `what`."""
        if (empty := column == "").any():
            raise self.refuse(empty.idxmax(), f"the {what} is missing.")

    def numbers(self, column: pd.Series, what: str) -> np.ndarray:
        """Return a text column as float64, with NaN where it is empty. A decimal comma is read as a point."""
        with suppress(pa.ArrowInvalid):  # most files need none of the replacing below
            return pc.cast(pa.array(column.astype("str")), pa.float64()).to_numpy(zero_copy_only=False)
        text = pc.replace_substring(pc.replace_substring(pa.array(column.astype("str")), ",", "."), "\u2212", "-")
        try:
            return pc.cast(pc.if_else(pc.equal(text, ""), None, text), pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            line = (~column.astype("str").str.fullmatch(f"(?:{NUMBER})?", case=False)).idxmax()
            raise self.refuse(line, f"the {what} {column[line]!r} is not a number.") from None


NUMBER = "[-+\u2212]?(?:(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[-+]?[0-9]+)?|nan|inf|infinity)"
