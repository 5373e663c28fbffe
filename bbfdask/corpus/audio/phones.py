"""Phone labels, as TIMIT keeps them: `start end phone` in samples, in a .phn file beside each recording."""

import re
from dataclasses import replace
from pathlib import Path

from bbfdask.corpus.audio.clips import Clip
from bbfdask.errors import InputError

_LABEL = re.compile(r"(?P<start>\d+)\s+(?P<end>\d+)\s+(?P<phone>\S+)")
_SYLLABIC_CONSONANTS = {"el", "em", "en", "eng", "epi"}  # and the epenthetic silence; other vowel letters start vowels


def label_file(clip: Clip) -> Path | None:
    """Return the .phn file beside the clip's recording, or None if there is none."""
    if not isinstance(clip.source, Path):
        return None
    stems = (clip.source.stem, Path(clip.source.stem).stem)  # some copies have .WAV.wav
    files = (clip.source.with_name(stem + suffix) for stem in stems for suffix in (".phn", ".PHN"))
    return next(filter(Path.exists, files), None)


def with_vowels(clip: Clip) -> Clip:
    """Add the spans of its vowels to a clip whose recording has a `label_file`.

    Parameters
    ----------
    clip
        Any clip. Its labels name the phones in ARPAbet.

    Returns
    -------
    Clip
        The same with `vowels`, in seconds from its start; or unchanged if it has no labels.
    """
    from bbfdask.corpus.tables import lines  # pandas is slow to import

    if not (path := label_file(clip)):
        return clip
    if not (labels := list(lines(path))):
        raise InputError(f"{path} is empty. Give it the recording's labels, or delete it.")
    vowels = []
    for number, line in labels:
        if not (label := _LABEL.fullmatch(line.lower().strip())):
            raise InputError(f"{path}, line {number}: expected `start end phone`, with times in samples.")
        is_vowel = label["phone"][0] in "aeiou" and label["phone"] not in _SYLLABIC_CONSONANTS
        start, end = ((int(label[name]) - clip.start) / clip.rate for name in ("start", "end"))
        if is_vowel and end > 0 and start < clip.seconds:
            vowels.append((start, end))
    return replace(clip, vowels=tuple(vowels))
