"""Measuring the points of a sweep, into one table."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from bbfdask.evaluation import bootstrap
from bbfdask.evaluation.assessment import breakdown, count_speakers, detection, left_out_of, speaker_draws
from bbfdask.evaluation.costs import operating_points
from bbfdask.experiment.grid import COSTS, MEASURES, Grid
from bbfdask.experiment.trial_lists import TrialList
from bbfdask.report.summary import breakdown_notes
from bbfdask.version import build_id


class SweepTable:
    """Takes each point's scores on the labelled `lists`, in any order."""

    def __init__(self, grid: Grid, lists: Sequence[TrialList]) -> None:
        self._grid, self._lists, options = grid, lists, grid.options
        known = operating_points(options.costs)
        self._costs = {name.lower(): known[name.lower()] for name in options.costs or ["sre08"]}
        self._main_cost = (options.costs or ["sre08"])[-1].lower()
        columns = options.by if "by" in options.model_fields_set else ()
        self._groups = [{column: each.sides.groups(column) for column in columns} for each in lists]
        self._shape = len(grid.points), len(lists)
        self._values = {name: np.full(self._shape, np.nan) for name in (*MEASURES, *COSTS)}
        self._by_cost = {name: np.full(self._shape, np.nan) for name in self._costs}
        self._by_group: dict[str, np.ndarray] = {}
        self._draws: dict[tuple[int, int], np.ndarray] = {}

    def add(self, point: int, scores: Sequence[np.ndarray], costs: Mapping[str, float]) -> None:
        """`scores` has an array for each list. `costs` are those of training a model."""
        for j, (each, values) in enumerate(zip(self._lists, scores, strict=True)):
            label = each.trials.label
            assert label is not None
            found = detection(values, label, self._costs)
            cells = {"eer": found["eer"], "min_cllr": found["min_cllr"], "min_dcf": found["min_dcf"][self._main_cost]}
            for name, value in (cells | dict(costs)).items():
                self._values[name][point, j] = value
            for name, value in found["min_dcf"].items():
                self._by_cost[name][point, j] = value
            for column, groups in self._groups[j].items():
                for value, group in breakdown(groups, values, label, {}, None).items():
                    if group["eer"] is not None:
                        rates = self._by_group.setdefault(f"{column} = {value}", np.full(self._shape, np.nan))
                        rates[point, j] = group["eer"]
            if drawn := speaker_draws(each.sides, values, {}, self._grid.options.seed):
                self._draws[point, j] = drawn["eer"]

    def _add_intervals(self) -> None:
        values = self._values
        values["eer_change"] = values["eer"] - values["eer"][0]
        for (i, j), draws in self._draws.items():
            values["eer_low"][i, j], values["eer_high"][i, j] = bootstrap.interval(draws)
            values["change_low"][i, j], values["change_high"][i, j] = bootstrap.compare(
                values["eer_change"][i, j], draws - self._draws[0, j],
                n_speakers=count_speakers(self._lists[j].sides), n_pairs=max(len(self._grid.points) - 1, 1),
            )["interval"]  # fmt: skip

    def _breakdown_notes(self) -> list[str]:
        notes = []
        for each, groups in zip(self._lists, self._groups, strict=True):
            assert each.trials.label is not None
            left_out = {column: left_out_of(own, each.trials.label) for column, own in groups.items()}
            notes += [f"{each.name}: {line}" for line in breakdown_notes(left_out, len(each.trials))]
        return notes

    def dataset(self) -> xr.Dataset:
        """With a dimension for each axis and one for the lists, once all points are added."""
        self._add_intervals()
        coords = self._grid.axes | {"list": [each.name for each in self._lists]}
        dims, shape = list(coords), [len(labels) for labels in coords.values()]
        facts = {
            "title": self._grid.title,
            "models": len({model for each in self._lists for model in each.trials.model.categories}),
            "operating_point": self._main_cost,
            "comparisons": len(self._grid.points) - 1,
            "bbfdask": build_id(),
        }
        table = xr.Dataset({name: (dims, array.reshape(shape)) for name, array in self._values.items()}, coords, facts)

        def stacked(arrays: Mapping[str, np.ndarray], dimension: str) -> xr.DataArray:
            values = np.stack(list(arrays.values()), axis=-1).reshape(*shape, -1)
            return xr.DataArray(values, {dimension: list(arrays)}, [*dims, dimension])

        if self._by_group:
            table["eer_by"] = stacked(self._by_group, "by_group")
        if len(self._by_cost) > 1:
            table["min_dcf_at"] = stacked(self._by_cost, "by_cost")
        if notes := self._breakdown_notes():
            table.attrs["breakdown_notes"] = "\n".join(notes)
        return table
