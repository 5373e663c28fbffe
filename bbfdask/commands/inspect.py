"""Looking inside models of binary features."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bbfdask.bbf.model import BoostedModel
from bbfdask.corpus.audio.clips import Clip, open_clip
from bbfdask.corpus.audio.sources import Recording
from bbfdask.engine.trained import SpeakerModel, TrainedSystem
from bbfdask.errors import InputError
from bbfdask.experiment.options import checked_channel
from bbfdask.experiment.records import trained_systems
from bbfdask.experiment.trained.stored_system import StoredSystem
from bbfdask.files import File, replacing, write_csv
from bbfdask.frontend.vad import levels, speech_mask
from bbfdask.frontend.waveform import Waveform
from bbfdask.report.views import FeatureMaps, TrialView
from bbfdask.stages.explaining import Explaining
from bbfdask.stages.kinds import front_end
from bbfdask.store.privacy import private_folder
from bbfdask.store.records import SystemRecord
from bbfdask.store.voices import EnrolledSpeakers, inspection_name
from bbfdask.store.workspace import Workspace, explaining_disk_errors

_MOST_MODELS = 200  # that the maps pool
_MOST_SECONDS = 600  # of a test that is explained
_VAD_RANGES, _MOMENT_SECONDS, _N_SHOWN = (15, 20, 30), 0.1, 5


def _explaining(trained: TrainedSystem) -> Explaining:
    if not isinstance(trained.scorer, Explaining):
        raise InputError(f"{trained.name} has no binary features to show. Run a --system that has: bbf, for one.")
    return trained.scorer


def _features(trained: TrainedSystem, models: Sequence[SpeakerModel]) -> list[np.ndarray]:
    return [_explaining(trained).features(model.matrix, trained.fitted) for model in models]


def _maps(stored: StoredSystem, models: Sequence[SpeakerModel] = ()) -> FeatureMaps:
    """Return the maps of `models`, or else of the run's own."""
    hertz = _explaining(stored.trained).spectral.hertz
    models = models or stored.models_of_run(list(stored.run_names.all().values())[:_MOST_MODELS])
    if not models:
        raise InputError(f"No run has made models with {stored.name} here. Name an enrolled speaker.")
    return FeatureMaps.of(_features(stored.trained, models), hertz)


def feature_maps(workspace: Workspace, records: Mapping[str, SystemRecord]) -> dict[str, FeatureMaps]:
    """Return the maps of each of a run's systems that has binary features."""
    systems = (StoredSystem(workspace, name, record) for name, record in records.items())
    return {each.name: _maps(each) for each in systems if isinstance(each.scorer, Explaining)}


def _first_with_features(workspace: Workspace) -> str | None:
    _, records = trained_systems(workspace, None)
    systems = (StoredSystem(workspace, name, each) for name, each in records.items() if isinstance(each, SystemRecord))
    return next((each.name for each in systems if isinstance(each.scorer, Explaining)), None)


def _model(workspace: Workspace, stored: StoredSystem, name: str) -> SpeakerModel:
    """Return the model of the enrolled speaker `name` or, failing one, the run's own of that name."""
    if enrolled := EnrolledSpeakers(workspace.root).snapshot(stored.model_of, [name]):
        return next(iter(enrolled.values()))
    if (key := stored.run_names.key_of(name)) is None:
        example = "".join(f", such as {each!r}" for each in list(stored.run_names.all())[:1])
        raise InputError(f"{name!r} is neither enrolled nor a model of the run{example}.")
    return stored.models_of_run([key])[0]


