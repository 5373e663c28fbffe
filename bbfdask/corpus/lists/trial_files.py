"""Reading trial lists, keys and score files."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bbfdask.corpus.lists import layouts
from bbfdask.corpus.lists.bosaris import read_bosaris
from bbfdask.corpus.lists.columns import NO_COLUMNS, Columns
from bbfdask.corpus.lists.trials import Trials, used
from bbfdask.corpus.streams import is_hdf5
from bbfdask.corpus.tables import Table, lines
from bbfdask.errors import InputError, abridge

MAX_TRIALS = 200_000_000


def _unreadable(table: Table, reason: str, names: list[str] | None, columns: Columns, scores: bool) -> InputError:
    """Return the error for columns that are not understood. It shows the first row, and suggests `names`."""
    row = next(line for number, line in lines(table.path) if number == table.first_line)
    shown = abridge(" ".join(row.split()), 200)
    header = f", under the header {abridge(' '.join(table.header_line.split()), 200)!r}," if table.header else ""
    if names is None:
        needs = "a score, with a model and a test or with a label" if scores else "a model and a test"
        kind = "score file" if scores else "trial list"
        return table.refuse(table.first_line, f"{shown!r}{header} is no line of a {kind}, which needs {needs}.")
    fields = table.sample[0] if table.sample else []
    meanings = [f"{name} {abridge(field, 60)}" for name, field in zip(names, fields, strict=False) if name != "-"]
    doubt = " Several could be the score." if scores and len(layouts.numeric_columns(table)) > 1 else ""
    return table.refuse(
        table.first_line,
        f"{shown!r}{header} {reason}. Name its columns in order, with - for any to pass over.{doubt}\n"
        f"If it has {', '.join(meanings) or 'these'}, then {columns.advice(table.path, names)}",
    )


def _given_roles(table: Table, given: list[str], columns: Columns, scores: bool) -> list[str]:
    """Return a role for every column from those that --columns has `given`, or refuse them."""
    repeated = [role for role in given if role != "-" and given.count(role) > 1]
    if len(given) > table.width:
        reason = f"has {table.width} fields, but --columns names {len(given)}"
    elif repeated:
        reason = f"can have only one {repeated[0]}, but --columns names more"
    elif not layouts.are_enough(roles := layouts.all_roles(table, given), scores=scores):
        reason = "needs more names than --columns gives"
    else:
        return roles
    likely = next(iter(layouts.likeliest_roles(table, scores=scores)), None) or layouts.guess(table, scores=scores)
    raise _unreadable(table, reason, likely and _names(likely), columns, scores)


def _names(roles: list[str]) -> list[str]:
    """Return `roles` as --columns takes them. Flags are found without a name."""
    return roles[: roles.index("flag")] if "flag" in roles else roles


def _no_labels(path: Path) -> InputError:
    return InputError(
        f"{path} has no labels, so it is no key. Each line needs 'target' or 'nontarget', or 1 or 0. "
        "If a column holds them, call it label in a header or in --columns."
    )


def _layout(path: Path, columns: Columns, scores: bool, key: bool) -> tuple[Table, list[str], tuple[str, ...]]:
    """Return the file's table, the role of each of its columns, and any note on how it was understood."""
    table, given = layouts.open_table(path), columns.roles(path)
    table.refuse_past(MAX_TRIALS, "trials")
    is_doubtful = layouts.may_have_header(table)
    if given is not None:
        notes = (f"Took line {table.first_line} of {path} for a header.",) if is_doubtful else ()
        table = layouts.with_header(table) if is_doubtful else table
        return table, _given_roles(table, given, columns, scores), notes
    body = replace(table, sample=table.sample[1:]) if is_doubtful else table
    found = layouts.likeliest_roles(body, scores=scores)
    if len(found) == 1:
        (roles,) = found
        if is_doubtful:
            try:
                _read_rows(table, roles, scores)
            except InputError as error:
                advice = columns.advice(path, _names(roles))
                raise InputError(f"{error}\nIf line {table.first_line} is a header, {advice}") from None
        return table, roles, ()
    if found:
        reason = f"could be '{' '.join(found[0])}' or '{' '.join(found[1])}'"
        raise _unreadable(table, reason, _names(found[0]), columns, scores)
    likely = layouts.guess(body, scores=scores)
    if key and likely and "label" not in likely:
        raise _no_labels(path)
    raise _unreadable(table, "is in no known layout", likely, columns, scores)


