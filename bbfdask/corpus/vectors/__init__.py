"""Files with a vector for each utterance: Kaldi's, npz, HDF5 and text. Nothing in them is run or unpickled."""

from bbfdask.corpus.vectors.reading import read_vector_blocks
from bbfdask.corpus.vectors.writing import check_target, write_vectors

__all__ = ["check_target", "read_vector_blocks", "write_vectors"]
