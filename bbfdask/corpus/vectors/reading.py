"""Telling the format of a file of vectors from its first bytes, and reading it."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bbfdask.corpus.streams import open_bytes
from bbfdask.corpus.vectors.arrays import read_hdf5, read_npz
from bbfdask.corpus.vectors.blocks import REMEDY, Block
from bbfdask.corpus.vectors.kaldi import read_ark, read_scp
from bbfdask.corpus.vectors.text import read_text
from bbfdask.errors import InputError
from bbfdask.files import reading

_SCP_START = re.compile(rb"\s*\S+[ \t]+\S+\.ark:\d+\s")
_ARK_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\S+[ \t](?:\0B|\s*\[)")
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


def _reader_for(path: Path) -> Callable[[Path], Iterator[Block]]:
    """Return the reader that suits the file's first bytes."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. {REMEDY}")
    with open_bytes(path) as file:
        head = file.read(4096)
    for start, description in _OTHER_FORMATS.items():
        if re.match(start, head, re.DOTALL):
            raise InputError(f"{path} is {description}. {REMEDY}")
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return read_npz
    if head.startswith(b"\x89HDF"):
        return read_hdf5
    if path.suffix.lower() == ".scp" or _SCP_START.match(head):
        return read_scp
    if path.suffix.lower() == ".ark" or not head.strip() or _ARK_START.match(head):
        return read_ark
    if b"\0" in head:
        raise InputError(f"{path} is not UTF-8 text, a Kaldi archive, an npz or HDF5. {REMEDY}")
    return read_text


def read_vector_blocks(path: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    """Read a file of vectors about 16 MB at a time, in its own order.

    A fault raises `InputError` when it is reached, which may be after some or all of the blocks. Ids that come twice
    are not looked for.

    Parameters
    ----------
    path
        A Kaldi ark or scp, an npz, an HDF5 file or a text table. It may be gzipped.

    Yields
    ------
    ids : list of str
        The ids of the next vectors. There is at least one.
    matrix : ndarray (n_ids, n_dims)
        Their values, as C-contiguous float32 that the caller may keep. All blocks have the same `n_dims`.
    """
    is_empty = True
    with reading(path):
        for block in _reader_for(path)(path):
            is_empty = False
            yield block
    if is_empty:
        raise InputError(f"{path} holds no vectors.")
