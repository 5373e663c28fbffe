"""Settings that a run would not act on. They are refused, so that nobody believes that they had an effect."""

from collections.abc import Collection

from bbfdask.corpus.model import Corpus
from bbfdask.errors import InputError
from bbfdask.experiment.options import Options
from bbfdask.experiment.pretrained import Pretrained
from bbfdask.experiment.protocols import Lists
from bbfdask.stages.system import Settings, System


def _is_changed(settings: Settings, key: str) -> bool:
    return getattr(settings, key) != type(settings).model_fields[key].default


def makes_trials(lists: Lists, corpus: Corpus) -> bool:
    """Say whether the run has to make its own trials, because neither the user nor the corpus gives any."""
    return not (lists.trials or lists.key or corpus.protocol.trials)


def has_phrases(corpus: Corpus) -> bool:
    """Say whether the corpus tells what is said in any utterance."""
    return bool((corpus.utterances["phrase"] != "").any())


def refuse_unused(options: Options, systems: Collection[System], lists: Lists, corpus: Corpus) -> None:
    """Raise an `InputError` for the first option that the user changed and that this run would not act on."""
    reasons: dict[str, str] = {}
    if all(system.supplied for system in systems):
        reasons |= dict.fromkeys(
            ("sample_rate", "channel", "speech_labels", "several_voices"), "this run reads vectors, and no audio"
        )
    if options.by_phrase and not has_phrases(corpus):
        reasons["by_phrase"] = "the corpus has no phrase column"
    if not makes_trials(lists, corpus):
        reasons["max_trials"] = "it limits only the lists that a run makes, and this one's trials are given"
        if options.by_phrase:
            reasons["by_phrase"] = "it shapes only the lists that a run makes, and this one's trials are given"
        if not lists.dev_trials:
            reasons["calibration_prior"] = "there is no development list (--dev-trials) to calibrate on"
            if options.calibration_conditions:
                reasons["calibration_conditions"] = reasons["calibration_prior"]
    if not (lists.background and lists.background.is_dir()):
        reasons["background_pattern"] = "--background names no folder"
    if len(pretrained := [system for system in systems if isinstance(system, Pretrained)]) == len(systems):
        is_final = not lists.dev_trials and all(s.is_calibrated and not s.adapts for s in pretrained)
        if lists.background and is_final:  # a calibration would learn from it how ordinary recordings differ
            raise InputError("--background would have no effect: --model trains nothing. Leave it out.")
        if (rate := options.sample_rate) and all(system.rate_in(rate) != rate for system in systems):
            reasons["sample_rate"] = "a pretrained system keeps its own rate"
    for key, reason in reasons.items():
        if _is_changed(options, key):
            raise InputError(f"The setting {key} would have no effect: {reason}. Leave it out.")


def idle_cohort_notes(systems: Collection[System]) -> list[str]:
    """Return a line for each cohort setting that `norm` leaves idle. It is no error, as `norm` is often varied."""
    systems = [system for system in systems if not isinstance(system, Pretrained)]
    norms = {system.norm for system in systems}
    has_cohort = bool(norms - {"none"})
    is_used = {"cohort_size": has_cohort, "cohort_apart": has_cohort, "cohort_top": "as" in norms}
    return [
        f"The setting {key} has no effect with this run's norm."
        for key in is_used
        if not is_used[key] and any(_is_changed(system, key) for system in systems)
    ]
