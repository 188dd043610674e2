"""Data as people really have it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import LogCosh, fastica, whitening

from .mixtures import assert_same_fit, mixing, mixture, recovery, sources

pytestmark = pytest.mark.filterwarnings("error")


def reference(X):
    return X - X.mean(axis=1, keepdims=True)


def misaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


DISGUISES = {
    "float16": lambda X: X.astype(np.float16),
    "long double": lambda X: X.astype(np.longdouble),
    "big-endian": lambda X: X.astype(">f8"),
    "unsigned": lambda X: np.rint(2000 * X + 30_000).astype(np.uint16),
    "int64 far from zero": lambda X: np.rint(2000 * X).astype(np.int64) + 2**40,
    "objects": lambda X: X.astype(object),
    "lists": np.ndarray.tolist,
    "read-only and misaligned": misaligned,
    "nullable frame": lambda X: pd.DataFrame(X).astype("Float64"),
    "huge": lambda X: X * 1e290,
    "tiny": lambda X: X * 1e-290,
    "tiny float32": lambda X: (X * 1e-30).astype(np.float32),
    "offset": lambda X: X + 1e10,
    "float32 offset": lambda X: (X + 3e4).astype(np.float32),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_type_unit_and_offset_change_nothing(disguise):
    X = mixture()[0]
    disguised = DISGUISES[disguise](X)
    assert recovery(fastica(X).transform(X), fastica(disguised).transform(disguised)) > 0.9999


REDUNDANT = {
    "constant": lambda X: np.insert(X, 2, 0.1, axis=1),
    "constant but for rounding": lambda X: np.insert(X, 0, np.resize([0.1 + 0.2, 0.3], len(X)), axis=1),
    "copied": lambda X: np.hstack([X, -3 * X[:, :2]]),
    "referenced": reference,
    "referenced in float32": lambda X: reference(X.astype(np.float32) + np.arange(7, dtype=np.float32) * 300),
    "float32 with offsets, widened": lambda X: (reference(X) + 1e3).astype(np.float32).astype(float),
    "float32, widened and rescaled": lambda X: reference(X).astype(np.float32).astype(float) * 1e-6,
    "referenced and rounded": lambda X: np.rint(reference(X) * 2000).astype(np.int16),
    "rounded and widened": lambda X: np.rint(reference(X) * 2000),
    "float32 in many units": lambda X: (reference(X) * np.geomspace(1, 1e-12, 7)).astype(np.float32),
}


@pytest.mark.parametrize("change", REDUNDANT)
def test_rank_leaves_out_rounding_noise(change):
    X, S, _ = mixture(p=7)
    X = REDUNDANT[change](X)
    result = fastica(X)
    assert result.rank == 6 and recovery(S, result.transform(X)) > 0.99
    error = np.abs(result.inverse_transform(result.transform(X)) - X)
    assert (error <= 5e-3 * X.std(axis=0) + 1e-12).all()


def test_a_faint_direction_is_real():
    X, S, _ = mixture(condition=1e6)
    assert recovery(S, fastica(X).transform(X)) > 0.99


def test_reduction_keeps_both_units():
    rng = np.random.default_rng(0)
    S = sources(rng, k=4)
    X = np.hstack([S[:, :2] @ mixing(rng, 2, 5).T * 1e-4, S[:, 2:] @ mixing(rng, 2, 5).T * 1e-12])
    X += 0.01 * X.std(axis=0) * rng.standard_normal(X.shape)
    assert recovery(S, fastica(X, 4).transform(X)) > 0.99


def test_a_silent_or_wild_start_does_not_mislead_the_pilot():
    X = mixture()[0] * 1e-200
    X[:100] = 0
    assert whitening(X).rank == 6
    X = mixture(n=200_000)[0]
    X[:40] += 1e7
    assert_allclose(np.cov(whitening(X[:, :1]).transform(X[:, :1]).T, bias=True), 1, rtol=1e-12)


@given(st.integers(0, 10_000), st.sampled_from(["symmetric", "deflation"]))
def test_scaling_shifting_permuting_and_shuffling(seed, algorithm):
    rng, X = np.random.default_rng(seed), mixture(seed, k=4)[0]
    rows, scales = rng.permutation(len(X)), 10 ** rng.uniform(-20, 20, 4) * rng.choice([-1, 1], 4)
    changed = ((X + rng.uniform(-1e4, 1e4, 4)) * scales)[rows][:, rng.permutation(4)]
    before, after = (fastica(Y, algorithm=algorithm).transform(Y) for Y in (X, changed))
    assert recovery(before[rows], after) > (0.99999 if algorithm == "symmetric" else 0.995)


@pytest.mark.parametrize("masked", [np.s_[::7], np.s_[:1500]])
def test_masked_rows_are_left_out(masked):
    X = mixture()[0]
    X[masked, 1] = np.nan
    result = fastica(np.ma.masked_invalid(X))
    assert_same_fit(result, fastica(np.delete(X, masked, axis=0)))
    assert_array_equal(result.transform(np.ma.masked_invalid(X)).mask.all(axis=1), np.isnan(X[:, 1]))


@pytest.mark.parametrize("fun", ["auto", "cube"])
@pytest.mark.parametrize(
    "glitches",
    [
        {(9, 2): 500},
        {(0, ...): 1e12},
        {(5, 0): 1e7, (700, 3): -2e3, (3999, 3): 300},
        {(row, 4): -9999 for row in range(100, 3100, 100)},
    ],
    ids=["one", "all channels", "of many sizes", "dropouts"],
)
def test_glitches_are_left_out(glitches, fun):
    X = mixture()[0]
    rows = [row for row, _ in glitches]
    for place, value in glitches.items():
        X[place] = value
    result = fastica(X, 6, fun=fun)
    assert_array_equal(result.outliers, rows)
    assert_same_fit(result, fastica(np.delete(X, rows, axis=0), fun=fun))


HEAVY = {
    "Cauchy": lambda rng: rng.standard_cauchy((4000, 5)),
    "spikes": lambda rng: rng.standard_normal((4000, 5)) * (rng.random((4000, 5)) < 0.004),
    "spikes in noise": lambda rng: HEAVY["spikes"](rng) + 1e-3 * rng.standard_normal((4000, 5)),
    "one burst": lambda rng: (
        sources(rng, 150_000, 5) * np.where(np.arange(150_000)[:, None] // 300 == 402, 1, [0, 1, 1, 1, 1])
    ),
}


@pytest.mark.parametrize("kind", HEAVY)
@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
def test_heavy_tails_are_kept(kind, algorithm):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        S = HEAVY[kind](rng)
        X = S @ mixing(rng, 5).T
        assert recovery(S, fastica(X, algorithm=algorithm).transform(X)) > 0.95


@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
@pytest.mark.parametrize("noise", [1e-2, 1e-4])
def test_spikes_over_a_noise_floor_are_not_glitches(algorithm, noise):
    # Without the spikes, too little is left to tell where the sources lie.
    for seed in range(40):
        rng = np.random.default_rng(seed)
        S = rng.standard_t(2, (4000, 6)) * (rng.random((4000, 6)) < 0.02)
        X = (S + noise * rng.standard_normal(S.shape)) @ mixing(rng, 6).T
        result = fastica(X, algorithm=algorithm)
        assert recovery(S, result.transform(X)) > 0.95 and len(result.outliers) < 40, seed


SPARSE = {
    "spikes": lambda rng: rng.standard_normal((4000, 6)) * (rng.random((4000, 6)) < 0.01),
    "counts": lambda rng: rng.poisson(0.02, (4000, 6)),
    "counts in noise": lambda rng: SPARSE["counts"](rng) + 0.01 * rng.standard_normal((4000, 6)),
    "bursts": lambda rng: (
        rng.standard_normal((4000, 6)) * ((rng.random((100, 6)) < 0.05).repeat(40, 0) + 0.01)
    ),
}


@pytest.mark.parametrize("kind", SPARSE)
def test_a_glitch_among_sparse_sources(kind):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        S = SPARSE[kind](rng)
        X = S @ mixing(rng, 6).T
        X[0, 3] = 1000 * X.std()
        result = fastica(X)
        assert 0 in result.outliers and recovery(S[1:], result.transform(X[1:])) > 0.95, seed


def test_dropouts_among_faint_sources_are_glitches():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.logistic(size=(4000, 6)) @ mixing(rng, 6).T
        X[::200, 2] = -9999
        assert_array_equal(fastica(X).outliers, np.arange(0, 4000, 200))


@pytest.mark.parametrize(
    "options",
    [{}, {"algorithm": "deflation"}, {"fun": "adaptive"}],
    ids=["symmetric", "deflation", "adaptive"],
)
def test_two_sources_that_peak_in_one_row(options):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        S = rng.standard_cauchy((4000, 4)).clip(-1000, 1000)
        S[77, :2] = 100_000, 3000
        X = S @ mixing(rng, 4).T
        result = fastica(X, **options)
        Y = result.transform(X)
        assert recovery(S, Y) > 0.99, seed
        assert_allclose(np.delete(Y, result.outliers, axis=0).std(axis=0), 1, rtol=1e-6)
        assert_allclose(result.inverse_transform(Y), X, atol=1e-6)


def test_a_shared_peak_under_a_periodic_mask():
    rng = np.random.default_rng(0)
    S = rng.standard_cauchy((4096, 4)).clip(-1000, 1000)
    S[77, :2] = 100_000, 3000
    X = np.ma.array(S @ mixing(rng, 4).T)
    X[::2] = np.ma.masked
    assert recovery(S[1::2], fastica(X).transform(X.data[1::2])) > 0.99


def test_heavy_tails_that_peak_apart_stay_uncorrelated():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        S = rng.standard_cauchy((4000, 4)).clip(-300, 300)
        S[77, 0], S[99, 1] = 100_000, 3000
        w = fastica(S @ mixing(rng, 4).T).w
        assert_allclose(w @ w.T, np.eye(4), atol=1e-9)


def spoiled(X, value):
    X = X.copy()
    X[2345, 4] = value
    return X


REFUSALS = [
    (lambda X: spoiled(X, np.nan), {}, "NaN at row 2,345, column 4"),
    (lambda X: spoiled(X, -np.inf), {"whiten": False}, "infinity at row 2,345"),
    (lambda X: pd.DataFrame(spoiled(X, np.nan), columns=list("abcdef")), {}, r'column 4 \("e"\)'),
    (lambda X: X.T, {}, r"pass X\.T"),
    (lambda X: X[:1], {}, "sample"),
    (lambda X: X[:0], {}, "empty"),
    (lambda X: X[:, 0], {}, "2-D"),
    (lambda X: X.reshape(10, -1, 6), {}, "list of 2-D arrays"),
    (lambda X: np.ma.masked_all(X.shape), {}, "0 usable"),
    (lambda X: X.astype(str), {}, "must hold numbers"),
    (lambda X: [[1, 2], [3]], {}, "rectangular"),
    (lambda X: iter(X), {}, "one-shot"),
    (lambda X: [X, X[:, :5]], {}, r"X\[1\] has 5 columns"),
    (lambda X: pd.DataFrame(X).assign(day=pd.Timestamp(0)), {}, '"day"'),
    (lambda X: "recording.npy", {}, "not str"),
    (lambda X: X * 1e-308, {}, "Scale it up"),
    (lambda X: X / np.abs(X).max() * 1.7e308, {}, "Scale it down"),
    (np.zeros_like, {}, "constant"),
    (reference, {"n_components": 6}, "rank 5"),
    (np.copy, {"n_components": 7}, "only 6 columns"),
    (np.copy, {"n_components": 1.0}, "between 0 and 1"),
    (np.copy, {"whiten": False}, "not white"),
    (np.copy, {"whiten": "unit-variance"}, "True, False or a Whitening"),
    (np.copy, {"w_init": np.ones((6, 6))}, "w_init is singular"),
    (np.copy, {"w_init": np.eye(5)}, r"shape \(6, 6\)"),
    (np.copy, {"fun": "pow3"}, "'cube' as pow3"),
    (np.copy, {"fun": LogCosh}, "is a class"),
    (np.copy, {"fun": np.tanh}, "must return the pair"),
    (np.copy, {"fun": lambda y: (2 * y, 2 + 0 * y)}, "linear"),
    (np.copy, {"algorithm": "parallel"}, "'symmetric'"),
    (np.copy, {"tol": np.nan}, "tol"),
    (np.copy, {"max_iter": 0}, "max_iter"),
    (np.copy, {"workers": 0}, "workers"),
    (np.copy, {"memory": "lots"}, "not a size"),
]


@pytest.mark.parametrize(("change", "options", "message"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_refusals_name_the_cause(change, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastica(change(mixture()[0]), **options)


def test_transform_refuses_nan_and_the_wrong_width():
    X = mixture()[0]
    result = fastica(X)
    for use in result.transform, result.inverse_transform, lambda X: result.remove(X, 0):
        with pytest.raises(ValueError, match="NaN at row 2,345"):
            use(spoiled(X, np.nan))
        with pytest.raises(ValueError, match="has 5 columns, but 6"):
            use(X[:, :5])
