"""The synthetic cases, and ways to call other programs."""

import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastica_jit.compare._programs import PROGRAMS, Job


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


def unmixing_by(program, X, *job):
    """The matrix that one of the package's `PROGRAMS` finds, for the rest of a `Job`."""
    with warnings.catch_warnings(action="ignore"):
        return PROGRAMS[program].fit(Job(X, *job)).unmixing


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
