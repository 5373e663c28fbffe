"""Patterns such as `{phrase}_{speaker}_*`, which say what the parts of a file's path mean."""

import re

import pandas as pd

from bbfdask.corpus.ids import without_suffix
from bbfdask.errors import InputError

_RESERVED = {"path", "command", "start", "end", "channel", "copy_of"}


def match_pattern(names: pd.Series, pattern: str) -> pd.DataFrame:
    """Return a column for each `{field}` of the pattern, which matches the end of a path; or NaN.

    >>> match_pattern(pd.Series(["digits/7_ann_1.wav"]), "{phrase}_{speaker}_*").to_dict("records")
    [{'phrase': '7', 'speaker': 'ann'}]
    """
    pieces = re.split(r"\{([A-Za-z]\w*)\}", without_suffix(pd.Series([pattern]))[0])
    fields = pieces[1::2]  # the pieces are plain text and a field in turn
    if "speaker" not in fields or len(set(fields)) < len(fields) or _RESERVED & set(fields):
        raise InputError(
            f"The pattern {pattern!r} needs {{speaker}}, and may have {{session}}, {{sex}} and others once each."
        )
    parts = (
        f"(?P<{piece}>[^/]+?)" if i % 2 else re.escape(piece).replace(r"\*", "[^/]*") for i, piece in enumerate(pieces)
    )
    return without_suffix(names).str.extract(f"(?:^|/){''.join(parts)}$")
