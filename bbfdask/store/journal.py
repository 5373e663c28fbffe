"""A cache of facts by name, in a file that is only added to, so that saving costs no more than what is new."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bbfdask.files import write_text


class Journal:
    """Each line of the file at `path` is a JSON object of entries. A later entry replaces an earlier one."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, *, tidy: bool = True) -> dict[str, Any]:
        """Return the entries. With `tidy`, a file that mostly holds replaced ones is written anew."""
        entries, n_written = dict[str, Any](), 0
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # a torn or damaged line: its facts are just found again
                    added = dict(json.loads(line))
                    entries |= added
                    n_written += len(added)
        if tidy and n_written > 2 * len(entries):
            write_text(self._path, json.dumps(entries))
        return entries

    def add(self, entries: Mapping[str, Any]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps(entries)}")  # the line break comes first, in case the last line was torn
