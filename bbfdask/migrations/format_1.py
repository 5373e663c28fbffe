"""From format 1 to format 2. The rules here are those of release 0.1.0, and must never follow today's defaults."""

import math
from pathlib import PurePath
from typing import Any

import numpy as np

from bbfdask.keys import digest

Record = dict[str, Any]


def _auto(settings: Record, rate: int, n_speakers: int, seconds: float) -> Record:
    """What each setting that format 1 stored as null stood for."""
    wideband = rate >= 16000
    return {
        "n_mels": 40 if wideband else 30,
        "n_ceps": 30 if wideband else 20,
        "mean_share": 0.7 if wideband else 1.0,
        "n_fft": round(rate * min(settings.get("window_ms", 16), 16) / 1000),
        "feature_norm_seconds": 3.0 if settings.get("feature_norm") == "warp" else None,
        "augment": 2 if seconds < 20 * 3600 else 0,
        "n_gaussians": 2 ** min(max(int(math.log2(max(seconds, 1) / 15)), 3), 11),
        "n_factors": min(max(10 * round(seconds**0.5 / 7.5), 10), 400),
        "n_eigenvoices": min(n_speakers // 4, 300),
        "n_eigenchannels": min(round(seconds**0.5 / 2), 100),
        "layer_size": 128 if seconds < 50 * 3600 else 512,
    }


def _system(name: str, record: Record) -> Record:
    if "versions" not in record:  # a fusion, or a record of an upgrade that was interrupted
        return record
    stored, context = record["settings"], record["context"]
    auto = _auto(stored, context["rate"], context["n_speakers"], context["seconds"])
    settings = {key: auto.get(key) if value is None else value for key, value in stored.items()}
    if name != "embeddings":
        settings["vad"] = "energy"
    if "augment" in settings:
        settings["conditions"] = "mild"
    if name == "bbf-vector":
        settings["reach"] = settings["n_mels"]
    if name in ("bbf", "bbf-vector"):
        settings["round_bands"] = False
    if name == "ivector":
        settings["selected_gaussians"] = settings["n_gaussians"]
    if name == "onnx":  # whatever the file's family
        settings |= {"model_window": "hamming", "model_scale": "16-bit", "model_norm": "mean", "length_tolerance": 0}
    kept = {key: value for key, value in record.items() if key != "versions"}
    added = {"kind": name, "origin": "from an ONNX file" if name == "onnx" else None}
    return kept | added | {"settings": settings, "enrolment_key": digest(record["models_folder"], stored)}


def _calibration(record: Record) -> Record | None:
    """Format 1 had only weights and an offset."""
    if not isinstance(stored := record["calibration"], list):
        return stored
    lacking = dict.fromkeys(("conditional", "false_alarms", "of_ratios"))
    return {"linear": stored, "checks_decoy": "members" not in record, **lacking}


def _cohort(record: Record) -> Record:
    """Format 1 kept the cohort's models among the others, and all their scores against its segments."""
    cohort = dict(record["cohort"])
    if (within := cohort.pop("within", None)) is None:
        return cohort
    others = [row[:own] + row[own + 1 :] for own, row in enumerate(within)]
    means, spreads = [float(np.mean(row)) for row in others], [float(np.std(row)) for row in others]
    spreads = [spread if spread > 1e-12 else 1.0 for spread in spreads]
    return cohort | {"models_folder": record["models_folder"], "means": means, "spreads": spreads}


def _systems(records: Record) -> Record:
    upgraded = {}
    for name, record in records.items():
        upgraded[name] = _system(name, record) | {"calibration": _calibration(record)}
        if "cohort" in record:
            upgraded[name]["cohort"] = _cohort(record)
    return upgraded


def _run(record: Record) -> Record:
    """Format 1 did not say which groups a run would write, so only a finished run keeps its counts."""
    systems = record.get("systems", {})
    if all("folder" not in plan["models"] for plan in systems.values()):
        return record
    counts = {
        name: {
            "models": {plan["models"]["folder"]: len(plan["models"]["keys"])},
            "scores": {plan["scores"]["folder"]: plan["scores"]["total"]},
        }
        for name, plan in systems.items()
    }
    return record | {"systems": counts if record["state"] == "finished" else {}}


def _lists(owners: Record) -> Record:
    """Format 1 knew a list by its full path alone, so a workspace that was moved lost the lists that it had made."""
    places = {name: PurePath(owner["path"]) for name, owner in owners.items()}
    made = {name: f"protocol/{path.name}" for name, path in places.items() if path.parent.name == "protocol"}
    return {name: {"from_workspace": made[name]} | owner if name in made else owner for name, owner in owners.items()}


CHANGES = {"systems": _systems, "run": _run, "lists": _lists}
RETIRED_FILES = ["audio.json"]  # a cache of facts about files, which lack their bandwidth
