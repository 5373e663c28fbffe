"""Writing vectors in forms that other toolkits read."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bbfdask.corpus.tables import lines
from bbfdask.errors import InputError
from bbfdask.files import replacing, write_text

SUFFIXES = (".npz", ".ark")


def check_target(path: Path, names: list[str]) -> None:
    """Refuse what `write_vectors` could not do, before the vectors are computed.

    Parameters
    ----------
    path
        The file to write.
    names
        The ids that the vectors will have.
    """
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} must end in {' or '.join(SUFFIXES)}.")
    if path.suffix.lower() != ".ark":
        return
    if spaced := [name for name in names if re.search(r"\s", name)]:
        raise InputError(f"Kaldi's ids cannot hold spaces, as {spaced[0]!r} does. Write an .npz, or rename it.")
    index = path.with_suffix(".scp")
    if index.exists() and any(f"{path.name}:" not in line for _, line in lines(index)):
        raise InputError(f"{path} needs the index {index}, which exists and lists other files. Choose another name.")


def _write_npz(path: Path, vectors: Mapping[str, np.ndarray]) -> None:
    # numpy.savez would take an id like "file" for its own argument.
    with replacing(path, private=True) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, vector in vectors.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, vector.astype(np.float32))


def _write_ark(path: Path, vectors: Mapping[str, np.ndarray]) -> None:
    index, location = [], path.absolute()
    with replacing(path, private=True) as scratch, scratch.open("wb") as file:
        for name, vector in vectors.items():
            file.write(f"{name} ".encode())
            index.append(f"{name} {location}:{file.tell()}\n")
            file.write(b"\0BFV \x04" + len(vector).to_bytes(4, "little") + vector.astype("<f4").tobytes())
    if index:
        write_text(path.with_suffix(".scp"), "".join(index))


def write_vectors(path: Path, vectors: Mapping[str, np.ndarray]) -> None:
    """Write vectors as float32, to a file that only its owner can read.

    Parameters
    ----------
    path
        An .npz, which gets an array for each id, or an .ark, which is binary and gets an .scp beside it.
    vectors
        The vector of each id.
    """
    check_target(path, list(vectors))
    if path.suffix.lower() == ".npz":
        _write_npz(path, vectors)
    else:
        _write_ark(path, vectors)
