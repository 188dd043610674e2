"""Formulas against the NumPy in which they are written; records; decompositions; and the crew of threads."""

import threading
import time

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.runtime import _nrt_python, rtsys
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import fastica, fastica_batch
from fastica_jit._compiler.formulas import formula
from fastica_jit._compiler.jit import allocating_kernel, control
from fastica_jit._compiler.records import record
from fastica_jit._compiler.sharing import crew_of, share
from fastica_jit._core import linalg
from fastica_jit._kernels.series import lagged_products
from testbed.mixtures import mixture
from testbed.recordings import foetal_ecg

sizes = st.sampled_from([1, 2, 3, 7, 8, 9, 16, 17, 33, 70])


def entrywise(a, v):
    sizes = np.abs(a)
    return (
        np.sqrt(sizes) * v - np.floor(a) ** 3 / (1 + sizes),
        np.exp(-sizes) + np.log(sizes * 1e-20) + np.log(1 + sizes),
        np.where((a > 0) & ~(v <= 0.5) | (a == v), np.sign(a), np.clip(a, -0.5, v.max())),
        (a * 5).astype(np.int64) ** 2 // 3 % 4 ^ 6,
        a.astype(np.float32) * 0.1,
    )


def reductions(a, v):
    cube = a[:, None] * a[:, 0, None, None] * np.eye(a.shape[0], like=a)[:, :, None]
    return (
        a.sum(axis=0),
        a.mean(axis=1, keepdims=True) + a.min(axis=0),
        a.argmax(axis=0),
        a.argmin(axis=1),
        (a > v).any(axis=1) & (a < 2).all(),
        (a > 0).sum(),
        a.cumsum(axis=1),
        cube.sum(axis=1).max(axis=1),
    )


def products(a, v):
    single = a.astype(np.float32)
    return a.T @ a, a @ a.T @ a, a @ v, a[:, 0] @ a, np.vecdot(a, v), single @ single.T, (a.T @ a).diagonal()


