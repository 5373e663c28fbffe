"""Compiling Numba kernels, with a disk cache that is safe on a shared cluster."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import event
from platformdirs import user_cache_path

from bbfdask.usage import COMPILING


class _CompileTimer(event.TimingListener):
    def on_end(self, ended: event.Event) -> None:
        super().on_end(ended)
        COMPILING.seconds = self.duration if self.done else 0


event.register("numba:compiler_lock", _CompileTimer())


@cache
def _cache_folder(package: Path) -> str:
    # Numba misses changes to a callee in another file, and nodes with different CPUs race for one index.
    # A folder for each state of the sources and each CPU avoids both.
    cpu = (numba.config.CPU_NAME, numba.config.CPU_FEATURES, llvm.get_host_cpu_features().flatten())  # type: ignore[attr-defined]
    digest = hashlib.sha256(repr((llvm.get_host_cpu_name(), cpu, numba.__version__)).encode())
    for source in [*sorted(package.glob("*.py")), Path(__file__).with_name("llvm.py")]:
        digest.update(source.read_bytes())
    return str(user_cache_path("bbfdask") / digest.hexdigest()[:16])


def kernel(function: Callable[..., Any], *, any_order: bool = False) -> Callable[..., Any]:
    """Compile `function` as a serial kernel that releases the GIL. `any_order` lets sums run in vector lanes."""
    liberties: Any = {"reassoc", "contract"} if any_order else False
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=liberties)(function)
    config: Any = numba.config
    previous, config.CACHE_DIR = config.CACHE_DIR, _cache_folder(Path(function.__code__.co_filename).parent)
    with suppress(RuntimeError):  # raised where no folder is writable; each process then compiles for itself
        compiled.enable_caching()
    config.CACHE_DIR = previous
    return compiled
