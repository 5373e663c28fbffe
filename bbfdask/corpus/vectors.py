"""Files with a vector for each utterance: Kaldi's, npz, HDF5 and text. Nothing in them is run or unpickled."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from bbfdask.corpus.formats.kaldi import entries, recipe_folder
from bbfdask.corpus.streams import open_bytes
from bbfdask.corpus.tables import NUMBER, Table, column_name, lines
from bbfdask.errors import InputError
from bbfdask.files import reading, replacing, write_text

SUFFIXES = (".npz", ".ark")
_KEY = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\S+)[ \t]")
_BINARY = re.compile(rb"\0B([FD])(?:V |M \x04\x01\0\0\0)\x04(....)", re.DOTALL)
_TEXT = re.compile(rb"\s*\[\s*([^\]\n]*)\s*\]")
_BLANK = re.compile(rb"\s*\Z")
_ID_NAME = re.compile(r"(?i)(?:utt|utterance|seg|segment|file)?_?(?:s|ids?|keys?|names?|set)?")
_SPEAKER_NAME = re.compile(r"(?i)(?:spk|speaker|model|label|class|y)_?(?:s|ids?|names?|set)?")
_REMEDY = "Save the vectors with their ids: numpy.savez(FILE, ids=ids, vectors=matrix)."
# Formats that are not read, by their first bytes.
_OTHER_FORMATS = {
    rb"\x93NUMPY": "a NumPy .npy file, which holds no utterance ids",
    rb"PK\x03\x04.{26}[^\0]*?data\.pkl": "a PyTorch file, which could run code when opened",
    rb"\x80[\x02-\x05]": "a Python pickle, which could run code when opened",
    rb"MATLAB": "a MATLAB file",
    rb"PAR1": "a Parquet file",
    rb"ARROW1": "an Arrow file",
    rb'.{4}\0{4}\{"': "a safetensors file",
    rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"': "JSON",
    rb"\0B": "a Kaldi vector or matrix without an id",
}
Pairs = Iterator[tuple[str, np.ndarray]]


def _kaldi_vector(data: bytes, at: int, path: Path, name: str) -> tuple[np.ndarray, int]:
    """The vector, or matrix of one row, that starts at `at`; and where it ends."""
    try:
        if found := _BINARY.match(data, at):
            size = int.from_bytes(found[2], "little")
            vector = np.frombuffer(data, "<f4" if found[1] == b"F" else "<f8", size, found.end())
            return vector, found.end() + vector.nbytes
        if found := _TEXT.match(data, at):
            return np.array(found[1].split(), float), found.end()
    except ValueError:
        pass
    raise InputError(
        f"{path}: the entry {name[:60]!r} is cut short or is no Kaldi vector. "
        "Give an .npz, an .scp, or an ark of uncompressed vectors, as copy-vector writes it."
    )


def _ark(path: Path) -> Pairs:
    with open_bytes(path) as file:
        data, at, name = file.read(), 0, ""
    while not _BLANK.match(data, at):
        key = _KEY.match(data, at)
        if not key or not (following := key[1].decode(errors="surrogateescape")).isprintable():
            raise InputError(f"{path}: what follows the entry {name[:60]!r} is cut short or is no Kaldi entry.")
        name = following
        vector, at = _kaldi_vector(data, key.end(), path, name)
        yield name, vector


def _scp(path: Path) -> Pairs:
    @cache
    def archive(name: str) -> tuple[bytes, Path, bool]:
        named = recipe_folder(path.parent, name) / name
        ark = named if named.exists() else path.parent / named.name  # the two were moved together
        with reading(ark):
            return ark.read_bytes(), ark, ark != named

    for number, key, value in entries(path):
        name, _, offset = value.replace("\\", "/").rpartition(":")
        if not name or not offset.isdecimal():
            raise InputError(f"{path}, line {number}: expected `id file.ark:offset`. Commands are not run.")
        data, ark, moved = archive(name)
        if moved and not data.endswith(f"{key} ".encode(), 0, int(offset)):
            raise InputError(
                f"{path}, line {number}: {name[:200]} is gone, and {ark} has no {key[:60]} there. Correct the path."
            )
        yield key, _kaldi_vector(data, int(offset), ark, key)[0]


def _id_array(path: Path, arrays: Mapping[str, np.ndarray]) -> str | None:
    """Which of the arrays holds the utterances' ids, as opposed to their speakers; None if none holds text."""
    texts = [name for name, each in arrays.items() if each.ndim == 1 and each.dtype.kind in "US"]
    if not texts:
        numbered = (name for name, each in arrays.items() if each.ndim == 1 and each.dtype.kind in "iu")
        has_matrix = any(each.ndim == 2 and len(each) > 1 for each in arrays.values())
        return next(filter(_ID_NAME.fullmatch, numbered), None) if has_matrix else None
    named = [name for name in texts if _ID_NAME.fullmatch(name)]
    distinct = [name for name in texts if len(set(arrays[name])) == len(arrays[name])]
    for chosen in (texts, named, [name for name in distinct if not _SPEAKER_NAME.fullmatch(name)]):
        if len(chosen) == 1:
            return chosen[0]
    raise InputError(f"{path}: cannot tell which of {_some(texts)} holds the utterances' ids. Name that one ids.")


