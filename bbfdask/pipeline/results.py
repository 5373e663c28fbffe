"""From each system's scores to the files that a run leaves: scores, likelihood ratios, metrics and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from bbfdask.corpus.sides import Sides
from bbfdask.corpus.trials import Trials
from bbfdask.corpus.writing import write_scores
from bbfdask.errors import InputError
from bbfdask.evaluation.assessment import Scored, assess, shared_reason
from bbfdask.evaluation.costs import operating_points
from bbfdask.evaluation.evidence import Ratios
from bbfdask.pipeline.experiment import Experiment
from bbfdask.pipeline.records import FUSION
from bbfdask.pipeline.settings import Options
from bbfdask.store.workspace import Workspace


@dataclass(frozen=True)
class TrialList:
    """A list under its name in scores/. `measured` are the labelled rows of `trials`, which `sides` describes."""

    name: str
    trials: Trials
    measured: np.ndarray | slice
    sides: Sides
    is_dev: bool
    facts: dict[str, Any]


def _name(trials: Trials, owners: dict[str, dict[str, str]], taken: set[str]) -> str:
    """The list's stem, unless that belongs to another list, of this run or an earlier one."""
    me, stem = {"path": str(trials.path.resolve()), "hash": trials.fingerprint()}, trials.path.stem
    candidates = (
        stem,
        f"{trials.path.resolve().parent.name}-{stem}",
        *(f"{stem}-{n}" for n in range(2, len(owners) + 3)),
    )
    free = [name for name in candidates if name.casefold() not in taken and name.strip(".")]
    # Some file systems do not tell upper from lower case.
    name = next(name for name in free if me.items() & owners.get(name.casefold(), me).items())
    owners[name.casefold()] = me
    taken.add(name.casefold())
    return name


def _labelled(trials: Trials, key: Trials | None, key_selects: bool) -> tuple[Trials, np.ndarray | slice]:
    if key is None:
        return trials, slice(None)
    assert key.label is not None
    found = trials.find(key)
    rows = np.flatnonzero(found >= 0)
    if trials.label is not None:
        if len(clash := rows[trials.label[rows] != key.label[found[rows]]]):
            raise InputError(f"{trials.path} and the key {key.path} disagree on these labels:{trials.describe(clash)}")
        if not key_selects:
            return trials, slice(None)
    return (replace(trials[rows], label=key.label[found[rows]]), rows) if len(rows) else (trials, slice(None))


def prepare_lists(experiment: Experiment, key: Trials | None, workspace: Workspace) -> list[TrialList]:
    """Under a NIST condition, even a labelled list is measured only where the key is."""
    protocol, owners, taken, lists = experiment.protocol, workspace.recall("lists"), set[str](), []
    dev = protocol.dev_trials
    is_dev = [dev is not None and each.path.resolve() == dev.path.resolve() for each in protocol.lists]
    for i, whole in enumerate(protocol.lists):
        if is_dev[i] and any(is_dev[:i]):
            continue
        trials = experiment.usable(whole)
        measured, rows = _labelled(trials, key, bool(experiment.options.condition))
        if is_dev[i] and not measured.measurable:
            raise InputError(f"{whole.path}: a development list needs labelled target and nontarget trials.")
        facts = {
            "path": str(whole.path),
            "development": is_dev[i],
            "skipped_trials": len(whole) - len(trials),
            "trials_not_in_key": len(trials) - len(measured),
            "unscored_in_key": len(whole.unscored or ()),
        }
        sides = Sides.of(measured, experiment.utterances, experiment.enrolment)
        lists.append(TrialList(_name(whole, owners, taken), trials, rows, sides, is_dev[i], facts))
    if key:
        unlisted = int(np.all([key.find(each) < 0 for each in protocol.lists], axis=0).sum())
        for each in lists:
            each.facts["key_trials_not_listed"] = unlisted
    if key and all(each.sides.trials.label is None for each in lists):
        raise InputError(f"The key {key.path} has none of the listed trials. Do both name models and tests alike?")
    workspace.record("lists", owners)
    return lists


def spans(lists: Sequence[TrialList]) -> list[slice]:
    """Where each list's trials lie, when those of all stand one after another."""
    return [slice(*ends) for ends in pairwise(accumulate((len(each.trials) for each in lists), initial=0))]


def write_lists(
    workspace: Workspace,
    lists: Sequence[TrialList],
    scores: Mapping[str, np.ndarray],
    ratios: Mapping[str, Ratios],
    options: Options,
) -> tuple[dict[str, Any], dict[str, Scored]]:
    """Write each list's score files. Returns its metrics, and what the report draws."""
    dev, metrics, drawn = next((each for each in lists if each.is_dev), None), {}, {}
    for each, span in zip(lists, spans(lists), strict=True):
        folder, mine = workspace.root / "scores" / each.name, {name: values[span] for name, values in scores.items()}
        llrs = {name: values.part(span).trusted for name, values in ratios.items()}
        undecided = {name: int(np.count_nonzero(values.doubt[span])) for name, values in ratios.items()}
        for name, values in mine.items():
            write_scores(folder / f"{name}.txt", each.trials, values)
            if name in llrs:
                write_scores(folder / f"{name}.llr.txt", each.trials, llrs[name])
            else:  # an earlier run's ratios would no longer belong to these scores
                (folder / f"{name}.llr.txt").unlink(missing_ok=True)
        reason = shared_reason(each.sides, dev.sides) if dev else "there is no development list (--dev-trials)"
        if reason:
            mine.pop(FUSION, None)  # its weights have seen these speakers
        drawn[each.name] = Scored(
            each.sides,
            {name: values[each.measured] for name, values in mine.items()},
            {name: reason or llrs[name][each.measured] for name in mine},
        )
        found = assess(drawn[each.name], operating_points(options.costs), by=options.by, seed=options.seed)
        metrics[each.name] = (
            each.facts
            | found
            | {"undecided": undecided}
            | ({"fusion_not_measured": reason} if reason and FUSION in llrs else {})
        )
    return metrics, drawn
