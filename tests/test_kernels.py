"""Every kernel against an obvious NumPy version, at awkward sizes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import Exp, LogCosh, covariance, fixed_point_update
from fastica_jit._backends.arrays import ArrayRecording
from fastica_jit._contrasts import Cube, Skew
from fastica_jit._core.block import Block
from fastica_jit._core.component_requests import CoarseScore, ComplexScore, Curvature, Histogram, Score
from fastica_jit._core.grid import Table, grid_points, pieces_through
from fastica_jit._core.linalg import complex_products, real_form
from fastica_jit._core.moment_requests import Fourth, Mean, Moments, Survey
from fastica_jit._core.recording import RowMap
from fastica_jit._core.request import Projection, Removal
from fastica_jit._core.row_requests import Extremes
from fastica_jit._kernels.jacobi import sweep_row
from fastica_jit._runtime.runtime import Runtime

SIZES = [(2, 1), (511, 3), (512, 4), (513, 7), (1024, 8), (1500, 9), (2049, 17), (9001, 33)]
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
}
TOLERANCE = {np.float32: 2e-5, np.float64: 1e-12}
FORMULAS = {
    LogCosh(): lambda y: (np.tanh(y), np.cosh(y) ** -2, np.log(np.cosh(y))),
    LogCosh(1.7): lambda y: (np.tanh(1.7 * y), 1.7 * np.cosh(1.7 * y) ** -2, np.log(np.cosh(1.7 * y)) / 1.7),
    Exp(0.6): lambda y: (y * (e := np.exp(-0.3 * y * y)), (1 - 0.6 * y * y) * e, (1 - e) / 0.6),
    Cube(): lambda y: (y**3, 3 * y**2, y**4 / 4),
    Skew(): lambda y: (y**2, 2 * y, y**3 / 3),
}

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def draw(n, p, dtype=np.float64):
    rng = np.random.default_rng(n + p)
    return rng.laplace(size=(n, p)).astype(dtype), rng.standard_normal((p + 2, p)) / p**0.5


def tiles_of(Z):
    return ArrayRecording(Z, Runtime()).pack(
        Projection(np.zeros(Z.shape[1]), np.eye(Z.shape[1]), Z.dtype.type)
    )


def assert_close(actual, expected, dtype):
    assert_allclose(actual, expected, atol=TOLERANCE[dtype] * max(1, np.abs(expected).max()), rtol=0)


@each_dtype
@pytest.mark.parametrize("layout", LAYOUTS)
def test_survey(layout, dtype):
    for n, p in SIZES:
        X, (shift, scale, *_) = draw(n, p, dtype)
        sums = ArrayRecording(LAYOUTS[layout](X), Runtime()).reduce(Survey(shift, scale))
        x = (X - shift) * scale
        for actual, expected in zip(sums, (n, x.sum(axis=0), x.T @ x, np.abs(x).max(axis=0))):
            assert_close(actual, expected, np.float64)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_level_groups(layout):
    for n, p in SIZES:
        X = 1.0 * (np.random.default_rng(n).random((n, p)) < 0.1)
        expected = sum((np.ptp(X[at : at + 8], axis=0) == 0 for at in range(0, n - 7, 8)), np.zeros(p))
        request = Survey(np.zeros(p), np.ones(p))
        assert_array_equal(ArrayRecording(LAYOUTS[layout](X), Runtime()).reduce(request).level, expected)
        assert_array_equal(request.evaluate(Block(X, np.arange(n))).level, expected)


@given(st.integers(1, 3000), st.integers(1, 4000))
def test_extremes_and_means_over_many_blocks(n, count):
    X = draw(n, 40)[0]
    rows, peaks = ArrayRecording(X, Runtime(memory=2**20)), np.abs(X).max(axis=1)
    largest = np.sort(np.argsort(-peaks)[:count])
    assert_array_equal(rows.reduce(Extremes(count)).rows, X[largest])
    assert_allclose(rows.reduce(Mean()).mean, X.mean(axis=0), atol=1e-14)


@given(st.integers(20, 3000), st.integers(1, 20))
def test_a_scattered_sample_has_a_row_from_each_stretch(n, stride):
    numbered = np.ma.array(np.arange(2 * n, dtype=float)[:, None] // 2)
    numbered[::2] = np.ma.masked  # which leaves the tiles part empty
    scattered = tiles_of(numbered).scatter(stride)
    stretches = scattered.reduce(Extremes(n)).rows[:, 0] // stride
    assert_array_equal(stretches, np.arange(scattered.n))
    assert n // stride <= scattered.n <= -(-n // stride)


@each_dtype
@pytest.mark.parametrize("benign", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_packing_and_projection(layout, benign, dtype):
    for n, p in SIZES:
        X, matrix = draw(n, p, dtype)
        rows, projection = (
            ArrayRecording(LAYOUTS[layout](X), Runtime()),
            Projection(matrix[0], matrix, dtype, benign),
        )
        Z, tiles = (X - matrix[0]) @ matrix.T, rows.pack(projection)
        unpacked = np.vstack([tile[:, :512].T for tile in tiles.data])
        assert_close(unpacked[:n], Z, dtype)
        assert not unpacked[n:].any()
        assert_close(tiles.largest_square, (Z * Z).sum(axis=1).max(), dtype)
        for actual, expected in zip(tiles.reduce(Moments()), (n, Z.sum(axis=0), Z.T @ Z)):
            assert_close(actual / n, expected / n, dtype)
        assert_close(rows.apply(RowMap(projection, len(matrix), np.dtype(dtype))), Z, dtype)
        moved = replace(projection, offset=matrix[:, 0])
        assert_close(rows.apply(RowMap(moved, len(matrix), np.dtype(dtype))), Z + matrix[:, 0], dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_removal(layout, dtype):
    for n, p in SIZES:
        X, matrix = draw(n, p, dtype)
        rows = ArrayRecording(LAYOUTS[layout](X), Runtime())
        for count in 0, 1, min(p, 7):
            filters, patterns = matrix[:count], matrix[::-1][:count].T.copy()
            patterns[0] = 0
            removal = Removal(Projection(matrix[0], filters), patterns)
            cleaned = rows.apply(RowMap(removal, p, np.dtype(dtype)))
            assert_close(cleaned, X - (X - matrix[0]) @ filters.T @ patterns.T, dtype)
            assert_array_equal(cleaned[:, 0], X[:, 0])


@pytest.mark.parametrize("row", [0, 511, 520, 539])
def test_an_overflow_is_found_in_any_column(row):
    X = np.ones((540, 2), np.float32)
    X[row, 1] = 1e30
    mapping = RowMap(Projection(np.zeros(2), np.diag([1, 1e10]), np.float32), 2, np.dtype(np.float32))
    with pytest.raises(ValueError, match=f"At row {row} the result overflows"):
        ArrayRecording(X, Runtime()).apply(mapping)


@each_dtype
@pytest.mark.parametrize("contrast", FORMULAS, ids=repr)
def test_score_and_curvature(contrast, dtype):
    for n, p in SIZES:
        Z, w = draw(n, p, dtype)
        y, tiles = w @ Z.T, tiles_of(Z)
        g, dg, value = FORMULAS[contrast](y)
        request, summed = Score(w, contrast), max(n, 512)  # the zeros that fill a tile are rounded too
        for sums in tiles.reduce(request), request.evaluate(Block(Z, np.arange(n))):
            for actual, expected in zip(sums, (n, g @ Z, dg.sum(axis=1), value.sum(axis=1))):
                assert_close(actual / summed, expected / summed, dtype)
        slopes, common = tiles.reduce(Curvature(w, contrast))
        assert_close(slopes, dg @ (y * y).T, dtype)
        assert_close(common, np.einsum("t,ti,tj->ij", dg.mean(axis=0), Z, Z), dtype)


COARSE_CASES = {
    "ordinary": lambda Z: Z,
    "faint": lambda Z: Z / 1000,
    "silent at first": lambda Z: Z * (np.arange(len(Z)) >= 512)[:, None],
    "one wild row": lambda Z: Z * np.where(np.arange(len(Z)) == 1, 30, 1)[:, None],
    "the largest sums": lambda Z: np.broadcast_to(9 * np.eye(Z.shape[1])[-1], Z.shape),
}


@pytest.mark.parametrize("case", COARSE_CASES)
@pytest.mark.parametrize("contrast", FORMULAS, ids=repr)
def test_coarse_score(contrast, case):
    for n, p in SIZES:
        Z, w = draw(n, p)
        Z = COARSE_CASES[case](Z).astype(np.float32)
        w[0], w[1] = 0, np.eye(p)[-1]
        g, dg, value = FORMULAS[contrast](w @ Z.T)
        summed = max(n, 512)
        sums = tiles_of(Z).reduce(CoarseScore(w, contrast))
        for actual, expected in zip(sums, (n, g @ Z, dg.sum(axis=1), value.sum(axis=1))):
            assert_allclose(actual / summed, expected / summed, rtol=1e-5, atol=5e-3)


def test_the_rounding_of_a_coarse_score_averages_out():
    Z, w = draw(200_000, 16, np.float32)
    tiles = tiles_of(Z / 2**0.5)
    coarse, fine = (tiles.reduce(kind(w, LogCosh())) for kind in (CoarseScore, Score))
    assert np.std(coarse.gz - fine.gz) / len(Z) < 1e-6
    assert np.abs(coarse.value - fine.value).max() / len(Z) < 1e-6


@each_dtype
def test_tabulated_score(dtype):
    for n, p in SIZES:
        Z, w = draw(n, p, dtype)
        knots = grid_points(np.arange(1, 256), 256)
        table = np.tanh(np.linspace(0.5, 2, len(w))[:, None] * knots)
        g = np.array([np.interp(y, knots, row) for y, row in zip(w @ Z.T, table)])
        request = Score(w, Table(pieces_through(table)))
        sums, plain = tiles_of(Z).reduce(request), request.evaluate(Block(Z.astype(float), np.arange(n)))
        assert_close(sums.gz, g @ Z, dtype)
        assert_allclose(sums.dg / n, plain.dg / n, atol=1e-3)
        assert_close(sums.value / n, plain.value / n, dtype)
        assert_allclose(sums.value[0] / n, 2 * np.log(np.cosh(w[0] @ Z.T / 2)).mean(), atol=1e-3)


@each_dtype
def test_histogram(dtype):
    edges = grid_points(np.arange(1, 64), 64)
    for n, p in SIZES:
        Z, w = draw(n, p, dtype)
        expected = np.array([np.bincount(np.searchsorted(edges, y), minlength=64) for y in w @ Z.T])
        counts = tiles_of(Z).reduce(Histogram(w, 64))
        assert_array_equal(counts.sum(axis=1), n)
        assert np.abs(counts - expected).sum() <= (4 if dtype == np.float32 else 0)  # rounding at an edge
        assert_array_equal(Histogram(w, 64).evaluate(Block(Z.astype(float), np.arange(n))), expected)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 2e-14)])
def test_tanh_and_exp_over_their_whole_range(dtype, rtol):
    size = np.geomspace(1e-12, 1e6, 600)
    y = np.concatenate([-size, size]).astype(dtype).astype(float)
    one = tiles_of(np.ones((1, 1), dtype))
    assert_allclose(one.reduce(Score(y[:, None], LogCosh())).gz[:, 0], np.tanh(y), rtol=rtol)
    assert_allclose(one.reduce(Score(y[:, None], Exp())).gz[:, 0], y * np.exp(-y * y / 2), atol=rtol)


@each_dtype
def test_log_cosh_of_a_saturated_tile_does_not_overflow(dtype):
    sums = tiles_of(np.full((1024, 1), 50, dtype)).reduce(Score(np.ones((1, 1)), LogCosh()))
    assert_close(sums.value / 1024, 50 - np.log(2), dtype)


@given(st.integers(2, 1600), st.integers(1, 20), st.sampled_from(list(LAYOUTS)))
def test_public_steps_at_any_size(n, p, layout):
    Z, w = draw(n, p)
    g, dg, _ = FORMULAS[LogCosh()](w @ Z.T)
    mean, C = covariance(LAYOUTS[layout](Z + 1e6))
    assert_allclose(mean, Z.mean(axis=0) + 1e6, rtol=1e-14)
    assert_allclose(C, np.atleast_2d(np.cov(Z.T, bias=True)), atol=1e-9)
    assert_close(
        fixed_point_update(LAYOUTS[layout](Z), w), g @ Z / n - dg.mean(axis=1)[:, None] * w, np.float64
    )


@each_dtype
def test_fourth_moments(dtype):
    for n, p in SIZES[:-1]:
        Z = draw(n, p, dtype)[0]
        i, j = np.tril_indices(p)
        q = np.hstack([Z[:, i] * Z[:, j], Z]).astype(float)
        assert_close(tiles_of(Z).reduce(Fourth(p)), q.T @ q, dtype)
        assert_close(Fourth(p).evaluate(Block(Z, np.arange(n))), q.T @ q, dtype)


@each_dtype
@pytest.mark.parametrize("contrast", [LogCosh(), Cube()], ids=repr)
def test_complex_score(contrast, dtype):
    for n, p in SIZES[:-1]:
        pairs, w = draw(n, 2 * p, dtype)
        Z, w = pairs.astype(float).view(complex), w.view(complex)
        y, request = w @ Z.T, ComplexScore(real_form(w), contrast)
        g, dg, _ = FORMULAS[contrast](np.abs(y))
        h = g / np.abs(y)
        cross = ((dg - h) / 2 * np.sign(y) ** 2).sum(axis=1)
        for sums in tiles_of(pairs).reduce(request), request.evaluate(Block(pairs, np.arange(n))):
            assert_close(complex_products(sums.gz)[0] / n, (h * y) @ Z.conj() / n, dtype)
            assert_close(
                sums.slopes / n, np.array([(dg + h).sum(axis=1) / 2, cross.real, cross.imag]) / n, dtype
            )


@pytest.mark.parametrize(("k", "m"), [(2, 1), (5, 3), (9, 17)])
@pytest.mark.parametrize("overshoot", [1.0, 1.6])
def test_jacobi_sweeps(k, m, overshoot):
    rng = np.random.default_rng(k)
    basis, w, angles = np.linalg.qr(rng.standard_normal((k, k)))[0], np.eye(k), np.zeros((k, k))
    original = np.einsum("ia,am,ja->ijm", basis, rng.standard_normal((k, m)), basis)
    matrices = original.copy()
    for row in [*range(k)] * (10 if overshoot == 1 else 100):
        sweep_row(matrices, w, row, np.zeros(k, bool), overshoot, angles)
    turned, upper = np.einsum("ai,ijm,bj->abm", w, original, w), np.triu_indices(k)
    assert_allclose(matrices[upper], turned[upper], atol=1e-12)
    assert_allclose(turned[~np.eye(k, dtype=bool)], 0, atol=1e-12)