def _some(names: list[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:6])


def _of_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> Pairs:
    """From an array for each id; or from one of ids and a matrix, beside which others are passed over."""
    if (key := _id_array(path, arrays)) is None:
        return iter(arrays.items())
    ids = arrays[key]
    if {"stat0", "stat1"} <= arrays.keys() and arrays["stat0"].shape[1:] > (1,):
        raise InputError(f"{path} holds SIDEKIT's Baum-Welch statistics. Give its i-vectors or x-vectors.")
    numbers = {name: each for name, each in arrays.items() if each.dtype.kind in "fiu" and each.ndim > 1}
    matrices = [name for name, each in numbers.items() if len(each) == len(ids) and each.size > len(ids)]
    if len(matrices) > 1:
        raise InputError(f"{path} has several matrices with a row for each id: {_some(matrices)}. Keep one.")
    if not matrices:
        shapes = ", ".join(str(each.shape) for each in list(numbers.values())[:6]) or "none"
        raise InputError(f"{path} has {len(ids):,} ids but no matrix with a row for each; its matrices are: {shapes}.")
    names = (name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in ids.tolist())
    return zip(names, arrays[matrices[0]], strict=True)


def _npz(path: Path) -> Pairs:
    try:
        with open_bytes(path) as file, np.load(file) as stored:
            arrays = {name: np.asarray(each) for name, each in stored.items()}
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is not an npz of plain arrays. Write it with numpy.savez, ids as dtype str."
        ) from None
    return _of_arrays(path, arrays)


def _hdf5(path: Path) -> Pairs:
    arrays = {}

    def take(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset):
            arrays[name] = np.asarray(item[()], "S" if h5py.check_string_dtype(item.dtype) else None)

    with open_bytes(path) as file:
        try:
            with h5py.File(file) as stored:
                stored.visititems(take)
        except (OSError, RuntimeError, KeyError, ValueError):
            raise InputError(f"{path} is a damaged or truncated HDF5 file. Copy it again.") from None
    if len(tables := [name for name in arrays if name.endswith("segset")]) == 1:  # SIDEKIT's names may have a prefix
        arrays = {name.removeprefix(tables[0].removesuffix("segset")): each for name, each in arrays.items()}
    return _of_arrays(path, arrays)


def _text(path: Path) -> Pairs:
    """From lines of an id and its numbers, perhaps under a header."""
    table = Table.open(path, {})
    rows = pd.concat(table.chunks(text=range(table.width)))
    first = rows.iloc[0]
    has_names = not first.iloc[1:].str.fullmatch(NUMBER, case=False).any()
    is_numbered = first.iloc[1:].tolist() in ([str(i + base) for i in range(table.width - 1)] for base in (0, 1))
    if len(rows) > 1 and (has_names or (is_numbered and _ID_NAME.fullmatch(column_name(first[0])))):
        rows = rows[(rows != first).any(axis=1)]
    if table.width < 3 or rows.empty:
        raise table.refuse(table.first_line, "expected an utterance's id, and then the numbers of its vector.")
    ids = rows.pop(0)
    if ids.str.fullmatch(NUMBER, case=False).all() and ids.str.contains("[.,]").any():
        raise InputError(f"{path} is a matrix of numbers without ids. Start each line with its utterance's id.")
    table.require(ids, "id")
    for column in rows:
        table.require(rows[column], f"value in column {column + 1}")
        if (wrong := ~rows[column].str.fullmatch(NUMBER, case=False)).any():
            raise table.refuse(wrong.idxmax(), f"column {column + 1} is no number. Give only an id and its vector.")
    matrix = np.column_stack([table.numbers(rows[column], "value") for column in rows])
    # A column of speakers' numbers would make the vectors look far better than they are.
    is_whole = (matrix == matrix.round()).all(axis=0)
    for column in (0, len(is_whole) - 1):
        if is_whole[column] and is_whole.mean() < 0.5 and np.ptp(matrix[:, column]) > 0:
            raise InputError(f"{path}: column {column + 2} has whole numbers, like labels. Give only ids and vectors.")
    return zip(ids, matrix, strict=True)


