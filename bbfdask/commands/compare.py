"""Whether two recordings are of the same person."""

from collections.abc import Mapping, Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from bbfdask.corpus.audio.clips import Clip, open_clip
from bbfdask.corpus.audio.sources import Recording
from bbfdask.engine.applying import decoding_once
from bbfdask.engine.panel import Panel
from bbfdask.evaluation.evidence import Doubt
from bbfdask.experiment.options import checked_channel
from bbfdask.experiment.trained.deciding import Rule
from bbfdask.experiment.trained.mixed import has_several_voices
from bbfdask.experiment.trained.naming import open_model
from bbfdask.files import File
from bbfdask.frontend.description import Descriptions
from bbfdask.systems import BUILTIN

_LITTLE_SECONDS = 2  # of speech; with less, errors are several times as common
_CLOSE_CALL = 1.0  # an LLR this near the threshold would often fall on its other side with other words


def _warnings(clips: Sequence[Clip], seconds: Sequence[float], verdict: Mapping[str, Any]) -> list[str]:
    """Return what makes an answer doubtful, short of forbidding a decision."""
    lines = []
    if clips[0].content == clips[1].content:
        lines.append("Both are the very same recording, so the match says nothing of any other.")
    for clip, speech in zip(clips, seconds, strict=True):
        if speech < _LITTLE_SECONDS:
            lines.append(f"{clip.source} has only {speech:.1f} s of speech. Ten seconds are far safer.")
        if clip.narrowband:
            lines.append(f"{clip.source} is telephone speech, on which errors are several times as common.")
    if verdict["decision"] and abs(verdict["llr"] - verdict["threshold"]) < _CLOSE_CALL:
        lines.append("It is a close call. More speech would help.")
    return list(dict.fromkeys(lines))


def _roles(panel: Panel, clips: Sequence[Clip], seconds: Sequence[float]) -> Sequence[Clip]:
    """Return the clip to enrol and the one to test. Where the score allows, their order makes no difference."""
    if not all(member.is_symmetric for member in panel.members):
        return clips
    longer = max(range(2), key=lambda i: (seconds[i], clips[i].content))
    return clips[longer], clips[1 - longer]


def compare(
    first: Recording,
    second: Recording,
    *,
    model: File = BUILTIN,
    settings: Mapping[str, Any] | None = None,
    cost: str | None = None,
    far: float | None = None,
    channel: str | None = None,
) -> dict[str, Any]:
    """Decide whether two recordings are of the same person. Nothing is trained or stored.

    Parameters
    ----------
    first, second : path or (samples, rate)
        The recordings, each of one person.
    model : str or path
        "builtin", a .bbf file, a workspace, an ONNX file, or ``hf:OWNER/REPO[/FILE][@REVISION]``.
    settings : mapping, optional
        How an ONNX file is fed, such as its ``preset``.
    cost : str, optional
        The operating point ``Ptarget:Cmiss:Cfa`` of the Bayes decision; by default, 0.5:1:1.
    far : float, optional
        A false-alarm rate to decide at, in place of `cost`.
    channel : str, optional
        A, B or mix: which side of a two-channel recording to use.

    Returns
    -------
    dict
        The `score`, the `llr`, the `decision`, the `speech_seconds` of each recording, and any `warnings`. Where no
        decision can be trusted, it and the `llr` are None, and `note` says why.

    Examples
    --------
    >>> bbfdask.compare("ann1.wav", "call.wav")["decision"]  # doctest: +SKIP
    'accept'
    """
    channel = checked_channel(channel)
    clips = [open_clip(first, channel, "The first recording"), open_clip(second, channel, "The second recording")]
    with decoding_once(), threadpool_limits(1):  # as on a worker, so that sums round alike
        portable = open_model(model, settings)
        panel = portable.panel(narrowband=any(clip.narrowband for clip in clips))
        rule = Rule.of(cost, far, portable.name, panel.calibrated, 1)
        seconds = [float(Descriptions(panel.members[0].describe(clip)).seconds[0]) for clip in clips]
        enrolment, test = _roles(panel, clips, seconds)
        answer = panel.answer([member.set_of([member.model_of([enrolment])]) for member in panel.members], test)
        for clip, doubt in ((enrolment, Doubt.MIXED_ENROLMENT), (test, Doubt.MIXED_TEST)):
            if has_several_voices(clip):
                answer = answer.doubting(doubt)
    verdict = rule.verdict(answer, enrolment=str(enrolment.source), test=str(test.source))
    return verdict | {
        "speech_seconds": [round(each, 2) for each in seconds],
        "warnings": _warnings(clips, seconds, verdict),
        "system": portable.name,
        "origin": panel.members[0].origin,
        "sample_rate": panel.members[0].rate,
        **rule.facts,
    }
