"""Time fastica beside its peers on synthetic mixtures, and write those tables of docs/performance.md."""

import functools
import statistics
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastica_jit import amari_distance, fastica
from fastica_jit.compare import compare
from fastica_jit.compare._programs import OURS, PEERS
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from testbed.mixtures import mixture

from . import report
from .cases import CASES, HEADLINE, KERNEL_CASES, run_in_r, unmixing_by
from .kernels import kernels
from .report import in_fresh_process, machine, table

R_CALL = "with(fastICA(X, ncol(X), alg.typ='parallel', method='C'), t(K %*% W))"
ALL_PEERS_UP_TO = 32
"""Channels. Beyond, Picard and R take minutes."""


def _contest(case, dtype):
    """For each program that runs, its seconds and its Amari error."""
    X, _, A = mixture(n=case.n, k=case.k)
    is_full = case in HEADLINE and case.k <= ALL_PEERS_UP_TO
    peers = [name for name, peer in PEERS.items() if peer.is_installed and (is_full or name != "picard")]
    rows = compare(X.astype(dtype), peers=peers, algorithm=case.algorithm).rows
    found = {name: (row.seconds, row.unmixing) for name, row in rows.items() if not row.failure}
    if is_full and dtype is np.float64 and (in_r := run_in_r("fastICA", R_CALL, X)):
        found["R fastICA"] = in_r
    return {name: (took, amari_distance(unmixing, A)) for name, (took, unmixing) in found.items()}


def fits():
    others, rows, ratios = [*PEERS, "R fastICA"], {np.float64: [], np.float32: []}, {}
    for case in CASES:
        for dtype in rows if case in HEADLINE else [np.float64]:
            found = _contest(case, dtype)
            ours, our_error = found.pop(OURS)
            ratios[case, dtype] = {name: took / ours for name, (took, _) in found.items()}
            cells = {
                name: f"{ratio(took / ours)} ({our_error / error:.2f})"
                for name, (took, error) in found.items()
            }
            rows[dtype].append([case, duration(ours), *(cells.get(name, "") for name in others)])
    default, eigh = (
        statistics.geometric_mean(ratios[case, np.float64][name] for case in HEADLINE)
        for name in ("scikit-learn", "scikit-learn-eigh")
    )
    headline = (
        f"On clean mixtures of {', '.join(map(str, HEADLINE))}, it is **{default:.0f} times** as fast as "
        f"scikit-learn's default and **{eigh:.0f} times** as fast as its "
        '`whiten_solver="eigh"`.'
    )
    report.publish("headline", headline)
    return "\n\n".join(
        table([f"{dtype.__name__} input", OURS, *others], lines) for dtype, lines in rows.items()
    )


def round_trip():
    from sklearn.decomposition import FastICA as Theirs

    from fastica_jit.sklearn import FastICA as Ours

    X = mixture(n=1_000_000, k=32)[0]
    times = []
    for kind in Ours, Theirs:
        model = kind(random_state=0)
        forth, sources = seconds(functools.partial(model.fit_transform, X))
        back, _ = seconds(functools.partial(model.inverse_transform, sources))
        times.append([forth, back, forth + back])
    names = "`fit_transform`", "`inverse_transform`", "both"
    rows = [
        [name, duration(ours), duration(theirs), ratio(theirs / ours)]
        for name, ours, theirs in zip(names, *times)
    ]
    return table(["The scikit-learn class, 1,000,000 x 32", "fastica_jit", "scikit-learn", "ratio"], rows)


def variations():
    X = mixture(n=1_000_000, k=32)[0]
    single, fortran, long = X.astype(np.float32), np.asfortranarray(X), np.tile(X, (10, 1))
    calls = {
        "the default": lambda: fastica(X),
        "one thread": lambda: fastica(X, workers=1),
        "float32 input": lambda: fastica(single),
        "Fortran order": lambda: fastica(fortran),
        '`fun="logcosh"`, which skips the check for blind spots': lambda: fastica(X, fun="logcosh"),
        '`fun="adaptive"`': lambda: fastica(X, fun="adaptive"),
        "ten times the rows": lambda: fastica(long),
        "scikit-learn's default": lambda: unmixing_by("scikit-learn", X),
    }
    times = {name: min(seconds(call)[0] for _ in range(2)) for name, call in calls.items()}
    rows = [[name, duration(took), f"{took / times['the default']:.2f}"] for name, took in times.items()]
    script = (
        "from bench.compare import *; X = mixture(n=1_000_000, k=32)[0]; "
        "print(*(row.seconds for row in compare(X, peers='scikit-learn', verbose=False).rows.values()))"
    )
    if report.VECTOR_BYTES > 32:
        avx2 = {
            "NUMBA_CPU_NAME": "haswell",
            "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
            "OPENBLAS_CORETYPE": "Haswell",
        }
        avx2["NPY_DISABLE_CPU_FEATURES"] = "X86_V4 AVX512_ICL AVX512_SPR"
        ours, theirs = map(float, in_fresh_process(script, **avx2).split())
        rows.append(
            [
                f"held to AVX2 ({ratio(theirs / ours)} scikit-learn, held likewise)",
                duration(ours),
                f"{ours / times['the default']:.2f}",
            ]
        )
    tracemalloc.start()
    fastica(X)
    extra = tracemalloc.get_traced_memory()[1] / X.nbytes
    tracemalloc.stop()
    return (
        table(["1,000,000 x 32", "time", "over the default"], rows)
        + f"\n\nThe default fit allocates {extra:.2f} of the input's size."
    )


def passes():
    square, long = np.random.default_rng(0).random((2000, 2000)), np.ones((report.usable_cores(), 2**24))
    peak = {
        dtype: 2 * 2000**3 / seconds(functools.partial(np.matmul, *[square.astype(dtype)] * 2))[0]
        for dtype in (np.float64, np.float32)
    }
    with ThreadPoolExecutor(len(long)) as pool:
        bandwidth = long.nbytes / seconds(lambda: list(pool.map(np.max, long)))[0]
    rows = []
    for case in KERNEL_CASES:
        for name, kernel in kernels(case.n, case.k).items():
            kernel.ours()
            took = seconds(kernel.ours, 0.5)[0]
            versus = ratio(seconds(kernel.numpy, 0.5)[0] / took) if kernel.numpy else ""
            shares = (
                f"{kernel.flops / took / peak[kernel.dtype]:.0%}",
                f"{kernel.n_bytes / took / bandwidth:.0%}",
            )
            rows.append([case, name, duration(took), versus, *shares])
    return (
        f"BLAS peaks at {peak[np.float64] / 1e9:.0f} GFLOP/s in float64 and "
        f"{peak[np.float32] / 1e9:.0f} in float32 on a 2,000 x 2,000 product. "
        f"NumPy reads memory at {bandwidth / 1e9:.0f} GB/s on all cores.\n\n"
    ) + table(["Data", "Kernel", "time", "times NumPy", "of the BLAS peak", "of that bandwidth"], rows)


if __name__ == "__main__":
    report.main([machine, fits, round_trip, variations, passes], __doc__)