def _reader(path: Path) -> Callable[[Path], Pairs]:
    """The reader that suits the file's first bytes."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. {_REMEDY}")
    with open_bytes(path) as file:
        head = file.read(4096)
    if what := next((what for start, what in _OTHER_FORMATS.items() if re.match(start, head, re.DOTALL)), None):
        raise InputError(f"{path} is {what}. {_REMEDY}")
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _npz
    if head.startswith(b"\x89HDF"):
        return _hdf5
    if path.suffix.lower() == ".scp" or re.match(rb"\s*\S+[ \t]+\S+\.ark:\d+\s", head):
        return _scp
    if (
        path.suffix.lower() == ".ark"
        or not head.strip()
        or re.match(rb"(?:\xef\xbb\xbf)?\s*\S+[ \t](?:\0B|\s*\[)", head)
    ):
        return _ark
    if b"\0" in head:
        raise InputError(f"{path} is not UTF-8 text, a Kaldi archive, an npz or HDF5. {_REMEDY}")
    return _text


def read_vectors(path: Path) -> dict[str, np.ndarray]:
    """Float32 vectors of one length, by id."""
    vectors, length = dict[str, np.ndarray](), 0
    with reading(path):
        for name, given in _reader(path)(path):
            given, shown = np.squeeze(given), name[:60]
            if given.dtype.kind not in "fiu" or given.ndim != 1 or not len(given):
                raise InputError(
                    f"{path}: {shown} is no vector: it has the shape {given.shape} and the type {given.dtype.name}. "
                    + _REMEDY
                )
            if len(given) != (length := length or len(given)):
                raise InputError(
                    f"{path}: {shown} has {len(given)} numbers, and those before it {length}. Use one extractor."
                )
            with np.errstate(over="ignore"):
                vector = given.astype(np.float32)
            if not np.array_equal(vectors.setdefault(name, vector), vector, equal_nan=True):
                raise InputError(f"{path} has two different vectors for {shown}. Keep one.")
    if not vectors:
        raise InputError(f"{path} holds no vectors.")
    return vectors


def check_target(path: Path, names: list[str]) -> None:
    """Refuse now what `write_vectors` could not do."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} must end in {' or '.join(SUFFIXES)}.")
    if path.suffix.lower() == ".ark" and (spaced := [name for name in names if re.search(r"\s", name)]):
        raise InputError(f"Kaldi's ids cannot hold spaces, as {spaced[0]!r} does. Write an .npz, or rename it.")
    index = path.with_suffix(".scp")
    if (
        path.suffix.lower() == ".ark"
        and index.exists()
        and any(f"{path.name}:" not in line for _, line in lines(index))
    ):
        raise InputError(f"{path} needs the index {index}, which exists and lists other files. Choose another name.")


def write_vectors(path: Path, vectors: Mapping[str, np.ndarray]) -> None:
    """An npz with an array for each id, or a binary ark with its scp beside it."""
    check_target(path, list(vectors))
    index = []
    with replacing(path, private=True) as scratch, scratch.open("wb") as file:
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(file, "w") as archive:  # savez would take an id like "file" for its own argument
                for name, vector in vectors.items():
                    with archive.open(f"{name}.npy", "w") as member:
                        np.save(member, vector.astype(np.float32))
        else:
            for name, vector in vectors.items():
                file.write(f"{name} ".encode())
                index.append(f"{name} {path.absolute()}:{file.tell()}\n")
                file.write(b"\0BFV \x04" + len(vector).to_bytes(4, "little") + vector.astype("<f4").tobytes())
    if index:
        write_text(path.with_suffix(".scp"), "".join(index))
