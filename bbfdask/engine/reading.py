"""Planning the tasks that read audio, so that a clip is decoded once for all the stages that want it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.applying import recognizer_needed, require_audio
from bbfdask.engine.estimates import Estimator
from bbfdask.engine.plan import Plan
from bbfdask.engine.sizing import by_duration, in_file_order
from bbfdask.engine.stored import FitPaths
from bbfdask.engine.tasks import PackOfAudio, read_clips
from bbfdask.stages.kinds import PerUtterance
from bbfdask.store.packs import PackIndex, Places, pack_path


class Lacking(NamedTuple):
    """The `clips` for which no matrix of `stage` is `stored` yet, and the `fits` that it takes to make them.

    `recognized` has the matrices of its recognizer, if it has one.
    """

    stage: PerUtterance
    stored: PackIndex
    fits: FitPaths
    clips: Sequence[Clip]
    recognized: PackIndex | None = None

    def recognitions(self, clips: Sequence[Clip]) -> Places | None:
        """Return where the recognizer's matrices lie, for those of `clips` that need any."""
        if not (self.recognized and (heard := needing_recognition(self.stage, clips))):
            return None
        return self.recognized.places([clip.content for clip in heard])


def needing_recognition(stage: PerUtterance, clips: Sequence[Clip]) -> list[Clip]:
    front = require_audio(stage)
    return [clip for clip in clips if recognizer_needed(front, clip)]


def plan_reading(
    plan: Plan, lacking: Iterable[Lacking], estimator: Estimator, count_workers: Callable[[], int]
) -> None:
    """Add to `plan` the tasks that make what is `lacking`. Each is named after the first stage that it serves."""
    by_folder, clips, folders_of = dict[Path, Lacking](), dict[str, Clip](), defaultdict[str, set[Path]](set)
    for each in lacking:
        for clip in each.clips:
            by_folder[each.stored.folder] = each
            clips[clip.content] = clip
            folders_of[clip.content].add(each.stored.folder)
    if not clips:
        return
    in_order, step_of = in_file_order(clips.values()), cache(plan.step)
    whole_files = all(each.stage.takes_whole_files for each in by_folder.values())
    for part in by_duration(in_order, count_workers(), whole_files=whole_files):
        own, packs = in_order[part], []
        for folder, each in by_folder.items():
            if positions := [i for i, clip in enumerate(own) if folder in folders_of[clip.content]]:
                contents = [own[i].content for i in positions]
                each.stored.add(path := pack_path(folder, contents), contents)
                recognized = each.recognitions([own[i] for i in positions])
                packs.append(PackOfAudio(path, each.stage, each.fits, positions, recognized))
        step_of(packs[0].stage.name).add(
            read_clips,
            packs,
            own,
            reads=[path for pack in packs for path in pack.reads],
            writes=[pack.path for pack in packs],
            cost=estimator.reading([(pack.stage, [own[i] for i in pack.positions]) for pack in packs]),
        )
