"""A trained system apart from any workspace: reading it from a model file, and writing it to one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bbfdask.engine.applying import require_audio
from bbfdask.engine.panel import Panel, for_band
from bbfdask.engine.stored import StoredFits
from bbfdask.engine.trained import Cohort, TrainedSystem
from bbfdask.errors import InputError
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.normalization import Moments
from bbfdask.experiment.records import calibration_of, calibration_record
from bbfdask.keys import digest
from bbfdask.matrices import Matrices
from bbfdask.models import Arrays
from bbfdask.stages.data import Learnt
from bbfdask.stages.kinds import Fitted, Scorer, resources
from bbfdask.stages.system import Context, System
from bbfdask.stages.vectors import Similarity
from bbfdask.store.model_files import ModelFile, ModelFileWriter, ModelRecord, PackedSystem
from bbfdask.store.records import ContextRecord
from bbfdask.systems import SYSTEMS, kind_of, system_class

_NO_FILE = "."  # stands for any path among a packed system's settings. It is a folder, so nothing can be read from it.
_A_MODEL_FILE = "from a model file"


def _short_kind(system: System) -> str:
    return kind if (kind := kind_of(system)) in SYSTEMS else "own"


@dataclass(frozen=True)
class Portable:
    """What --model names. Each of the `members` is a system's versions for the bandwidths that it tells apart.

    Several members have a `fusion`. `heard` are the hashes of the background's audio, which only a workspace knows.
    """

    name: str
    members: Sequence[Sequence[TrainedSystem]]
    fusion: Calibrated | None = None
    heard: frozenset[str] = frozenset()

    @property
    def keys(self) -> list[set[str]]:
        """These are equal for systems that give the same scores, whatever their calibrations."""
        return [{trained.key for trained in versions} for versions in self.members]

    @property
    def member_names(self) -> list[str]:
        """What a workspace calls each member."""
        if not self.fusion:
            return [self.name]
        return [
            f"{self.name}-{number}-{_short_kind(versions[0].system)}" for number, versions in enumerate(self.members, 1)
        ]

    def panel(self, *, narrowband: bool) -> Panel:
        """Return the systems that judge a pair of which either side is `narrowband`, or neither is."""
        return Panel([for_band(versions, narrowband=narrowband) for versions in self.members], self.fusion)


def _models_from_segments(scorer: Scorer, segments: Matrices, fitted: Fitted) -> Matrices | None:
    """Return the cohort's models, for a system whose model of one recording follows from that recording's vector."""
    return scorer.models_of(segments, fitted) if isinstance(scorer, Similarity) and len(segments) else None


def _cohort_arrays(trained: TrainedSystem) -> Arrays:
    """Return the cohort without its speakers' numbers, and without its models if they can be made again."""
    _, segments, models, moments = trained.cohort
    arrays = {"segments": segments.rows, "segment_offsets": segments.offsets}
    remade = _models_from_segments(trained.scorer, segments, trained.fitted)
    if remade is None or not np.array_equal(remade.rows, models.rows):
        arrays |= {"models": models.rows, "model_offsets": models.offsets}
    return arrays | ({"means": moments.mean, "spreads": moments.spread} if moments else {})


def _cohort_of(arrays: Arrays, scorer: Scorer, fitted: Fitted) -> Cohort:
    segments = Matrices(arrays["segments"], arrays["segment_offsets"])
    if "models" in arrays:
        models: Matrices | None = Matrices(arrays["models"], arrays["model_offsets"])
    else:
        models = _models_from_segments(scorer, segments, fitted)
    if models is None:
        raise ValueError("the cohort lacks its models")
    moments = Moments(arrays["means"], arrays["spreads"]) if "means" in arrays else None
    return Cohort(Cohort.strangers(max(len(segments), len(models))), segments, models, moments)


