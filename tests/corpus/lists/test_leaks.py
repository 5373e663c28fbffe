from pathlib import Path

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.lists.leaks import Overlaps
from bbfdask.corpus.lists.trials import Trials

NAMES = list("abcdef")


def clip(hashes, start, length):
    return Clip(Path("x"), (), 8000, tuple(range(len(hashes))), tuple(hashes), start, start + length, 4000)


def share_samples(clips, first, second):
    if first not in clips or second not in clips:
        return False
    a, b = clips[first], clips[second]
    return bool(set(a.hashes) & set(b.hashes)) and a.start < b.stop and b.start < a.stop


names = st.sampled_from(NAMES)
some_clips = st.dictionaries(
    names,
    st.builds(clip, st.lists(st.sampled_from("xy"), min_size=1, max_size=2), st.integers(0, 5), st.integers(0, 4)),
)


@settings(deadline=None, max_examples=200)
@given(some_clips, st.lists(names), st.lists(names))
def test_overlaps_are_those_of_comparing_every_pair(clips, first, second):
    expected = [[a, b] for a in clips for b in clips if a in first and b in second and share_samples(clips, a, b)]
    assert Overlaps(clips).between(first, second)[["first", "second"]].to_numpy().tolist() == expected


@settings(deadline=None, max_examples=50)
@given(some_clips, st.lists(st.tuples(st.sampled_from(["m", "n"]), names), min_size=1, unique=True))
def test_self_tests_are_those_of_comparing_every_trial(clips, enrolled):
    # A list may spell one model or test in two ways.
    rows = [(model, test, suffix) for model, _ in enrolled for test in NAMES for suffix in ("", ".wav")]
    trials = Trials.of(Path("t"), [m + suffix for m, _, suffix in rows], [t + suffix for _, t, suffix in rows])
    enrolment = pd.DataFrame(enrolled, columns=["model", "utterance"])
    expected = [any(share_samples(clips, own, t) for model, own in enrolled if model == m) for m, t, _ in rows]
    assert Overlaps(clips).self_tests(trials, enrolment, pd.Index(NAMES)).tolist() == expected


def test_the_segments_of_one_long_recording_are_not_paired_with_each_other():
    clips = {str(i): clip("x", 10 * i, 11) for i in range(100_000)}  # all their pairs would fill 80 GB
    assert len(Overlaps(clips).between(list(clips)[::2], list(clips)[1::2])) == len(clips) - 1
