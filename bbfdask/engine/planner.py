"""Working out what a stage still lacks, and having it computed."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bbfdask.cluster.runner import Runner
from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine import iterating, split, tasks
from bbfdask.errors import InputError
from bbfdask.experiment.options import Options
from bbfdask.files import reading
from bbfdask.keys import digest
from bbfdask.stages.describing import Describe, DescribeEnrolment
from bbfdask.stages.kinds import (
    Checkpointed,
    Derived,
    Fit,
    FromAudio,
    Imported,
    PerModel,
    PerUtterance,
    Refined,
    Resource,
    Scorer,
    Stage,
    Stepwise,
    Supplied,
    Utterance,
)
from bbfdask.store.groups import intact_groups, read_shape, write_group
from bbfdask.store.packs import Item, find_items, write_pack
from bbfdask.store.workspace import Workspace

T = TypeVar("T")
KINDS: dict[type[Stage], str] = {
    Describe: "descriptions",
    DescribeEnrolment: "descriptions",
    PerUtterance: "features",
    Resource: "fits",
    PerModel: "models",
    Scorer: "scores",
}
_PACK_SECONDS = 600  # of audio in one task


@dataclass(frozen=True)
class Enrollee:
    """A speaker to enrol. `own` are the background speakers who are the same person."""

    name: str
    clips: tuple[Clip, ...]
    own: tuple[int, ...] = ()

    @cached_property
    def ordered(self) -> list[Clip]:
        return [clip for _, clip in sorted({clip.content: clip for clip in self.clips}.items())]

    @cached_property
    def key(self) -> str:
        return digest([clip.content for clip in self.ordered], sorted(self.own))


def batches(things: Sequence[T], sizes: Sequence[float], most: float, n_workers: int) -> list[list[T]]:
    """Neighbouring things in batches of up to `most`, or less if that gives every worker several."""
    most = max(min(most, sum(sizes) / (4 * n_workers)), most / 20)
    made: list[list[T]] = []
    room = 0.0
    for thing, size in zip(things, sizes, strict=True):
        if size > room or not made:
            made.append([])
            room = most
        made[-1].append(thing)
        room -= size
    return made


def clip_packs(clips: Sequence[Clip], runner: Runner) -> Iterator[tuple[int, list[Clip]]]:
    """Numbered batches of clips, each of which is worth a task."""
    return enumerate(batches(clips, [clip.seconds for clip in clips], _PACK_SECONDS, runner.n_workers))


class Engine:
    """Computes stages for one background, which maps each of its utterances to a clip.

    `supplied` has the vectors of each of the user's files, by content.
    """

    def __init__(
        self,
        workspace: Workspace,
        runner: Runner,
        options: Options,
        background: dict[Utterance, Clip],
        supplied: Mapping[str, Mapping[str, np.ndarray]],
    ) -> None:
        self.workspace, self.runner, self._options, self._supplied = workspace, runner, options, supplied
        self._background = dict(sorted(background.items(), key=lambda pair: pair[0][::-1]))  # by speaker
        self._keys: dict[Stage, str] = {}
        self._found: dict[Path, dict[str, Item]] = {}

    def key(self, stage: Stage) -> str:
        if stage not in self._keys:
            fields = {name: self._describe(value) for name, value in stage.keyed_fields().items()}
            learnt_on = stage.select(list(self._background)) if isinstance(stage, Fit) else None
            self._keys[stage] = digest(stage.name, stage.version, fields, learnt_on)
        return self._keys[stage]

    def _describe(self, value: Any) -> Any:
        if isinstance(value, Stepwise):
            return [self.key(value), value.n_steps]
        return self.key(value) if isinstance(value, Stage) else value

    def whole_key(self, stage: Stage) -> str:
        """Unlike `key`, this tells a `Stepwise` model from a longer one."""
        return digest(self._describe(stage))

    def folder(self, stage: Stage) -> Path:
        kind = next(kind for base, kind in KINDS.items() if isinstance(stage, base))
        return self.workspace.folder(kind, stage.name, self.key(stage))

    def stored(self, stage: Stage) -> dict[str, Item]:
        folder = self.folder(stage)
        if folder not in self._found:
            self._found[folder] = find_items(folder)
        return self._found[folder]

    def _compute(self, stage: Stage, function: Any, jobs: Sequence[tuple[object, tuple]]) -> None:
        common = (stage, self.folder(stage), self.fits(stage))
        named: Iterator[tuple[object, tuple]] = ((name, common + args) for name, args in jobs)
        for _, items in self.runner.map(stage.name, function, named, len(jobs)):
            self.stored(stage).update(items)

    def utterances(self, stage: PerUtterance, clips: Sequence[Clip]) -> list[Item]:
        stored = self.stored(stage)
        missing = {clip.content: clip for clip in clips if clip.content not in stored}
        if missing and isinstance(stage, Supplied):
            vectors = {content: self._supplied[stage.path][content][None] for content in missing}
            stored.update(write_pack(self.folder(stage), vectors, stage.dims))
        elif missing and isinstance(stage, Derived):
            sources = dict(zip(missing, self.utterances(stage.source, list(missing.values())), strict=True))
            packs = clip_packs(sorted(missing.values(), key=lambda clip: sources[clip.content]), self.runner)
            self._compute(
                stage, tasks.derive, [(i, ({c.content: sources[c.content] for c in pack},)) for i, pack in packs]
            )
        elif missing:
            assert isinstance(stage, FromAudio)
            self.read([stage], clips)
        return [stored[clip.content] for clip in clips]

    def read(self, stages: Sequence[FromAudio], clips: Sequence[Clip]) -> None:
        """Compute `stages` for the clips that lack them, decoding a clip once for all the stages of one rate."""
        lacking: dict[tuple[FromAudio, ...], list[Clip]] = defaultdict(list)
        stored, rates = {stage: self.stored(stage) for stage in stages}, dict.fromkeys(stage.rate for stage in stages)
        for clip in {clip.content: clip for clip in clips}.values():
            for rate in rates:
                if wanted := tuple(s for s, items in stored.items() if s.rate == rate and clip.content not in items):
                    lacking[wanted].append(clip)
        for wanted, theirs in lacking.items():
            folders = {stage: self.folder(stage) for stage in wanted}
            fits = {fit: path for stage in wanted for fit, path in self.fits(stage).items()}
            packs = list(clip_packs(sorted(theirs, key=lambda clip: (str(clip.source), clip.start)), self.runner))
            jobs = ((i, (folders, fits, pack)) for i, pack in packs)
            for _, made in self.runner.map(wanted[0].name, tasks.read_clips, jobs, len(packs)):
                for stage, items in zip(wanted, made, strict=True):
                    stored[stage].update(items)

    def speech(self, stage: PerUtterance, clips: Sequence[Clip]) -> list[Item]:
        """`utterances`, of which none may be empty. The whole ones are known not to be, but a shortened one can."""
        items = self.utterances(stage, clips)
        if silent := [clip for clip, item in zip(clips, items, strict=True) if not item.n_rows]:
            raise InputError(
                f"{silent[0].source} has no speech in the part that is used. Trim its silence, or use more."
            )
        return items

    def fits(self, stage: Stage) -> dict[Resource, Path]:
        """The resources that `stage` reads."""
        return {fit: self.fit(fit) for fit in stage.fits()}

    def fit(self, stage: Resource) -> Path:
        path = self.folder(stage) / "fit.zarr"
        if list(intact_groups(path.parent, path.stem)):
            return path
        if isinstance(stage, Imported):
            with reading(Path(stage.path)):
                data_bytes = Path(stage.path).read_bytes()
            if hashlib.sha256(data_bytes).hexdigest() != stage.content:
                raise InputError(f"{stage.path} changed during the run; run again.")
            write_group(path, stage.parse(data_bytes))
        else:
            assert isinstance(stage, Fit)
            chosen = stage.select(list(self._background))
            data = tasks.StoredBackground(chosen, self.utterances(stage.source, [self._background[u] for u in chosen]))
            if isinstance(stage, Checkpointed):
                iterating.iterate(self.runner, stage, path, self.fits(stage), data)
            else:
                list(self.runner.map(stage.name, tasks.fit, [(0, (stage, path, self.fits(stage), data))], 1))
        return path

    def has_model(self, stage: PerModel, key: str) -> bool:
        item = self.stored(stage).get(key)
        return item is not None and not (isinstance(stage, Stepwise) and item.n_rows < stage.n_steps)

    def models(self, stage: PerModel, clients: Sequence[Enrollee]) -> list[Item]:
        if missing := list({c.key: c for c in clients if not self.has_model(stage, c.key)}.values()):
            items = iter(self.speech(stage.source, [clip for client in missing for clip in client.ordered]))
            bases = self.models(stage.base, missing) if isinstance(stage, Refined) else []
            enrolments = [
                tasks.StoredEnrolment(c.key, [next(items) for _ in c.ordered], c.own, base)
                for c, base in zip_longest(missing, bases)
            ]
            if isinstance(stage, Stepwise):
                self._grow(stage, [client.name for client in missing], enrolments)
            else:
                seconds = [sum(clip.seconds for clip in client.clips) for client in missing]
                groups = batches(enrolments, seconds, 4 * _PACK_SECONDS, self.runner.n_workers)
                self._compute(stage, tasks.train, [(i, (group,)) for i, group in enumerate(groups)])
        found = [self.stored(stage)[client.key] for client in clients]
        return [item.head(stage.n_steps) for item in found] if isinstance(stage, Stepwise) else found

    def _grow(self, stage: Stepwise, names: list[str], enrolments: list[tasks.StoredEnrolment]) -> None:
        fits, seconds = self.fits(stage), self._options.checkpoint_seconds
        n_rows = max(sum(item.n_rows for item in enrolment.items) for enrolment in enrolments)
        step = stage.step_seconds(n_rows, lambda fit, name: read_shape(fits[fit], name))
        if n_parts := split.plan(self._options.parallel, len(enrolments), self.runner.n_workers, step):
            grown = split.grow(self.runner, stage, self.folder(stage), fits, enrolments, n_parts, seconds)
            self.stored(stage).update(grown)
        else:
            jobs = [(name, (enrolment, seconds)) for name, enrolment in zip(names, enrolments, strict=True)]
            self._compute(stage, tasks.grow, jobs)
