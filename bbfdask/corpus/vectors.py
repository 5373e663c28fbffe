"""Files with a vector for each utterance: NumPy's npz, and Kaldi's ark and scp. Nothing in them is run or unpickled."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from bbfdask.corpus.formats.kaldi import entries, recipe_folder
from bbfdask.corpus.tables import lines
from bbfdask.errors import InputError
from bbfdask.files import reading, replacing, write_text

SUFFIXES = (".npz", ".ark")
_KEY = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\S+)[ \t]")
_BINARY = re.compile(rb"\0B([FD])(?:V |M \x04\x01\0\0\0)\x04(....)", re.DOTALL)
_TEXT = re.compile(rb"\s*\[\s*([^\]\n]*)\s*\]")
_BLANK = re.compile(rb"\s*\Z")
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
    data, at = path.read_bytes(), 0
    while not _BLANK.match(data, at):
        key = _KEY.match(data, at)
        name = (key[1] if key else data[at : at + 60]).decode(errors="replace")
        vector, at = _kaldi_vector(data, key.end() if key else at, path, name)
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
            raise InputError(f"{path}, line {number}: {name} is gone, and {ark} has no {key} there. Correct the path.")
        yield key, _kaldi_vector(data, int(offset), ark, key)[0]


def _npz(path: Path) -> Pairs:
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is not an npz of plain arrays. Write it with numpy.savez, ids as dtype str."
        ) from None
    ids = [each for each in arrays.values() if isinstance(each, np.ndarray) and each.dtype.kind in "US"]
    if len(arrays) == 2 and len(ids) == 1:
        matrix = next(each for each in arrays.values() if each is not ids[0])
        if np.shape(matrix)[:1] != ids[0].shape:
            raise InputError(f"{path} has ids of shape {ids[0].shape} for vectors of shape {np.shape(matrix)}.")
        return zip(
            (name.decode() if isinstance(name, bytes) else name for name in ids[0].tolist()), matrix, strict=True
        )
    return iter(arrays.items())


def read_vectors(path: Path) -> dict[str, np.ndarray]:
    """Float32 vectors of one length, by id. An npz has an array for each id, or one of ids and a matrix."""
    vectors, length = dict[str, np.ndarray](), 0
    with reading(path):
        for name, given in {".npz": _npz, ".scp": _scp}.get(path.suffix.lower(), _ark)(path):
            given = np.squeeze(given)
            if given.dtype.kind not in "fiu" or given.ndim != 1 or not len(given):
                raise InputError(f"{path}: {name} has the shape {given.shape} and type {given.dtype}. Give one vector.")
            if len(given) != (length := length or len(given)):
                raise InputError(
                    f"{path}: {name} has {len(given)} numbers, and those before it {length}. Use one extractor."
                )
            with np.errstate(over="ignore"):
                vector = given.astype(np.float32)
            if not np.array_equal(vectors.setdefault(name, vector), vector, equal_nan=True):
                raise InputError(f"{path} has two different vectors for {name}. Keep one.")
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
