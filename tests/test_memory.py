"""`memory` is a bound: under the tightest budgets that a function accepts, it allocates no more."""

import functools
import tracemalloc

import dask.array as da
import mne
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import fastica_jit
from fastica_jit import analysis, audio, fastica, methods
from fastica_jit.mne import fit_ica
from testbed.mixtures import mixing, mixture, or_mixture

pytestmark = pytest.mark.filterwarnings("ignore::fastica_jit.ConvergenceWarning")


@functools.cache
def data(kind):
    rng = np.random.default_rng(0)
    if kind == "glitched":
        X = mixture(n=100_000, k=16)[0]
        X[500, 3], X[40_000:42_000] = 1e5, 0
        return X
    return {
        "long": lambda: mixture(n=150_000, k=8)[0],
        "short": lambda: mixture(n=2000, k=4)[0],
        "many": lambda: mixture(n=6000, k=48)[0],
        "frame": lambda: pd.DataFrame(data("long")).astype({0: np.float32}),
        "dask": lambda: da.from_array(data("long"), (5000, 8)),
        "cauchy": lambda: rng.standard_cauchy((40_000, 16)) @ mixing(rng, 16),
        "on-off": lambda: (rng.random((60_000, 12)) < 0.3) @ mixing(rng, 12),
        "complex": lambda: 1j ** rng.integers(4, size=(40_000, 16)) @ (mixing(rng, 16) + 1j),
        "slow": lambda: lfilter([1], [1, -0.99], rng.standard_normal((40_000, 24)), axis=0),
        "wide": lambda: mixture(n=300, k=4, p=6000)[0] + 0.01 * rng.standard_normal((300, 6000)),
        "large": lambda: mixture(n=1200, k=4, p=2400)[0] + 0.01 * rng.standard_normal((1200, 2400)),
        "sparse": lambda: scipy.sparse.coo_array(data("wide") * (rng.random((300, 6000)) < 0.02)),
        "spiky": lambda: (
            (rng.laplace(size=(8000, 5)) * (rng.random((8000, 5)) < 0.2)) @ mixing(rng, 5)[:, :3]
        ),
        "bits": lambda: or_mixture(0, 0.02)[0][:, :8],
    }[kind]()


def fitting(function, kind, *arguments, **options):
    return lambda: functools.partial(function, data(kind), *arguments, **options)


def using(function, kind, *arguments, k=None, fun="auto"):
    """For functions of a result and its data."""
    return lambda: functools.partial(function, fastica(data(kind), k, fun=fun), data(kind), *arguments)


