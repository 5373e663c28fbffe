import pytest
from pydantic import Field, model_validator

from bbfdask.auto import Auto
from bbfdask.config import build, unset_words
from bbfdask.errors import InputError
from bbfdask.experiment.options import Options
from bbfdask.stages.system import Settings
from bbfdask.systems import SYSTEMS, system_class


class Sizes(Settings):
    width: Auto[int] = Field(4, ge=1)
    limit: int | None = 4


def test_only_an_auto_setting_takes_auto_and_it_never_takes_none():
    assert build(Sizes, {"width": "auto", "limit": "none"}) == Sizes(width=None, limit=None)
    for key, value in (("width", "none"), ("width", 0), ("limit", "auto")):
        with pytest.raises(InputError, match=f"{key}={value!r}"):
            build(Sizes, {key: value})


def test_a_setting_explains_auto_exactly_if_it_takes_it():
    for kind in (Options, *map(system_class, SYSTEMS)):
        for key, field in kind.model_fields.items():
            assert ("auto means" in field.description) == ("auto" in unset_words(field)), (kind, key)


def test_a_check_of_several_settings_together_gives_its_message():
    class Checked(Sizes):
        @model_validator(mode="after")
        def _refuse(self):
            raise ValueError("the width is over the limit")

    with pytest.raises(InputError, match="the width is over the limit"):
        build(Checked, {})