def _labels(table: Table, column: pd.Series) -> np.ndarray:
    """Return the number in `layouts.LABELS` of each word in a categorical column."""
    meanings = column.cat.categories.str.lower().map(lambda word: layouts.LABELS.get(word, -1)).to_numpy(np.int8)
    labels = meanings[column.cat.codes]
    if (labels < 0).any():
        line = column.index[labels.argmin()]
        raise table.refuse(line, f"the label {column[line]!r} is neither 'target' nor 'nontarget' (or 1 and 0).")
    return labels


def _with_side(test: pd.Series, side: pd.Series) -> pd.Categorical:
    """Join two categorical columns into tests of the form `test:side`."""
    n_sides = len(side.cat.categories)
    codes, pairs = pd.factorize(test.cat.codes.to_numpy(np.int64) * n_sides + side.cat.codes.to_numpy())
    names = test.cat.categories[pairs // n_sides] + ":" + side.cat.categories[pairs % n_sides].str.lower()
    merged, names = names.factorize()
    return pd.Categorical.from_codes(merged[codes], names)


def _nameless(n_rows: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(n_rows, np.int8), [""])


def _joined(chunks: list[pd.Categorical]) -> pd.Categorical:
    """Return the chunks of a column as one, with its categories in the order of their first appearance."""
    if len(chunks) == 1:
        return chunks[0]
    numbers, names = chunks[0].categories.append([chunk.categories for chunk in chunks[1:]]).factorize()
    renumberings = np.split(numbers.astype(np.int32), np.cumsum([len(chunk.categories) for chunk in chunks[:-1]]))
    codes = [renumbered[chunk.codes] for chunk, renumbered in zip(chunks, renumberings, strict=True)]
    return pd.Categorical.from_codes(np.concatenate(codes), names)


def _read_rows(table: Table, roles: list[str], scores: bool) -> Trials:
    """Read every row. The labels are still the numbers in `layouts.LABELS`."""
    unread = ("-", "flag") if scores else ("-", "flag", "score")
    column_of = {role: roles.index(role) for role in roles if role not in unread}
    model_column = column_of.get("model", column_of.get("claimed"))
    flags = [i for i, role in enumerate(roles) if role == "flag"]
    parts: dict[str, list] = defaultdict(list)
    for chunk in table.chunks(text=[i for i, role in enumerate(roles) if role in ("score", "-")]):
        for role, i in column_of.items():
            table.require(chunk[i], role)
        parts["line"].append(chunk.index.to_numpy(np.int32))
        if model_column is not None and "test" in column_of:
            test = chunk[column_of["test"]]
            parts["model"].append(chunk[model_column].array)
            parts["test"].append(_with_side(test, chunk[column_of["side"]]) if "side" in column_of else test.array)
        if "label" in column_of:
            parts["label"].append(_labels(table, chunk[column_of["label"]]))
        elif "claimed" in column_of and "real" in column_of:
            parts["label"].append(
                layouts.equal_rows(chunk[column_of["claimed"]], chunk[column_of["real"]]).astype(np.int8)
            )
        if scores:
            parts["score"].append(table.numbers(chunk[column_of["score"]], "score"))
        if flags:
            parts["flags"].append(chunk[flags].isin(["Y", "y"]).to_numpy())
    ids = {name: used(_joined(parts.pop(name))) for name in ("model", "test") if name in parts}
    arrays: dict[str, Any] = {name: np.concatenate(chunks) for name, chunks in parts.items()}
    ids = ids or dict.fromkeys(["model", "test"], _nameless(len(arrays["line"])))
    return Trials(table.path, **ids, **arrays, header=table.header_line, names=tuple(_names(roles)))


def _read_text(path: Path, columns: Columns, scores: bool, key: bool) -> Trials:
    table, roles, notes = _layout(path, columns, scores, key)
    trials = replace(_read_rows(table, roles, scores), notes=notes)
    if trials.label is not None:
        is_spoof = trials.label == layouts.SPOOF
        trials = replace(trials, label=trials.label == layouts.TARGET)
        if n_spoofs := int(is_spoof.sum()):
            note = f"Left out {n_spoofs:,} spoof trial(s) of {path}, which are neither targets nor nontargets."
            trials = replace(trials[~is_spoof], n_spoofs=n_spoofs, notes=(*notes, note))
    if trials.flags is not None and trials.flags.shape[1] == 10:  # SRE10: "scored", then nine conditions
        scored, conditions = trials.flags[:, 0], trials.flags[:, 1:]
        trials = replace(trials, flags=conditions)
        trials = replace(trials[scored], unscored=trials[~scored] if not scored.all() else None)
    if scores and "claimed" in roles and "model" not in roles and _conflict(trials):
        note = f"{path} does not tell a speaker's models apart, so only its labels and scores are used."
        return replace(trials, model=_nameless(len(trials)), test=_nameless(len(trials)), notes=(*trials.notes, note))
    return trials


def _conflict(trials: Trials) -> str | None:
    """Describe the trials that the list gives twice with different labels or scores, if there are any."""
    pairs = trials.pairs()
    ordered = np.sort(pairs.astype(np.min_scalar_type(pairs.max(initial=2**16))))  # 32 bits sort three times as fast
    if not trials.named or (ordered[1:] != ordered[:-1]).all():
        return None
    order = np.argsort(pairs, kind="stable")
    for what, values in (("labels", trials.label), ("scores", trials.score)):
        if values is not None:
            a, b = values[order[:-1]], values[order[1:]]
            clash = np.flatnonzero((ordered[1:] == ordered[:-1]) & (a != b) & ~(np.isnan(a) & np.isnan(b)))
            if len(clash):
                rows = np.column_stack([order[clash], order[clash + 1]]).ravel()
                return (
                    f"{trials.path} gives these trials different {what}. Keep one of each or, if these are not its "
                    f"models and tests, name the columns with --columns:{trials.describe(rows)}"
                )
    return None


def _read(path: Path, columns: Columns, *, scores: bool = False, key: bool = False) -> Trials:
    if not is_hdf5(path):
        trials = _read_text(path, columns, scores, key)
    elif columns.roles(path):
        raise InputError(f"{path} is an HDF5 file, which has no columns. Leave out --columns.")
    else:
        trials = read_bosaris(path, scores=scores, limit=MAX_TRIALS)
    if not len(trials):
        raise InputError(" ".join([f"{path} holds no trials.", *trials.notes]))
    if key and trials.label is None:
        raise _no_labels(path)
    if conflict := _conflict(trials):
        raise InputError(conflict)
    return trials


def read_trials(path: Path, *, scores: bool = False, columns: Columns = NO_COLUMNS) -> Trials:
    """Read a trial list, a key or a score file, as text or as BOSARIS's HDF5.

    Parameters
    ----------
    path
        A file, a pipe, or `-` for standard input. It may be gzipped.
    scores
        Whether it is a score file.
    columns
        The command's --columns. Unless one describes this file, its content tells its layout.

    Returns
    -------
    Trials
    """
    return _read(path, columns, scores=scores)


def read_key(path: Path, columns: Columns = NO_COLUMNS) -> Trials:
    """Read a trial list as `read_trials` does, but refuse one without labels."""
    return _read(path, columns, key=True)
