"""Recordings that are no corpus: any files and folders, with no speakers and no lists. Bad ones are only noted."""

from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.audio.probe import Probe
from bbfdask.corpus.audio.sources import AudioError, Recording, Source, as_source, from_samples, is_samples
from bbfdask.corpus.formats.parts.folder import audio_files, is_plain_name, walk
from bbfdask.errors import InputError, listing
from bbfdask.experiment.hearing import Hearing
from bbfdask.experiment.survey import probe_all


class Heard(NamedTuple):
    """One recording's `name`, which is its path as the user would write it, and a clip of each of its sides."""

    name: str
    sides: list[Clip]


def _under(path: Path, skipped: list[str]) -> Iterator[tuple[str, Source]]:
    if path.is_dir():
        yield from ((str(path / each), (path / each).resolve()) for each in audio_files(path, walk(path, skipped)))
    elif not is_plain_name(str(path)):
        skipped.append(f"{str(path)!a} has a name that is not plain UTF-8 text")
    elif not isinstance(source := as_source(path), Path):
        yield str(source), source
    elif path.exists():
        yield str(path), path.resolve()
    else:
        raise InputError(f"{path} does not exist. Give audio files, or folders that hold them.")


def _sides(probe: Probe, channel: str | None) -> list[str | None]:
    """Return the channels to hear apart. Those that carry the same sound in step are better mixed."""
    if channel and len(probe.hashes) > 1:
        return [channel]
    distinct = [number for number, name in enumerate(probe.hashes) if name and name not in probe.hashes[:number]]
    if len(distinct) < 2 or (len(probe.mix) > 1 and not probe.two_party):
        return [None]
    return [chr(ord("A") + number) for number in distinct]


class Archive:
    """The recordings that `paths` name, each once. `skipped` has a line about each that cannot be used."""

    def __init__(self, paths: Recording | Sequence[Recording]) -> None:
        given: Any = [paths] if isinstance(paths, str | PathLike) or is_samples(paths) else paths
        self.skipped, self._names = list[str](), dict[Source, str]()
        for number, each in enumerate(given, 1):
            try:
                if is_samples(each):
                    self._names[from_samples(f"recording {number}", *each)] = f"recording {number}"
                else:
                    for name, source in _under(Path(each), self.skipped):
                        self._names.setdefault(source, name)
            except AudioError as error:
                self.skipped.append(f"{f'recording {number}' if is_samples(each) else each} {error}")
        if not self._names and not self.skipped:
            raise InputError(f"There is no audio in {', '.join(map(str, given)) or 'an empty list'}.")

    @property
    def has_only_files(self) -> bool:
        return all(isinstance(source, Path) for source in self._names)

    def survey(self, hearing: Hearing, channel: str | None, *, each_channel: bool) -> list[Heard]:
        """Check each file, unless it is unchanged since the workspace last did. Return the usable ones."""
        found = probe_all(hearing.workspace, hearing.executor, list(self._names))
        heard = []
        for source, name in self._names.items():
            try:
                if isinstance(facts := found[source], str):
                    raise AudioError(facts)
                only = channel if len(facts.probe.hashes) > 1 else None
                sides = _sides(facts.probe, channel) if each_channel else [only]
                heard.append(Heard(name, [Clip.cut(source, *facts, channel=side) for side in sides]))
            except AudioError as error:
                self.skipped.append(f"{name} {error}")
        return heard

    def without_faulty_sides(self, recordings: Sequence[Heard], fault_of: Callable[[Clip], str | None]) -> list[Heard]:
        """Return `recordings` without the sides that a system finds a fault with."""
        kept = []
        for name, sides in recordings:
            faults = [fault_of(side) for side in sides]
            self.skipped += filter(None, faults)
            if not all(faults):
                kept.append(Heard(name, [side for side, fault in zip(sides, faults, strict=True) if not fault]))
        return kept

    def require_any(self, n_usable: int) -> None:
        """Raise `InputError` if nothing is usable, since an empty result would pass for a finding."""
        if not n_usable:
            lines = sorted(set(self.skipped))
            raise InputError(f"None of the recordings can be used:{listing(lines, len(lines))}")
