"""Mutual information reduction (Delorme, Palmer, Onton, Oostenveld and Makeig, 2012)."""

from typing import Any

import numpy as np

from .._backends.mapping import Columns, check_columns
from .._backends.opening import opened_real
from .._core import checks
from .._core.component_requests import Histogram
from .._core.grid import cell_middles
from .._core.linalg import one_in_each
from .._core.recording import Recording
from .._core.request import Projected, Projection
from .._core.types import Array, Data
from .._prepare.spread import measure_columns
from .._result import ICAResult
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime

ENTROPY_CELLS = 4096
"""Far finer than the bins, whose edges can then lie on the data: integers would alias with fixed ones."""
BINS_PER_CUBE_ROOT = 6
"""Of the row count. Coarser bins blur a density's edges, and finer ones are noisier."""
PILOT_ROWS, PILOT_NUMBERS = 2048, 2**22
BULK = 0.05, 0.5, 0.95
BULK_WIDTH = 3.3
"""That of a standard Gaussian between those quantiles."""
BYTES_PER_CELL = 32
"""A task's counts, and those that they are merged with."""

_MIDDLES = cell_middles(ENTROPY_CELLS)


def mutual_information_reduction(
    result: ICAResult | Any, X: Data, *, workers: int | None = None, memory: Memory = None
) -> float:
    """How much less information the sources share than the channels do. Higher is more independent.

    It is ``log |det W| + sum(h(channels)) - sum(h(sources))``, with each entropy h from a histogram.
    No unit, offset, order or sign matters.

    With k components of more channels, the channels are k that span the rest, as far as the components
    explain them. So a dead or repeated channel changes nothing, and fits of the same k can be compared.

    Parameters
    ----------
    result : ICAResult, or array of shape (p, p)
        A fit, or another program's unmixing matrix.
    X : data of shape (n, p)
        Real and continuous. Every row counts. Rows that the fit has not seen show whether its gain is real.
    workers, memory : optional
        As for `fastica`.

    Returns
    -------
    float
        In bits per sample. Times the sampling rate, that is bits per second.

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(50_000, 2)) @ [[1, 1], [1, -1]]
    >>> round(mutual_information_reduction(fastica_jit.fastica(X), X), 1)  # log2(e / 2)
    0.4
    """
    channels, filters, log_gain = _of_result(result) if isinstance(result, ICAResult) else _of_matrix(result)
    with opened_real(X, Runtime(workers, memory, progress=None)) as recording:
        check_columns(recording, channels)
        if np.iscomplexobj(filters):
            raise TypeError("The fit was on complex data, but X is real.")
        recording.runtime.budget.reserve(
            BYTES_PER_CELL * ENTROPY_CELLS * len(filters), "Counting the entropies"
        )
        before, after = _entropies(recording.centred(), filters).reshape(2, -1).sum(axis=1)
    return float((log_gain + before - after) / np.log(2))


def _of_result(result: ICAResult) -> tuple[Columns, Array, float]:
    """The columns to expect; the filters for the channels and then the sources; log |det| between them."""
    axes = result.whitening
    patterns = axes.inverse[axes.spanning_columns()]
    patterns = patterns / np.abs(patterns).max(axis=1, keepdims=True)
    log_gain = np.linalg.slogdet(result.w)[1] - np.linalg.slogdet(patterns)[1]
    return axes.channels, np.vstack([patterns @ axes.matrix, result.unmixing]), log_gain


def _of_matrix(given: Any) -> tuple[Columns, Array, float]:
    unmixing = checks.matrix("result", given)
    k, p = unmixing.shape
    if k != p:
        raise ValueError(f"An unmixing matrix must be square, not {k} x {p}. Reduce X to {k} columns first.")
    sign, log_gain = np.linalg.slogdet(unmixing)
    if not sign:
        raise ValueError("The unmixing matrix is singular: its rows must be linearly independent.")
    return Columns(p), np.vstack([np.eye(p), unmixing]), log_gain


def _entropies(recording: Recording, filters: Array) -> Array:
    """Of each filter's output, in nats."""
    mean = measure_columns(recording).mean
    centres, scales = _bulks(recording, Projection(mean, filters))
    standardise = Projection(mean, filters / scales[:, None], offset=-centres / scales)
    counts = recording.reduce(Projected(standardise, Histogram(np.eye(len(filters)), ENTROPY_CELLS)))
    return np.log(scales) + [_entropy(each) for each in counts]


def _bulks(recording: Recording, projection: Projection) -> tuple[Array, Array]:
    """Where most of each output lies. Its standard deviation may be all a glitch's."""
    n_rows = max(min(PILOT_ROWS, PILOT_NUMBERS // recording.width), 2)
    index = one_in_each(max(recording.n_rows // n_rows, 1), recording.n_rows)
    pieces = (recording.take(some) for some in recording.runtime.batches(index, recording.width))
    outputs = np.concatenate([(rows - projection.mean) @ projection.matrix.T for rows in pieces])
    low, middle, high = np.quantile(outputs, BULK, axis=0)
    if (low == high).any():
        raise ValueError("A channel or a source holds one value in nearly all rows, so it has no density.")
    return middle, (high - low) / BULK_WIDTH


def _entropy(counts: Array) -> float:
    """From bins that reach from one occupied cell to another, less their bias (Miller, 1955)."""
    n = counts.sum()
    occupied = np.flatnonzero(counts)
    n_below = np.cumsum(counts[occupied]) - counts[occupied] / 2
    bins = occupied * min(BINS_PER_CUBE_ROOT * n ** (1 / 3), ENTROPY_CELLS) // ENTROPY_CELLS
    edges = np.union1d(np.unique(bins, return_index=True)[1], [len(occupied) - 1])
    masses, widths = np.diff(n_below[edges]), np.diff(_MIDDLES[occupied[edges]])
    shares = masses / masses.sum()
    return shares @ np.log(widths * n / masses) + (len(masses) - 1) / (2 * n)
