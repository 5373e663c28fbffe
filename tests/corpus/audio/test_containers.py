"""Files as phones, browsers and pipes leave them: read whole, or named as truncated or damaged."""

import io
import itertools
import os
import subprocess
import sys
import threading
from functools import cache

import av
import numpy as np
import pytest
import soundfile as sf
import soxr
from test_audio import clip, likeness, samples, speech

from bbfdask.corpus.audio import ffmpeg
from bbfdask.corpus.audio.clips import Clip, open_clip
from bbfdask.corpus.audio.containers import HEAD_BYTES, starts_like_audio
from bbfdask.corpus.audio.probe import probe
from bbfdask.corpus.audio.sources import AudioError, Command, file_of, stamp


class Pipe:
    """Takes bytes, and cannot go back to mend a header."""

    def __init__(self):
        self._bytes = io.BytesIO()
        self.write, self.getvalue = self._bytes.write, self._bytes.getvalue


@cache
def encoded(form, codec, *, piped=False, rate=16000, stereo=False, seconds=3, video=False, vbr=False):
    """Synthetic speech as FFmpeg writes it, with a title that is not UTF-8."""
    target, layout = Pipe() if piped else io.BytesIO(), "stereo" if stereo else "mono"
    options = {"movflags": "empty_moov", "frag_duration": "1000000"} if piped and form == "mp4" else {}
    sound = soxr.resample(np.tile(speech(), seconds // 3), 16000, rate).astype(np.float32)
    with av.open(target, "w", form, options) as container:
        container.metadata["title"] = "Café".encode("latin-1").decode(errors="surrogateescape")
        pictures = container.add_stream("mpeg4", 1, width=32, height=32) if video else None
        stream = container.add_stream(codec, rate, layout=layout)
        stream.cctx.bit_rate = 48000
        if vbr:
            stream.codec_context.options = {"abr": "1"}
        if pictures:
            for second in range(seconds + 2):  # the picture outlasts the sound
                picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
                picture.pts = second
                container.mux(pictures.encode(picture))
            container.mux(pictures.encode(None))
        for start in range(0, len(sound), 1000):
            part = sound[None, start : start + 1000]
            frame = av.AudioFrame.from_ndarray(np.r_[part, part / 2] if stereo else part, "fltp", layout)
            frame.rate, frame.pts = rate, start
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return target.getvalue()


def by_libsndfile(form, subtype=None, sound=None):
    sf.write(target := io.BytesIO(), speech() if sound is None else sound, 16000, subtype, format=form)
    return target.getvalue()


@pytest.fixture
def saved(tmp_path):
    """Puts bytes in a new file, whose name says nothing of them."""
    numbers = itertools.count()

    def save(*pieces):
        (path := tmp_path / f"{next(numbers)}.audio").write_bytes(b"".join(pieces))
        return path

    return save


def seconds_of(source):
    facts = probe(source)
    return facts.n_samples / facts.rate


def best_likeness(sound, original):
    """With the delay that a codec may add taken out."""
    lag = np.correlate(sound[:12000], original[:8000]).argmax()
    return likeness(sound[lag:], original)


STREAMS = [
    ("wav", "pcm_s16le"), ("wav", "libmp3lame"), ("w64", "pcm_s16le"), ("au", "pcm_s16be"), ("aiff", "pcm_s16be"),
    ("caf", "pcm_s16be"), ("flac", "flac"), ("ogg", "libopus"), ("ogg", "flac"), ("mp3", "libmp3lame"), ("adts", "aac"),
    ("webm", "libopus"), ("mp4", "aac"), ("asf", "wmav2"), ("mpegts", "aac"), ("voc", "pcm_s16le"),
]  # fmt: skip
VIDEOS = ["mp4", "mov", "3gp", "matroska", "avi"]


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(("form", "codec"), STREAMS)
def test_what_ffmpeg_writes_is_read_whole_from_a_file_or_a_command(saved, form, codec, piped):
    path = saved(encoded(form, codec, piped=piped))
    assert seconds_of(path) == pytest.approx(3, abs=0.11)
    if codec != "wmav2":  # which drops its first samples
        assert best_likeness(samples(path), speech()) > 0.95
    assert probe(Command(f"cat {path}")).hashes == probe(path).hashes


@pytest.mark.parametrize("form", VIDEOS)
def test_the_sound_of_a_video(saved, form):
    data = encoded(form, "aac", video=True)
    assert starts_like_audio(data[:HEAD_BYTES])
    assert best_likeness(samples(saved(data)), speech()) > 0.95
    with pytest.raises(AudioError, match="is truncated"):
        probe(saved(data[: len(data) // 2]))


def test_a_fragment_from_the_middle_of_a_stream_is_whole(saved):
    options = {"movflags": "empty_moov+frag_discont", "avoid_negative_ts": "disabled", "use_editlist": "0"}
    whole, target = io.BytesIO(encoded("mp4", "aac")), io.BytesIO()
    with av.open(whole) as source, av.open(target, "w", "mp4", options) as copy:
        stream = copy.add_stream_from_template(source.streams.audio[0])
        for packet in list(source.demux())[:-1]:
            packet.pts = packet.dts = packet.pts + 100 * 16000
            packet.stream = stream
            copy.mux(packet)
    assert seconds_of(saved(target.getvalue())) == pytest.approx(3, abs=0.1)


def test_a_photo_is_not_taken_for_a_recording():
    assert not starts_like_audio(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    assert not starts_like_audio(b"\xff\xd8\xff\xe0\0\x10JFIF")


def test_the_pauses_of_amr_keep_their_length(saved):
    voiced, hint, nothing = b"\x3c" + bytes(range(31)), b"\x44" + bytes(5), b"\x7c"  # 20 ms each
    assert seconds_of(saved(b"#!AMR\n", voiced * 50, hint, nothing * 49, voiced * 50)) == 3


def with_sizes(wav, riff, data):
    return wav[:4] + riff.to_bytes(4, "little") + wav[8:40] + data.to_bytes(4, "little") + wav[44:]


@pytest.mark.parametrize(
    "size", [0, 8000, 96016, 96044, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF - 36, round((2**32 - 1) * 16000 / 88200)]
)
def test_a_wav_whose_writer_could_not_know_its_length(saved, size):
    wav = by_libsndfile("WAV")
    assert probe(saved(with_sizes(wav, size + 36, size))).hashes == probe(saved(wav)).hashes


@pytest.mark.parametrize(
    "trailer", [bytes(4000), b"ID3\3\0\0\0\0\x1f\0" + bytes(range(128)) * 31, b"_PMX\0\4\0\0" + b"x" * 1024]
)
def test_what_follows_a_wav_is_not_its_sound(saved, trailer):
    assert seconds_of(saved(by_libsndfile("WAV"), trailer)) == 3


@pytest.mark.parametrize("form", ["W64", "CAF"])
def test_sox_puts_the_true_header_last_in_a_pipe(saved, form):
    whole, empty = by_libsndfile(form), by_libsndfile(form, sound=np.zeros(0))
    header, sound = whole[: len(empty)], whole[len(empty) :]
    assert probe(saved(empty, empty, sound, header)).hashes == probe(saved(whole)).hashes


def test_a_sphere_that_counts_one_sample_too_many(saved):
    assert probe(saved(by_libsndfile("NIST")[:-2])).n_samples == 47999


@pytest.mark.parametrize(
    ("form", "codec", "piped"),
    [
        *((form, codec, False) for form, codec in STREAMS if form != "mpegts"),
        *(("flac", "flac", True), ("webm", "libopus", True), ("mp4", "aac", True)),
    ],
)
def test_truncation_is_named(saved, form, codec, piped):
    data = encoded(form, codec, piped=piped)
    path = saved(data[: len(data) * 3 // 4 + 1])
    for source in (path, Command(f"cat {path}")):
        with pytest.raises(AudioError, match="is truncated"):
            probe(source)


@pytest.mark.parametrize("form", ["RF64", "W64", "AU", "AIFF", "CAF"])
def test_truncation_of_plain_samples_is_named(saved, form):
    with pytest.raises(AudioError, match="is truncated"):
        probe(saved(by_libsndfile(form)[:-1000]))


def test_truncation_is_named_after_a_long_header(saved):
    wav = by_libsndfile("WAV")
    chunks = b"JUNK\2\0\0\0\0\0" * 400
    with pytest.raises(AudioError, match="is truncated"):
        probe(saved(b"RIFF", (len(wav) - 8 + len(chunks)).to_bytes(4, "little"), wav[8:36], chunks, wav[36:50000]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: by_libsndfile("OGG", sound=np.tile(speech(), 7)),
        lambda: by_libsndfile("FLAC"),
        lambda: encoded("flac", "flac", piped=True),
        lambda: encoded("ogg", "libopus"),
        lambda: encoded("mp3", "libmp3lame"),
        lambda: encoded("mp3", "libmp3lame", piped=True),
        lambda: encoded("adts", "aac"),
        lambda: encoded("mp4", "aac"),
        lambda: encoded("webm", "libopus", piped=True),
    ],
)
def test_damage_in_the_middle_is_named(saved, make):
    data = make()
    middle = len(data) // 2
    with pytest.raises(AudioError, match="is damaged"):
        probe(saved(data[:middle], np.random.default_rng(0).bytes(1000), data[middle + 1000 :]))


@pytest.mark.parametrize(
    ("form", "codec"),
    [
        ("ogg", "libopus"), ("mp3", "libmp3lame"), ("adts", "aac"), ("webm", "libopus"), ("mp4", "aac"),
        ("wav", "pcm_s16le"), ("flac", "flac"),
    ],
)  # fmt: skip
def test_joined_files_are_read_whole_though_their_rate_and_channels_change(saved, form, codec):
    first = encoded(form, codec, rate=48000)
    assert seconds_of(saved(first, first)) == pytest.approx(6, abs=0.1)
    sound = samples(saved(first, encoded(form, codec, stereo=True)))
    assert len(sound) / 16000 == pytest.approx(6, abs=0.2)
    assert best_likeness(sound[:48000], speech()) > 0.95
    assert best_likeness(sound[47000:], speech()) > 0.95


def test_a_part_of_telephone_speech_makes_the_whole_narrowband(saved):
    assert clip(saved(encoded("flac", "flac"), encoded("flac", "flac", rate=8000))).narrowband


@pytest.mark.parametrize("n_bytes", [2**16, 2**21])
def test_pictures_in_the_tags_of_mp3_are_not_sound(saved, n_bytes):
    size = bytes(n_bytes >> shift & 0x7F for shift in (21, 14, 7, 0))
    tag, mp3 = b"ID3\3\0\0" + size + bytes(10) + np.random.default_rng(0).bytes(n_bytes - 10), by_libsndfile("MP3")
    assert probe(saved(tag, mp3, b"TAG".ljust(128))).hashes == probe(saved(mp3)).hashes
    assert seconds_of(saved(tag, mp3, b"TAG".ljust(128), tag, mp3)) == pytest.approx(6, abs=0.15)


@pytest.mark.parametrize("padding", [0, 417])
def test_mp3_of_a_varying_bit_rate_without_a_length_tag(saved, padding):
    data = encoded("mp3", "libmp3lame", piped=True, rate=44100, vbr=True)
    frames = data[data.index(b"\xff\xfb") :]
    assert seconds_of(saved(bytes(padding), frames)) == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("form", ["MP3", "OGG"])
def test_spans_are_the_samples_of_one_unbroken_decoding(saved, form):
    path = saved(by_libsndfile(form, sound=np.tile(speech(), 6)))  # longer than one block
    with sf.SoundFile(io.BytesIO(path.read_bytes())) as audio:
        whole = audio.read(dtype="float32")
    facts = probe(path)
    for start in (0, 0.5, 7.25, 16, 17.5, 17.75, 17.875):
        span = Clip.cut(path, stamp(path), facts, start=start)
        np.testing.assert_array_equal(np.concatenate(list(span.read(16000))), whole[round(start * 16000) :])


def test_spans_of_compressed_files_share_one_decoding_each(saved, monkeypatch):
    calls, decode = [], ffmpeg.decode
    monkeypatch.setattr(ffmpeg, "decode", lambda *args, **options: calls.append(decode(*args, **options)))
    facts = {path: probe(path) for path in (saved(encoded("webm", "libopus")), saved(encoded("mp4", "aac")))}
    for start, path in itertools.product((0, 1, 2), facts):
        span = Clip.cut(path, stamp(path), facts[path], start=start, end=start + 0.5)
        assert sum(map(len, span.read(16000))) == 8000
    assert len(calls) == 2


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile {name}\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:3,\n{path}\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_does_not_lead_to_other_files(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    (other := tmp_path / "other.aac").write_bytes(encoded("adts", "aac"))
    (playlist := tmp_path / "list.m3u8").write_text(text.format(name=other.name, path=other))
    with av.open(playlist) as container:  # left to itself, FFmpeg follows it
        assert next(container.decode(audio=0)).samples
    with pytest.raises(AudioError, match="not audio"):
        probe(playlist)


def test_a_header_that_points_outside_its_file_prints_nothing(saved, capfd):
    data = by_libsndfile("W64")
    with pytest.raises(AudioError):
        probe(saved(data[:56], (2**62).to_bytes(8, "little"), data[64:]))
    assert capfd.readouterr().err == ""


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes")
def test_a_pipe_is_read_once_into_a_private_copy(tmp_path, saved):
    data = encoded("mp4", "aac")  # whose index is at its end
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(AudioError, match="a pipe"):  # in a corpus, where nothing writes to it
        probe(pipe)
    (writer := threading.Thread(target=pipe.write_bytes, args=[data])).start()
    piped = open_clip(pipe, None)
    writer.join()
    assert (str(piped.source), piped.content) == (str(pipe), clip(saved(data)).content)
    assert sum(map(len, piped.read(16000))) >= 48000
    assert (copy := file_of(piped.source)).stat().st_mode & 0o077 == 0
    del piped
    assert not copy.exists()


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_standard_input(name):
    program = (
        "import sys, pathlib; from bbfdask.corpus.audio.sources import as_source, file_of;"
        "source = as_source(pathlib.Path(sys.argv[1])); print(file_of(source).read_text())"
    )
    assert subprocess.check_output([sys.executable, "-c", program, name], input="sound", text=True) == "sound\n"


def test_the_files_that_were_misread(shared):
    lengths = {"chained.ogg": 9.4, "joined.mp3": 9.4, "inverted.flac": 3, "array.ogg": 2.9}
    for path in (shared / "cases/audio").iterdir():
        if path.name.startswith("half"):
            with pytest.raises(AudioError, match="is truncated"):
                probe(path)
        else:
            assert clip(path).seconds == pytest.approx(lengths.get(path.name, 4.7), abs=0.1), path
            assert clip(path).channels == (0,)
