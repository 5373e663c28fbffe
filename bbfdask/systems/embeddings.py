"""Vectors from another toolkit."""

from pathlib import Path

from pydantic import Field

from bbfdask.stages.kinds import Scorer, Supplied
from bbfdask.stages.system import Context
from bbfdask.stages.vectors import CosineSystem


class Embeddings(CosineSystem):
    """A vector for each utterance id, through the shared back end. No audio is read."""

    vectors: Path = Field(description="The vectors: a Kaldi .ark or .scp, an .npz, HDF5, or a text table.")

    @property
    def learns(self) -> bool:
        return self.steps.learns

    @property
    def supplied(self) -> Path:
        return self.vectors

    def recipe(self, context: Context) -> Scorer:
        vectors = Supplied(*context.file(self.vectors), width=context.vector_length)
        return self.vector_scorer(vectors, vectors)
