"""The page of a search: each hit on its recording's timeline. It is one file that needs no network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bbfdask.errors import InputError
from bbfdask.report.templates import write_page

MOST_RECORDINGS = 2000  # a browser is slow on more


def clock(seconds: float) -> str:
    """Return a time as a player shows it.

    >>> clock(75.4), clock(3725)
    ('1:15', '1:02:05')
    """
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def summary_of(found: Mapping[str, Any]) -> list[str]:
    """Say in a few sentences what `search` has `found`, and on what that rests."""
    hits = found["hits"]
    searched = f"{found['recordings']:,} recording(s), with {found['voices']:,} voice(s) in {found['hours']:.3g} hours"
    lines = [f"Searched {searched}, for {found['names']:,} speaker(s), with {found['system']}."]
    if found["note"]:
        return [*lines, found["note"]]
    lines.append(f"Found {hits['name'].nunique():,} speaker(s) in {hits['path'].nunique():,} recording(s).")
    if found["far"] is None:
        point = "Ptarget {p_target:g}, Cmiss {c_miss:g}, Cfa {c_fa:g}".format(**found["cost"])
        lines.append(
            f"Decided at {point}. If few recordings hold these speakers, use --far, or most hits may be false."
        )
    else:
        n_false = found["far"] * found["recordings"]
        lines.append(
            f"At a false-alarm rate of {found['far']:g}, about {n_false:,.2g} recording(s) would get a hit by chance, "
            "if they are like the development list's. With many voices and names, the threshold is extrapolated."
        )
    if found["undecided"]:
        lines.append(
            f"{len(found['undecided']):,} recording(s) have a voice that gets no decision, for too little speech or "
            "how it was recorded. The speakers may be in those too."
        )
    return lines


def refuse_other_page(path: Path) -> None:
    """Raise `InputError` if `path`, which the user has not named, is taken by anything but a search's page."""
    if path.exists() and not (path.is_file() and b"<title>Speaker search</title>" in path.read_bytes()):
        raise InputError(f"The page of this search would overwrite {path}. Choose another --out.")


def write_hits_page(path: Path, found: Mapping[str, Any], seconds: Mapping[str, float]) -> None:
    """Write the page of what `search` has `found`, given the length in `seconds` of each recording."""
    hits = found["hits"]
    shown = hits[hits["path"].isin(hits["path"].unique()[:MOST_RECORDINGS])]
    recordings: dict[str, dict[tuple[str, str], list[Any]]] = {}
    for hit in shown.itertuples(index=False):
        recordings.setdefault(hit.path, {}).setdefault((hit.name, hit.channel), []).append(hit)
    write_page(
        path,
        "hits.html",
        found=found,
        summary=summary_of(found),
        recordings=recordings,
        n_hidden=hits["path"].nunique() - len(recordings),
        seconds=seconds,
        clock=clock,
    )
