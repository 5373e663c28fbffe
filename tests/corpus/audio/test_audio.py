import os
import re
import sys
from functools import cache

import numpy as np
import pytest
import soundfile as sf
import soxr

from bbfdask.corpus.audio.clips import Clip, open_clip
from bbfdask.corpus.audio.probe import probe
from bbfdask.corpus.audio.sources import AudioError, stamp
from bbfdask.corpus.synthetic import Voice
from bbfdask.experiment.survey import bandwidth_notes, choose_rate

FORMATS = [
    *(("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "FLOAT", "ULAW", "ALAW", "GSM610")),
    ("FLAC", "PCM_16"),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
    ("MP3", "MPEG_LAYER_III"),
    ("NIST", "PCM_16"),
    ("NIST", "ULAW"),
]


@cache
def speech(seed=0, seconds=3, rate=16000):
    return Voice(np.random.default_rng(seed), "m").say(np.random.default_rng(seed), seconds, rate)


def clip(path, **options):
    return Clip.cut(path, stamp(path), probe(path), **options)


def samples(path, rate=16000, **options):
    return np.concatenate(list(clip(path, **options).read(rate)))


def written(path, sound, rate=16000, subtype="FLOAT", form="WAV"):
    sf.write(path, sound, rate, subtype, format=form)
    return path


def likeness(a, b):
    return np.corrcoef(a[: len(b)], b[: len(a)])[0, 1]


@pytest.mark.parametrize(("form", "subtype"), FORMATS)
def test_formats_are_read_by_content_and_noticed_when_cut_off(tmp_path, form, subtype):
    path = written(tmp_path / "misnamed.raw", speech(), subtype=subtype, form=form)
    assert likeness(samples(path), speech()) > 0.95
    assert likeness(samples(path, start=1, end=2), speech()[16000:32000]) > 0.95
    os.truncate(path, path.stat().st_size * 3 // 4)
    with pytest.raises(AudioError, match="truncated"):
        probe(path)


def shortened_sphere(values):
    """A shorten stream of version 2 with no prediction, written from the format's description."""

    def unsigned(value, n_bits):
        return "0" * (value >> n_bits) + "1" + (format(value % 2**n_bits, f"0{n_bits}b") if n_bits else "")

    def long(value):
        return unsigned(value.bit_length(), 2) + unsigned(value, value.bit_length())

    bits = "".join(map(long, (5, 1, 256, 0, 0, 0)))  # 16-bit little-endian, mono, the block size, and no extras
    for block in values.reshape(-1, 256).tolist():
        bits += unsigned(0, 2) + unsigned(11, 3) + "".join(unsigned(2 * v if v >= 0 else -2 * v - 1, 12) for v in block)
    bits += unsigned(4, 2)
    bits += "0" * (-len(bits) % 32)
    fields = f"sample_count -i {len(values)}\nsample_n_bytes -i 2\nchannel_count -i 1\nsample_byte_format -s2 01\n"
    header = (
        f"NIST_1A\n   1024\n{fields}sample_rate -i 16000\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    return header.encode().ljust(1024) + b"ajkg\x02" + int(bits, 2).to_bytes(len(bits) // 8, "big")


def test_shortened_sphere(tmp_path, monkeypatch):
    values = (speech()[:8192] * 32768).astype(np.int16)
    for name in "ab":
        (tmp_path / name).write_bytes(shortened_sphere(values))
    np.testing.assert_array_equal(samples(tmp_path / "a") * 32768, values)
    (tmp_path / "cut").write_bytes(shortened_sphere(values)[:5000])
    with pytest.raises(AudioError, match="damaged"):
        probe(tmp_path / "cut")
    monkeypatch.setitem(sys.modules, "desphere", None)
    with pytest.raises(AudioError, match="extra 'shorten'"):
        probe(tmp_path / "b")


def test_other_tools_files(shared):
    found = {path.name: clip(path, channel="A") for path in (shared / "formats/audio").iterdir()}
    assert {name: round(each.seconds, 1) for name, each in found.items()} == {
        "stereo.mp3": 1,
        "stereo.opus": 1,
        "stereo.sph": 1,
        "mono_c0.opus": 0.5,
        "common_voice_en_651325.mp3": 2.4,
    }


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: written(path, np.zeros(0)), "is empty"),
        (lambda path: path.write_text("notes " * 50), "not audio"),
        (lambda path: written(path, np.append(speech(), np.nan)), "NaN"),
        (lambda path: written(path, np.zeros(9000)), "is silent"),
        (lambda path: written(path, speech(), 100), "sample rate"),
        (lambda path: path.mkdir(), "cannot be opened"),
        (lambda path: None, "is missing"),
    ],
)
def test_unusable_files(tmp_path, make, message):
    make(tmp_path / "a.wav")
    with pytest.raises(AudioError, match=message):
        clip(tmp_path / "a.wav")


def test_a_recording_past_the_limit_is_refused_from_its_header(tmp_path):
    data = bytearray(written(tmp_path / "a.wav", np.zeros(8), 8000, "PCM_U8").read_bytes())
    size = 13 * 3600 * 8000
    data[4:8], data[40:44] = (size + 36).to_bytes(4, "little"), size.to_bytes(4, "little")
    (tmp_path / "a.wav").write_bytes(data)
    os.truncate(tmp_path / "a.wav", size + 44)
    with pytest.raises(AudioError, match="limit of 12 hours"):
        probe(tmp_path / "a.wav")


def hiss(level, seed=0):
    return np.random.default_rng(seed).normal(0, level * speech().std(), 48000)


def test_channels_that_carry_one_voice_in_step_are_averaged(tmp_path):
    sound = np.c_[speech() + hiss(0.03), 0.7 * speech() + hiss(0.03, seed=1)]
    np.testing.assert_allclose(samples(written(tmp_path / "a.wav", sound)), sound.mean(axis=1), atol=1e-6)


HARMFUL = {
    "inverted": lambda voice: [voice, -voice],
    "inverted and softer": lambda voice: [voice, hiss(0.01) - 0.8 * voice],
    "one sample late": lambda voice: [voice, np.roll(voice, 1)],
    "microphones a metre apart": lambda voice: [voice, 0.5 * np.roll(voice, 47)],
    "an echo": lambda voice: [voice, np.roll(voice, 400)],
    "an array": lambda voice: [voice, *(np.roll(voice, 2 * i) for i in range(1, 8))],
    "silence": lambda voice: [0 * voice, voice],
    "soft hiss": lambda voice: [hiss(0.1), voice],
    "loud hiss": lambda voice: [hiss(5), voice],
    "a whistle": lambda voice: [0.05 * np.sin(np.arange(48000) * 0.4), voice],
    "the voice in hiss": lambda voice: [voice + hiss(0.5), voice],
}


@pytest.mark.parametrize("way", HARMFUL)
def test_where_an_average_would_harm_the_voice_one_channel_is_used(tmp_path, way):
    path = written(tmp_path / "many.wav", np.stack(HARMFUL[way](speech()), axis=1))
    alone = written(tmp_path / "one.wav", speech())
    assert clip(path).content == clip(path, channel="mix").content == clip(alone).content
    np.testing.assert_array_equal(samples(path), samples(alone))


def test_hiss_in_a_dead_channel_does_not_widen_the_band(tmp_path):
    voice = soxr.resample(speech(rate=8000), 8000, 16000)
    assert clip(written(tmp_path / "a.wav", np.c_[hiss(0.3), voice])).narrowband


def test_a_call_needs_a_channel(tmp_path):
    turns = np.arange(48000) // 12000 % 2
    sides = np.c_[speech() * turns, speech(1) * (1 - turns)]
    calls = {
        "clean": sides,
        "noisy": sides + np.c_[hiss(0.1), hiss(0.1, seed=1)],
        "with echo": sides + 0.05 * sides[:, ::-1],
        "among idle channels": np.c_[hiss(0.01), sides, 0 * turns],
        "both at once": np.pad(np.c_[speech(), speech(1)], [(32000, 32000), (0, 0)]),
    }
    for name, sound in calls.items():
        with pytest.raises(AudioError, match="two-party"):
            clip(written(tmp_path / name, sound))
    np.testing.assert_allclose(samples(tmp_path / "clean", channel="B"), sides[:, 1], atol=1e-6)
    np.testing.assert_allclose(samples(tmp_path / "clean", channel="mix"), sides.mean(axis=1), atol=1e-6)
    with pytest.raises(AudioError, match="no channel C"):
        clip(tmp_path / "clean", channel="C")


def test_content_ignores_the_container(tmp_path):
    sound = np.round(speech() * 32767).astype(np.int16)
    forms = {"wav": sound, "flac": sound, "twice.wav": np.c_[sound, sound], "half.wav": np.c_[0 * sound, sound]}
    for name, data in forms.items():
        sf.write(tmp_path / f"a.{name}", data, 16000)
    assert len({clip(tmp_path / f"a.{name}").content for name in forms}) == 1
    assert clip(tmp_path / "a.wav", end=2).content != clip(tmp_path / "a.wav").content


def test_rates(tmp_path):
    sound = speech() + np.random.default_rng(0).normal(0, 0.002, 48000)
    rates = {"cd": 44100, "wide": 16000, "phone": 8000}
    clips = {
        name: clip(written(tmp_path / name, soxr.resample(sound, 16000, rate), rate)) for name, rate in rates.items()
    }
    clips["raised"] = clip(
        written(tmp_path / "raised", soxr.resample(soxr.resample(sound, 16000, 8000), 8000, 48000), 48000)
    )
    assert likeness(samples(tmp_path / "cd"), sound) > 0.999
    assert choose_rate({name: clips[name] for name in ("cd", "wide")}, None) == 16000
    assert choose_rate({name: clips[name] for name in ("phone", "raised")}, None) == 8000
    assert choose_rate(clips, 8000) == 8000
    for left_out, rate, note in (("cd", 8000, "1 of 3 files.*are wideband"), ("phone", 16000, "1 of 3 files.*raised")):
        mixed = {name: each for name, each in clips.items() if name != left_out}
        assert choose_rate(mixed, None) == rate
        assert re.search(note, *bandwidth_notes(mixed, rate))
    assert bandwidth_notes({"cd": clips["cd"]}, 8000) == []


def interpolated(sound, old_rate, new_rate):
    return np.interp(np.arange(len(sound) * new_rate // old_rate) * old_rate / new_rate, range(len(sound)), sound)


def dithered(sound):
    return sound + np.random.default_rng(0).triangular(-1, 0, 1, len(sound)) / 32768


RAISED = {
    "filtered": (16000, lambda sound: soxr.resample(sound, 8000, 16000)),
    "interpolated": (16000, lambda sound: interpolated(sound, 8000, 16000)),
    "interpolated to a CD's rate": (44100, lambda sound: interpolated(sound, 8000, 44100)),
    "repeated": (48000, lambda sound: sound.repeat(6)),
    "quiet and dithered": (16000, lambda sound: dithered(soxr.resample(sound / 40, 8000, 16000))),
    "between digital silences": (16000, lambda sound: np.pad(dithered(soxr.resample(sound / 40, 8000, 16000)), 40000)),
    "long": (16000, lambda sound: np.tile(interpolated(sound, 8000, 16000), 40)),
}


@pytest.mark.parametrize("way", RAISED)
def test_upsampled_telephone_speech_is_read_as_what_it_is(tmp_path, way):
    rate, raise_rate = RAISED[way]
    sf.write(path := tmp_path / "a.wav", raise_rate(speech(rate=8000)), rate)
    assert clip(path).bandwidth <= 4250
    power = np.abs(np.fft.rfft((sound := samples(path)) * np.hanning(len(sound)))) ** 2
    assert power[len(power) * 21 // 40 :].sum() < 1e-9 * power.sum()


def test_a_channel_reads_as_its_copy_does_whatever_the_other_holds(tmp_path):
    telephone = interpolated(speech(rate=8000), 8000, 16000)
    wideband = np.resize(np.concatenate([speech(1, 2), np.random.default_rng(0).normal(0, 0.02, 4000)]), len(telephone))
    call, copy = (
        written(tmp_path / "a.wav", np.column_stack([telephone, wideband])),
        written(tmp_path / "b.wav", telephone),
    )
    assert (clip(call, channel="A").content, clip(call, channel="B").narrowband) == (clip(copy).content, False)
    np.testing.assert_array_equal(samples(call, channel="A"), samples(copy))


@pytest.mark.parametrize(("former_rate", "gain"), [(11025, 1), (12000, 1), (16000, 1), (16000, 0.02)])
def test_a_wider_band_is_measured(tmp_path, former_rate, gain):
    hiss = np.random.default_rng(0).normal(0, 0.02, former_rate // 4)  # an "s"
    sound = gain * np.concatenate([speech(rate=former_rate), hiss])
    sf.write(path := tmp_path / "a.wav", dithered(interpolated(sound, former_rate, 16000)), 16000)
    assert (clip(path).bandwidth, clip(path).narrowband) == (former_rate // 2, False)


def test_a_span_outside_the_file(tmp_path):
    with pytest.raises(AudioError, match=r"lasts 3\.00 s"):
        clip(written(tmp_path / "a.wav", speech()), start=2, end=2000)


@pytest.mark.parametrize("suffix", ["wav", "mp3"])
def test_sections_and_excerpts_are_the_samples_of_the_whole(suffix, tmp_path):
    sf.write(path := tmp_path / f"a.{suffix}", np.random.default_rng(0).uniform(-0.5, 0.5, 40_000), 8000)

    def samples(clip):
        return np.concatenate(list(clip.read(8000)))

    sections = (clip := open_clip(path, None)).sections(2)
    whole = samples(clip)
    assert np.array_equal(np.concatenate([samples(each) for each in sections]), whole)
    excerpt, first = sections[1].excerpt(np.array([[0.25, 0.5], [1, 1.5]])), sections[1].start
    expected = np.append(whole[first + 2000 : first + 4000], whole[first + 8000 : first + 12_000])
    assert (len(sections), excerpt.seconds) == (3, 0.75) and np.array_equal(samples(excerpt), expected)
    assert np.array_equal(samples(excerpt.head(0.5)), expected[:4000])
    assert excerpt.content != sections[1].excerpt(np.array([[0.25, 0.4], [1, 1.5]])).content