def _packed(trained: TrainedSystem, writer: ModelFileWriter) -> PackedSystem:
    require_audio(trained.scorer.source)
    paths = {key: value for key, value in trained.system if isinstance(value, Path)}
    context = trained.context._replace(
        files={_NO_FILE: digest([trained.context.file(each)[1] for each in paths.values()])}
    )
    return PackedSystem(
        kind=kind_of(trained.system),
        settings=trained.system.resolved(trained.context) | dict.fromkeys(paths, _NO_FILE),
        context=ContextRecord(**context._asdict()),
        wideband=trained.wideband,
        origin=trained.origin,
        fits=[writer.add(trained.fitted[stage]) for stage in resources(trained.scorer)],
        cohort=writer.add(_cohort_arrays(trained)),
        calibration=calibration_record(trained.calibrated, writer.add) if trained.calibrated else None,
    )


def _unpacked(name: str, packed: PackedSystem, file: ModelFile) -> TrainedSystem:
    if packed.kind not in SYSTEMS and "@" not in packed.kind:
        raise InputError(f"{file.path} holds a system {packed.kind[:40]!r}, which this version lacks. Upgrade bbfdask.")
    system, context = system_class(packed.kind)(**packed.settings), Context(**dict(packed.context))
    if system.supplied or any(isinstance(value, Path) and value != Path(_NO_FILE) for _, value in system):
        raise file.damaged("it names another file")
    scorer = system.recipe(context)
    groups = dict(zip(resources(scorer), map(Path, packed.fits), strict=True))
    fitted = StoredFits(groups, lambda group: Learnt(file.group(group.name)))

    def read_cohort() -> Cohort:
        with file.noticing_damage():
            return _cohort_of(file.group(packed.cohort), scorer, fitted)

    return TrainedSystem(
        name=name,
        system=system,
        context=context,
        fitted=fitted,
        read_cohort=read_cohort,
        calibrated=calibration_of(packed.calibration, file.group) if packed.calibration else None,
        wideband=packed.wideband,
        origin=packed.origin or _A_MODEL_FILE,
    )


def read_portable(path: Path) -> Portable:
    """Return the system in the model file at `path`, which is named by the file's stem."""
    file = ModelFile(path)
    with file.noticing_damage():
        members = [[_unpacked(path.stem, packed, file) for packed in versions] for versions in file.record.members]
        fusion = calibration_of(file.record.fusion, file.group) if file.record.fusion else None
        if len(members) != (len(fusion.judge.linear.weights) if fusion else 1):
            raise ValueError("the fusion does not fit its members")
    return Portable(path.stem, members, fusion)


def derived_from_voices(portable: Portable) -> list[str]:
    """Return a line for each part of a system that still derives from people's voices."""
    lines = []
    for trained in (each for versions in portable.members for each in versions):
        which, cohort = f"{kind_of(trained.system)} at {trained.rate} Hz", trained.cohort
        if trained.origin:
            lines.append(f"{which} is pretrained: {trained.origin}.")
        for stage in reversed(resources(trained.scorer)):
            if trained.fitted[stage]:
                lines.append(f"{which}, {stage.name}: {stage.holds}.")
        if n_speakers := max(len(cohort.segments), len(cohort.models)):
            whose = f"each of {n_speakers:,} background speakers"
            if len(cohort.segments.rows) > len(cohort.segments):
                what = f"the frames of one recording of {whose}, from which their words could be made out"
            else:
                what = f"a voiceprint of {whose}"
            lines.append(
                f"{which}, cohort: {what}. It has no names, but someone with a recording could find them there."
            )
    if portable.panel(narrowband=False).calibrated:
        lines.append("The calibration: weights, thresholds and mean spectra, over the development list as a whole.")
    return list(dict.fromkeys(lines))


def write_portable(path: Path, portable: Portable) -> ModelRecord:
    """Write `portable` as a model file, and return the file's record."""
    writer = ModelFileWriter()
    record = ModelRecord(
        members=[[_packed(trained, writer) for trained in versions] for versions in portable.members],
        fusion=calibration_record(portable.fusion, writer.add) if portable.fusion else None,
        derived=derived_from_voices(portable),
    )
    writer.write(path, record)
    return record
