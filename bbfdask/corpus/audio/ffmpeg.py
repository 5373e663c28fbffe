"""Decoding with FFmpeg, through PyAV. FFmpeg plays on past any fault, so this module watches for them."""

import errno
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby, islice
from typing import IO, NamedTuple

import av
import numpy as np

from bbfdask.corpus.audio.lengths import CUT, TRUNCATED
from bbfdask.corpus.audio.sources import AudioError, refuse_overlong

Write = Callable[[int, np.ndarray], None]  # takes a rate, and the next float32 samples (n, n_channels)

_OPTIONS = {
    # Only formats that hold their own sound. Playlists, concat lists and their like name other files and URLs.
    "format_whitelist": (
        "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dss,dts,dv,eac3,flac,flv,ilbc,loas,matroska,mov,mp3,mpc,mpc8,mpeg,"
        "mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,truehd,tta,voc,w64,wav,wv"
    ),
    "protocol_whitelist": "none",
}
_DECLARES_LENGTH = {"ape", "flac", "mov", "mp3", "tak", "tta", "wv"}
_SKIPS_DAMAGE = {"asf", "matroska", "ogg"}  # their readers log an error, and go on from the next sound that they find
_MPEG_CODECS = {"mp1", "mp2", "mp3"}
_MPEG_FRAME = re.compile(rb"\xff[\xe0-\xff][\x10-\xef]")  # the mark of a frame, and a valid bit rate
_MPEG_JOINT = re.compile(rb"\0*(?:ID3|TAG|APETAGEX|LYRICS)|\0+\xff[\xe0-\xff]")  # a tag, or padding
_AMR_PAUSE_BYTES, _AMR_FRAME_SECONDS = 6, 0.02
_logging_lock = threading.Lock()


class UnreadableError(AudioError):
    """FFmpeg can make nothing of a file."""


def _damaged(seconds: float) -> AudioError:
    return AudioError(f"is damaged at about {seconds:.1f} s; converting it with FFmpeg keeps what can be read")


@contextmanager
def _captured_log() -> Iterator[list[tuple[int, str, str]]]:
    """Collect FFmpeg's warnings as (level, component, text). Its settings are global, so they are put back."""
    with _logging_lock:
        level, skips_repeated = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.WARNING)
        av.logging.set_skip_repeated(False)
        try:
            with av.logging.Capture() as log:
                yield log
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips_repeated)


class _Input:
    """A file as FFmpeg expects one: an impossible seek, which a damaged header may ask for, returns an error."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.read, self.tell = file, file.read, file.tell

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError:
            return -errno.EINVAL


class _Track:
    """The sound track of an open file. `seconds` is how much of it has been read."""

    def __init__(self, container: av.container.InputContainer, log: list[tuple[int, str, str]]) -> None:
        self._container, self._log = container, log
        self.format = container.format.name.partition(",")[0]
        if not container.streams.audio:
            raise AudioError("has no sound track")
        if not (readable := [stream for stream in container.streams.audio if stream.codec_context]):
            raise AudioError("has sound in an encoding that FFmpeg cannot decode")
        self.stream = readable[0]
        self.codec = self.stream.codec_context.codec.canonical_name
        self.seconds = 0.0
        self.is_joined = False
        self.declared = None
        if self.format in _DECLARES_LENGTH and self.stream.duration and not self._logged("Estimating duration"):
            self.declared = self._in_seconds(self.stream.duration)
            refuse_overlong(self.declared - self._in_seconds(self.stream.start_time))

    def _logged(self, words: str) -> bool:
        return any(words in text for _, _, text in self._log)

    def _in_seconds(self, ticks: int | None) -> float:
        return (ticks or 0) * float(self.stream.time_base or 0)

    def _without_tags(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Yield the frames of MPEG audio. Where files were joined, their tags come as packets too."""
        has_begun, between = False, None  # `between` is the first packet since the last frame
        for is_frame, group in groupby(packets, lambda packet: bool(_MPEG_FRAME.match(bytes(packet)))):
            first = list(islice(group, 3))
            if not is_frame or (between and len(first) < 3):  # a picture in a tag can pass for a frame or two
                between = between or bytes(first[0])
                continue
            if has_begun and between:
                if not _MPEG_JOINT.match(between):
                    raise _damaged(self.seconds)
                self.is_joined = True
            has_begun, between = True, None
            yield from chain(first, group)  # noqa: B031 - the rest of it

    def packets(self) -> Iterator[av.Packet]:
        """Yield all packets. Raises `AudioError` if the container shows that some are lost."""
        packets: Iterator[av.Packet] = (packet for packet in self._container.demux(self.stream) if packet.size)
        if self.codec in _MPEG_CODECS and self.format in ("mp3", "wav"):
            packets = self._without_tags(packets)
        longest, end, is_cut = 0.0, 0.0, False
        for packet in packets:
            start = self._in_seconds((packet.pts or 0) - (self.stream.start_time or 0))
            seconds = self._in_seconds(packet.duration)
            # Elsewhere a gap may be a muted stretch. Here it is frames that FFmpeg has dropped without a word.
            if self.format == "flac" and start > self.seconds + seconds / 2:
                raise _damaged(self.seconds)
            yield packet
            self.seconds, longest, is_cut = self.seconds + seconds, max(longest, seconds), packet.is_corrupt
            # The length of a fragment of a stream counts from the stream's beginning.
            end = max(end, start + seconds, self._in_seconds(packet.pts) + seconds)
        if self.declared and max(end, self.seconds) + longest < self.declared:
            raise AudioError(TRUNCATED)
        if (is_cut and not self._runs_to_the_end()) or self._logged("File ended prematurely"):
            raise AudioError(CUT)
        errors = [text for level, name, text in self._log if level <= av.logging.ERROR and name.startswith(self.format)]
        if errors and self.format in _SKIPS_DAMAGE:
            raise AudioError(f"is damaged ({errors[0].strip()[:80]}); converting it with FFmpeg keeps what can be read")

    def _runs_to_the_end(self) -> bool:
        """Return whether the sound has no declared size, so that the last read is bound to come up short."""
        if self.format == "caf":
            return not self.stream.frames
        return self._logged("Ignoring maximum wav data size") or "ignore_length" in self._container.container_options


