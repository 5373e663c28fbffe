"""A run and a sweep give their settings the same precedence."""

import pytest

from bbfdask.errors import InputError
from bbfdask.experiment.choosing import resolve
from bbfdask.experiment.grid import read_grid


@pytest.mark.parametrize(
    ("file", "settings", "expected"),
    [
        ("gmm.vad_db = 11\nvad_db = 12", {}, 11),
        ("gmm.vad_db = 11", {"vad_db": 13}, 13),
        ("vad_db = 12", {"gmm.vad_db": 14, "vad_db": 13}, 14),
        ("bbf.vad_db = 11\nvad_db = 12", {}, 12),
    ],
)
def test_the_command_line_beats_the_file_and_an_own_key_a_bare_one(tmp_path, file, settings, expected):
    (config := tmp_path / "run.toml").write_text(file)
    (sweep := tmp_path / "sweep.toml").write_text(f'system = "gmm"\ngrid.seed = [0]\n[settings]\n{file}')
    assert resolve(["gmm"], settings, config).systems["gmm"].vad_db == expected
    assert read_grid(sweep, settings).points[0].system.vad_db == expected


def test_a_system_of_a_sweep_may_have_its_own_sample_rate(tmp_path):
    (sweep := tmp_path / "sweep.toml").write_text('grid.system = ["gmm", "bbf"]')
    assert [point.options.sample_rate for point in read_grid(sweep, {"bbf.sample_rate": 8000}).points] == [None, 8000]
    with pytest.raises(InputError, match="no system in this run named 'bfb'"):
        read_grid(sweep, {"bfb.sample_rate": 8000})
