"""Time `fastica` beside other programs, on your own data: `python -m fastica_jit.compare mine.npy`."""

import functools
import numbers
import warnings
from collections.abc import Iterable, Iterator

import numpy as np

from .._api.fastica import fastica
from .._backends.opening import opened_real
from .._core import checks
from .._core.types import Algorithm, Array, Components, Data
from .._result import ICAResult
from .._runtime.runtime import Runtime
from ._measures import agreement, quality, standardised_sources
from ._programs import OURS, PEERS, PROGRAMS, Fit, Job
from ._table import HEADER, Comparison, Row
from ._timing import seconds, seconds_apart

__all__ = ["Comparison", "Row", "compare"]

BYTES_PER_VALUE = 48
"""For the copies of X and of the sources in this process. A peer needs several more in its own."""


def compare(
    X: Data,
    n_components: Components = None,
    *,
    peers: str | Iterable[str] | None = None,
    time_limit: float | None = 300.0,
    algorithm: Algorithm = "symmetric",
    seed: int = 0,
    verbose: bool = True,
) -> Comparison:
    """Fit X with `fastica` and with other programs, and compare their times and their answers.

    All run with their defaults, on the same array in memory. Importing and compiling are not timed.

    Parameters
    ----------
    X : real data of shape (n, p)
    n_components : int, float or None
        As for `fastica`. The peers are given the count that this comes to.
    peers : str or sequence of str, optional
        Some of "scikit-learn", "scikit-learn-eigh", "fastica-torch" and "picard". By default, all that
        are installed. Each runs in a process of its own.
    time_limit : float or None
        Seconds after which a peer's fit is stopped.
    algorithm : {"symmetric", "deflation"}
        Picard has no deflation.
    seed : int
        For every program's random start.
    verbose : bool
        Print each row as it finishes.

    Returns
    -------
    Comparison
        After Ctrl-C, the KeyboardInterrupt has the rows so far as its `result`, or None.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(5000, 3))
    >>> compare(X, peers="scikit-learn", verbose=False).rows["scikit-learn"].agreement
    1.0
    """
    names = _chosen_peers(peers, algorithm)
    seed = checks.count("seed", seed, least=0)
    if time_limit is not None and not (isinstance(time_limit, numbers.Real) and 0 < time_limit < np.inf):
        raise ValueError(f"time_limit must be a positive number of seconds, or None, not {time_limit!r}.")
    say = functools.partial(print, flush=True) if verbose else lambda _: None
    values = _in_memory(X)
    comparison = Comparison("", {})
    try:
        first = fastica(X, n_components, algorithm=algorithm, rng=seed)  # names bad input, and compiles
        title = f"{len(values):,} x {values.shape[1]:,}, {first.n_components:,} components"
        comparison = Comparison(title, {})
        for line in [title, *_remarks(first, peers, names), HEADER]:
            say(line)
        for row in _race(Job(values, first.n_components, algorithm, seed), names, time_limit):
            comparison.rows[row.program] = row
            say(row)
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["result"] = comparison if comparison.rows else None
        raise
    return comparison


def _chosen_peers(peers: str | Iterable[str] | None, algorithm: Algorithm) -> list[str]:
    able = {name: peer for name, peer in PEERS.items() if peer.has_deflation or algorithm != "deflation"}
    if peers is None:
        return [name for name, peer in able.items() if peer.is_installed]
    names = list(dict.fromkeys([peers] if isinstance(peers, str) else peers))
    for name in names:
        checks.choice("peers", name, PEERS)
        if name not in able:
            raise ValueError(f"{name} has no deflation.")
        if not able[name].is_installed:
            raise ModuleNotFoundError(f"{name} is not installed. Run: pip install {able[name].package}")
    return names


def _in_memory(X: Data) -> Array:
    """What every program can take: a plain array of float32 or float64, without the masked rows."""
    with opened_real(X, Runtime()) as recording:
        n_bytes = BYTES_PER_VALUE * recording.n_rows * recording.n_columns
        recording.runtime.budget.require(n_bytes, "Comparing, with all of X in memory,")
        rows = recording.centred().take_all()
    return np.asarray(rows, recording.float_type)


def _remarks(first: ICAResult, peers: object, names: list[str]) -> Iterator[str]:
    if len(first.outliers):
        yield (
            f"fastica_jit leaves out {len(first.outliers):,} of the rows as gaps or glitches, and the "
            "peers do not. Quality and agreement are measured on all."
        )
    if peers is None and not names:
        packages = dict.fromkeys(peer.package for peer in PEERS.values())
        yield f"No peer is installed. Run: pip install {' '.join(packages)}"


def _race(job: Job, peers: list[str], time_limit: float | None) -> Iterator[Row]:
    with warnings.catch_warnings(action="ignore"):  # the first fit has given them
        our_seconds, our_fit = seconds(functools.partial(PROGRAMS[OURS].fit, job))
    ours = standardised_sources(job.X, our_fit.unmixing)

    def judged(name: str, took: float, fit: Fit) -> Row:
        with np.errstate(all="ignore"):
            sources = ours if fit is our_fit else standardised_sources(job.X, fit.unmixing)
        if not np.isfinite(sources).all():
            return Row(name, failure="failed: its sources are not finite")
        measures = quality(sources), agreement(ours, sources)
        return Row(name, took, took / our_seconds, bool(fit.converged), *measures, fit.unmixing)

    yield judged(OURS, our_seconds, our_fit)
    for name in peers:
        try:
            took, fit = seconds_apart(PEERS[name].fit, job, time_limit)
        except TimeoutError:
            yield Row(name, failure=f"stopped after {time_limit:g} s")
        except Exception as error:  # one peer's failure, even a crash, is a finding like any other
            first_line = str(error).partition("\n")[0]
            yield Row(name, failure=f"failed: {type(error).__name__}: {first_line}")
        else:
            yield judged(name, took, fit)
