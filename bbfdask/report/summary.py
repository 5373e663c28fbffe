"""Metrics as rows and sentences, for the terminal and the page alike."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    pass

Metrics = Mapping[str, Any]
ENOUGH_ERRORS = 30  # Doddington's rule: with so many, a rate is probably right to within 30%
MOST_GROUPS_SHOWN = 6
_OMISSIONS = {
    "skipped_trials": "trials were left out for bad files.",
    "trials_not_in_key": "scored trials are not in the key, and so not in the metrics.",
    "key_trials_not_listed": "trials of the key are in no list, and so not in the metrics.",
    "unscored_in_key": "trials are marked as unscored in the key.",
    "failed_trials": "trials have no score, and count as rejected.",
}


def with_interval(value: float, interval: Sequence[float] | None, form: str, scale: float = 1) -> str:
    text = format(value * scale, form)
    if not interval or math.isnan(interval[0]):
        return text
    low, high = interval
    return f"{text} [{low * scale:{form}}, {high * scale:{form}}]"


def eer(metrics: Metrics) -> str:
    """Format a system's EER in percent, with its interval if it has one.

    >>> eer({"eer": 0.0512, "intervals": {"eer": [0.04, 0.063]}})
    '5.12 [4.00, 6.30]'
    """
    intervals = metrics.get("intervals")
    return with_interval(metrics["eer"], intervals["eer"] if intervals else None, ".2f", 100)


def _min_dcf(metrics: Metrics, point: str) -> str:
    intervals = metrics["intervals"]
    return with_interval(metrics["min_dcf"][point], intervals["min_dcf"][point] if intervals else None, ".3f")


def _group_eers(metrics: Metrics, column: str) -> dict[str, str]:
    groups = metrics["by"].get(column, {})
    return {
        f"EER (%), {column} = {value}": eer(group)
        for value, group in groups.items()
        if group and group["eer"] is not None
    }


def rows(systems: Mapping[str, Metrics]) -> list[list[str]]:
    """Lay out the metrics of one list's `systems` as a table of text, with a header and a column for each system."""
    every = list(systems.values())
    points = list(every[0]["min_dcf"])
    table = [
        ["", *systems],
        ["EER (%)", *map(eer, every)],
        *_optional_rows(
            [
                {"Its deviation over seeds": f"{100 * each['spread']['eer']:.2f}"} if "spread" in each else {}
                for each in every
            ]
        ),
        ["ROCCH-EER (%)", *(f"{100 * each['rocch_eer']:.2f}" for each in every)],
        *([f"minDCF {point}", *(_min_dcf(each, point) for each in every)] for point in points),
        ["minCllr", *(f"{each['min_cllr']:.3f}" for each in every)],
    ]
    table += _optional_rows([_calibrated(each) for each in every])
    for column in dict.fromkeys(column for each in every for column in each["by"]):
        table += _optional_rows([_group_eers(each, column) for each in every])
    table += _optional_rows([_identification(each["identification"]) for each in every])
    return table + _optional_rows([{"Pretrained": "yes"} if each.get("pretrained") else {} for each in every])


def _calibrated(found: Metrics) -> dict[str, str]:
    if not found["act_dcf"]:
        return {}
    costs = {f"actDCF {point}": f"{cost:.3f}" for point, cost in found["act_dcf"].items()}
    return {"Cllr": "infinite" if found["cllr"] is None else f"{found['cllr']:.3f}"} | costs


def _optional_rows(columns: Sequence[Mapping[str, str]]) -> list[list[str]]:
    """Return a row for each label that any system has a cell for."""
    labels = dict.fromkeys(label for cells in columns for label in cells)
    return [[label, *(cells.get(label, "-") for cells in columns)] for label in labels]


def _identification(found: Metrics | None) -> dict[str, str]:
    if not found:
        return {}
    smallest, largest = found["gallery"]
    gallery = str(smallest) if smallest == largest else f"{smallest}-{largest}"
    cells = {f"Top-{k} of {gallery} (%)": f"{100 * found[f'top{k}']:.1f}" for k in (1, 5) if k < largest}
    return cells | {
        f"Open set, found at {float(rate):.0%} false alarms (%)": f"{100 * found['open_set'][rate]:.1f}"
        for rate in ("0.01", "0.1")
        if rate in found["open_set"]
    }


