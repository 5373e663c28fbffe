"""Recordings: decoding them, finding their faults, and naming their samples by content."""
