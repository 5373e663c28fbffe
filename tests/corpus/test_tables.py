import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from bbfdask.corpus.tables import Table
from bbfdask.errors import InputError

FIELDS = st.sampled_from(["a", "b/1", "NA", "null", "-1.5", "\\", "'", "c|d"] * 6 + ["", " ", "#", ";", '"', "é"])
ROWS = st.lists(st.lists(FIELDS, min_size=3, max_size=3) | st.lists(FIELDS, max_size=4), min_size=1, max_size=4)


class Careful(Table):
    def _divide_plain(self, *_):
        return None


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(ROWS, st.sampled_from(" \t,;|"), st.sampled_from(["", "\n"]))
def test_plain_lines_are_divided_as_any_others(tmp_path_factory, rows, delimiter, end):
    (path := tmp_path_factory.getbasetemp() / "rows").write_text("\n".join(map(delimiter.join, rows)) + end, "utf-8")

    def read(kind):
        try:
            return [pd.DataFrame.to_dict(chunk) for chunk in kind(path, delimiter, None, 1, 3, []).chunks(text=[2])]
        except InputError as error:
            return str(error)

    assert read(Table) == read(Careful)
