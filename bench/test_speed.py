"""pytest bench --benchmark-enable times these. Without the flag each runs once, on fewer rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastica_jit import amari_distance
from testbed.mixtures import mixture

from .cases import CASES, KERNEL_CASES, SMALL, unmixing_by
from .kernels import kernels
from .real import race
from .real_data import TUNED_ON
from .small import WAYS


def rows(case, benchmark):
    return min(case.n, 20_000) if benchmark.disabled else case.n


@pytest.mark.parametrize("peer", ["fastica_jit", "scikit-learn"])
@pytest.mark.parametrize("case", [*SMALL, *CASES], ids=str)
def test_fit(benchmark, case, peer):
    X, _, A = mixture(n=rows(case, benchmark), k=min(case.k, 64) if benchmark.disabled else case.k)
    benchmark.group = f"fit {case}"
    unmixing = benchmark.pedantic(unmixing_by, (peer, X, None, case.algorithm), rounds=3, warmup_rounds=1)
    benchmark.extra_info["error"] = error = amari_distance(unmixing, A)
    assert error < 2 / len(X) ** 0.5


@pytest.mark.parametrize("side", ["ours", "numpy"])
@pytest.mark.parametrize("name", ["covariance", "whitening", "transform", "logcosh, float64", "logcosh"])
@pytest.mark.parametrize("case", KERNEL_CASES, ids=str)
def test_kernel(benchmark, case, name, side):
    n = rows(case, benchmark) // (10 if benchmark.disabled else 1)
    benchmark.group = f"{name} {case}"
    kernel = kernels(n, case.k)[name]
    benchmark(getattr(kernel, side))
    expected = kernel.numpy()
    precision = 1e-4 if kernel.dtype == np.float32 else 1e-11
    for ours, numpy in zip(kernel.as_numpy_gives(kernel.ours()), expected, strict=True):
        assert_allclose(ours, numpy, rtol=0, atol=precision * np.abs(numpy).max())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", WAYS)
def test_small_fits(benchmark, way):
    stack, _, mixings = map(np.array, zip(*(mixture(seed, 1000, 6) for seed in range(20))))
    benchmark.group = "20 fits of 1,000 x 6"
    assert np.median(list(map(amari_distance, benchmark(WAYS[way], stack), mixings))) < 0.05


def test_a_race_on_real_data():
    real = TUNED_ON[0]
    found = race(real.load(), real.n_components, "symmetric", seed=0)
    assert found.converged and found.quality > 0.99 and found.quality_at_their_tol > 0.99
