from dataclasses import dataclass
from importlib import import_module

import pytest

from bbfdask.stages.describing import Describe
from bbfdask.stages.kinds import Stage
from bbfdask.systems import SYSTEMS


def test_a_stage_without_a_name_of_its_own_is_refused():
    @dataclass(frozen=True)
    class Louder(Describe):
        def compute(self, data, content, fitted):
            return 2 * super().compute(data, content, fitted)

    with pytest.raises(TypeError, match="Louder needs a name of its own"):
        Louder(16000)


def test_no_two_stages_share_a_name():
    def family(kind):
        return {kind}.union(*map(family, kind.__subclasses__()))

    for entry in SYSTEMS.values():
        import_module(entry.partition(":")[0])
    names = [vars(kind)["name"] for kind in family(Stage) if "name" in vars(kind) and "bbfdask" in kind.__module__]
    assert len(names) == len(set(names)) > 40
