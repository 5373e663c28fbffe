"""How the kernels want their arrays laid out. This is apart from them, since Numba is slow to import."""

from typing import Any

import numpy as np

LANES = 64
ROW_PADDING = 16  # floats that make a row an odd number of cache lines, so that rows do not compete for cache sets


def aligned(size: int, dtype: Any) -> Any:
    """Return an uninitialized array that starts on a cache line: a load that straddles two costs double."""
    spare = np.empty(size + LANES, dtype)
    skipped = -spare.ctypes.data % LANES // spare.itemsize
    return spare[skipped : skipped + size]
