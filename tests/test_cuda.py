"""The Triton kernels, and the solver's matrices on a device. With no GPU, Triton interprets them."""

import functools
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import Exp, LogCosh, fastica, methods
from fastica_jit._backends import device, device_library, tensors
from fastica_jit._backends.device import DeviceRecording
from fastica_jit._backends.tensors import to_host
from fastica_jit._contrasts import Cube, Skew
from fastica_jit._core.block import Block
from fastica_jit._core.component_requests import CoarseScore, Score
from fastica_jit._core.grid import Table, grid_points, pieces_through
from fastica_jit._core.moment_requests import ColumnSurvey, Moments, Survey
from fastica_jit._core.request import Projected, Projection
from fastica_jit._core.row_requests import AllRows
from fastica_jit._runtime.runtime import Runtime
from fastica_jit._solvers import objective
from testbed.mixtures import assert_same_fit, mixture, orthonormal, recovery, sources

torch = pytest.importorskip("torch")
HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"
passes = pytest.importorskip("fastica_jit._kernels.cuda.passes")

SIZES = [(9, 1), (257, 7), (700, 67), *[(300_001, 64), (9001, 333)] * HAS_GPU]
TOLERANCE = {np.float32: 2e-5, np.float64: 1e-12}
each_dtype = pytest.mark.parametrize("dtype", TOLERANCE)


def move(X):
    return torch.as_tensor(X, device="cuda" if HAS_GPU else "cpu")


@pytest.fixture(autouse=True)
def on_a_device(monkeypatch):
    if not HAS_GPU:
        monkeypatch.setattr(tensors, "is_on_host", lambda tensor: False)
        monkeypatch.setattr(device_library, "_kernels_on", lambda device: passes)


def by_kernel_and_by_definition(request, X):
    recording = DeviceRecording(move(X), Runtime())
    assert recording.device.kernels is passes
    return recording.reduce(request), request.evaluate(Block(X.astype(np.float64), np.arange(len(X))))


def draw(n, p, dtype):
    rng = np.random.default_rng(n)
    return sources(rng, n, p).astype(dtype), rng.standard_normal((p + 2, p)) / p**0.5


def assert_same_sums(found, expected, atol):
    for actual, wanted in zip(found, expected, strict=True):
        assert_allclose(actual, wanted, atol=atol * max(np.abs(wanted).max(), found.n))


@each_dtype
@pytest.mark.parametrize("contrast", [LogCosh(), LogCosh(1.7), Exp(0.6), Cube(), Skew()], ids=repr)
def test_score(contrast, dtype):
    for n, p in SIZES:
        Z, w = draw(n, p, dtype)
        assert_same_sums(*by_kernel_and_by_definition(Score(w, contrast), Z), TOLERANCE[dtype])


@each_dtype
def test_tabulated_score(dtype):
    for n, p in SIZES:
        Z, w = draw(n, p, dtype)
        scores = np.tanh(np.linspace(0.5, 2, len(w))[:, None] * grid_points(np.arange(1, 256), 256))
        found, expected = by_kernel_and_by_definition(CoarseScore(w, Table(pieces_through(scores))), Z)
        assert_same_sums(found._replace(dg=0), expected._replace(dg=0), TOLERANCE[dtype])
        assert_allclose(found.dg / n, expected.dg / n, atol=1e-3)  # it jumps from cell to cell


def test_the_rounding_of_a_coarse_score_averages_out():
    for n, p in SIZES:
        Z, w = draw(n, p, np.float32)
        found, expected = by_kernel_and_by_definition(CoarseScore(w, LogCosh()), Z)
        assert_same_sums(found, expected, 1e-4 + 2e-3 / n**0.5)
        assert not np.allclose(found.gz, expected.gz, rtol=1e-6, atol=0), "it should be coarse"


@each_dtype
def test_moments(dtype):
    for n, p in SIZES:
        assert_same_sums(*by_kernel_and_by_definition(Moments(), draw(n, p, dtype)[0]), TOLERANCE[dtype])


@each_dtype
@pytest.mark.parametrize("kind", [Survey, ColumnSurvey])
@pytest.mark.parametrize("order", "CF")
def test_survey(kind, order, dtype):
    for n, p in SIZES:
        X = np.asarray(1000 + draw(n, p, dtype)[0], order=order)
        X[:8, -1] = X[n - n % 8 - 8 :, 0] = 1001
        request = kind(np.full(p, 1000.1), np.linspace(1, 2, p), picks=np.array([0, 3, n - 1]))
        found, expected = by_kernel_and_by_definition(request, X)
        assert_same_sums(found._replace(picked=0), expected._replace(picked=0), 1e-13)
        assert_array_equal(found.picked, expected.picked)


