"""Metrics as rows and sentences, for the terminal and the page alike."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import Dataset

Metrics = Mapping[str, Any]
_EXTRA_DIMENSIONS = {"eer_by": "by_group", "min_dcf_at": "by_cost"}  # of a sweep's table, by their variable
_MOST_GROUPS_SHOWN = 6


def _with_interval(value: float, interval: list[float] | None, form: str, scale: float = 1) -> str:
    text = format(value * scale, form)
    return f"{text} [{interval[0] * scale:{form}}, {interval[1] * scale:{form}}]" if interval else text


def eer(metrics: Metrics) -> str:
    return _with_interval(metrics["eer"], (metrics.get("intervals") or {}).get("eer"), ".2f", 100)


def rows(systems: Mapping[str, Metrics]) -> list[list[str]]:
    """A table with a column for each system, its header first."""
    every = list(systems.values())
    table = [
        ["", *systems],
        ["EER (%)", *map(eer, every)],
        ["ROCCH-EER (%)", *(f"{100 * m['rocch_eer']:.2f}" for m in every)],
    ]
    for point in every[0]["min_dcf"]:
        intervals = [m["intervals"] and m["intervals"]["min_dcf"][point] for m in every]
        table.append(
            [
                f"minDCF {point}",
                *(_with_interval(m["min_dcf"][point], i, ".3f") for m, i in zip(every, intervals, strict=True)),
            ]
        )
    table.append(["minCllr", *(f"{m['min_cllr']:.3f}" for m in every)])
    if all(m["act_dcf"] for m in every):
        table.append(["Cllr", *("infinite" if m["cllr"] is None else f"{m['cllr']:.3f}" for m in every)])
        table += [[f"actDCF {point}", *(f"{m['act_dcf'][point]:.3f}" for m in every)] for point in every[0]["act_dcf"]]
    for column in dict.fromkeys(column for m in every for column in m["by"]):
        groups = [m["by"].get(column, {}) for m in every]
        measured = [{value: eer(group) for value, group in each.items() if group["eer"] is not None} for each in groups]
        table += _optional_rows(measured, f"EER (%), {column} = ")
    return table + _optional_rows([_identification(m["identification"]) for m in every])


def _optional_rows(columns: Sequence[Mapping[str, str]], prefix: str = "") -> list[list[str]]:
    """A row for each label that any system has a cell for."""
    labels = dict.fromkeys(label for cells in columns for label in cells)
    return [[prefix + label, *(cells.get(label, "-") for cells in columns)] for label in labels]


def _identification(found: Metrics | None) -> dict[str, str]:
    if not found:
        return {}
    gallery = "-".join(dict.fromkeys(map(str, found["gallery"])))
    cells = {f"Top-{k} of {gallery} (%)": f"{100 * found[f'top{k}']:.1f}" for k in (1, 5)}
    return cells | {
        f"Open set, found at {float(rate):.0%} false alarms (%)": f"{100 * found['open_set'][rate]:.1f}"
        for rate in ("0.01", "0.1")
        if rate in found["open_set"]
    }


def false_alarm_rule(far: Metrics) -> str:
    """A threshold for a false-alarm rate and how sure it is, as the end of a sentence."""
    rule = f"for {100 * far['rate']:.3g}% false alarms, at an LLR of {far['threshold']:.2f}"
    if far["interval"] is None:
        return f"{rule}. The development speakers are too few to say how sure that rate is."
    low, high = (100 * end for end in far["interval"])
    return f"{rule}. On other speakers, recorded like the development list's, expect {low:.2g}% to {high:.2g}%."


def threshold_rows(calibration: Mapping[str, Metrics]) -> list[list[str]]:
    """Each system's LLR threshold for the usual false-alarm rates, with the interval of the rate that it gives."""

    def cell(far: Metrics | None) -> str:
        if far is None:
            return "too few impostors"
        rates = f" [{100 * far['interval'][0]:.2g}%, {100 * far['interval'][1]:.2g}%]" if far["interval"] else ""
        return f"{far['threshold']:.2f}{rates}"

    every = [each["far_thresholds"] for each in calibration.values()]
    rows = ([f"{100 * float(rate):g}% false alarms", *(cell(each[rate]) for each in every)] for rate in every[0])
    return [["LLR threshold for", *calibration], *rows]


