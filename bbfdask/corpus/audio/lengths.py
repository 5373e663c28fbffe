"""Whether a file has the length that it declares. libsndfile reads what there is, and at most logs the gap."""

import re
from typing import IO

import soundfile as sf

from bbfdask.corpus.audio.sources import AudioError, read_at, size_of

TRUNCATED = "is truncated: it ends before its header says it should"
CUT = "is truncated: it ends in the middle of its sound"
_PLACEHOLDER_BYTES = 0x7F000000  # programs that cannot know a size declare about 2 or 4 GB
# Some programs count their header, or one sample too many, as part of the sound.
_SLACK_BYTES, _SLACK_SAMPLES = 256, 64
_SOUND_SIZE = re.compile(
    r"^\s*(?:data|SSND|Data Size)\s*: (?P<declared>\d+)(?: \(should be (?P<true>\d+)\))?", re.MULTILINE
)
_FILE_SIZE = re.compile(
    r"^\s*(?:RIFF|RIFX|FORM|riff|Riff size) : (?P<declared>\d+) \(should be (?P<true>\d+)\)", re.MULTILINE
)
_ASF_SIZE = re.compile(rb"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(.{8})", re.DOTALL)  # in its File Properties Object
_NOT_SOUND = re.compile(rb"\0?(?:[ -~]{4}...\0|ID3|TAG|APE)|\0*\Z", re.DOTALL)  # a chunk, a tag or padding


def _is_placeholder(declared: int, audio: sf.SoundFile) -> bool:
    """Return whether a size in bytes is what a program writes into a pipe, where it cannot know the true one."""
    if audio.format in ("W64", "RF64", "CAF"):
        return declared >= 2**62
    if declared >= _PLACEHOLDER_BYTES:
        return True
    # SoX believes such a 4 GB, and scales it as it resamples. Undoing that gives a round rate for its 16-bit input.
    input_rate = 2**32 / declared * audio.samplerate * audio.channels
    return declared > 2**27 and abs(input_rate - 25 * round(input_rate / 25)) < 0.01


def refuse_short(audio: sf.SoundFile, file: IO[bytes]) -> None:
    """Raise `AudioError` if `file`, which is open as `audio`, holds less sound than its header declares."""
    if audio.format == "NIST":
        if found := re.search(rb"\nsample_count -i (\d+)", read_at(file, 0, 1024)):
            n_declared = int(found[1])
            counts_all_channels = n_declared == audio.frames * audio.channels  # as some programs do
            if n_declared > audio.frames + _SLACK_SAMPLES and not counts_all_channels:
                raise AudioError(TRUNCATED)
        return
    # The size of the whole file stands in where the log has none for the sound, or was full before it came to that.
    log = audio.extra_info
    sizes = (audio.format not in ("W64", "RF64") and _SOUND_SIZE.search(log)) or _FILE_SIZE.search(log)
    if sizes and sizes["true"]:
        declared = int(sizes["declared"])
        if declared > int(sizes["true"]) + _SLACK_BYTES and not _is_placeholder(declared, audio):
            raise AudioError(TRUNCATED)


def runs_past_its_header(audio: sf.SoundFile, file: IO[bytes]) -> bool:
    """Return whether the sound of a WAV file goes on after its declared end, as when a recorder never closed it."""
    if not audio.frames:
        return True
    head = read_at(file, 0, 8)
    end = int.from_bytes(head[4:], "little") + 8
    if not head.startswith(b"RIFF") or size_of(file) <= end + _SLACK_BYTES:
        return False
    sound = _SOUND_SIZE.search(audio.extra_info)
    is_covered = sound and int(sound["declared"]) >= end  # only the size of the whole file is wrong
    return not is_covered and not _NOT_SOUND.match(read_at(file, end, 2**20))


def refuse_cut(file: IO[bytes]) -> None:
    """Raise `AudioError` for the truncation that neither library reports: of AVI and ASF, and inside a page of Ogg."""
    head, size = read_at(file, 0, 12), size_of(file)
    if head.endswith(b"AVI ") and size + _SLACK_BYTES < int.from_bytes(head[4:8], "little") < _PLACEHOLDER_BYTES:
        raise AudioError(TRUNCATED)
    declared = _ASF_SIZE.search(read_at(file, 0, 2**20)) if head.startswith(b"\x30\x26\xb2\x75") else None
    if declared and size + _SLACK_BYTES < int.from_bytes(declared[1], "little") < _PLACEHOLDER_BYTES:
        raise AudioError(TRUNCATED)
    if head.startswith(b"OggS"):
        page = read_at(file, max(size - 2**16, 0), 2**16).rpartition(b"OggS\0")[2]
        # After the mark come 21 bytes, the number of segments, and the size of each.
        n_segments = page[21] if len(page) > 21 else 0
        if len(page) < 22 + n_segments + sum(page[22 : 22 + n_segments]):
            raise AudioError(CUT)
