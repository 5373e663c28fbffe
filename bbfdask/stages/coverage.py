"""What a system's fits learn from, so that a run can say how many speakers and hours that was."""

from collections.abc import Container, Sequence

from bbfdask.stages.data import Utterance
from bbfdask.stages.kinds import Fit, Resource, Scorer, resources


def learnt_from(
    scorer: Scorer, background: Sequence[Utterance], without: Container[Resource] = ()
) -> dict[str, list[Utterance]]:
    """For each fit behind `scorer` that is not among those `without`, by its name, the utterances that it learns from.

    `background` is sorted by speaker. A fit that its settings leave nothing to learn is not listed, and a part of a fit
    that takes other utterances than the rest has a name of its own.
    """
    fits = [stage for stage in reversed(resources(scorer)) if isinstance(stage, Fit) and stage not in without]
    return {name: utterances for fit in fits for name, utterances in fit.learnt_from(background).items()}
