"""Who may enter the folders that hold voices: their owner, and a group if the owner has let one into the store."""

import os
import stat
from contextlib import suppress
from pathlib import Path

PRIVATE_FOLDERS = ("store", "speakers", "inspect")
_NOT_OWNER = stat.S_IRWXG | stat.S_IRWXO


def close_to_others(root: Path) -> None:
    """Give each private folder of the workspace `root` that everyone may enter back to its owner."""
    for name in PRIVATE_FOLDERS:
        with suppress(FileNotFoundError, PermissionError):  # only its owner can change it
            mode = stat.S_IMODE((root / name).stat().st_mode)
            if mode & stat.S_IRWXO:
                (root / name).chmod(mode & ~_NOT_OWNER)


def private_folder(root: Path, name: str) -> Path:
    """The folder `name` of the workspace `root`. A new one is shared as far as the store is."""
    close_to_others(root)
    folder = root / name
    with suppress(FileExistsError):
        folder.mkdir(mode=stat.S_IRWXU)
        with suppress(FileNotFoundError, PermissionError):
            store = (root / "store").stat()
            if store.st_mode & stat.S_IRWXG:
                os.chown(folder, -1, store.st_gid)
                folder.chmod(stat.S_IMODE(store.st_mode) & ~stat.S_IRWXO)
    return folder
