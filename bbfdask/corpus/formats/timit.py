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
_BACKGROUND = {"m": 177, "f": 73}


def recognises(request: Request) -> bool:
    return request.is_bare_folder and any(map(_SENTENCE.search, request.files))


def read(request: Request) -> Corpus:
    """Every TEST speaker is a client, tested on their last two SX sentences and on all ten of every other client."""
    root, files, seed = request.path, request.files, request.seed
    found = [(*(part.lower() for part in match.groups()), name) for name in files if (match := _SENTENCE.search(name))]
    rows = pd.DataFrame(found, columns=["part", "dialect", "speaker", "kind", "number", "path"])
    rows["phrase"] = rows["kind"] + rows["number"]
    rows = rows.assign(utterance=rows["speaker"] + "_" + rows["phrase"], number=rows["number"].astype(int))
    rows = rows.sort_values(["speaker", "kind", "number", "path"]).drop_duplicates("utterance")  # .WAV.wav twins
    rows = rows.assign(
        path=[str(root.absolute() / name) for name in rows["path"]], sex=rows["speaker"].str[0], session="1"
    )
    clients, others = rows[rows["part"] == "test"], rows[rows["part"] == "train"]
    if clients.empty or others.empty:
        raise InputError(
            f"{root} looks like TIMIT, but its protocol needs both TRAIN and TEST. Give the folder above them."
        )
    held_out = clients[clients["kind"] == "sx"].groupby("speaker").tail(2)["utterance"]
    enrolment = clients[~clients["utterance"].isin(held_out)].rename(columns={"speaker": "model"})[
        ["model", "utterance"]
    ]
    pairs = enrolment[["model"]].drop_duplicates().merge(clients[["utterance", "speaker"]], how="cross")
    pairs = pairs[(pairs["model"] != pairs["speaker"]) | pairs["utterance"].isin(held_out)]
    trials = Trials.of(root, pairs["model"], pairs["utterance"], (pairs["model"] == pairs["speaker"]).to_numpy())
    drawn = others.sort_values("utterance", key=lambda ids: ids.map(lambda name: number(seed, name))).drop_duplicates(
        "speaker"
    )
    background = pd.concat([drawn[drawn["sex"] == sex].head(n) for sex, n in _BACKGROUND.items()])["utterance"]
    table = utterance_table(rows.drop(columns=["kind", "number"]))
    return Corpus(table, Protocol(pd.Index(background), enrolment, (trials,)), (f"Read {root} as TIMIT.",))


FORMAT = Format(name="TIMIT", recognises=recognises, read=read)