def false_alarm_rule(far: Metrics) -> str:
    """Describe a threshold from `FalseAlarms.at`, and how sure its rate is, as the end of a sentence."""
    rule = f"for {100 * far['rate']:.3g}% false alarms, at an LLR of {far['threshold']:.2f}"
    if far["interval"] is None:
        return f"{rule}. The development speakers are too few to say how sure that rate is."
    low, high = (100 * end for end in far["interval"])
    return f"{rule}. On other speakers, recorded like the development list's, expect {low:.2g}% to {high:.2g}%."


def threshold_rows(calibration: Mapping[str, Metrics]) -> list[list[str]]:
    """Tabulate each system's LLR threshold for the usual false-alarm rates, with the interval of each rate."""

    def cell(far: Metrics | None) -> str:
        if far is None:
            return "too few impostors"
        if not far["interval"]:
            return f"{far['threshold']:.2f}"
        low, high = far["interval"]
        return f"{far['threshold']:.2f} [{100 * low:.2g}%, {100 * high:.2g}%]"

    every = [each["far_thresholds"] for each in calibration.values()]
    rows = ([f"{100 * float(rate):g}% false alarms", *(cell(each[rate]) for each in every)] for rate in every[0])
    return [["LLR threshold for", *calibration], *rows]


def breakdown_notes(left_out: Mapping[str, int], n_trials: int) -> list[str]:
    """Return a line for each column whose breakdown leaves most trials out."""
    return [
        f"The breakdown by {column} leaves out {count:,} of {n_trials:,} trials: their value is unknown, differs "
        "between model and test, or has only targets or only nontargets."
        for column, count in left_out.items()
        if 2 * count > n_trials and not (column == "sex" and count == n_trials)  # unknown sexes have their own note
    ]


def _p_value(comparison: Metrics) -> str:
    """Round the p-value away from the level of the test, so that it cannot seem to contradict the verdict."""
    thousandths = (math.floor if comparison["differ"] else math.ceil)(1000 * comparison["p_value"])
    return f"p = {thousandths / 1000:.3f}" if thousandths else "p < 0.001"


def drawn_over(found: Metrics) -> str:
    """Return what a list's intervals were drawn over: speakers, or models where their speakers are unknown."""
    return next((own["intervals"]["over"] for own in found["systems"].values() if own["intervals"]), "speakers")


def _comparison_notes(comparisons: Sequence[Metrics], n_trials: int) -> list[str]:
    notes = []
    for each in comparisons:
        gap = with_interval(each["eer_difference"], each["interval"], "+.2f", 100)
        trials = f", on the {each['trials']:,} trials in common" if each["trials"] < n_trials else ""
        verdict = "they differ" if each["differ"] else "may be chance"
        notes.append(f"EER of {' minus '.join(each['systems'])}{trials}: {gap} points; {verdict} ({_p_value(each)}).")
    if len(comparisons) > 1:
        notes.append(f"Those intervals and p-values are corrected for {comparisons[0]['corrected_for']} pairs.")
    return notes


def condition_notes(found: Metrics) -> list[str]:
    """Return a line on each test of two systems within one condition of a list."""
    notes = [
        f"{column} = {value}: {_comparison_notes([each], 0)[0]}"
        for column, conditions in found["comparisons_by"].items()
        for value, comparisons in conditions.items()
        for each in comparisons
    ]
    return [*notes, "These are corrected for all the pairs in all of a column's conditions."] if notes else []


def _skipping_notes(n_scored: Mapping[str, int]) -> list[str]:
    if len(set(n_scored.values())) < 2:
        return []
    counts = ", ".join(f"{name} {count:,}" for name, count in n_scored.items())
    return [
        f"The systems skipped different files. Each is measured on the trials that it scored ({counts}); "
        "comparisons and fusion take the trials in common."
    ]


def _omission_notes(metrics: Metrics) -> list[str]:
    """Account for the trials and systems that the figures leave out or treat specially."""
    notes = [f"{metrics[count]:,} {text}" for count, text in _OMISSIONS.items() if metrics.get(count)]
    notes += _skipping_notes(metrics.get("scored", {}))
    if earlier := metrics.get("from_earlier_runs"):
        notes.append(
            f"The scores of {', '.join(earlier)} are from earlier runs on these lists, and are not measured here."
        )
    if counts := [f"{count:,} by {name}" for name, count in metrics.get("undecided", {}).items() if count]:
        notes.append(
            f"Trials with no decision (an LLR of 0), for too little speech or unfit conditions: {', '.join(counts)}."
        )
    return notes


