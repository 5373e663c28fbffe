"""Reading trial lists, keys and score files in Kaldi, VoxCeleb, NIST and BOSARIS form."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from bbfdask.corpus.streams import open_bytes
from bbfdask.corpus.tables import NUMBER, Table
from bbfdask.corpus.trials import Trials, used
from bbfdask.errors import InputError

MAX_TRIALS = 200_000_000
_LABELS = dict.fromkeys(["target", "tgt", "tar", "true", "genuine", "1", "+1", "1.0"], True) | dict.fromkeys(
    ["nontarget", "non-target", "non_target", "non", "imp", "impostor", "imposter", "false", "0", "-1", "0.0"], False
)
_SPELLINGS = {
    "model": "model model_id modelid enroll enrol enrollment enrolment enroll_id speaker",
    "test": "test test_id segment segment_id segmentid seg utterance utt probe",
    "side": "side channel",
    "label": "label key target targettype target_type trial_type type truth is_target",
    "score": "score llr",
}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def _kind(values: tuple[str, ...]) -> str:
    """What a column's values look like. A few mistyped labels or scores are let through, to be reported by line."""
    values = tuple(value.lower() for value in values)
    patterns = {
        "bit": r"[-+]?[01](\.0)?", "word": "|".join(word for word in _LABELS if word[0].isalpha()),
        "sex": "[mf]", "side": "[ab]",
        "flag": "[yn]", "integer": "[-+]?[0-9]+", "number": NUMBER,
        "fraction": r"[-+]?[0-9]*[.,][0-9]+(e[-+]?[0-9]+)?",
    }  # fmt: skip
    for kind, pattern in patterns.items():
        share = sum(re.fullmatch(pattern, value) is not None for value in values) / len(values)
        if share == 1 or (share > 0.5 and kind in ("word", "fraction")):
            return "number" if kind == "fraction" else kind
    return "id"


def _roles(table: Table, scores: bool) -> list[str]:
    """What each column holds."""
    kinds = [_kind(column) for column in zip(*table.sample, strict=True)]
    if table.header:
        roles = [
            "flag" if kind == "flag" and name not in _SPELLINGS else name
            for name, kind in zip(table.header, kinds, strict=False)
        ]
        roles += table.header[len(roles) :]
        if ({"model", "test"} <= set(roles) or (scores and "label" in roles)) and (not scores or "score" in roles):
            return roles
    if table.header and table.width < 5:  # wider ones are NIST's, and known by their order
        wanted = "model, test and score" if scores else "model and test"
        raise InputError(f"{table.path}: the header needs columns named {wanted}; it has {', '.join(table.header)}.")
    labelled = [kind in ("bit", "word") for kind in kinds]
    numeric = [kind in ("bit", "integer", "number") for kind in kinds]
    if scores:
        # Whole numbers may be ids, so a column with fractions has the better claim to be the score.
        first, last = (2 * (kinds[i] == "number") + numeric[i] for i in (0, -1))
        forms = {
            "label score": table.width == 2 and labelled[0],
            "score label": table.width == 2 and not labelled[0] and labelled[1],
            "model test score": table.width == 3 and last >= first,
            "score model test": table.width == 3 and first >= last and first > 0,
            "model test score label": table.width == 4 and labelled[3] and numeric[2],
            "model test label score": table.width == 4 and labelled[2] and numeric[3],
            "model test side score": table.width == 4 and kinds[2] == "side",
            "- - - model test side - score": table.width == 8 and kinds[5] == "side",
            "- - - - model test side - score": table.width == 9 and kinds[6] == "side",
        }
    else:
        nist = table.width > 2 and kinds[1] == "sex"
        sided = table.width > 2 and kinds[2] == "side" and not nist
        forms = {
            "model test": table.width == 2,
            "model - test": table.width == 3 and nist and not labelled[2],
            "model - test side": table.width == 4 and nist and kinds[3] == "side",
            "model test side": table.width == 3 and sided and not labelled[0],
            "model test label": table.width == 3 and (labelled[2] or not (labelled[0] or nist or sided)),
            "label model test": table.width == 3 and labelled[0] and kinds[2] != "word" and not nist,
            "model test side label" + " flag" * (table.width - 4): table.width > 3 and sided,
        }
    fitting = [form for form, fits in forms.items() if fits]
    if len(fitting) == 1:
        return fitting[0].split()
    header = "model test score" if scores else "model test label"
    reason = f"could be '{fitting[0]}' or '{fitting[1]}'" if fitting else f"has {table.width} fields in no known order"
    raise table.refuse(table.first_line, f"it {reason}. Add a first line that names the columns, such as '{header}'.")


def _labels(table: Table, column: pd.Series) -> np.ndarray:
    meanings = column.cat.categories.str.lower().map(lambda word: _LABELS.get(word, -1)).to_numpy(np.int8)
    labels = meanings[column.cat.codes]
    if (labels < 0).any():
        line = column.index[labels.argmin()]
        raise table.refuse(line, f"the label {column[line]!r} is neither 'target' nor 'nontarget' (or 1 and 0).")
    return labels.astype(bool)


