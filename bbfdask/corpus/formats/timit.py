"""TIMIT, with the protocol of the thesis (Fér, 2012, section 4.2.2)."""

import re

import pandas as pd

from bbfdask.corpus.formats.parts.format import Format
from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import Corpus, Protocol, utterance_table
from bbfdask.errors import InputError
from bbfdask.keys import number

_SENTENCE = re.compile(r"(?i)(?:^|/)(train|test)/(dr\d)/([mf]\w{4})/(s[aix])(\d+)(?:\.wav)+$")
_BACKGROUND_SPEAKERS = {"m": 177, "f": 73}


def recognises(request: Request) -> bool:
    return request.is_bare_folder and any(map(_SENTENCE.search, request.files))


def _sentences(request: Request) -> pd.DataFrame:
    """Return a row for each sentence of each speaker, sorted by speaker, `kind` (sa, si or sx) and `number`."""
    matches = ((name, _SENTENCE.search(name)) for name in request.files)
    found = [(*(part.lower() for part in match.groups()), name) for name, match in matches if match]
    rows = pd.DataFrame(found, columns=["part", "dialect", "speaker", "kind", "number", "path"])
    rows["phrase"] = rows["kind"] + rows["number"]
    rows = rows.assign(utterance=rows["speaker"] + "_" + rows["phrase"], number=rows["number"].astype(int))
    rows = rows.sort_values(["speaker", "kind", "number", "path"]).drop_duplicates("utterance")  # .WAV.wav twins
    paths = [str(request.path.absolute() / name) for name in rows["path"]]
    return rows.assign(path=paths, sex=rows["speaker"].str[0], session="1")


def _background(train: pd.DataFrame, seed: int) -> pd.Index:
    """Draw the background's speakers from the TRAIN part, and one sentence of each."""
    shuffled = train.sort_values("utterance", key=lambda ids: ids.map(lambda name: number(seed, name)))
    one_each = shuffled.drop_duplicates("speaker")
    drawn = pd.concat([one_each[one_each["sex"] == sex].head(n) for sex, n in _BACKGROUND_SPEAKERS.items()])
    return pd.Index(drawn["utterance"])


def read(request: Request) -> Corpus:
    """Read a tree. A TEST speaker is tested on their last two SX sentences, and on all ten of every other one."""
    root, rows = request.path, _sentences(request)
    clients, train = rows[rows["part"] == "test"], rows[rows["part"] == "train"]
    if clients.empty or train.empty:
        raise InputError(
            f"{root} looks like TIMIT, but its protocol needs both TRAIN and TEST. Give the folder above them."
        )
    held_out = clients[clients["kind"] == "sx"].groupby("speaker").tail(2)["utterance"]
    enrolled = clients[~clients["utterance"].isin(held_out)]
    enrolment = enrolled[["speaker", "utterance"]].rename(columns={"speaker": "model"})
    pairs = enrolment[["model"]].drop_duplicates().merge(clients[["utterance", "speaker"]], how="cross")
    pairs = pairs[(pairs["model"] != pairs["speaker"]) | pairs["utterance"].isin(held_out)]
    trials = Trials.of(root, pairs["model"], pairs["utterance"], (pairs["model"] == pairs["speaker"]).to_numpy())
    protocol = Protocol(background=_background(train, request.seed), enrolment=enrolment, trials=(trials,))
    return Corpus(utterance_table(rows.drop(columns=["kind", "number"])), protocol, (f"Read {root} as TIMIT.",))


FORMAT = Format(name="TIMIT", recognises=recognises, read=read)