def _session_note(same_session_share: float | None) -> str:
    if same_session_share is None:
        return "Sessions are unknown, so the figures are probably optimistic."
    note = f"{same_session_share:.0%} of targets share a session with the enrolment"
    return f"{note}, which is optimistic." if same_session_share else f"{note}."


def _sex_note(cross_sex_share: float | None) -> str:
    if cross_sex_share is None:
        return "Sexes are unknown, so some impostors may be easy."
    return f"{cross_sex_share:.0%} of impostors are cross-sex."


def list_notes(found: Metrics) -> list[str]:
    """Return what a reader must know about one list's figures, given the list's entry in metrics.json."""
    if "no_metrics" in found:
        return [*_omission_notes(found), f"{found['trials']:,} trials were scored. No metrics: {found['no_metrics']}."]
    notes = [
        f"{found['targets']:,} target and {found['nontargets']:,} nontarget trials.",
        *_omission_notes(found),
        *(f"No metrics for {name}: it scored no targets, or no nontargets." for name in found["not_measured"]),
        *breakdown_notes(found["left_out_of_breakdown"], found["trials"]),
        _session_note(found["same_session_targets"]),
        _sex_note(found["cross_sex_impostors"]),
    ]
    first = next(iter(found["systems"].values()))
    if first["intervals"]:
        seeds = f", widened for the {len(first['seeds'])} seeds that figures are means of" if "seeds" in first else ""
        notes.append(f"Brackets are 95% intervals from a bootstrap over {first['intervals']['over']}{seeds}.")
    else:
        notes.append("No intervals: they need five or more named models or speakers.")
    if reasons := {name: each["not_calibrated"] for name, each in found["systems"].items() if each["not_calibrated"]}:
        what = "Cllr, actual cost or fusion figures" if "fusion_not_measured" in found else "Cllr or actual cost"
        whose = "" if len(reasons) == len(found["systems"]) else f" for {', '.join(reasons)}"
        notes.append(f"No {what}{whose}: {next(iter(reasons.values()))}.")
    return notes + _comparison_notes(found["comparisons"], found["trials"])


def _bad_files_note(skipped: Metrics) -> str:
    by_system = skipped["by_system"]
    if len({tuple(each["files"]) for each in by_system.values()}) > 1:
        parts = (f"{name} {len(each['files']):,} and {each['trials']:,}" for name, each in by_system.items())
        return f"Bad files, and trials skipped with them, differ by system: {'; '.join(parts)}."
    return f"Skipped {len(skipped['files']):,} bad file(s), and with them {skipped['trials']:,} trial(s)."


def run_warnings(metrics: Metrics) -> list[str]:
    """Return the warnings that hold for every list of a run."""
    notes = [metrics["note"]] if metrics["note"] else []
    if metrics["skipped"]["files"]:
        notes.append(_bad_files_note(metrics["skipped"]))
    origins = {system: origin for system, origin in metrics["pretrained"].items() if system in metrics["systems"]}
    for origin in dict.fromkeys(origins.values()):
        systems = [system for system, own in origins.items() if own == origin]
        subject = systems[0] if len(systems) == 1 else f"Each of {', '.join(systems)}"
        notes.append(f"{subject} is pretrained ({origin}). Its figures are too good on any speakers whom it has heard.")
    if overlap := metrics["allowed_overlap"]:
        counts = ", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in overlap.items())
        notes.append(f"Overlap was allowed, so the figures are too good ({counts}).")
    return notes


def training_notes(metrics: Metrics) -> list[str]:
    """Say how much of its background each system learnt from. Fits that took the same share are named together."""
    notes = []
    for system, fits in metrics["learnt_from"].items():
        if not fits:
            continue
        fits_by_share: dict[str, list[str]] = {}
        for name, fit in fits.items():
            amount = f"{fit['utterances']:,} vectors" if fit["hours"] is None else f"{fit['hours']:.3g} h"
            share = f"{fit['speakers']:,} of {metrics['background_speakers'][system]:,} background speakers, {amount}"
            fits_by_share.setdefault(share, []).append(name)
        shares = list(fits_by_share)
        if len(shares) > 1:
            shares = [f"{share} ({', '.join(names)})" for share, names in fits_by_share.items()]
        note, settings = f"{system} learnt from {'; '.join(shares)}.", metrics["systems"][system]
        if settings["norm"] != "none" and settings["cohort_apart"]:
            note += " Its cohort is kept apart."
        notes.append(note)
    return notes
