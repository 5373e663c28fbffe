"""A manifest's column `split`, which says what each utterance is for."""

import pandas as pd

from bbfdask.errors import InputError

TRAIN, DEV, EVAL = "train", "dev", "eval"
_WORDS = (
    dict.fromkeys(["train", "training", "background"], TRAIN)
    | dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation"], DEV)
    | dict.fromkeys(["eval", "evaluation", "test", "testing"], EVAL)
)


def splits_of(utterances: pd.DataFrame) -> pd.Series | None:
    """Return TRAIN, DEV, EVAL or nothing for each utterance, by the first word of its `split`.

    Returns None if there is no such column, or if it means something else.

    >>> splits_of(pd.DataFrame({"split": ["train-clean-100", "Test", ""]})).tolist()
    ['train', 'eval', '']
    """
    if "split" not in utterances:
        return None
    splits = utterances["split"].str.lower().str.replace("[^a-z].*", "", regex=True).map(_WORDS)
    if splits.isna().all():
        return None
    if len(odd := utterances.loc[splits.isna() & (utterances["split"] != ""), "split"]):
        raise InputError(
            f"The utterance {odd.index[0]} has the split {odd.iloc[0]!r}. Write train, dev or eval; leave it empty for "
            "an utterance that is not to be used; or rename the column."
        )
    return splits.fillna("")
