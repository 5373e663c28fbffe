"""The user's own functions and classes: a key that changes with their code, and a form that reaches the workers.

A workspace or a model file holds only a name and a key. It finds the code among what the user has named in this
process, and never imports any.
"""

import ast
import hashlib
import importlib
import inspect
import io
import pickle
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from bbfdask.errors import InputError
from bbfdask.keys import digest

_LIBRARIES = (*(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib")), str(Path(__file__).parent))
_loaded: dict[str, Any] = {}  # by key
_named: dict[str, "Code"] = {}  # by key
_imported: dict[str, "_Source"] = {}  # the user's modules, as they were when this process last took them


class _Source(NamedTuple):
    """A module's file, the hash of its text, and the folder that it is imported from."""

    path: str
    content: str
    root: str

    @classmethod
    def of(cls, name: str, path: Path) -> "_Source":
        root = path.parents[name.count(".") + (path.stem == "__init__")]
        return cls(str(path), hashlib.sha256(path.read_bytes()).hexdigest(), str(root))


def _own_files(name: str) -> dict[str, Path]:
    """Return the modules of the top-level module or package `name`, unless it is a library. None is imported."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return {}
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    if not places or places[0].startswith(_LIBRARIES) or "site-packages" in (place := Path(places[0]).absolute()).parts:
        return {}
    if not place.is_dir() and place.suffix != ".py":
        return {}
    paths = sorted(place.rglob("*.py")) if place.is_dir() else [place]
    names = (".".join(path.relative_to(place.parent).with_suffix("").parts) for path in paths)
    return {name.removesuffix(".__init__"): path for name, path in zip(names, paths, strict=True)}


def _imported_by(path: Path) -> Iterator[str]:
    with suppress(SyntaxError):  # it would fail where it is imported, if it is
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module


def _pickled(thing: Any) -> tuple[bytes, set[str]]:
    """Return the pickle of `thing`, and the modules of all the functions and classes in it."""
    import cloudpickle

    class Noting(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if inspect.isfunction(part) or inspect.isclass(part):
                modules.add(part.__module__ or "__main__")
            return super().reducer_override(part)

    file, modules = io.BytesIO(), set[str]()
    Noting(file).dump(thing)
    return file.getvalue(), modules


def name_of(thing: Any) -> str:
    """Return MODULE:NAME for a function or a class, or for the class of any other object."""
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}:{named.__qualname__}"


def _sources(thing: Any, modules: Iterable[str]) -> dict[str, _Source]:
    """Return the user's module that `thing` is from, any of theirs among `modules`, and all that those import.

    What a script or a notebook defines is pickled whole, so of that only what it has imported counts.
    """
    function = getattr(thing, "func", thing)  # a partial has one
    own = inspect.getmodule(function) or inspect.getmodule(type(function))
    left, seen, found = [*modules, own.__name__ if own else "__main__"], {"__main__"}, dict[str, Path]()
    if own and own.__name__ == "__main__":
        left += [module.__name__ for module in map(inspect.getmodule, list(vars(own).values())) if module]
        left += function.__code__.co_names if inspect.isfunction(function) else ()
    elif own and str(getattr(own, "__file__", "")).endswith(".py"):
        found[own.__name__] = Path(str(own.__file__)).absolute()  # even an installed one
    while left:
        if (name := left.pop().partition(".")[0]) not in seen:
            seen.add(name)
            found |= (files := _own_files(name))
            left += [each for path in files.values() for each in _imported_by(path)]
    return {name: _Source.of(name, path) for name, path in found.items()}


def _forget_changed(sources: dict[str, _Source]) -> None:
    """Make the next import take these `sources`, in a process that may have taken earlier ones."""
    if all(_imported.get(name) == source for name, source in sources.items()):
        return
    for name, source in sources.items():
        if name in _imported:
            sys.modules.pop(name, None)
        with suppress(OSError):  # compiled code counts as fresh after an edit in the same second
            Path(cache_from_source(source.path)).unlink()
        if source.root not in sys.path:
            sys.path.insert(0, source.root)
    _imported.update(sources)
    importlib.invalidate_caches()


def _import(text: str) -> Any:
    _forget_changed(
        {name: _Source.of(name, path) for name, each in _imported.items() if (path := Path(each.path)).is_file()}
    )
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    importlib.invalidate_caches()
    try:
        return resolve_name(text)
    except Exception as error:  # whatever the user's module raises
        remedy = "Give MODULE:NAME, of a module that is installed or lies in the current folder."
        raise InputError(f"Cannot import {text}: {type(error).__name__}: {error}. {remedy}") from error


@dataclass(frozen=True)
class Code:
    """A function, a class or any other object of the user's. Its `key` stands for it and for the user's modules."""

    name: str = field(compare=False)
    key: str
    pickled: bytes = field(compare=False, repr=False)
    sources: dict[str, _Source] = field(compare=False, repr=False)

    @classmethod
    def named(cls, given: Any) -> "Code":
        """Take in what the user names: an object, or MODULE:NAME, which is imported."""
        thing = _import(given) if isinstance(given, str) else given
        name = given if isinstance(given, str) else name_of(thing)
        try:
            pickled, modules = _pickled(thing)
        except Exception as error:  # it holds something that cannot be copied
            raise InputError(f"{name} cannot be sent to the workers: {error}. Make that object inside it.") from error
        sources = _sources(thing, {*modules, name.partition(":")[0]})
        key = digest(hashlib.sha256(pickled).hexdigest(), {module: each.content for module, each in sources.items()})
        for module, source in sources.items():
            _imported.setdefault(module, source)
        if all(_imported[module] == source for module, source in sources.items()):
            _loaded[key] = thing
        return _named.setdefault(key, cls(name, key, pickled, sources))

    @classmethod
    def stored(cls, text: str) -> "Code":
        """Return the code whose `text` was stored, if the user has named it again."""
        name, _, key = text.rpartition("@")
        if key in _named:
            return _named[key]
        if any(each.name == name for each in _named.values()):
            raise InputError(f"{name} has changed since this system was trained with it. Run the experiment again.")
        raise InputError(
            f"This system needs the code {(name or text)[:100]!r}, and runs none unasked. If you trust that, name it "
            "again: bbfdask --code MODULE:NAME COMMAND ..., or bbfdask.use_code in Python."
        )

    @property
    def text(self) -> str:
        return f"{self.name}@{self.key}"

    def load(self) -> Any:
        """Return the object, in any process."""
        if self.key not in _loaded:
            _forget_changed(self.sources)
            try:
                _loaded[self.key] = pickle.loads(self.pickled)
            except ImportError as error:
                remedy = "Install it there too, or keep it on a file system that they share."
                raise InputError(f"A worker cannot import what {self.name} needs: {error}. {remedy}") from error
        return _loaded[self.key]


_of_classes: dict[type, Code] = {}


def take_classes_anew() -> None:
    """Make `code_of` look at each class again. A notebook may have changed a value or a function that it uses."""
    _of_classes.clear()


def code_of(kind: type) -> Code | None:
    """Return the code of a class of the user's, or None for one of this package."""
    if kind.__module__.partition(".")[0] == __package__:
        return None
    if kind not in _of_classes:
        _of_classes[kind] = Code.named(kind)
    return _of_classes[kind]
