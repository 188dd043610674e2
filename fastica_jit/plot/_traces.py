"""Sources and channels over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from .._core import checks
from .._core.types import Array, Data
from .._result import ICAResult
from ._shared import ACCENT, INK, MUTED, add_legend, axes_for, channel_names, chosen_components, real_values
from ._time import TimeAxis

BUCKETS = 1500
"""A long trace is drawn as the range within each of so many stretches, so that no spike is lost."""


def sources(
    result: ICAResult, X: Data, components: Any = None, *, sfreq: float | None = None, ax: Any = None
) -> Figure:
    """Source traces, one above the other. Those that look Gaussian are grey.

    Parameters
    ----------
    result : ICAResult
    X : data of shape (n, p)
        Pass a slice to zoom in.
    components : int or sequence of int, optional
    sfreq : float, optional
        Samples per second. Without it, the index of a pandas frame or an xarray gives the time.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(5000, 3))
    >>> figure = sources(fastica_jit.fastica(X), X, sfreq=250)
    """
    chosen = chosen_components(result, components)
    S = real_values(result.transform(X))
    ax = axes_for(ax, 10, 1.2 + max(0.17 * len(chosen), min(4, 0.8 * len(chosen))))
    colors = [MUTED if result.gaussian[i] else INK for i in chosen]
    names = [result.component_names[i] for i in chosen]
    _stack(ax, [[S[:, i] for i in chosen]], [colors], names, TimeAxis.of(X, len(S), sfreq))
    if MUTED in colors:
        add_legend(ax, {"source": INK, "looks like Gaussian noise": MUTED})
    return ax.get_figure(root=True)


def overlay(
    result: ICAResult,
    X: Data,
    components: Any,
    *,
    channels: Any = None,
    sfreq: float | None = None,
    ax: Any = None,
) -> Figure:
    """Channels before and after some components are removed.

    Parameters
    ----------
    result : ICAResult
    X : data of shape (n, p)
    components : int or sequence of int
        Those to remove.
    channels : sequence of int or of column names, optional
        By default, the eight that change most.
    sfreq : float, optional
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(5000, 3))
    >>> figure = overlay(fastica_jit.fastica(X), X, [0])
    """
    removed = chosen_components(result, components)
    names = channel_names(result)
    if channels is None:
        change = np.linalg.norm(result.mixing[:, removed] / result.whitening.scale[:, None], axis=1)
        channels = np.sort(np.argsort(-change)[:8])
    elif all(isinstance(name, str) and name in names for name in np.atleast_1d(channels)):
        channels = [names.index(name) for name in np.atleast_1d(channels)]
    channels = checks.indices("channels", channels, len(names))
    after = real_values(result.remove(X, removed))[:, channels]
    patterns = result.mixing[np.ix_(channels, removed)].real
    before = after + real_values(result.transform(X))[:, removed] @ patterns.T
    ax = axes_for(ax, 10, 1.5 + 0.55 * len(channels))
    time = TimeAxis.of(X, len(after), sfreq)
    _stack(ax, [list(before.T), list(after.T)], [ACCENT, INK], [names[i] for i in channels], time)
    add_legend(ax, {"before": ACCENT, "after": INK})
    return ax.get_figure(root=True)


def _stack(
    ax: Any, layers: list[list[Array]], colors: list[Any], labels: Sequence[str], time: TimeAxis
) -> None:
    """Traces in lanes. Each lane is scaled to hold all of its layers."""
    outlines = [[_outline(trace) for trace in layer] for layer in layers]
    low = np.nanmin([[np.nanmin(y) for _, y in layer] for layer in outlines], axis=0)
    high = np.nanmax([[np.nanmax(y) for _, y in layer] for layer in outlines], axis=0)
    middle, span = (low + high) / 2, np.where(high > low, high - low, 1)
    for layer, color in zip(outlines, colors):
        lines = [
            np.column_stack([time.times[x], 0.95 * (y - middle[i]) / span[i] - i])
            for i, (x, y) in enumerate(layer)
        ]
        ax.add_collection(LineCollection(lines, colors=color, linewidths=0.5))
    ax.set_yticks(-np.arange(len(labels)), labels, fontsize=8 if len(labels) > 20 else 10, parse_math=False)
    ax.set_ylim(0.4 - len(labels), 0.6)
    time.draw(ax)


def _outline(trace: Array) -> tuple[Array, Array]:
    if len(trace) <= 2 * BUCKETS:
        return np.arange(len(trace)), trace
    starts = np.arange(BUCKETS) * len(trace) // BUCKETS
    extremes = np.column_stack([np.fmin.reduceat(trace, starts), np.fmax.reduceat(trace, starts)])
    return np.repeat(starts, 2), extremes.ravel()
