"""A stand-in for a shared file system under the folder $SITE_ROOT. Each process is a machine of its own.

As on NFS, a failed lookup is remembered until the parent is listed, or until this machine makes the name itself.
With $SITE_NO_FLOCK, `flock` fails there as it does on a Lustre mount without it.
"""

import builtins
import errno
import fcntl
import io
import os
import sys

ROOT = os.environ["SITE_ROOT"]
absent = set()
real_stat, real_open, real_flock = os.stat, io.open, fcntl.flock


def name_of(path):
    return None if isinstance(path, int | None) else os.fsdecode(path)


def look_up(path):
    if (name := name_of(path)) and name.startswith(ROOT):
        parts = name.split("/")
        for end in range(ROOT.count("/") + 2, len(parts) + 1):
            if (step := "/".join(parts[:end])) in absent or not os.access(step, os.F_OK):
                absent.add(step)
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)


def stat(path, **options):
    look_up(path)
    return real_stat(path, **options)


def open_file(path, mode="r", *args, **options):
    if "r" in mode:
        look_up(path)
    return real_open(path, mode, *args, **options)


def audit(event, args):
    if event in ("os.listdir", "os.scandir") and (name := name_of(args[0])):
        look_up(name)
        absent.difference_update([each for each in list(absent) if each.rpartition("/")[0] == name])
    elif event == "os.mkdir" or (event == "open" and args[2] & os.O_CREAT):
        absent.discard(name_of(args[0]))
    elif event in ("os.rename", "os.link"):
        absent.discard(name_of(args[1]))


def flock(file, operation):
    descriptor = file if isinstance(file, int) else file.fileno()
    if os.environ.get("SITE_NO_FLOCK") and os.readlink(f"/proc/self/fd/{descriptor}").startswith(ROOT):  # noqa: PTH115
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    return real_flock(file, operation)


os.stat, io.open, builtins.open, fcntl.flock = stat, open_file, open_file, flock
sys.addaudithook(audit)