@each_dtype
@pytest.mark.parametrize("is_benign", [True, False])
def test_projection(is_benign, dtype):
    for n, p in SIZES:
        Z, w = draw(n, p, np.float64)
        X = 1e30 * (1e6 + Z)
        for offset in None, np.arange(len(w)):
            projection = Projection(np.full(p, 1e36), w / 1e30, dtype, is_benign, offset)
            (found,), (expected,) = by_kernel_and_by_definition(Projected(projection, AllRows()), X)
            assert found.rows.dtype == dtype
            assert_allclose(found.rows, expected.rows, atol=TOLERANCE[dtype], rtol=TOLERANCE[dtype])


def test_a_fit_in_several_blocks_with_a_glitch(monkeypatch):
    monkeypatch.setattr(device, "KERNEL_NUMBERS", 4000)
    X = mixture(n=2500, k=4)[0].astype(np.float32)
    X[1234, 1] = 1000
    result = fastica(move(X))
    assert_array_equal(result.outliers, [1234])
    assert_same_fit(result, fastica(X), 1e-3)
    assert_allclose(to_host(result.transform(move(X))), result.transform(X), atol=1e-3)


def dependent(n, k):
    """Sources that are loud together, on which plain steps crawl."""
    rng = np.random.default_rng(0)
    S = sources(rng, n, k) * rng.lognormal(0, 0.4, (n, 1))
    return S @ orthonormal(rng, k), S


@pytest.fixture
def held(monkeypatch):
    """Even a few components are held on the device. Gives the formulas that have run there."""
    from fastica_jit._backends.device_matrix import DeviceMatrix

    names, run = set(), DeviceMatrix.__formula__
    monkeypatch.setattr(device_library, "FEWEST_HELD", 4)
    monkeypatch.setattr(objective, "LARGE", 0)
    monkeypatch.setattr(
        DeviceMatrix, "__formula__", lambda *all: names.add(getattr(all[1], "__name__", "")) or run(*all)
    )
    if not HAS_GPU:
        monkeypatch.setattr(device_library, "_kernels_on", lambda device: None)  # the interpreter is slow
    return names


@pytest.mark.parametrize("options", [{}, {"tol": 1e-12}, {"fun": "cube"}], ids=str)
def test_the_solver_finds_the_same_optimum_with_its_matrices_on_the_device(held, options):
    X, _ = dependent(30_000, 10)
    steps = []
    result = fastica(move(X), callback=steps.append, **options)
    assert {"_newton_schulz", "minimize"} <= held
    assert all(type(step.w) is np.ndarray for step in steps) and type(result.w) is np.ndarray
    assert_allclose(result.w @ result.w.T, np.eye(10), atol=1e-12)
    assert_same_fit(result, fastica(X, w_init=result, **options), 2e-3)


def test_and_so_it_does_for_a_few_among_many(held):
    X, _ = dependent(30_000, 20)
    result = fastica(move(X), 5, n_pca="all")
    assert "_oldest_to_newest" in held
    assert_same_fit(result, fastica(X, 5, n_pca="all", w_init=result), 2e-3)


def test_and_so_it_does_by_lbfgs(held, monkeypatch):
    monkeypatch.setattr("fastica_jit._solvers.partitioned.MOST_PENALTY", 0)
    X, _ = dependent(30_000, 10)
    result = fastica(move(X))
    assert "_oldest_to_newest" in held
    assert_same_fit(result, fastica(X, w_init=result), 2e-3)


@pytest.mark.parametrize(
    "fit",
    [
        methods.infomax,
        methods.amica,
        methods.jade,
        functools.partial(fastica, fun="adaptive"),
        functools.partial(fastica, algorithm="deflation"),
    ],
)
def test_other_solvers_get_their_matrices_back(held, fit):
    X, S, _ = mixture(n=33_000, k=5, p=8)
    assert recovery(S, fit(move(X), 5).transform(X)) > 0.99


@pytest.mark.skipif(not HAS_GPU, reason="no GPU")
@pytest.mark.parametrize("precision", ["highest", "high"])
def test_hundreds_of_components(precision):
    X, S, _ = mixture(n=300_000, k=400)
    torch.set_float32_matmul_precision(precision)
    try:
        first, again = (fastica(move(X.astype(np.float32))) for _ in range(2))
    finally:
        torch.set_float32_matmul_precision("highest")
    assert recovery(S[:20_000], first.transform(X[:20_000])) > 0.99
    assert_array_equal(first.unmixing, again.unmixing)
    assert fastica(X, w_init=first).n_iter == 1