def breakdown_notes(left_out: Mapping[str, int], n_trials: int) -> list[str]:
    """A line for each column whose breakdown leaves most trials out."""
    return [
        f"The breakdown by {column} leaves out {count:,} of {n_trials:,} trials: their value is unknown, differs "
        "between model and test, or has only targets or only nontargets."
        for column, count in left_out.items()
        if 2 * count > n_trials and not (column == "sex" and count == n_trials)  # unknown sexes have their own note
    ]


def _p_value(comparison: Metrics) -> str:
    """Rounded away from the level of the test, so that it cannot seem to contradict the verdict."""
    thousandths = (math.floor if comparison["differ"] else math.ceil)(1000 * comparison["p_value"])
    return f"p = {thousandths / 1000:.3f}" if thousandths else "p < 0.001"


def _comparison_notes(comparisons: Sequence[Metrics], n_trials: int) -> list[str]:
    notes = []
    for each in comparisons:
        gap = _with_interval(each["eer_difference"], each["interval"], "+.2f", 100)
        trials = f", on the {each['trials']:,} trials in common" if each["trials"] < n_trials else ""
        verdict = "they differ" if each["differ"] else "may be chance"
        notes.append(f"EER of {' minus '.join(each['systems'])}{trials}: {gap} points; {verdict} ({_p_value(each)}).")
    if len(comparisons) > 1:
        notes.append(f"Those intervals and p-values are corrected for {len(comparisons)} pairs.")
    return notes


def _skipping_notes(n_scored: Mapping[str, int]) -> list[str]:
    if len(set(n_scored.values())) < 2:
        return []
    counts = ", ".join(f"{name} {count:,}" for name, count in n_scored.items())
    return [
        f"The systems skipped different files. Each is measured on the trials that it scored ({counts}); "
        "comparisons and fusion take the trials in common."
    ]


def list_notes(found: Metrics) -> list[str]:
    """What a reader must know about one list's figures."""
    notes = []
    for count, text in (
        ("skipped_trials", "trials were left out for bad files."),
        ("trials_not_in_key", "scored trials are not in the key, and so not in the metrics."),
        ("key_trials_not_listed", "trials of the key are in no list, and so not in the metrics."),
        ("unscored_in_key", "trials are marked as unscored in the key."),
        ("failed_trials", "trials have no score, and count as rejected."),
    ):
        if found.get(count):
            notes.append(f"{found[count]:,} {text}")
    notes += _skipping_notes(found.get("scored", {}))
    if earlier := found.get("from_earlier_runs"):
        notes.append(
            f"The scores of {', '.join(earlier)} are from earlier runs on these lists, and are not measured here."
        )
    if counts := [f"{count:,} by {name}" for name, count in found.get("undecided", {}).items() if count]:
        notes.append(
            f"Trials with no decision (an LLR of 0), for too little speech or unfit conditions: {', '.join(counts)}."
        )
    if "no_metrics" in found:
        return [*notes, f"{found['trials']:,} trials were scored. No metrics: {found['no_metrics']}."]
    first = next(iter(found["systems"].values()))
    notes.insert(0, f"{found['targets']:,} target and {found['nontargets']:,} nontarget trials.")
    notes += [f"No metrics for {name}: it scored no targets, or no nontargets." for name in found["not_measured"]]
    notes += breakdown_notes(found["left_out_of_breakdown"], found["trials"])
    same, cross = found["same_session_targets"], found["cross_sex_impostors"]
    if same is None:
        notes.append("Sessions are unknown, so the figures are probably optimistic.")
    else:
        notes.append(f"{same:.0%} of targets share a session with the enrolment{', which is optimistic' * (same > 0)}.")
    notes.append(
        "Sexes are unknown, so some impostors may be easy."
        if cross is None
        else f"{cross:.0%} of impostors are cross-sex."
    )
    if first["intervals"]:
        notes.append(f"Brackets are 95% intervals from a bootstrap over {first['intervals']['over']}.")
    else:
        notes.append("No intervals: they need five or more named models or speakers.")
    if first["not_calibrated"]:
        what = "Cllr, actual cost or fusion figures" if "fusion_not_measured" in found else "Cllr or actual cost"
        notes.append(f"No {what}: {first['not_calibrated']}.")
    return notes + _comparison_notes(found["comparisons"], found["trials"])


