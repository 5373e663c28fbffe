"""Phone labels, as TIMIT keeps them: `start end phone` in samples, in a .phn file beside each recording."""

from dataclasses import replace
from pathlib import Path

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.tables import lines
from bbfdask.errors import InputError

_SYLLABIC_CONSONANTS = {"el", "em", "en", "eng", "epi"}  # and the epenthetic silence; other vowel letters start vowels


def label_file(clip: Clip) -> Path | None:
    if not isinstance(clip.source, Path):
        return None
    stems = (clip.source.stem, Path(clip.source.stem).stem)  # some copies have .WAV.wav
    files = (clip.source.with_name(stem + suffix) for stem in stems for suffix in (".phn", ".PHN"))
    return next(filter(Path.exists, files), None)


def with_vowels(clip: Clip) -> Clip:
    """`clip` with the spans of its vowels, if it has labels. Phones are in ARPAbet."""
    if not (path := label_file(clip)):
        return clip
    if not (labels := list(lines(path))):
        raise InputError(f"{path} is empty. Give it the recording's labels, or delete it.")
    vowels = []
    for number, line in labels:
        fields = line.lower().split()
        if len(fields) != 3 or not (fields[0].isdecimal() and fields[1].isdecimal()):
            raise InputError(f"{path}, line {number}: expected `start end phone`, with times in samples.")
        if fields[2][0] in "aeiou" and fields[2] not in _SYLLABIC_CONSONANTS:
            start, end = ((int(field) - clip.start) / clip.rate for field in fields[:2])
            vowels += [(start, end)] * (end > 0 and start < clip.seconds)
    return replace(clip, vowels=tuple(vowels))