def _with_side(table: Table, test: pd.Series, side: pd.Series) -> pd.Categorical:
    table.require(side, "side")
    n_sides = len(side.cat.categories)
    codes, pairs = pd.factorize(test.cat.codes.to_numpy(np.int64) * n_sides + side.cat.codes.to_numpy())
    names = test.cat.categories[pairs // n_sides] + ":" + side.cat.categories[pairs % n_sides].str.lower()
    merged, names = names.factorize()
    return pd.Categorical.from_codes(merged[codes], names)


def _read_text(path: Path, scores: bool) -> Trials:
    table = Table.open(path, _NAMES)
    if not table.header and table.width > 4 and not scores and table.sample[0][2].lower() not in ("a", "b"):
        table = replace(
            table, first_line=table.first_line + 1, sample=table.sample[1:] or table.sample
        )  # a key's header
    table.refuse_past(MAX_TRIALS, "trials")
    roles = _roles(table, scores)
    at = {role: roles.index(role) for role in _SPELLINGS if role in roles and (scores or role != "score")}
    flags = [i for i, role in enumerate(roles) if role == "flag"]
    parts: dict[str, list] = {name: [] for name in ("line", "model", "test", "label", "score", "flags")}
    for chunk in table.chunks(text=[at["score"]] if scores else []):
        for role, i in at.items():
            table.require(chunk[i], role)
        parts["line"].append(chunk.index.to_numpy(np.int32))
        if "model" in at and "test" in at:
            test = chunk[at["test"]]
            parts["model"].append(chunk[at["model"]].array)
            parts["test"].append(_with_side(table, test, chunk[at["side"]]) if "side" in at else test.array)
        if "label" in at:
            parts["label"].append(_labels(table, chunk[at["label"]]))
        if scores:
            parts["score"].append(table.numbers(chunk[at["score"]], "score"))
        if flags:
            parts["flags"].append(chunk[flags].isin(["Y", "y"]).to_numpy())
    arrays: dict[str, Any] = {
        name: np.concatenate(parts[name]) for name in ("line", "label", "score", "flags") if parts[name]
    }
    nameless = pd.Categorical.from_codes(np.zeros(len(arrays["line"]), np.int8), [""])
    model, test = (used(union_categoricals(parts[name])) if parts[name] else nameless for name in ("model", "test"))
    trials = Trials(path, model=model, test=test, **arrays)
    if trials.flags is not None and trials.flags.shape[1] == 10:  # SRE10: "scored", then nine conditions
        scored, trials = trials.flags[:, 0], replace(trials, flags=trials.flags[:, 1:])
        trials = replace(trials[scored], unscored=trials[~scored] if not scored.all() else None)
    return trials


def _read_hdf5(path: Path, scores: bool) -> Trials:
    import h5py

    mask = "score_mask" if scores else "trial_mask"
    with open_bytes(path) as content, h5py.File(content) as file:
        names = ("ID/row_ids", "ID/column_ids") if "ID" in file else ("modelset", "segset")
        if missing := [name for name in (*names, mask, *["scores"][:scores]) if name not in file]:
            raise InputError(f"{path} is not a BOSARIS {'score file' if scores else 'key'}: it lacks {missing[0]}.")
        models, tests = (pd.Index(file[name].asstr("utf-8")[:], dtype="str") for name in names)
        if file[mask].shape != (len(models), len(tests)) or not (models.is_unique and tests.is_unique):
            raise InputError(f"{path}: {mask} needs a row for each distinct model and a column for each distinct test.")
        cells = file[mask][:]
        if np.count_nonzero(cells) > MAX_TRIALS:
            raise InputError(f"{path} has more than the limit of {MAX_TRIALS:,} trials. Split it.")
        rows, columns = np.nonzero(cells)
        values = file["scores"][:][rows, columns].astype(np.float64) if scores else None
    model, test = used(pd.Categorical.from_codes(rows, models)), used(pd.Categorical.from_codes(columns, tests))
    labelled = not scores and (cells < 0).any()  # an index marks every trial with 1
    return replace(Trials.of(path, model, test, cells[rows, columns] > 0 if labelled else None), score=values)


def _refuse_conflicts(trials: Trials) -> None:
    pairs = trials.pairs()
    ordered = np.sort(pairs)
    if not trials.named or (ordered[1:] != ordered[:-1]).all():
        return
    order = np.argsort(pairs, kind="stable")
    for what, values in (("labels", trials.label), ("scores", trials.score)):
        if values is not None:
            a, b = values[order[:-1]], values[order[1:]]
            clash = np.flatnonzero((ordered[1:] == ordered[:-1]) & (a != b) & (a == a))
            if len(clash):
                rows = np.column_stack([order[clash], order[clash + 1]]).ravel()
                raise InputError(
                    f"{trials.path} gives these trials different {what}. Keep one of each:{trials.describe(rows)}"
                )


def read_trials(path: Path, *, scores: bool = False) -> Trials:
    """Read a trial list or key or, with `scores`, a score file. The form is told from the content."""
    with open_bytes(path) as file:
        is_hdf5 = file.read(8) == b"\x89HDF\r\n\x1a\n"
    trials = _read_hdf5(path, scores) if is_hdf5 else _read_text(path, scores)
    if not len(trials):
        raise InputError(f"{path} holds no trials.")
    _refuse_conflicts(trials)
    return trials


def read_key(path: Path) -> Trials:
    if (key := read_trials(path)).label is None:
        raise InputError(f"{path} has no labels, so it is no key. Each line needs 'target' or 'nontarget'.")
    return key