def indexing(a, v):
    order = np.argsort(np.floor(2 * v), stable=True)
    changed = a.T.copy()
    changed[v > 0] = 2 * a.T[v > 0]
    changed[-1, :1] = 7
    return (
        a[:, order],
        a[1:, :-1],
        changed,
        np.flatnonzero(v < 0),
        np.concatenate([a, a[:0], v[None]]),
        a.reshape(a.size)[order],
        np.bincount(order // 3, minlength=24),
        np.full((2, v.size), 3.0, like=a) * np.arange(v.size, like=a),
    )


FORMULAS = {function.__name__: formula(function) for function in (entrywise, reductions, products, indexing)}


@pytest.mark.parametrize("name", FORMULAS)
@given(sizes, sizes, st.booleans())
def test_a_formula_is_its_numpy(name, m, n, is_transposed):
    rng = np.random.default_rng([m, n])
    a, v = rng.normal(size=(n, m)).T if is_transposed else rng.normal(size=(m, n)), rng.normal(size=n)
    for found, expected in zip(FORMULAS[name](a, v), FORMULAS[name].__wrapped__(a, v), strict=True):
        tolerance = 1e-4 if expected.dtype == np.float32 else 1e-11
        assert_allclose(found, expected, tolerance, tolerance, strict=True)


def test_nan_wins_a_maximum_in_any_lane():
    for place in range(19):
        assert np.isnan(linalg.largest(np.where(np.arange(19) == place, np.nan, 1.0)))


def test_a_formula_cannot_branch():
    with pytest.raises(TypeError, match="cannot branch"):
        formula(lambda a: a if a.sum() > 0 else -a)(np.ones(3))


@record
class Walk:
    place: object
    n_steps: int = 0

    growth = 1.5

    @property
    def height(self):
        return linalg.largest(self.place)

    def advance(self, factor=2.0):
        self.place = linalg.scaled(factor * self.growth, self.place)
        self.n_steps += 1


@control
def walk_until(start, height):
    walk = same = Walk(place=start)
    while walk.height < height:
        same.advance()
    return walk.place, walk.n_steps, walk is same, walk is Walk(start)


@allocating_kernel
def compiled_walk(start, height):
    return walk_until(start, height)


def test_control_gives_the_same_either_way():
    (place, *rest), (compiled_place, *compiled_rest) = (
        walk_until(np.ones(3), 50),
        compiled_walk(np.ones(3), 50),
    )
    assert place.tolist() == compiled_place.tolist() == [81] * 3
    assert rest == compiled_rest == [4, True, False]


@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
@pytest.mark.filterwarnings("ignore:.*No component can be told")
def test_compiled_fits_free_what_they_allocate(algorithm):
    windows = foetal_ecg()[:, :5].reshape(5, 500, 5)

    def n_held():
        fastica_batch(windows, algorithm=algorithm)
        fastica(windows[0], algorithm=algorithm, callback=[].append)
        counts = rtsys.get_allocation_stats()
        return counts.alloc - counts.free, counts.alloc

    _nrt_python.memsys_enable_stats()
    try:
        (first, n_first), (second, n_second) = n_held(), n_held()
    finally:
        _nrt_python.memsys_disable_stats()
    assert second <= first and n_second > n_first + 1000


@given(sizes, sizes, st.integers(0, 12))
def test_the_decompositions(m, n, digits):
    m, n = sorted([m, n])
    rng = np.random.default_rng([m, n])
    wide = rng.normal(size=(m, n))
    left, values, right = np.linalg.svd(wide, full_matrices=False)
    for matrix in wide, wide.T:
        u, s, vt = linalg.svd(matrix)
        assert_allclose(s, values)
        assert_allclose(u * s @ vt, matrix, atol=1e-12)
    eigenvalues, vectors = linalg.eigh(wide @ wide.T)
    assert_allclose(wide @ wide.T @ vectors, vectors * values[::-1] ** 2, atol=1e-10)
    assert_allclose(eigenvalues, values[::-1] ** 2, atol=1e-10)
    assert_allclose(linalg.inverse(wide[:, :m]), np.linalg.inv(wide[:, :m]), 1e-7)
    q, r = np.linalg.qr(wide.T)
    assert_allclose(linalg.gram_schmidt(wide), (q * np.sign(r.diagonal())).T, atol=1e-10)

    polar = linalg.polar(left * np.logspace(0, -digits, m) @ right)
    assert_allclose(polar @ polar.T, np.eye(m), atol=1e-13)
    assert_allclose(polar, left @ right, atol=1e-13 * 10**digits)


def test_a_singular_matrix_still_has_a_polar_factor():
    for matrix in np.zeros((3, 3)), np.ones((3, 3)):
        assert_allclose(linalg.polar(matrix) @ linalg.polar(matrix).T, np.eye(3), atol=1e-13)
    assert np.isnan(linalg.inverse(np.zeros((3, 3)))).all()


@pytest.mark.parametrize("length", [1, 2, 63, 64, 65, 300, 2048])
def test_lagged_products(length):
    series = np.random.default_rng(length).normal(size=(3, length))
    expected = [[row[lag:] @ row[: length - lag] for lag in range(length)] for row in series]
    found = lagged_products(series)
    assert_allclose(found[:, :length], expected, atol=1e-5 * length)
    assert not found[:, length:].any()


def test_a_position_from_each_run_follows_no_period():
    positions = linalg.one_in_each(8, 80_003)
    assert_array_equal(positions[:10_000] // 8, np.arange(10_000))
    assert positions.max() < 80_003
    assert np.abs(np.fft.rfft(positions % 8 - 3.5)).max() < 4.5 * np.sqrt(5.25 * len(positions))


@allocating_kernel
def _count_twice(task, counts):
    counts[task] += 1
    share(_count_once, 2, counts[task : task + 1])


@allocating_kernel
def _count_once(task, count):
    count[0] += task


@allocating_kernel
def count_tasks(counts, n_rounds):
    for _ in range(n_rounds):
        share(_count_twice, len(counts), counts)


@pytest.mark.parametrize("size", [1, 2, 7])
@pytest.mark.parametrize("n_tasks", [0, 1, 2, 33])
def test_each_task_is_done_once_also_after_the_helpers_have_slept(size, n_tasks):
    counts = np.zeros(n_tasks, np.int64)
    with crew_of(size):
        for _ in range(3):
            count_tasks(counts, 2000)
            time.sleep(0.01)
    assert_array_equal(counts, 2 * 3 * 2000)


@pytest.mark.skipif(not psutil.LINUX, reason="reads the threads' states")
def test_helpers_fall_asleep_and_are_used_again():
    X = mixture(n=50_000)[0]
    fastica(X, workers=4)
    helpers = [thread for thread in threading.enumerate() if thread.name == "fastica_jit"]
    fastica(X, workers=4)
    assert (
        len(helpers) >= 3
        and [each for each in threading.enumerate() if each.name == "fastica_jit"] == helpers
    )

    def are_asleep():
        return all(psutil.Process(thread.native_id).status() == psutil.STATUS_SLEEPING for thread in helpers)

    assert any(time.sleep(0.05) or are_asleep() for _ in range(600))
