"""Which code a process runs. The driver and its workers must agree."""

import hashlib
from functools import cache
from pathlib import Path

import bbfdask


@cache
def build_id() -> str:
    """The version and a hash of the sources, since two checkouts can share a version number."""
    sources = hashlib.sha256()
    for path in sorted(Path(bbfdask.__file__).parent.rglob("*.py")):
        sources.update(path.read_bytes())
    return f"{bbfdask.__version__}+{sources.hexdigest()[:8]}"
