"""What `run` returns."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bbfdask.experiment.variants import names_by_seed
from bbfdask.report.tables import long_table

if TYPE_CHECKING:
    from xarray import Dataset


class Results(dict[str, Any]):
    """What metrics.json holds, as a dict. In a notebook it shows as the findings and their table.

    Attributes
    ----------
    folder : Path
        The run's workspace.
    """

    def __init__(self, metrics: dict[str, Any], folder: Path) -> None:
        super().__init__(metrics)
        self.folder = folder

    @property
    def table(self) -> pd.DataFrame:
        """The rows of results.csv."""
        return long_table(self)

    @property
    def metrics(self) -> "Dataset":
        """The `value`, `low` and `high` of every figure, by list, system, seed, condition and metric."""
        table = self.table
        return table.set_index(list(table.columns[:-3])).to_xarray()

    @property
    def scores(self) -> pd.DataFrame:
        """The `score`, and any `llr`, of each list, system, seed, model and test, as the workspace has them now."""

        def read(path: Path, column: str) -> pd.DataFrame:
            ids = {"model": "str", "test": "str"}
            return pd.read_csv(path, sep=" ", names=[*ids, column], dtype=ids, keep_default_na=False)

        parts = []
        for name, found in self["lists"].items():
            for system in found["scored"]:
                for seed, stem in names_by_seed(system, self["seeds"]).items():
                    part = read(self.folder / f"scores/{name}/{stem}.txt", "score")
                    if system in found["undecided"]:
                        part["llr"] = read(self.folder / f"scores/{name}/{stem}.llr.txt", "llr")["llr"]
                    parts.append(part.assign(list=name, system=system, seed=seed))
        return pd.concat(parts, ignore_index=True).reindex(
            columns=["list", "system", "seed", "model", "test", "score", "llr"]
        )

    def _repr_html_(self) -> str:
        from bbfdask.report.page import findings_as_html

        return findings_as_html(self)
