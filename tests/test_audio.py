import functools
import tracemalloc

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, sparse

from fastica_jit import ConvergenceWarning, audio, fastica
from fastica_jit.audio import _microphones
from fastica_jit.audio import separate as separate_at
from fastica_jit.audio._frames import Frames
from testbed import rooms
from testbed.mixtures import recovery

separate = functools.partial(separate_at, rate=16_000)
each_method = pytest.mark.parametrize("method", ["auxiva", "ilrma"])


def delayed(n=80_001, seed=0):
    """Two bursts of noise, each of which reaches the other's microphone five samples late."""
    rng = np.random.default_rng(seed)
    S = rng.standard_normal((n, 2)) * rng.exponential(size=(n // 1500 + 1, 2)).repeat(1500, axis=0)[:n]
    late = 0.8 * np.pad(S, ((5, 0), (0, 0)))[:n]
    return S + late[:, ::-1], np.column_stack([S[:, 0], late[:, 1]])


@each_method
@pytest.mark.parametrize("n", [20_000, 80_001])
def test_delayed_sources_come_back_as_the_first_microphone_heard_them(method, n):
    X, heard = delayed(n)
    X.flags.writeable = False
    Y = separate(X, method=method)
    assert recovery(heard, Y) > 0.95 > recovery(heard, fastica(X).transform(X))
    assert_allclose(Y.sum(axis=1), X[:, 0], atol=1e-12)
    assert_allclose(Y.std(axis=0), np.sort(heard.std(axis=0))[::-1], rtol=0.1)


@each_method
@pytest.mark.parametrize(("k", "p", "least"), [(2, 2, 12), (2, 4, 10), (3, 3, 8)])
def test_speakers_in_a_room(k, p, least, method):
    X, alone = rooms.record(rooms.voices(k), p, 0.3, seed=100)
    assert rooms.gain(X, alone, separate(X, k, method=method)) > least


def test_a_high_rate_with_nothing_in_its_upper_octaves():
    X, alone = rooms.record(rooms.voices(2), 2, 0.3, seed=100)
    Y = separate_at(signal.resample_poly(X, 3, 1), rate=48_000)
    assert rooms.gain(X, alone, signal.resample_poly(Y, 1, 3)) > 12


def test_ilrma_suits_music():
    recordings = [rooms.record(rooms.melodies(2, seed), 2, 0.25, seed) for seed in range(4)]
    plain, low_rank = (
        np.mean([rooms.gain(X, alone, separate(X, method=method)) for X, alone in recordings])
        for method in ("auxiva", "ilrma")
    )
    assert low_rank > plain + 2


def test_sample_types_levels_and_offsets():
    X = delayed()[0]
    X /= np.abs(X).max()
    expected = separate(X)
    for unit, offset, dtype in (
        (1, 0, "f4"),
        (1e-30, 0, "f8"),
        (1, 1e6, "f8"),
        (32_000, 0, ">i2"),
        (2e9, 2**31, "u4"),
    ):
        stored = np.asfortranarray(X * unit * [1, 0.5] + offset).astype(dtype)
        Y = separate(stored)
        assert Y.dtype == (np.float32 if dtype == "f4" else np.float64)
        assert_allclose((Y - offset / 2) / unit, expected, atol=2e-3)


@each_method
def test_dead_repeated_and_clipped_microphones_and_silence(method):
    X, heard = delayed()
    dead, run = np.zeros((len(X), 1)), functools.partial(separate, method=method)
    expected = run(X)
    for untidy in np.hstack([X, dead]), np.hstack([dead, X]), np.hstack([X[:, :1], 3 * X[:, :1], X[:, 1:]]):
        assert_allclose(run(untidy), np.hstack([expected, dead]), atol=1e-3)
    assert_array_equal(run(X[:, [0, 0]]), np.hstack([X[:, :1], dead]))
    assert_array_equal(run(X[:, :1]), X[:, :1])
    assert not run(0 * X).any()
    assert recovery(heard, run(np.clip(X, *np.quantile(X, [0.002, 0.998])))) > 0.9
    assert recovery(heard, run(np.pad(X, ((300_000, 0), (0, 0))))[300_000:]) > 0.95


@each_method
@pytest.mark.filterwarnings("ignore:The separation did not converge")
def test_clicks_and_tones_stay_finite_and_no_louder(method):
    t = np.arange(40_000)[:, None]
    for X in (
        1.0 * (t == [20_000, 20_003]),
        np.sin(0.2 * t + [0, 1, 2]),
        np.sin(t * [0.1, 0.7]) @ [[1, 2], [3, 1]],
    ):
        Y = separate(X, method=method)
        assert Y.std(axis=0).max() < 3 * X[:, 0].std()


def test_stretches_workers_and_files_do_not_matter(monkeypatch, tmp_path):
    X = np.column_stack([delayed()[0], delayed(seed=1)[0][:, 0]])
    expected = separate(X, 2, workers=1)
    assert_array_equal(separate(X, 2, workers=3), expected)
    assert_allclose(separate(sparse.csr_array(X), 2), expected, atol=1e-3)
    monkeypatch.setattr(_microphones, "NUMBERS_AT_ONCE", 40_000)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        assert_allclose(separate(file.create_dataset("x", data=X), 2), expected, atol=1e-3)


def test_a_long_recording_needs_little_beyond_its_result(monkeypatch, capsys):
    monkeypatch.setattr(audio, "MOST_FRAMES", 100)
    X, heard = delayed(3_000_000)
    X = X.astype(np.float32)
    separate(X[:80_000])
    tracemalloc.start()
    try:
        Y = separate(X, memory="40 MB", progress=True)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()
    assert recovery(heard, Y) > 0.99 and "passes" in capsys.readouterr().err


def test_a_long_recording_is_transformed_once_and_its_fitted_frames_once_more(monkeypatch):
    transformed, analyse = [], Frames._analyse
    monkeypatch.setattr(Frames, "_analyse", lambda self, x: transformed.append(x.size) or analyse(self, x))
    monkeypatch.setattr(audio, "MOST_FRAMES", 100)
    X = delayed(3_000_000)[0]
    separate(X)
    assert 1 < sum(transformed) / (2 * X.size) < 1.25


@pytest.mark.parametrize("lag", [0, 1600])
def test_the_sources_at_any_microphone(lag):
    X, heard = delayed()
    at_second = np.roll(
        np.column_stack([0.8 * np.roll(heard[:, 0], 5), X[:, 1] - 0.8 * np.roll(heard[:, 0], 5)]), lag, 0
    )
    X = np.column_stack([X[:, 0], 5 * at_second.sum(axis=1) + 3, np.full(len(X), 7), 2 * X[:, 0]])
    everywhere = separate(X, 2, microphone="all")
    assert everywhere.shape == (len(X), 2, 4)
    assert_allclose(everywhere.sum(axis=1), X, atol=1e-10)
    assert_allclose(everywhere[..., 0], separate(X, 2), atol=1e-10)
    assert_allclose(everywhere[..., 3], 2 * everywhere[..., 0], atol=1e-4)
    for number in 1, -2:
        assert_allclose(everywhere[..., number], separate(X, 2, microphone=number), atol=1e-10)
    order = np.corrcoef(heard.T, everywhere[..., 0].T)[:2, 2:].argmax(axis=1)
    errors = everywhere[:, order, 1] - 1.5 - 5 * at_second
    assert (errors.std(axis=0) < 0.2 * 5 * at_second.std(axis=0)).all()


def test_it_warns_if_it_is_cut_short():
    with pytest.warns(ConvergenceWarning, match="in 2 steps"):
        separate(delayed()[0], max_iter=2)


GOOD = delayed(9000)[0]


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (GOOD, {"n_sources": 3}, ValueError, "only 2 microphone"),
        (GOOD[:1000], {}, ValueError, "too short"),
        (GOOD, {"frame_seconds": 0.5}, ValueError, "too short"),
        (GOOD.T, {}, ValueError, "pass X.T"),
        (GOOD[:, 0], {}, ValueError, "2-D"),
        (np.where(GOOD > 5, np.inf, GOOD), {}, ValueError, "infinity at row"),
        (np.ma.masked_greater(GOOD, 5), {}, ValueError, "masked"),
        (1j * GOOD, {}, TypeError, "complex"),
        ([GOOD, GOOD], {}, TypeError, "list of recordings"),
        (GOOD, {"rate": 0}, ValueError, "rate"),
        (GOOD, {"microphone": 2}, ValueError, "from 0 to 1"),
        (GOOD, {"microphone": "each"}, ValueError, "microphone='each'"),
        (GOOD, {"microphone": True}, ValueError, "microphone=True"),
        (GOOD, {"method": "fastica"}, ValueError, "unknown"),
        (GOOD, {"memory": 10_000}, MemoryError, "needs about"),
    ],
)
def test_refusals(X, options, error, message):
    with pytest.raises(error, match=message):
        separate(X, **options)
