import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import Stream, amari_distance, fastica, load
from fastica_jit._api.stream import tracking
from testbed import recordings
from testbed.mixtures import drifting, mixture
from testbed.records import assert_equal_records

WINDOW, HOP = 3000, 50
X, S, A = mixture(n=5 * WINDOW, k=5)
both_modes = pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])


def results(rows, stream=None, hop=HOP, **options):
    stream = stream or Stream(window=WINDOW, **options)
    return [stream.update(rows[start : start + hop]) for start in range(0, len(rows), hop)]


def once_full(found):
    return found[WINDOW // HOP :]


def worst_error(found, mixing=A):
    return max(amari_distance(result.unmixing, mixing) for result in found)


@both_modes
def test_it_follows_a_drift_and_keeps_numbers_and_signs(algorithm):
    rows, mixing_at = drifting(0, 10 * WINDOW, 8)
    found = results(rows, algorithm=algorithm)
    first = np.rint(found[60].unmixing @ mixing_at(WINDOW / 2))
    for end in range(WINDOW, len(rows), 1950):
        result, truth = found[end // HOP - 1], mixing_at(end - WINDOW / 2)
        converged = fastica(rows[end - WINDOW : end], algorithm=algorithm)
        assert amari_distance(result.unmixing, truth) < 2 * amari_distance(converged.unmixing, truth)
        assert_array_equal(np.rint(result.unmixing @ truth), first)


@both_modes
@pytest.mark.parametrize(("hop", "gain"), [(1, 1), (HOP, 1e4), (HOP, 1e-4), (700, 1), (2 * WINDOW, 1)])
def test_it_recovers_from_a_new_mixing_within_two_windows(algorithm, hop, gain):
    later, _, mixing = mixture(1, 2 * WINDOW, 5)
    stream = Stream(window=WINDOW, algorithm=algorithm)
    stream.update(X[:WINDOW])
    result = results(gain * later + 3 * gain, stream, hop)[-1]
    assert worst_error([result], mixing) < 0.04 and not len(result.outliers)


SHAPES = {
    "counts": lambda rng, size: rng.poisson(3, size),
    "skewed": lambda rng, size: rng.gamma(8, size=size),
    "on-off": lambda rng, size: rng.binomial(1, 0.2, size),
    "sparse": lambda rng, size: rng.normal(size=size) * (0.01 + (rng.random(size) < 0.02)),
    "Cauchy": lambda rng, size: rng.standard_cauchy(size),
}


@both_modes
@pytest.mark.parametrize("shape", SHAPES)
def test_the_default_finds_sources_to_which_logcosh_is_blind(shape, algorithm):
    sources = np.c_[SHAPES[shape](np.random.default_rng(0), (7000, 4)), S[:7000, 0]]
    last = results(sources @ A.T, algorithm=algorithm)[-1]
    assert worst_error([last], A * sources[-WINDOW:].std(axis=0)) < 0.05


def test_real_components_keep_their_numbers():
    found = results(recordings.eegbci()[: 160 * 100], Stream(window=160 * 60), 160)[60:]
    overlaps = np.array([earlier.unmixing @ later.mixing for earlier, later in itertools.pairwise(found)])
    assert np.mean(overlaps.argmax(axis=2) != np.arange(64)) < 1 / 64
    assert np.median([result.n_passes for result in found]) < 4


GLITCHES = {
    "spikes": lambda rows: rows.__setitem__((slice(4000, None, 900), 2), 1e6),
    "huge": lambda rows: rows.__setitem__((slice(4000, 4002), 1), [1e200, -1.7e308]),
    "burst": lambda rows: rows.__setitem__(slice(4010, 4160), 300 * rows[:150, ::-1]),
    "NaN rows": lambda rows: rows.__setitem__(slice(3500, 5000), np.nan),
    "NaN cells": lambda rows: rows.flat.__setitem__(slice(None, None, 37), np.nan),
    "infinity": lambda rows: rows.__setitem__((4000, 0), np.inf),
    "zero-filled gap": lambda rows: rows.__setitem__(slice(4000, 4400), 0),
    "long silence": lambda rows: rows.__setitem__(slice(4000, 4060), np.nan),
}


@both_modes
@pytest.mark.parametrize("name", GLITCHES)
def test_bad_rows_do_not_spoil_it(name, algorithm):
    rows = X[:9000] + 50
    GLITCHES[name](rows)
    found = once_full(results(rows, algorithm=algorithm))
    assert worst_error(found) < 0.06
    assert_allclose(found[0].unmixing @ found[-1].mixing, np.eye(5), atol=0.15)


def test_a_glitch_that_pca_would_take_for_an_axis_is_left_out():
    rows, _, mixing = mixture(n=6000, k=3, p=6)
    rows += 0.01 * np.random.default_rng(0).normal(size=rows.shape)
    rows[4020] += 500 * np.linalg.svd(mixing)[0][:, -1]
    found = once_full(results(rows, n_components=3))
    assert worst_error(found, mixing) < 0.05 and found[-1].outliers.tolist() == [4020]


def test_masked_rows_count_as_missing_and_are_listed():
    rows = np.ma.array(np.rint(100 * X[:4000]), dtype=np.int16)
    rows[3500:3510, 1] = np.ma.masked
    result = results(rows)[-1]
    assert_array_equal(result.outliers, np.arange(3500, 3510))
    assert_allclose(result.unmixing, results(rows.astype(float).filled(np.nan))[-1].unmixing, atol=1e-5)


def test_a_gap_that_is_longer_than_the_window():
    rows = X.copy()
    rows[4000:9000] = np.nan
    found = results(rows)
    assert found[170] is found[178] and worst_error(found[-40:]) < 0.04


@both_modes
@pytest.mark.parametrize("value", [np.nan, 0.0, 32767.0])
@pytest.mark.parametrize("n_sources", [4, 5])
def test_a_channel_dies_and_comes_back(value, n_sources, algorithm):
    rows, _, mixing = mixture(0, 6 * WINDOW, n_sources, p=5)
    rows[4000:11_000, 3] = value
    found = results(rows, algorithm=algorithm)
    before, dead, after = found[79], found[84], found[-1]
    assert not dead.unmixing[:, 3].any() and dead.unmixing.any(axis=1).sum() == 4 == found[210].rank
    assert dead.n_components >= n_sources == after.unmixing.any(axis=1).sum()
    assert_allclose(before.unmixing @ after.mixing, np.eye(n_sources, after.n_components), atol=0.15)
    if n_sources == 4:  # the other channels suffice
        assert_allclose(dead.unmixing[:4] @ mixing, before.unmixing @ mixing, atol=0.1)


def test_a_first_block_that_is_too_short():
    stream = Stream(window=WINDOW)
    assert [stream.update(block) for block in (X[:0], [], X[0], X[1:3], X[3:40])] == [None] * 5
    assert worst_error(results(X[40:WINDOW], stream)[-1:]) < 0.04


def test_a_constant_start():
    assert worst_error(results(np.vstack([np.zeros((1000, 5)), X[:4000]]))[-1:]) < 0.04


def test_a_refused_or_interrupted_block_leaves_it_as_it_was(monkeypatch):
    frame, stream = pd.DataFrame(X, columns=list("abcde")), Stream(window=WINDOW)
    results(frame[:1010], stream)
    before = pickle.dumps(stream)
    for block, error, cause in [
        (X[:100, :4], ValueError, "4 columns, but 5"),
        (frame[list("abced")], ValueError, "another order"),
        (frame.iloc[0].rename({"a": "z"}), ValueError, '"z", not "a"'),
        (X[:100] + 0j, TypeError, "complex"),
        (np.array([["a"] * 5]), TypeError, "numbers"),
    ]:
        with pytest.raises(error, match=cause):
            stream.update(block)

    def pressed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tracking, "in_their_places", pressed)
    with pytest.raises(KeyboardInterrupt):
        stream.update(frame[1010:1100])
    assert pickle.dumps(stream) == before and stream.result.whitening.columns == tuple("abcde")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": 0}, "window"),
        ({"window": 40}, "too short for 5 components"),
        ({"window": 100, "n_components": 6}, "n_components"),
        ({"window": 100, "fun": "adaptive"}, "fun must be"),
        ({"window": 100, "fun": np.tanh}, "fun"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        Stream(**options).update(X[:10])


@pytest.mark.parametrize("n_before", [0, 7, 1234, 4321])
def test_it_goes_on_from_a_file_as_if_it_had_not_stopped(tmp_path, n_before):
    rows = pd.DataFrame(X[:6000].astype(np.float32), columns=list("abcde"))
    rows.iloc[4200:, 2] = 0
    stream = Stream(window=WINDOW, fun="exp", rng=None)
    results(rows[:n_before], stream)
    stream.save(tmp_path / "stream.npz")
    copies = load(tmp_path / "stream.npz"), pickle.loads(pickle.dumps(stream))
    expected = results(rows[n_before:], stream)[-1]
    for copy in copies:
        assert_equal_records(results(rows[n_before:], copy)[-1], expected)


@given(st.lists(st.integers(1, 900), min_size=1, max_size=12))
def test_the_result_whitens_the_window_whatever_the_blocks(lengths):
    stream, rows = Stream(window=600), X[: 600 + sum(lengths) + 5]
    for block in np.split(rows, np.cumsum([600, *lengths])):
        reused = block.copy()
        stream.update(reused)
        reused[:] = np.nan
    sources = stream.result.transform(rows[-600:])
    assert_allclose(sources.T @ sources / 600, np.eye(5), atol=1e-4)


def test_neither_memory_nor_rounding_builds_up():
    rows, stream = 1e6 + X[:400, :2], Stream(window=400)
    first = results(np.tile(rows, (3, 1)), stream, 20)[-1]
    tracemalloc.start()
    for _ in range(25):
        last = results(rows, stream, 20)[-1]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 300_000
    sources = last.transform(rows)
    assert_allclose(sources.T @ sources / 400, np.eye(2), atol=1e-5)
    assert_allclose(first.unmixing @ last.mixing, np.eye(2), atol=0.01)
