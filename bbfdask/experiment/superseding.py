"""Moving aside the results that a run makes stale, so that none stands beside its own and none is lost.

The record `results` says what the files were made from: a key for each list, for each system's scores on a list, and
for the report.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.fusing import Fused
from bbfdask.experiment.pretrained import Pretrained
from bbfdask.experiment.records import FUSION
from bbfdask.experiment.saved_lists import rows_hash
from bbfdask.experiment.trial_lists import TrackLists
from bbfdask.experiment.variants import label_of
from bbfdask.keys import digest
from bbfdask.stages.system import System
from bbfdask.store.records import RESULTS, SYSTEMS, FusionRecord
from bbfdask.store.workspace import REPORT_FILES, Workspace
from bbfdask.systems import kind_of
from bbfdask.version import build_id

_REPORT = "/report"  # no list can have this name
_SHAPE_SCORES = {
    "seed",
    "enroll_seconds",
    "test_seconds",
    "calibration_prior",
    "calibration_conditions",
    "several_voices",
}


def _labels_hash(label: np.ndarray | None) -> str | None:
    return None if label is None else digest(np.packbits(label).tobytes().hex())


def _lists_key(lists: TrackLists) -> str:
    """Of all that any system's scores on these lists depend on: the lists, their audio and the run's settings."""
    shared, key = lists.track.shared, lists.track.key
    rows = pd.DataFrame({"name": shared.used, "content": [clip.content for clip in shared.used_clips]})
    return digest(
        {name: [each.fingerprint(), _labels_hash(each.label)] for name, each in lists.whole.items()},
        lists.dev_name,
        key and [key.fingerprint(), _labels_hash(key.label)],
        rows_hash(rows.assign(speaker=shared.speakers_of(shared.used).array)),
        rows_hash(shared.enrolment),
        sorted(shared.background),
        shared.rate,
        shared.options.model_dump(include=_SHAPE_SCORES),
    )


def _system_key(system: System, experiment: Experiment) -> str:
    """Of its settings, with the content of each file that they name in place of its path."""
    files = experiment.context.files
    settings = system.resolved(experiment.context) | {k: files[str(v)] for k, v in system if isinstance(v, Path)}
    phones = experiment.context.phones if system.reads_phones else ""
    transcripts = experiment.context.transcripts if system.reads_transcripts else ""
    heard = experiment.rate, experiment.options.model_dump(include=_SHAPE_SCORES)
    kind = "" if isinstance(system, Pretrained) else kind_of(system)
    return digest(kind, settings, phones + transcripts, heard, sorted(experiment.problems), build_id())


def _keys(tracks: Sequence[TrackLists], fused: Sequence[Fused]) -> dict[str, str]:
    keys: dict[str, str] = {}
    for lists in tracks:
        track, common = lists.track, _lists_key(lists)
        systems = {name: _system_key(system, track.experiments[name]) for name, system in track.systems.items()}
        for each in fused:
            if each.members[0] in systems:
                systems[each.name] = digest([systems[name] for name in each.members])
        for name in lists.whole:
            keys |= {name: common} | {f"{name}/{system}": key for system, key in systems.items()}
    return keys


def supersede(
    workspace: Workspace, tracks: Sequence[TrackLists], fused: Sequence[Fused], report_settings: Mapping[str, object]
) -> dict[str, list[str]]:
    """Move aside all results that this run will not give again, except other systems' scores that still hold.

    Returns the names of those systems, for each list. `report_settings` are what else the metrics depend on.
    """
    before, now = workspace.recall(RESULTS) or {}, _keys(tracks, fused)
    now[_REPORT] = digest(now, report_settings)
    in_run = {name for lists in tracks for name in lists.track.systems}
    fusion = (workspace.recall(SYSTEMS) or {}).get(FUSION)
    fusion_holds = isinstance(fusion, FusionRecord) and in_run.isdisjoint(fusion.members)
    stale, earlier = [], dict[str, list[str]]()
    for folder in sorted(workspace.root.glob("scores/*")):
        if folder.name not in now or before.get(folder.name) != now[folder.name]:
            stale.append(folder)
            continue
        for entry in [entry for entry in before if entry.rpartition("/")[0] == folder.name]:
            system = entry.rpartition("/")[2]
            files = [folder / f"{system}.txt", folder / f"{system}.llr.txt"]
            holds = fusion_holds if label_of(system) == FUSION else label_of(system) not in in_run
            if entry not in now and holds and files[0].exists():
                now[entry] = before[entry]
                earlier.setdefault(folder.name, []).append(system)
            elif now.get(entry) != before[entry]:
                stale += files
    if stale or before.get(_REPORT) != now[_REPORT]:
        workspace.supersede([*stale, *(workspace.root / name for name in REPORT_FILES)])
    workspace.record(RESULTS, now)
    return earlier
