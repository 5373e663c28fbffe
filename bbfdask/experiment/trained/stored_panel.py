"""What a workspace keeps under one name: a trained system with its versions for each bandwidth, or a fusion of such."""

from collections.abc import Sequence
from dataclasses import dataclass

from bbfdask.engine.applying import require_audio
from bbfdask.engine.panel import Panel, for_band
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.experiment.records import keep_calibration, keep_system, read_calibration, trained_systems
from bbfdask.experiment.trained.portable import Portable
from bbfdask.experiment.trained.stored_system import StoredSystem
from bbfdask.store.records import FusionRecord, TrainedSystems
from bbfdask.store.workspace import FORMAT, Workspace


@dataclass(frozen=True)
class StoredPanel:
    """One system alone, or the `members` of a `fusion`. All of them take audio."""

    name: str
    members: Sequence[StoredSystem]
    fusion: Calibrated | None
    may_index: bool  # not in a workspace that an earlier release can change, which would leave an index stale

    @classmethod
    def open(cls, workspace: Workspace, system: str | None) -> "StoredPanel":
        """Return the trained system or the fusion `system`; by default, the last run's first."""
        name, records = trained_systems(workspace, system)
        names, fusion = [name], None
        if isinstance(record := records[name], FusionRecord):
            names, fusion = record.members, read_calibration(workspace, record.calibration)
        members = [StoredSystem(workspace, each, records[each]) for each in names]
        for member in members:
            require_audio(member.scorer.source)
        return cls(name, members, fusion, may_index=workspace.format == FORMAT)

    @property
    def tells_bands_apart(self) -> bool:
        return any(len(member.versions) > 1 for member in self.members)

    def for_band(self, *, narrowband: bool) -> list[StoredSystem]:
        """Return each member's version for a pair of which either side is `narrowband`, or neither is."""
        return [for_band(member.versions, narrowband=narrowband) for member in self.members]

    def panel(self, *, narrowband: bool) -> Panel:
        return Panel([member.trained for member in self.for_band(narrowband=narrowband)], self.fusion)

    def portable(self) -> Portable:
        members = [[each.trained for each in member.versions] for member in self.members]
        heard = frozenset(each for member in self.members for each in member.background)
        return Portable(self.name, members, self.fusion, heard)


def keep_portable(workspace: Workspace, portable: Portable) -> TrainedSystems:
    """Store a copy of all that `portable` needs, and return its records, with the one of its own name first."""
    records: TrainedSystems = {}
    if portable.fusion:
        calibration = keep_calibration(workspace, portable.fusion)
        records[portable.name] = FusionRecord(members=portable.member_names, calibration=calibration)
    for name, versions in zip(portable.member_names, portable.members, strict=True):
        first, *other = (keep_system(workspace, trained) for trained in versions)
        records[name] = first.model_copy(update={"other_band": other[0] if other else None})
    return records
