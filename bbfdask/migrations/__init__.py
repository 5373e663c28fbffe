"""Reading what earlier releases stored. One module for each old format turns its records into the next format's."""

from typing import Any

from bbfdask.migrations import format_1

_STEPS = {1: format_1.CHANGES}
RETIRED_FILES = format_1.RETIRED_FILES


def upgraded(name: str, record: dict[str, Any], stored_format: int) -> dict[str, Any]:
    """The workspace's record `name`, which was stored in `stored_format`, as the current format has it."""
    for version, changes in _STEPS.items():
        if version >= stored_format and name in changes:
            record = changes[name](record)
    return record
