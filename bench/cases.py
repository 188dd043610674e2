"""The one table of cases and peers, shared by the timed comparison and the untimed run in CI."""

import importlib.util
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastica_jit import fastica


class Case(NamedTuple):
    n: int
    k: int
    algorithm: str = "symmetric"

    def __str__(self):
        return f"{self.n:,} x {self.k}" + (", deflation" if self.algorithm == "deflation" else "")


HEADLINE = [Case(1_000_000, 8), Case(1_000_000, 32), Case(500_000, 64)]
CASES = [
    *HEADLINE,
    Case(900_001, 30),
    Case(250_000, 128),
    Case(200_000, 256),
    Case(1_000_000, 32, "deflation"),
]
SMALL = [Case(2000, 3), Case(10_000, 8), Case(20_000, 32)]
KERNEL_CASES = [Case(1_000_000, 8), Case(500_000, 32), Case(250_000, 64), Case(62_500, 256)]


def seconds(call, budget=2.0, most=200):
    """The best time of as many calls as fit the budget, and the last answer. Short calls get three."""
    time.sleep(0.2)  # lets the previous contestant's BLAS threads stop spinning
    times = []
    while not times or (len(times) < most and sum(times) < max(budget, 3 * min(times) * (min(times) < 3))):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return min(times), answer


def _ours(X, algorithm, seed, n_components=None):
    return fastica(X, n_components, algorithm=algorithm, rng=seed).unmixing


def _scikit_learn(X, algorithm, seed, n_components=None, **options):
    from sklearn.decomposition import FastICA

    algorithm = algorithm.replace("symmetric", "parallel")
    with warnings.catch_warnings(action="ignore"):
        return FastICA(n_components, algorithm=algorithm, random_state=seed, **options).fit(X).components_


def _torch(X, algorithm, seed, n_components=None):
    import torch
    from fastica_torch import FastICA

    with warnings.catch_warnings(action="ignore"):
        model = FastICA(n_components, algorithm=algorithm.replace("symmetric", "parallel"), random_state=seed)
        return model.fit(torch.from_numpy(X)).components_.numpy()


def _picard(X, algorithm, seed, n_components=None):
    from picard import picard

    with warnings.catch_warnings(action="ignore"):
        K, W, _ = picard(X.T, n_components=n_components, tol=1e-6, random_state=seed)
    return W @ K


PEERS = {
    "fastica_jit": ("fastica_jit", _ours),
    "scikit-learn": ("sklearn", _scikit_learn),
    "scikit-learn, eigh": ("sklearn", lambda *arguments: _scikit_learn(*arguments, whiten_solver="eigh")),
    "fastica-torch": ("fastica_torch", _torch),
    "Picard": ("picard", _picard),
}
"""Each name's module, and its function from (X, algorithm, seed, n_components) to the unmixing matrix."""


def is_installed(module):
    return importlib.util.find_spec(module) is not None


def run_in_r(package, call, X, rscript="Rscript"):
    """The seconds that R takes for `call` on X, and the matrix that it gives. None without the package."""
    if (
        not shutil.which(rscript)
        or subprocess.run([rscript, "-e", f"library({package})"], capture_output=True).returncode
    ):
        return None
    with tempfile.TemporaryDirectory() as folder:
        X.astype(np.float64).T.tofile(Path(folder) / "x")
        script = (
            f"library({package}); set.seed(0); X <- matrix(readBin('x', 'double', {X.size}), {len(X)}); "
            f"took <- system.time(W <- {call})[['elapsed']]; writeBin(c(took, t(W)), 'w')"
        )
        subprocess.run([rscript, "-e", script], cwd=folder, check=True, capture_output=True)
        answer = np.fromfile(Path(folder) / "w")
    return answer[0], answer[1:].reshape(-1, X.shape[1])
