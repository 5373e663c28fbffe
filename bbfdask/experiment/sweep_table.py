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
    """Gathers the metrics of a `grid`'s points on some labelled `lists`. The points may come in any order."""

    def __init__(self, grid: Grid, lists: Sequence[TrialList]) -> None:
        self._grid, self._lists = grid, lists
        options = grid.options
        known, cost_names = operating_points(options.costs), [name.lower() for name in options.costs or ["sre08"]]
        self._operating_points = {name: known[name] for name in cost_names}
        self._main_cost = cost_names[-1]
        columns = options.by if "by" in options.model_fields_set else ()
        self._groups = [{column: each.sides.groups(column) for column in columns} for each in lists]
        self._shape = len(grid.points), len(lists)
        self._values = {name: np.full(self._shape, np.nan) for name in (*MEASURES, *COSTS)}
        self._by_cost = {name: np.full(self._shape, np.nan) for name in self._operating_points}
        self._by_group: dict[str, np.ndarray] = {}
        self._eer_draws: dict[tuple[int, int], np.ndarray] = {}  # by the numbers of the point and the list

    def add(self, point: int, scores: Sequence[np.ndarray], costs: Mapping[str, float]) -> None:
        """Measure one point.

        Parameters
        ----------
        point : int
            Its position in the grid.
        scores : sequence of arrays
            Its scores on each list.
        costs : mapping
            What training a model took, as `train_seconds` and `model_bytes`.
        """
        for list_number, (trial_list, values) in enumerate(zip(self._lists, scores, strict=True)):
            cell, is_target = (point, list_number), trial_list.trials.label
            assert is_target is not None
            metrics = detection(values, is_target, self._operating_points)
            self._values["eer"][cell] = metrics["eer"]
            self._values["min_cllr"][cell] = metrics["min_cllr"]
            self._values["min_dcf"][cell] = metrics["min_dcf"][self._main_cost]
            for name, value in costs.items():
                self._values[name][cell] = value
            for name, value in metrics["min_dcf"].items():
                self._by_cost[name][cell] = value
            for column, groups in self._groups[list_number].items():
                for label, group in breakdown(groups, values, is_target, {}, None).items():
                    if group["eer"] is not None:
                        eers = self._by_group.setdefault(f"{column} = {label}", np.full(self._shape, np.nan))
                        eers[cell] = group["eer"]
            if draws := speaker_draws(trial_list.sides, values, {}, self._grid.options.seed):
                self._eer_draws[cell] = draws["eer"]

    def _add_intervals(self) -> None:
        """Fill in each EER's interval, and its change from the first point's with that change's interval."""
        values, n_pairs = self._values, max(len(self._grid.points) - 1, 1)
        values["eer_change"] = values["eer"] - values["eer"][0]
        for cell, draws in self._eer_draws.items():
            _, list_number = cell
            values["eer_low"][cell], values["eer_high"][cell] = bootstrap.interval(draws)
            changes = draws - self._eer_draws[0, list_number]
            n_speakers = count_speakers(self._lists[list_number].sides)
            test = bootstrap.compare(values["eer_change"][cell], changes, n_speakers=n_speakers, n_pairs=n_pairs)
            values["change_low"][cell], values["change_high"][cell] = test["interval"]

    def _breakdown_notes(self) -> list[str]:
        notes = []
        for each, groups in zip(self._lists, self._groups, strict=True):
            assert each.trials.label is not None
            left_out = {column: left_out_of(own, each.trials.label) for column, own in groups.items()}
            notes += [f"{each.name}: {line}" for line in breakdown_notes(left_out, len(each.trials))]
        return notes

    def dataset(self) -> xr.Dataset:
        """Return the table of all points, with a dimension for each axis of the grid and one for the lists."""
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
