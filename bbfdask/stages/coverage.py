"""What a system's fits learn from, so that a run can say how many speakers and hours that was."""

from collections.abc import Sequence

from bbfdask.stages.data import Utterance
from bbfdask.stages.kinds import Fit, Scorer, resources


def learnt_from(scorer: Scorer, background: Sequence[Utterance]) -> dict[str, list[Utterance]]:
    """For each fit behind `scorer`, by the name of its stage, the utterances that it learns from.

    `background` is sorted by speaker. A fit that its settings leave nothing to learn is not listed, and a part of a fit
    that takes other utterances than the rest has a name of its own.
    """
    fits = [stage for stage in reversed(resources(scorer)) if isinstance(stage, Fit)]
    return {name: utterances for fit in fits for name, utterances in fit.learnt_from(background).items()}
