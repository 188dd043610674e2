"""Time fastica beside its peers on synthetic mixtures, and write those tables of docs/performance.md."""

import functools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastica_jit import amari_distance, fastica
from testbed.mixtures import mixture

from . import report
from .cases import CASES, HEADLINE, KERNEL_CASES, PEERS, is_installed, run_in_r, seconds
from .kernels import kernels
from .report import duration, in_fresh_process, machine, ratio, table

R_CALL = "with(fastICA(X, ncol(X), alg.typ='{}', method='C'), t(K %*% W))"
ALL_PEERS_UP_TO = 32
"""Channels. Beyond, Picard and R take minutes."""


def contest(X, algorithm="symmetric", seed=0, names=PEERS):
    """Each installed peer's seconds and unmixing matrix."""
    names = [
        name
        for name in names
        if is_installed(PEERS[name][0]) and (name, algorithm) != ("Picard", "deflation")
    ]
    fastica(X, algorithm=algorithm)  # compiles
    for name in names:  # a call that runs only once must not pay for its import
        PEERS[name][1](mixture(n=500, k=2)[0], algorithm, seed)
    return {name: seconds(functools.partial(PEERS[name][1], X, algorithm, seed)) for name in names}


def fits():
    columns, rows, ratios = [*PEERS, "R fastICA"], {np.float64: [], np.float32: []}, {}
    for case in CASES:
        X, _, A = mixture(n=case.n, k=case.k)
        is_full = case in HEADLINE and case.k <= ALL_PEERS_UP_TO
        for dtype in rows if case in HEADLINE else [np.float64]:
            found = contest(X.astype(dtype), case.algorithm, names=PEERS if is_full else columns[:4])
            if (
                is_full
                and dtype is np.float64
                and (in_r := run_in_r("fastICA", R_CALL.format("parallel"), X))
            ):
                found["R fastICA"] = in_r
            ours, error = found["fastica_jit"][0], amari_distance(found["fastica_jit"][1], A)
            cells = {
                name: f"{ratio(took / ours)} ({error / amari_distance(W, A):.2f})"
                for name, (took, W) in found.items()
            }
            rows[dtype].append([case, duration(ours), *(cells.get(name, "") for name in columns[1:])])
            if dtype is np.float64:
                ratios[case] = {
                    name: took / ours for name, (took, _) in found.items() if name != "fastica_jit"
                }
    default, eigh = (
        np.exp(np.mean([np.log(ratios[case][name]) for case in HEADLINE])) for name in columns[1:3]
    )
    headline = (
        f"On clean mixtures of {', '.join(map(str, HEADLINE))}, it is **{default:.0f} times** as fast as "
        f"scikit-learn's default and **{eigh:.0f} times** as fast as its "
        '`whiten_solver="eigh"`.'
    )
    report.publish("headline", headline)
    return "\n\n".join(table([f"{dtype.__name__} input", *columns], lines) for dtype, lines in rows.items())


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
        "scikit-learn's default": lambda: PEERS["scikit-learn"][1](X, "symmetric", 0),
    }
    times = {name: min(seconds(call)[0] for _ in range(2)) for name, call in calls.items()}
    rows = [[name, duration(took), f"{took / times['the default']:.2f}"] for name, took in times.items()]
    script = (
        "from bench.compare import *; found = contest(mixture(n=1_000_000, k=32)[0], names=list(PEERS)[:2]); "
        "print(*(took for took, _ in found.values()))"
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
