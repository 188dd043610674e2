"""Data as people really have it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import LogCosh, fastica, whitening
from testbed.mixtures import assert_same_fit, mixing, mixture, recovery, sources

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("compiled_or_not")]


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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("step", [1e-8, 0.1, 0.195e-6, np.linspace(0.3, 3, 7)], ids=str)
@pytest.mark.parametrize("silence", [0, 200, 9000])
def test_a_converter_s_grid_at_any_step(step, silence, dtype):
    counts = np.pad(np.rint(2000 * reference(mixture(p=7, k=7)[0])), ((silence, 0), (0, 0)))
    assert whitening(((counts + 0.37) * step).astype(dtype)).rank == 6


def test_a_faint_direction_is_real():
    X, S, _ = mixture(condition=1e6)
    assert recovery(S, fastica(X).transform(X)) > 0.99


def test_reduction_keeps_both_units():
    rng = np.random.default_rng(0)
    S = sources(rng, k=4)
    X = np.hstack([S[:, :2] @ mixing(rng, 2, 5).T * 1e-4, S[:, 2:] @ mixing(rng, 2, 5).T * 1e-12])
    X += 0.01 * X.std(axis=0) * rng.standard_normal(X.shape)
    assert recovery(S, fastica(X, 4).transform(X)) > 0.99


@pytest.mark.parametrize("level", [1e-4, 1e-30])
@pytest.mark.parametrize("count", [1, 5])
def test_nearly_dead_channels_are_not_a_unit(count, level):
    X, S, _ = mixture(k=5, p=16)
    X[:, :count] = level * np.random.default_rng(0).standard_normal((len(X), count))
    assert recovery(S, fastica(X, 5).transform(X)) > 0.99


def test_one_live_channel_is_a_unit():
    S = sources(np.random.default_rng(0), k=3)
    X = S @ [[1, 1, 2, 1e-9], [1, -1, 0, 0], [0, 0, 0, 1e-9]]
    X[:, :3] += 0.01 * np.random.default_rng(1).standard_normal((len(X), 3))
    assert recovery(S, fastica(X, 3).transform(X)) > 0.99


@given(st.integers(0, 10_000), st.integers(2, 6), st.sampled_from([np.float32, np.float64]))
def test_each_recording_is_centred_on_its_own_mean(seed, count, dtype):
    rng, X = np.random.default_rng(seed), mixture(seed, k=3)[0]
    centred = [part - part.mean(axis=0) for part in np.array_split(X, count)]
    # The last column tells the sessions apart, and holds nothing else.
    sessions = [np.pad(part, ((0, 0), (0, 1))) + 100 * rng.standard_normal(4) for part in centred]
    sessions = [part.astype(dtype) for part in sessions]
    result, joined = fastica(sessions), np.vstack(centred)
    assert (
        result.rank == 3
        and recovery(fastica(joined).transform(joined), joined @ result.unmixing[:, :3].T) > 0.9999
    )
    assert_allclose(result.mean, np.vstack(sessions).mean(axis=0, dtype=float), atol=1e-9)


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
    (lambda X: list(X.reshape(40, 100, 6).swapaxes(1, 2)), {}, r"channels first.*epoch\.T"),
    (lambda X: [X[:100].T, X[:200].T], {}, "channels first: transpose each"),
    (lambda X: [X[:99], spoiled(X, np.nan)], {}, "NaN at row 2,444"),
    (np.copy, {"screen": "no"}, "screen must be True or False"),
    (np.copy, {"w_init": mixture()[2]}, "looks like a mixing matrix"),
    (np.copy, {"n_components": 4, "w_init": np.eye(6, 4)}, "like a mixing matrix of X"),
    (np.copy, {"n_components": 4, "w_init": np.eye(4, 6)}, "like an unmixing matrix"),
    (lambda X: pd.DataFrame(X).assign(day=pd.Timestamp(0)), {}, '"day"'),
    (lambda X: "recording.npy", {}, "not str"),
    (lambda X: X * 1e-308, {}, "Scale it up"),
    (lambda X: np.sign(X) * 1.7e308, {}, "Scale it down"),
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


@pytest.mark.parametrize("ratio", [60, 100, 250, 350, 1000, 1e8])
def test_two_units_whose_spreads_hide_the_step(ratio):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        S = mixture(seed, 20_000)[1]
        X = np.c_[S[:, :3] @ mixing(rng, 3, 6).T, S[:, 3:] @ mixing(rng, 3, 6).T] * rng.uniform(1, 2, 12)
        X += 0.02 * X.std(axis=0) * rng.normal(size=X.shape)
        X[:, 6:] /= ratio
        assert recovery(S, fastica(X, 6).transform(X)) > 0.95, seed