def run_warnings(metrics: Metrics) -> list[str]:
    """What holds for every list of a run."""
    notes = [metrics["note"]] if metrics["note"] else []
    if (skipped := metrics["skipped"])["files"]:
        notes.append(f"Skipped {len(skipped['files']):,} bad file(s), and with them {skipped['trials']:,} trial(s).")
        if len({tuple(each["files"]) for each in skipped["by_system"].values()}) > 1:
            parts = (f"{name} {len(e['files']):,} and {e['trials']:,}" for name, e in skipped["by_system"].items())
            notes[-1] = f"Bad files, and trials skipped with them, differ by system: {'; '.join(parts)}."
    if overlap := metrics["allowed_overlap"]:
        counts = ", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in overlap.items())
        notes.append(f"Overlap was allowed, so the figures are too good ({counts}).")
    return notes


def training_notes(metrics: Metrics) -> list[str]:
    """For each system that learns, how much of its background that was from. Fits that took the same share are one."""
    notes = []
    for system, fits in metrics["learnt_from"].items():
        shares: dict[str, list[str]] = {}
        for name, fit in fits.items():
            amount = f"{fit['utterances']:,} vectors" if fit["hours"] is None else f"{fit['hours']:.3g} h"
            share = f"{fit['speakers']:,} of {metrics['background_speakers'][system]:,} background speakers, {amount}"
            shares.setdefault(share, []).append(name)
        named = [share if len(shares) == 1 else f"{share} ({', '.join(names)})" for share, names in shares.items()]
        if named:
            cohort = metrics["systems"][system]["norm"] != "none" and metrics["systems"][system]["cohort_apart"]
            notes.append(f"{system} learnt from {'; '.join(named)}.{' Its cohort is kept apart.' if cohort else ''}")
    return notes


def as_rows(table: "Dataset") -> "DataFrame":
    """A sweep's table with a row for each point and list. Each group of a breakdown, and each cost, is a column."""
    axes = [*map(str, table["eer"].dims)]
    rows = table.drop_dims(_EXTRA_DIMENSIONS.values(), errors="ignore").to_dataframe(axes)
    for name, dimension in _EXTRA_DIMENSIONS.items():
        for label in table[dimension].values if name in table else ():
            rows[f"{name} {label}"] = table[name].sel({dimension: label}).values.ravel()
    return rows.reset_index()


def sweep_rows(table: "Dataset") -> list[list[str]]:
    """A row for each list and point, under a header."""
    axes, rows = [*map(str, table["eer"].dims)], as_rows(table)
    groups = list(table["by_group"].values[:_MOST_GROUPS_SHOWN]) if "eer_by" in table else []
    lines = [[*axes, "EER (%)", "less the first point's", *groups, "minCllr", "s a model", "kB"]]
    for name in table["list"].values:
        for row in rows[rows["list"] == name].to_dict("records"):
            interval, change = ([row[f"{n}_low"], row[f"{n}_high"]] for n in ("eer", "change"))
            lines.append([
                *(str(row[axis]) for axis in axes),
                _with_interval(row["eer"], None if math.isnan(interval[0]) else interval, ".2f", 100),
                _with_interval(row["eer_change"], None if math.isnan(change[0]) else change, "+.2f", 100),
                *("-" if math.isnan(rate := row[f"eer_by {group}"]) else f"{100 * rate:.2f}" for group in groups),
                f"{row['min_cllr']:.3f}", f"{row['train_seconds']:.2f}", f"{row['model_bytes'] / 1000:.1f}",
            ])  # fmt: skip
    return lines


def sweep_notes(facts: Metrics) -> list[str]:
    notes = [f"{facts['models']:,} models. Brackets are 95% intervals from one bootstrap over speakers for all points."]
    if facts["comparisons"] > 1:
        notes.append(f"Those of the changes are corrected for {facts['comparisons']:,} comparisons.")
    if facts["skipped_utterances"]:
        notes.append(
            f"Skipped {facts['skipped_utterances']:,} utterance(s) that are bad for some point. All points are "
            f"measured on the trials in common, without {facts['skipped_trials']:,}."
        )
    if facts["overlap"]:
        notes.append("Overlap was allowed, so the figures are too good.")
    return notes + facts.get("breakdown_notes", "").splitlines()
