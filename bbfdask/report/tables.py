"""A run's results as tables: the long one of results.csv, and a short one for the page and for results.tex."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from bbfdask.report.summary import Metrics

if TYPE_CHECKING:
    from pandas import DataFrame

COLUMNS = ["list", "system", "seed", "condition", "metric", "value", "low", "high"]
_MOST_CONDITIONS = 4  # that a short table has columns for


def conditions_of(system: Metrics) -> dict[str, Metrics]:
    """Return a system's metrics in each condition that has any, by a name such as sex=f."""
    by = system["by"].items()
    return {
        f"{column}={value}": own
        for column, groups in by
        for value, own in groups.items()
        if own and own["eer"] is not None
    }


def _figures(found: Metrics) -> Iterator[tuple[str, float, Any]]:
    """Yield the name, the value and any interval of each figure."""
    intervals = found.get("intervals") or {}
    for name in ("eer", "rocch_eer", "min_cllr", "cllr", "targets", "nontargets"):
        if found.get(name) is not None:
            yield name, found[name], intervals.get(name)
    for name in ("min_dcf", "act_dcf"):
        for point, value in (found.get(name) or {}).items():
            yield f"{name}_{point}", value, intervals.get(name, {}).get(point)
    if spread := found.get("spread"):
        yield from ((f"{name}_sd", value, None) for name, value, _ in _figures(spread))


def long_table(metrics: Metrics) -> "DataFrame":
    """Return every figure of a run as a row. Those over several seeds have the seed "mean"."""
    import pandas as pd

    rows = []
    for list_name, found in metrics["lists"].items():
        for system, own in found["systems"].items():
            by_seed = (
                {"mean": own, **own["seeds"]}
                if "seeds" in own
                else {str(metrics["resolved"].get(system, {}).get("seed", metrics["seed"])): own}
            )
            rows += [
                (list_name, system, seed, condition, metric, value, *(interval or (None, None)))
                for seed, of_seed in by_seed.items()
                for condition, figures in {"all": of_seed, **conditions_of(of_seed)}.items()
                for metric, value, interval in _figures(figures)
            ]
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[-3:], float))


class Cell(NamedTuple):
    """A figure as text, with its deviation over seeds and its interval where it has those."""

    value: str = "-"
    spread: str = ""
    interval: str = ""
    is_best: bool = False


def _column(systems: Mapping[str, Metrics], key: str, form: str, scale: float = 1, point: str = "") -> list[Cell]:
    """Return each system's cell. The least as printed is the best, if there are two to choose from."""

    def pick(found: Metrics | None) -> Any:
        value = (found or {}).get(key)
        return value[point] if value and point else value

    def text(value: float) -> str:
        return format(scale * value, form)

    values = [float(text(value)) for own in systems.values() if (value := pick(own)) is not None]
    return [
        Cell(
            text(value),
            "" if (spread := pick(own.get("spread"))) is None else text(spread),
            ", ".join(map(text, pick(own.get("intervals")) or ())) if key == "eer" else "",
            len(values) > 1 and float(text(value)) == min(values),
        )
        if (value := pick(own)) is not None
        else Cell()
        for own in systems.values()
    ]


def main_cost(metrics: Metrics) -> str:
    """Return the operating point that a short table shows: the last of the user's own, or else VoxCeleb's."""
    return (metrics["options"]["costs"] or ["voxceleb"])[-1].lower()


def short_table(systems: Mapping[str, Metrics], point: str) -> dict[str, list[Cell]]:
    """Return the main figures of one list's `systems`: under each heading, a cell for each system."""
    columns = {"EER (%)": _column(systems, "eer", ".2f", 100)}
    by_condition = {name: conditions_of(own) for name, own in systems.items()}
    if len(conditions := dict.fromkeys(each for own in by_condition.values() for each in own)) <= _MOST_CONDITIONS:
        for condition in conditions:
            cells = _column({name: own.get(condition, {}) for name, own in by_condition.items()}, "eer", ".2f", 100)
            columns[f"EER, {condition}"] = [cell._replace(interval="") for cell in cells]
    columns[f"minDCF {point}"] = _column(systems, "min_dcf", ".3f", point=point)
    if any(own["cllr"] is not None for own in systems.values()):
        columns["Cllr"] = _column(systems, "cllr", ".3f")
    return columns


def evaluation_lists(metrics: Metrics) -> dict[str, Metrics]:
    """Return the lists that a run's findings rest on. The development list is one only if there is no other."""
    return {name: found for name, found in metrics["lists"].items() if not found.get("development")} or metrics["lists"]
