"""Systems of one run that hear its lists in their own way: with options of their own, or under another seed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.job import Track
from bbfdask.experiment.options import Options
from bbfdask.experiment.survey import choose_rate

T = TypeVar("T")


def names_by_seed(label: str, seeds: Sequence[int]) -> dict[int, str]:
    """Return what a system's scores are called under each of `seeds`.

    >>> names_by_seed("gmm", [4, 5])
    {4: 'gmm', 5: 'gmm.seed5'}
    """
    return {seed: label if seed == seeds[0] else f"{label}.seed{seed}" for seed in seeds}


def label_of(name: str) -> str:
    return re.sub(r"\.seed\d+$", "", name)


def of_first_seed(by_name: Mapping[str, T]) -> dict[str, T]:
    return {name: value for name, value in by_name.items() if label_of(name) == name}


def _under(experiment: Experiment, options: Options) -> Experiment:
    """Return `experiment` on the same lists, with other `options`."""
    if options == experiment.options:
        return experiment
    is_same_rate = options.sample_rate == experiment.options.sample_rate
    return replace(
        experiment,
        options=options,
        rate=experiment.rate if is_same_rate else choose_rate(experiment.clips, options.sample_rate),
    )


def with_variants(track: Track, own_options: Mapping[str, Options], seeds: Sequence[int]) -> Track:
    """Return `track` with each system once for each of `seeds`, under any options of its own."""
    systems, experiments, distinct = {}, {}, dict[tuple[int, str], Experiment]()
    for label, system in track.systems.items():
        for seed, name in names_by_seed(label, seeds).items():
            base = track.experiments[label]
            own = own_options.get(label, base.options)
            options = own.model_copy(update={"seed": own.seed + seed - seeds[0]})
            experiments[name] = distinct.setdefault((id(base), options.model_dump_json()), _under(base, options))
            systems[name] = system
    return track._replace(systems=systems, experiments=experiments)
