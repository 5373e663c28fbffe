"""One writer at a time, on any file system. A holder that dies does not keep its lock."""

import _thread
import errno
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from bbfdask.errors import WorkspaceError
from bbfdask.files import write_text

if TYPE_CHECKING:
    from filelock import BaseFileLock

LEASE_SECONDS = 30
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def _is_free(lock: "BaseFileLock") -> bool:
    with suppress(TimeoutError), lock.acquire(blocking=False):
        return True
    return False


class Lock:
    """The lock of `folder`.

    It is the system's `flock`. Where that is missing, as on some Lustre mounts, it is a file that its holder keeps
    renewing, and that another takes over once it has not been renewed for `LEASE_SECONDS`.
    """

    def __init__(self, folder: Path) -> None:
        from filelock import FileLock, SoftFileLease  # slow to import, and readers take no lock

        self._folder, self._holder = folder, folder / ".lock-holder"
        self._lock: BaseFileLock = FileLock(folder / ".lock", fallback_to_soft=False)
        self._is_lease = self._was_lost = False
        try:
            _is_free(self._lock)
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            self._lock = SoftFileLease(folder / ".lease", lease_duration=LEASE_SECONDS, on_compromise=self._lose)
            self._is_lease = True

    def _lose(self, _: object) -> None:
        self._was_lost = True
        _thread.interrupt_main()

    def is_held(self) -> bool:
        if _is_free(self._lock):
            return False
        with suppress(FileNotFoundError):
            return not self._is_lease or time.time() - Path(self._lock.lock_file).stat().st_mtime < 2 * LEASE_SECONDS
        return False

    def holder(self) -> str:
        """Return who holds the lock, in words."""
        try:
            return self._holder.read_text(encoding="utf-8")
        except FileNotFoundError:
            return "an unknown process"

    def _waiting_line(self) -> str:
        line = f"Another run is using {self._folder} ({self.holder()}); waiting for it to end."
        return f"{line} If it has died, this one goes on in {LEASE_SECONDS} s." if self._is_lease else line

    @contextmanager
    def held(self, say: Callable[[str], None] | None = None) -> Iterator[None]:
        """Hold the lock. With `say`, leave word of who holds it, and tell of any wait for it."""
        if say and not _is_free(self._lock):
            say(self._waiting_line())
        with self._lock:
            try:
                if say:
                    import psutil

                    who = f"process {os.getpid()} of {psutil.Process().username()} on {platform.node()}"
                    with suppress(OSError):  # `clean` must work on a full disk
                        write_text(self._holder, f"{who}, since {datetime.now():%Y-%m-%d %H:%M}")
                yield
            except KeyboardInterrupt:
                if not self._was_lost:
                    raise
                raise WorkspaceError(
                    f"Another run took over {self._folder} while this one stood still. Run again once it has ended."
                ) from None
            finally:
                if say and not self._was_lost:
                    self._holder.unlink(missing_ok=True)
