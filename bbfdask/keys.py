"""Names derived from content."""

import hashlib
import json

_as_json = json.JSONEncoder(sort_keys=True).encode


def digest(*parts: object) -> str:
    """32 hex digits that identify JSON-like `parts`."""
    return hashlib.sha256(_as_json(parts).encode()).hexdigest()[:32]


def number(*parts: object) -> int:
    """A 60-bit `digest`, to seed a random stream or to sort by."""
    return int(digest(*parts)[:15], 16)
