"""Names derived from content."""

import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy import ndarray

_as_json = json.JSONEncoder(sort_keys=True).encode


def digest(*parts: object) -> str:
    """32 hex digits that identify JSON-like `parts`."""
    return hashlib.sha256(_as_json(parts).encode()).hexdigest()[:32]


def number(*parts: object) -> int:
    """A 60-bit `digest`, to seed a random stream or to sort by."""
    return int(digest(*parts)[:15], 16)


def arrays_key(arrays: Mapping[str, "ndarray"]) -> str:
    """A `digest` of some named arrays, down to their last bit."""
    return digest(
        {
            name: [each.dtype.str, each.shape, hashlib.sha256(each.tobytes()).hexdigest()]
            for name, each in arrays.items()
        }
    )
