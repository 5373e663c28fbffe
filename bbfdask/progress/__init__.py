"""Telling the user how a job is going."""

from bbfdask.progress.board import Board
from bbfdask.progress.reporting import Progress

__all__ = ["Board", "Progress"]