def _table(trained: TrainedSystem, model: SpeakerModel) -> pd.DataFrame:
    """Return a row for each feature, the heaviest first. `round` is its place in the model."""
    scorer, (rows,) = _explaining(trained), _features(trained, [model])
    spectral, features = scorer.spectral, BoostedModel(rows)
    columns = {"round": np.arange(1, len(rows) + 1)}
    for side, column in (("1", features.k1), ("2", features.k2)):
        n_later, band = np.divmod(column % spectral.width, len(spectral.hertz))
        columns[f"hertz{side}"] = spectral.hertz[band].round(1)
        columns[f"ms{side}"] = n_later * spectral.context_step * spectral.shift_ms
    sounds = np.array(scorer.sounds(trained.fitted))[features.k1 // spectral.width]
    table = pd.DataFrame(
        columns | {"threshold": features.thresholds.astype(float), "weight": features.weights, "sound": sounds}
    )
    return table.sort_values("weight", key=np.abs, ascending=False, kind="stable")


def _view(trained: TrainedSystem, model: SpeakerModel, clip: Clip) -> TrialView:
    scorer = _explaining(trained)
    spectral, frames = scorer.spectral, trained.rows(front_end(scorer.source), clip)
    waveform = Waveform(spectral.rate, partial(clip.read, spectral.rate))
    speech, framing = spectral.speech(waveform), spectral.framing(waveform)
    evidence = np.full((len(speech), len(spectral.hertz)), np.nan)
    evidence[speech] = scorer.evidence(model.matrix, frames, trained.fitted)
    masks = {f"{db:g} dB": speech_mask(waveform, *framing, db) for db in sorted({*_VAD_RANGES, spectral.vad_db})}
    masks["Detector"] = speech_mask(waveform, *framing, spectral.vad_db, neural=True)
    used = "Detector" if spectral.vad == "neural" else f"{spectral.vad_db:g} dB"
    times = spectral.times(waveform, np.arange(len(speech)))
    return TrialView(times, spectral.hertz, evidence, levels(waveform, *framing), masks, used)


def _strongest(places: np.ndarray, amounts: np.ndarray, unit: str) -> list[dict[str, float]]:
    sums = pd.Series(amounts).groupby(places).sum()
    return [{unit: place, "evidence": sums[place]} for place in sums.abs().nlargest(_N_SHOWN).index]


def inspect(
    folder: File,
    name: str | None = None,
    audio: Recording | None = None,
    *,
    system: str | None = None,
    out: File | None = None,
    beside: File | None = None,
    channel: str | None = None,
) -> dict[str, Any]:
    """Draw the binary features of a run's speaker models, or of one, and what made its score for a recording.

    Parameters
    ----------
    folder : path
        The run's workspace.
    name : str, optional
        An enrolled speaker, or one of the run's own models.
    audio : path or (samples, rate), optional
        A recording to score against `name`.
    system : str, optional
        A trained system of binary features; by default, the first such of the last run.
    out : path, optional
        Where the files go; by default, under `folder`/inspect.
    beside : path, optional
        Another workspace, whose map of features is drawn beside this one's.
    channel : str, optional
        A, B or mix, if `audio` has two channels.

    Returns
    -------
    dict
        The `files` that were written. With a name, also the model's `features`; with audio, also the `score`, and the
        `bands` and `moments` that added most to it.

    Examples
    --------
    >>> bbfdask.inspect("work", "ann", "call.wav", system="bbf")["bands"]  # doctest: +SKIP
    """
    from bbfdask.report import features as figures  # Matplotlib is slow to import
    from bbfdask.report.figures import save

    workspace = Workspace.open(Path(folder))
    stored = StoredSystem.open(workspace, system or _first_with_features(workspace))
    trained = stored.trained
    _explaining(trained)
    if audio and not name:
        raise InputError("A trial needs the name of a model as well as audio.")
    if channel and not audio:
        raise InputError("--channel chooses a side of the audio. Give a name and a recording, or leave it out.")
    models = [_model(workspace, stored, name)] if name else []
    maps, found = _maps(stored, models), dict[str, Any](system=trained.name)
    drawn = {"pairs": figures.pairs(maps), "weights": figures.weights(maps), "thresholds": figures.thresholds(maps)}
    if beside:
        other = _maps(StoredSystem.open(Workspace.open(Path(beside)), trained.name))
        drawn["pairs-beside"] = figures.pairs_beside({str(folder): maps, str(beside): other})
    if audio:
        clip = open_clip(audio, checked_channel(channel or stored.channel))
        if clip.seconds > _MOST_SECONDS:
            raise InputError(f"{clip.source} is over the {_MOST_SECONDS} s that can be drawn. Cut out a part.")
        score = float(trained.answer(trained.set_of(models), clip).scores[0])
        view = _view(trained, models[0], clip)
        drawn |= {"vad": figures.vad(view), "trial": figures.trial(view)}
        moments = (view.times // _MOMENT_SECONDS * _MOMENT_SECONDS).round(3)
        found |= {
            "score": score,
            "evidence": float(np.nansum(view.evidence)),
            "bands": _strongest(view.hertz.round(), np.nansum(view.evidence, axis=0), "hertz"),
            "moments": _strongest(moments, np.nansum(view.evidence, axis=1), "seconds"),
        }
    with explaining_disk_errors(Path(out or workspace.root)):
        target = Path(out) if out else private_folder(workspace.root, "inspect") / trained.name
        if name and not out:
            target /= inspection_name(name)
        private = bool(name and out)  # outside the workspace, no folder guards a speaker's files
        files = [path for kind, figure in drawn.items() for path in save(figure, target / kind, private=private)]
        files.append(target / "pairs.npz")
        with replacing(files[-1], private=private) as scratch, scratch.open("wb") as file:
            np.savez(file, hertz=maps.hertz, counts=maps.counts, weights=maps.weights)
        if models:
            files.append(target / "features.csv")
            write_csv(files[-1], table := _table(trained, models[0]), private=private)
            found["features"] = table.to_dict("records")
    return found | {"files": [str(path) for path in files]}
