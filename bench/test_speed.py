"""pytest bench --benchmark-enable times these. Without the flag each runs once, on fewer rows."""

import pytest

from fastica_jit import amari_distance
from testbed.mixtures import mixture

from .cases import CASES, KERNEL_CASES, PEERS, SMALL
from .kernels import kernels


def rows(case, benchmark):
    return min(case.n, 20_000) if benchmark.disabled else case.n


@pytest.mark.parametrize("peer", ["fastica_jit", "scikit-learn"])
@pytest.mark.parametrize("case", [*SMALL, *CASES], ids=str)
def test_fit(benchmark, case, peer):
    X, _, A = mixture(n=rows(case, benchmark), k=min(case.k, 64) if benchmark.disabled else case.k)
    benchmark.group = f"fit {case}"
    unmixing = benchmark.pedantic(PEERS[peer][1], (X, case.algorithm, 0), rounds=3, warmup_rounds=1)
    benchmark.extra_info["error"] = error = amari_distance(unmixing, A)
    assert error < 2 / len(X) ** 0.5


@pytest.mark.parametrize("side", ["ours", "numpy"])
@pytest.mark.parametrize("name", ["covariance", "whitening", "transform", "logcosh, float64", "logcosh"])
@pytest.mark.parametrize("case", KERNEL_CASES, ids=str)
def test_kernel(benchmark, case, name, side):
    n = rows(case, benchmark) // (10 if benchmark.disabled else 1)
    benchmark.group = f"{name} {case}"
    answer = benchmark(getattr(kernels(n, case.k)[name], side))
    if side == "ours":
        assert (answer.n if hasattr(answer, "n") else len(answer)) == n
    else:
        assert answer[0].shape[-1] == case.k
