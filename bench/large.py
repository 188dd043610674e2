"""Measure the tables of docs/large-data.md. Needs Linux, 10 GB of memory and 5 GB in the temporary folder."""

import json
import pickle
import tempfile
import time
from pathlib import Path

import numpy as np

from fastica_jit import LogCosh, amari_distance, fastica
from fastica_jit._backends.opening import opened
from fastica_jit._core.component_requests import Score
from fastica_jit._core.request import Projection
from fastica_jit._runtime.runtime import Runtime
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from testbed.mixtures import mixing, mixture, recovery, sources

from . import report
from .report import in_fresh_process, peak_memory, table

BLOCK = 2**18


def fit_file(path, name, memory):
    """Run in a process of its own, whose peak memory is then the fit's."""
    import h5py

    class Counted:
        def __init__(self, dataset):
            self.dataset, self.shape, self.dtype, self.chunks, self.read = (
                dataset,
                dataset.shape,
                dataset.dtype,
                dataset.chunks,
                0,
            )

        def __getitem__(self, rows):
            self.read += rows.stop - rows.start
            return self.dataset[rows]

    X, start = Counted(h5py.File(path)[name]), time.perf_counter()
    unmixing = fastica(X, memory=memory).unmixing
    print(json.dumps([time.perf_counter() - start, peak_memory(), X.read / X.shape[0], unmixing.tolist()]))


def disk():
    import h5py

    rng, rows = np.random.default_rng(0), []
    A = mixing(rng, 32)
    for n, dtype in (2**25, np.float32), (2**26 + BLOCK, np.int16):
        with tempfile.TemporaryDirectory() as folder:
            with h5py.File(path := Path(folder) / "x.h5", "w") as file:
                X = file.create_dataset("x", (n, 32), dtype, chunks=(8192, 32))
                for start in range(0, n, BLOCK):
                    X[start : start + BLOCK] = 3000 * sources(rng, BLOCK, 32) @ A.T
                in_memory = fastica(X[:])
            script = f"from bench.large import fit_file; fit_file({str(path)!r}, 'x', '256 MB')"
            in_fresh_process(script)  # compiles
            took, peak, reads, unmixing = json.loads(in_fresh_process(script))
        size, apart = (
            f"{n:,} x 32 {dtype.__name__}, {32 * n * np.dtype(dtype).itemsize / 1e9:.1f} GB",
            amari_distance(unmixing, in_memory.mixing),
        )
        rows.append(
            [
                size,
                duration(took),
                f"{peak / 1e6:.0f} MB",
                f"{reads:.1f}",
                f"{amari_distance(unmixing, A):.0e}",
                f"{apart:.0e}",
            ]
        )
    return table(
        [
            'HDF5 file, `memory="256 MB"`',
            "time",
            "process peak",
            "reads",
            "Amari error",
            "distance from the fit in memory",
        ],
        rows,
    )


def fit_sparse(path):
    import scipy.sparse

    X, start = scipy.sparse.load_npz(path), time.perf_counter()
    result = fastica(X, 30)
    print(
        json.dumps(
            [
                time.perf_counter() - start,
                peak_memory(),
                X.nnz / np.prod(X.shape),
                result.transform(X[:5000]).tolist(),
            ]
        )
    )


def wide():
    import scipy.sparse
    from sklearn.decomposition import FastICA

    rng, rows = np.random.default_rng(0), []
    for size in 5000, 20_000:
        S, X = sources(rng, size, 30), rng.standard_normal((size, size), np.float32)
        X += S.astype(np.float32) @ rng.standard_normal((30, size), np.float32)
        ours, result = seconds(lambda X=X: fastica(X, 30))
        note = ""
        if size <= 5000:
            theirs, found = seconds(lambda X=X: FastICA(30, random_state=0).fit_transform(X))
            note = f"{ratio(theirs / ours)} scikit-learn, whose worst source is at {recovery(S, found):.3f}"
        rows.append(
            [f"{size:,} x {size:,} float32", duration(ours), f"{recovery(S, result.transform(X)):.3f}", note]
        )
    del X
    S, programmes = rng.exponential(size=(100_000, 30)) ** 2, rng.random((30, 20_000)) < 0.01
    blocks = (
        scipy.sparse.csr_array(rng.poisson(0.03 * part @ programmes + 0.004).astype(np.float32))
        for part in np.split(S, 100)
    )
    with tempfile.TemporaryDirectory() as folder:
        scipy.sparse.save_npz(
            path := Path(folder) / "x.npz", scipy.sparse.vstack(list(blocks)), compressed=False
        )
        took, peak, density, found = json.loads(
            in_fresh_process(f"from bench.large import fit_sparse; fit_sparse({str(path)!r})")
        )
    rows.append(
        [
            f"100,000 x 20,000 counts, {density:.1%} dense",
            duration(took),
            f"{recovery(S[:5000], found):.3f}",
            f"the process peaks at {peak / 1e9:.2f} GB",
        ]
    )
    return table(["To 30 components", "time", "worst source's correlation", ""], rows)


def cluster():
    import dask.array as da
    from distributed import Client, LocalCluster

    X, request = mixture(n=2_000_000, k=64)[0], Score(np.eye(64), LogCosh())
    identity, times = Projection(np.zeros(64), np.eye(64), np.float32), {}
    with opened(X, Runtime(workers=1)) as source:
        tiles = source.pack(identity)
        per_row, answer = seconds(lambda: tiles.reduce(request))
        per_row /= len(X)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as workers,
        Client(workers),
    ):
        for parts in 16, 128:
            lazy = da.random.default_rng(0).laplace(size=(parts * 16_384, 64), chunks=(16_384, 64))
            with opened(lazy, Runtime()) as source:
                remote = source.pack(identity)
                times[parts] = (
                    seconds(lambda remote=remote: remote.reduce(request))[0] - per_row * len(lazy) / 2
                )
    per_part = (times[128] - times[16]) / 112
    moved, rows_per_part = len(pickle.dumps(request)) + len(pickle.dumps(answer)), 128 * 2**20 // (64 * 4)
    compute, schedule = 1e9 * per_row / 100, 1e9 / rows_per_part * per_part
    return (
        f"Measured with 64 channels on two worker processes: a pass costs {1e9 * per_row:.0f} ns per row on "
        f"one core, {duration(per_part)} of Dask's overhead per partition, and moves {moved / 1e3:.0f} kB "
        "per partition.\n\n**Estimate, not run:** a billion float32 rows (256 GB) in partitions of 128 MB "
        f"on 100 single-threaded workers would need {duration(compute)} of computing per pass, and up to "
        f"{duration(schedule)} of overhead if none of it ran in parallel, while moving "
        f"{1e9 / rows_per_part * moved / 1e6:.0f} MB."
    )


if __name__ == "__main__":
    report.main([disk, wide, cluster], __doc__)