@contextmanager
def _open_track(file: IO[bytes], *, ignore_length: bool = False) -> Iterator[_Track]:
    options = _OPTIONS | ({"ignore_length": "1"} if ignore_length else {})
    file.seek(0)
    with _captured_log() as log:
        try:
            with av.open(_Input(file), "r", container_options=options) as container:
                yield _Track(container, log)
        except (av.FFmpegError, OSError) as error:
            if any("moov atom not found" in text for _, _, text in log):
                raise AudioError("is truncated: it ends before its index, as an unfinished recording does") from None
            raise UnreadableError(f"is damaged, truncated or not audio ({error.strerror})") from None


class Extent(NamedTuple):
    """How long a file's frames last, and whether tags between them show that it was joined from several."""

    seconds: float
    is_joined: bool


def mpeg_extent(file: IO[bytes]) -> Extent | None:
    """Count the frames of `file`, if it is MPEG audio, without decoding them. Raises `AudioError` if some are lost."""
    with _open_track(file) as track:
        if track.codec not in _MPEG_CODECS:
            return None
        for _ in track.packets():
            refuse_overlong(track.seconds)
        return Extent(track.seconds, track.is_joined)


def _frames(track: _Track) -> Iterator[av.AudioFrame]:
    """Yield the decoded frames. Raises `AudioError` for packets that fail, unless they are at the very start."""
    decoder = track.stream.codec_context
    decoder.thread_count = 1  # another thread's logging could deadlock
    if track.codec == "flac":
        decoder.options = {"err_detect": "crccheck+explode"}
    has_begun, failed_at = False, None
    for packet in track.packets():
        try:
            frames = _decode_packet(track, packet)
        except av.FFmpegError:
            # A stream may start in the middle of a frame, and some phones begin with a packet that is no sound.
            if failed_at is None and (has_begun or track.seconds > 0.25):
                failed_at = track.seconds
            continue
        if failed_at is not None:
            raise _damaged(failed_at)
        has_begun = True
        yield from frames
    if failed_at is not None and track.seconds - failed_at > 0.25:
        raise _damaged(failed_at)
    if failed_at is not None and not track.declared:
        raise AudioError(CUT)
    yield from decoder.decode(None)


def _decode_packet(track: _Track, packet: av.Packet) -> list[av.AudioFrame]:
    if not track.codec.startswith("amr") or packet.size > _AMR_PAUSE_BYTES:
        return track.stream.codec_context.decode(packet)
    # In a pause, a phone sends only a hint of the noise, which FFmpeg cannot decode.
    rate = track.stream.codec_context.sample_rate
    pause = av.AudioFrame.from_ndarray(np.zeros((1, round(_AMR_FRAME_SECONDS * rate)), np.float32), "flt", "mono")
    pause.sample_rate = rate
    return [pause]


def decode(file: IO[bytes], write: Write, *, ignore_length: bool = False) -> None:
    """Hand the samples of the first sound track of `file` to `write`. Their rate and channels may change on the way.

    With `ignore_length`, a WAV file is read to its end, whatever its header says. Raises `AudioError`.
    """
    with _open_track(file, ignore_length=ignore_length) as track:
        kinds = groupby(_frames(track), lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name))
        for (rate, _, _), frames in kinds:
            as_floats = av.AudioResampler(format="flt")
            for frame in frames:
                for part in as_floats.resample(frame):
                    write(rate, part.to_ndarray().reshape(part.samples, -1))
