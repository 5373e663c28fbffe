"""Many enrolled speakers' models in one group, so that `identify` need not open each speaker's folder."""

from collections.abc import Sequence
from typing import NamedTuple

from bbfdask.engine.trained import ModelSet
from bbfdask.evaluation.normalization import Moments
from bbfdask.matrices import Matrices
from bbfdask.models import Arrays
from bbfdask.store.groups import DamagedError, read_attributes, read_group
from bbfdask.store.voices import EnrolledSpeaker, EnrolledSpeakers


class Group(NamedTuple):
    """The speakers whose pairs with a recording are `narrowband`, or are not, and each member's `models` of them."""

    narrowband: bool
    names: list[str]
    models: Sequence[ModelSet]


class Index(NamedTuple):
    """Some `groups`, and the `homes` of all their speakers."""

    groups: list[Group]
    homes: frozenset[str]


def _arrays_of(models: ModelSet, prefix: str) -> Arrays:
    arrays = {"rows": models.matrices.rows, "offsets": models.matrices.offsets, "descriptions": models.descriptions}
    return {
        prefix + name: each for name, each in (arrays | (models.moments._asdict() if models.moments else {})).items()
    }


def _set_of(arrays: Arrays, prefix: str) -> ModelSet:
    own = {name.removeprefix(prefix): each for name, each in arrays.items() if name.startswith(prefix)}
    moments = Moments(own["mean"], own["spread"]) if "mean" in own else None
    return ModelSet(Matrices(own["rows"], own["offsets"]), own["descriptions"], moments, condensed=True)


def keep_index(
    voices: EnrolledSpeakers, key: str, groups: Sequence[Group], everyone: Sequence[EnrolledSpeaker]
) -> None:
    """Store the condensed `groups` of `everyone` under `key`."""
    arrays: Arrays = {}
    for position, group in enumerate(groups):
        for member, models in enumerate(group.models):
            arrays |= _arrays_of(models, f"{position}-{member}-")
    attributes = {
        "groups": [[group.narrowband, group.names, len(group.models)] for group in groups],
        "homes": [voice.folder.parent.name for voice in everyone],
    }
    voices.keep_index(key, everyone, arrays, attributes)


def read_index(voices: EnrolledSpeakers, key: str) -> Index | None:
    """Return the index of `key`, or None if it is missing or damaged, or a speaker's folder was deleted by hand."""
    try:
        attributes = read_attributes(path := voices.index_path(key))
        arrays = read_group(path)
        if read_attributes(path) != attributes or not voices.homes().issuperset(attributes["homes"]):
            return None
    except DamagedError:
        return None
    groups = [
        Group(narrowband, names, [_set_of(arrays, f"{position}-{member}-") for member in range(n_members)])
        for position, (narrowband, names, n_members) in enumerate(attributes["groups"])
    ]
    return Index(groups, frozenset(attributes["homes"]))
