"""Compile now what later fits would wait for, into Numba's cache. NUMBA_CACHE_DIR says where that is."""

import argparse
import functools
import itertools
import os
import sys
import warnings
from collections.abc import Callable, Iterator

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from . import fastica, fastica_batch, methods
from ._compiler import jit, linking
from ._compiler.target import PROCESSOR
from ._core.types import Algorithm, Array
from ._runtime.machine import usable_cores

__all__: list[str] = []


def _mixture(n: int, k: int, p: int = 0) -> Array:
    """Its sources are loud together, as real ones are, so that plain steps do not settle them."""
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(n, k)) * rng.uniform(0.2, 2, (n, 1))
    return sources @ np.linalg.qr(rng.normal(size=(max(p, k), k)))[0].T


def _as_users_hold(X: Array) -> Iterator[Array]:
    layouts = np.ascontiguousarray, np.asfortranarray
    for dtype, layout, is_writable in itertools.product((np.float64, np.float32), layouts, (True, False)):
        values = layout(X.astype(dtype))
        values.flags.writeable = is_writable
        yield values


def _read_and_transform() -> None:
    """The first passes depend on the type and layout, and on the condition and the width of the data."""
    plain = _mixture(3000, 4)
    ill_conditioned = plain + 1e3 * plain[:, :1]
    for rows in plain, ill_conditioned, plain @ np.tri(4, 5), _mixture(100, 4, 300):
        for X in _as_users_hold(rows):
            result = fastica(X)
            result.inverse_transform(result.transform(X))
            result.remove(X, 0)
            result.whitening.transform(X)


def _fit(fit: Callable[..., object]) -> None:
    """Many components, and sources that need the screen and the second look."""
    fit(_mixture(20_000, 48))
    untidy = np.c_[_mixture(5000, 3), np.random.default_rng(0).poisson(2, (5000, 3))] @ np.tri(6)
    untidy[100], untidy[200:400] = 1e4, 0
    for X in untidy, untidy.astype(np.float32):
        fit(X)
        fit(np.tile(X, (80, 1)), memory="12 MB")  # too little to keep the whitened rows


def _fit_batch(algorithm: Algorithm) -> None:
    """A loop of small fits takes the same code."""
    for X in _as_users_hold(_mixture(2000, 3).reshape(4, 500, 3)):
        batch = fastica_batch(X, algorithm=algorithm)
        batch.transform(X)
        fastica(X[0], algorithm=algorithm)


_JOBS: dict[str, Callable[[], None]] = {
    "symmetric batch": functools.partial(_fit_batch, "symmetric"),
    "reading and transforms": _read_and_transform,
    "symmetric": functools.partial(_fit, fastica),
    "deflation": functools.partial(_fit, functools.partial(fastica, algorithm="deflation")),
    "Infomax": functools.partial(_fit, methods.infomax),
    "AMICA": functools.partial(_fit, functools.partial(methods.amica, max_iter=20)),
    "deflation batch": functools.partial(_fit_batch, "deflation"),
}
"""Code is compiled when it is first met, so these rehearse each part. The longest comes first."""


def _rehearse(name: str) -> tuple[str, set[str | None]]:
    with warnings.catch_warnings(action="ignore"):
        _JOBS[name]()
    return name, linking.cache_folders()


def _main() -> None:
    parser = argparse.ArgumentParser("python -m fastica_jit.precompile", description=__doc__)
    parser.add_argument("--workers", type=int, default=usable_cores(), help="processes (default: all cores)")
    workers = parser.parse_args().workers
    if workers < 1:
        parser.error("--workers must be 1 or more.")
    if not jit.ENABLED:
        sys.exit("error: NUMBA_DISABLE_JIT is set, so nothing can be compiled.")
    in_parallel = Parallel(min(workers, len(_JOBS)), return_as="generator_unordered", batch_size=1)
    folders: set[str] = set()
    with tqdm(total=len(_JOBS), bar_format="Compiled {n} of {total} parts [{elapsed}]{postfix}") as line:
        for name, used in in_parallel(map(delayed(_rehearse), _JOBS)):
            if None in used:
                sys.exit(
                    "error: the code cannot be saved. Set NUMBA_CACHE_DIR to a folder that can be written."
                )
            folders.update(filter(None, used))
            line.set_postfix_str(name, refresh=False)
            line.update()
    print(f"The code for {PROCESSOR} is under {os.path.commonpath(folders)}")


if __name__ == "__main__":
    _main()
