"""Enrolling, verifying and identifying speakers with the systems that a run has trained."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from bbfdask.corpus.phones import label_file
from bbfdask.errors import InputError
from bbfdask.evaluation.calibration import Calibration
from bbfdask.evaluation.costs import operating_point
from bbfdask.files import File, paths
from bbfdask.pipeline.config import build
from bbfdask.pipeline.records import trained_systems
from bbfdask.pipeline.settings import Options
from bbfdask.pipeline.trained import Trained, open_clip
from bbfdask.store.voices import Voices
from bbfdask.store.workspace import Workspace, explaining_disk_errors

DEFAULT_COST = "0.5:1:1"
_NO_CALIBRATION = (
    "This system has no calibration, so there is no decision: a raw score has no threshold of its own. "
    "Run the experiment again with --dev-trials, or on a corpus of 20 or more speakers without lists."
)


class Speakers:
    """The speakers of the workspace `folder`, as `system` hears them: by default, the last run's first system.

    `channel` (A, B or mix) says which side of a two-channel recording to use; by default, the run's.
    """

    def __init__(self, folder: File, system: str | None = None, *, channel: str | None = None) -> None:
        workspace = Workspace.open(Path(folder))
        self._voices = Voices(workspace.root)
        self.system, records = trained_systems(workspace, system)
        record = records[self.system]
        self._workspace, self._records = (
            workspace,
            {name: records[name] for name in record.get("members", [self.system])},
        )
        self._channel = build(Options, {"channel": channel or next(iter(self._records.values()))["channel"]}).channel
        self._calibration = Calibration(*record["calibration"]) if record["calibration"] else None

    @cached_property
    def _members(self) -> list[Trained]:
        # Not before it is needed: speakers can be listed and removed even if a system no longer loads.
        return [Trained(self._workspace, name, record) for name, record in self._records.items()]

    def names(self) -> list[str]:
        """The enrolled speakers."""
        return [voice.name for voice in self._voices.all()]

    def enroll(self, name: str, audio: File | Sequence[File], *, replace: bool = False) -> dict[str, Any]:
        """Make a model of `name`, and keep a copy of the recordings so that later systems can make theirs."""
        if not name.strip() or not name.isprintable() or name == "unknown":
            raise InputError(f"{name!r} cannot be a speaker's name. Use printable text other than 'unknown'.")
        if not replace:
            self._voices.refuse_existing(name)
        clips = [open_clip(path, self._channel) for path in paths(audio)]
        members = self._members
        with threadpool_limits(1):  # as on a worker, so that sums round alike
            models = [member.train(clips) for member in members]
        with explaining_disk_errors(self._workspace.root):
            voice = self._voices.add(name, paths(audio), list(map(label_file, clips)), self._channel, replace=replace)
            for member, model in zip(self._members, models, strict=True):
                member.keep(voice, model)
        return {
            "name": name,
            "system": self.system,
            "recordings": len(clips),
            "seconds": round(sum(c.seconds for c in clips), 2),
        }

    def remove(self, name: str) -> None:
        """Delete an enrolled speaker's recordings and models."""
        self._voices.remove(name)

    def _score(self, names: Sequence[str], enrolled: bool, audio: File) -> tuple[np.ndarray, np.ndarray | None]:
        clip, columns = open_clip(Path(audio), self._channel), []
        for member in self._members:
            member.accept_test(clip)
            voices = filter(None, map(self._voices.get, names))
            with threadpool_limits(1):
                models = [member.model_of(voice) for voice in voices] if enrolled else member.models_of_run(names)
                columns.append(member.score(models, clip))
        if self._calibration is None:
            return columns[0], None
        llr = self._calibration.apply(np.column_stack(columns))
        return columns[0] if len(columns) == 1 else llr, llr

    def _answer(self, enrolled: bool, cost: str) -> dict[str, Any]:
        return {
            "system": self.system,
            "models": "enrolled" if enrolled else "run",
            "cost": operating_point(cost)._asdict(),
            "note": None if self._calibration else _NO_CALIBRATION,
        }

    def verify(self, name: str, audio: File, *, cost: str = DEFAULT_COST) -> dict[str, Any]:
        """Is `audio` the enrolled speaker `name` or, failing one, the run's model of that name?

        Returns the `score` and, if the system is calibrated, the `llr` and the Bayes `decision` at `cost`.
        """
        enrolled, threshold = self._voices.get(name) is not None, operating_point(cost).threshold
        if not enrolled and name not in self._members[0].run_models:
            raise InputError(f"{name!r} is not enrolled. Use `bbfdask enroll` first; `bbfdask speakers` lists who is.")
        scores, llr = self._score([name], enrolled, audio)
        answer = {"name": name, "score": float(scores[0]), "llr": None, "threshold": None, "decision": None}
        if llr is not None:
            answer |= {
                "llr": float(llr[0]),
                "threshold": threshold,
                "decision": "accept" if llr[0] >= threshold else "reject",
            }
        return answer | self._answer(enrolled, cost)

    def identify(self, audio: File, *, cost: str = DEFAULT_COST, top: int = 5) -> dict[str, Any]:
        """Who is `audio`, among the enrolled speakers or, if there are none, the run's models?

        The prior in `cost` is that of being any of them, shared evenly. The `identity` is the best one if naming them
        costs less than answering "unknown"; a wrong name costs as much as a false alarm.
        """
        enrolled, point = self.names(), operating_point(cost)
        names = enrolled or self._members[0].run_models
        scores, llr = self._score(names, bool(enrolled), audio)
        order = np.argsort(-(scores if llr is None else llr), kind="stable")
        candidates = [
            {"name": names[i], "score": float(scores[i]), "llr": None if llr is None else float(llr[i])}
            for i in order[:top]
        ]
        answer: dict[str, Any] = {"identity": None, "posterior": None, "candidates": candidates, "gallery": len(names)}
        if llr is not None:
            odds = np.append(llr + math.log(point.p_target / len(names)), math.log(1 - point.p_target))
            posterior = softmax(odds)
            named = point.c_fa * (1 - posterior[order[0]]) <= point.c_miss * (1 - posterior[-1])
            answer |= {
                "identity": names[order[0]] if named else "unknown",
                "posterior": float(posterior[order[0] if named else -1]),
            }
        return answer | self._answer(bool(enrolled), cost)
