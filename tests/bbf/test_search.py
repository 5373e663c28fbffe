import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bbfdask.bbf.search import Search
from bbfdask.errors import InputError

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def best_stump(frames, is_speaker, **options):
    return Search(frames, is_speaker, **options).best(np.arange(len(frames)), np.ones(len(frames), np.int64))


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.sampled_from([1, 2, 5, 63, 64, 65, 200, 500])), draw(st.integers(2, 7))
    is_speaker = rng.random(shape[0]) < draw(st.sampled_from([0, 0.04, 0.5, 0.5, 1]))
    frames = draw(
        st.sampled_from(
            [rng.normal(size=shape), rng.lognormal(sigma=4, size=shape), rng.integers(0, 3, shape).astype(float)]
        )
    )
    frames[:, 0] += is_speaker * draw(st.sampled_from([0, 1, 100]))
    frames[:, rng.random(shape[1]) < draw(st.sampled_from([0, 0, 0.5, 1]))] = draw(st.sampled_from([0, 1]))
    frames += draw(st.sampled_from([0, 0, 1000])) * rng.integers(0, 2, shape[1])
    return (frames * draw(st.sampled_from([1, 1e-6, 1e6, 1e-40]))).astype(np.float32), is_speaker


@quick
@given(problems(), st.sampled_from([None, None, 1, 3, 40]))
def test_equals_brute_force(problem, n_thresholds):
    assert best_stump(*problem, n_thresholds=n_thresholds) == reference.best_stump(*problem, n_thresholds)


@quick
@given(arrays(np.float32, (9, 3), elements=st.floats(-(2.0**126), 2.0**126, width=32)), arrays(bool, 9))
def test_equals_brute_force_on_any_floats(frames, is_speaker):
    assert best_stump(frames, is_speaker) == reference.best_stump(frames, is_speaker)


@quick
@given(problems(), st.sampled_from([2, 100, 700]))
def test_repeated_frames_count_as_copies(problem, most):
    frames, is_speaker = problem
    search, rng = Search(frames, is_speaker), np.random.default_rng(most)
    for _ in range(3):  # later rounds run on the hints of earlier ones
        rows = np.unique(rng.integers(len(frames), size=150))
        counts = np.where(rng.random(len(rows)) < 0.1, rng.integers(1, most, len(rows)), 1)
        copies = np.repeat(rows, counts)
        assert search.best(rows, counts) == reference.best_stump(frames[copies], is_speaker[copies])


def test_stays_exact_over_many_rounds_of_many_pairs():
    rng = np.random.default_rng(0)
    frames, is_speaker = rng.lognormal(sigma=2, size=(2000, 48)).astype(np.float32), rng.random(2000) < 0.5
    search = Search(frames, is_speaker)
    for n in range(201):
        rows = np.sort(rng.choice(2000, 250, replace=False))
        found = search.best(rows, np.ones(250, np.int64))
        if n % 50 == 0:
            assert found == reference.best_stump(frames[rows], is_speaker[rows])


@quick
@given(problems(), st.integers(2, 5))
def test_the_best_of_the_parts_is_the_best_of_the_whole(problem, n_parts):
    assert min(best_stump(*problem, part=(i, n_parts)) for i in range(n_parts)) == best_stump(*problem)


@pytest.mark.parametrize(
    ("frames", "message"),
    [(np.ones((3, 1)), "2 to 4096 bins"), (np.ones((0, 4)), "one frame"), (np.full((3, 2), np.nan), "NaN")],
)
def test_unusable_frames_are_refused(frames, message):
    with pytest.raises(InputError, match=message):
        best_stump(frames, np.zeros(len(frames), bool))


@pytest.mark.parametrize("n_thresholds", [2, 9, 100])
@pytest.mark.parametrize("decimals", [1, 7])
def test_few_thresholds_among_many_frames(n_thresholds, decimals):
    rng = np.random.default_rng(n_thresholds)
    is_speaker = rng.random(700) < 0.4
    frames = (rng.normal(size=(700, 5)) + np.outer(is_speaker, rng.normal(size=5))).round(decimals)
    assert best_stump(frames, is_speaker, n_thresholds=n_thresholds) == reference.best_stump(
        frames, is_speaker, n_thresholds
    )
