"""Naming code of one's own again, for a stored system that was trained with it."""

from typing import Any

from bbfdask.code import Code
from bbfdask.systems import plugins


def use_code(code: Any) -> None:
    """Let workspaces and model files that need this function or system class use it, in this process.

    Parameters
    ----------
    code : object or str
        The function or class itself, MODULE:NAME, or the name of an installed system.

    Examples
    --------
    >>> bbfdask.use_code("my_module:extract")  # doctest: +SKIP
    >>> bbfdask.Speakers("work", "function").verify("ann", "call.wav")  # doctest: +SKIP
    """
    Code.named(plugins().get(code, code) if isinstance(code, str) else code)