JOBS = {
    **{kind: fitting(fastica, kind, max_iter=40) for kind in ("long", "many", "frame", "glitched", "cauchy")},
    **{kind: fitting(fastica, kind, max_iter=40) for kind in ("on-off", "complex", "slow", "dask")},
    **{kind: fitting(fastica, kind, 4) for kind in ("wide", "large", "sparse")},
    "adaptive": fitting(fastica, "slow", 12, fun="adaptive", max_iter=70),
    "batch": lambda: functools.partial(
        fastica_jit.fastica_batch, data("glitched").reshape(200, 500, 16)[..., :4]
    ),
    "own contrast": fitting(fastica, "long", fun=lambda y: (y**3, 3 * y**2)),
    "covariance": fitting(fastica_jit.covariance, "many"),
    "whitening": fitting(fastica_jit.whitening, "wide", 100),
    "zca": fitting(fastica_jit.whitening, "many", method="zca"),
    "update": fitting(fastica_jit.fixed_point_update, "many", np.eye(48)),
    "transform": using(fastica_jit.ICAResult.transform, "long"),
    "remove": using(fastica_jit.ICAResult.remove, "sparse", 0, k=4),
    "infomax": fitting(methods.infomax, "cauchy", max_iter=20),
    "amica": fitting(methods.amica, "cauchy", max_iter=20),
    "amica_mixture": fitting(
        functools.partial(methods.amica_mixture, n_models=2, n_components=24), "many", max_iter=9
    ),
    "rejecting": fitting(methods.amica, "long", n_mixtures=6, n_rejections=2, max_iter=12),
    "likelihood": lambda: functools.partial(methods.amica(data("long")).log_likelihood, data("long")),
    "information": using(analysis.mutual_information_reduction, "many"),
    "iva": lambda: functools.partial(methods.iva, data("long").reshape(5, -1, 8), max_iter=5),
    "audio": fitting(audio.separate, "long", 3, rate=16_000, max_iter=25),
    "ilrma": fitting(audio.separate, "long", rate=16_000, method="ilrma", tol=0.01),
    "jade": fitting(methods.jade, "cauchy"),
    "cubica": fitting(methods.cubica, "cauchy", max_iter=3),
    "sobi": fitting(methods.sobi, "slow", lags=[*range(1, 30), 5000], max_iter=3),
    "pursuit": fitting(methods.projection_pursuit, "long", 2),
    "radical": fitting(methods.radical, "short", max_iter=1),
    "kernel": fitting(methods.kernel_ica, "short", max_iter=1),
    "noisy": fitting(methods.noisy_ica, "many", 8, 0.001),
    "overcomplete": fitting(methods.overcomplete_ica, "spiky", 5, max_iter=3),
    "post-nonlinear": fitting(methods.post_nonlinear_ica, "short"),
    "binary": fitting(methods.binary_ica, "bits"),
    "recoding": fitting(methods.generalized_binary_ica, "bits"),
    "group": lambda: functools.partial(methods.group_ica, [data("many")] * 2, 4),
    "mne": lambda: functools.partial(
        fit_ica, mne.io.RawArray(data("long").T, mne.create_info(8, 100, "eeg"))
    ),
    "correlate": using(analysis.correlate, "long", np.sin(np.arange(150_000))),
    "expected error": using(analysis.expected_error, "long", fun="adaptive"),
    "dimension": fitting(analysis.estimate_n_components, "many"),
    "profile": fitting(analysis.stability_profile, "many", [4, 12], runs=3, bootstrap=False),
    "stability": fitting(analysis.stability, "many", 12, runs=3, bootstrap=False),
}


def peak_of(job, **options):
    tracemalloc.start()
    try:
        job(**options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", JOBS)
def test_the_bound_holds_or_the_work_is_refused(name):
    job, n_accepted = JOBS[name](), 0
    for memory in np.geomspace(2**17, 2**28, 23).astype(int):
        try:
            # The first try may have loaded a kernel or made a constant table, which the bound leaves out.
            assert peak_of(job, memory=memory) <= memory or peak_of(job, memory=memory) <= memory
        except MemoryError:
            continue
        n_accepted += 1
        if n_accepted == 2:
            return
    pytest.fail("Every budget was refused.")


def test_a_count_of_components_that_cannot_fit_is_refused_before_any_reading():
    class Unreadable:
        shape, dtype = (100_000, 300), np.float32

        def __getitem__(self, rows):
            raise AssertionError

    with pytest.raises(MemoryError, match="Separating 300 components"):
        fastica(Unreadable(), 300, memory="30 MB")


@pytest.mark.parametrize("n_components", [4, 0.01])
def test_wide_sparse_data_is_not_made_dense(n_components):
    sparse = data("sparse").tocsr()
    dense = sparse.toarray()
    job = functools.partial(fastica_jit.whitening, sparse, n_components)
    found, expected = job(), fastica_jit.whitening(dense, n_components)
    assert found.rank == expected.rank == 299
    assert_allclose(found.inverse, expected.inverse, atol=1e-10)
    assert max(peak_of(job), peak_of(functools.partial(fastica, sparse, n_components))) < dense.nbytes / 2


@pytest.mark.parametrize("is_complex", [False, True])
def test_wide_data_gives_the_same_under_a_tight_budget(is_complex):
    X = np.ma.array(mixture(n=400, k=4, p=3000)[0], mask=False)
    if is_complex:
        X = X + 1j * X[::-1, ::-1]
    X[::7, 5] = np.ma.masked
    tight, free = fastica_jit.whitening(X, memory="30 MB"), fastica_jit.whitening(X)
    assert tight.rank == free.rank == (8 if is_complex else 4)
    assert_allclose(np.abs(tight.matrix @ free.inverse), np.eye(free.rank), atol=1e-6)
