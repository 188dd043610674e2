"""Pictures of a decomposition. Each function draws in `ax`, or in a new figure, and returns the figure."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from . import _checks
from ._backends.inputs import is_recordings
from ._result import ICAResult
from ._types import Array, Data

if TYPE_CHECKING:
    from .analysis import Scores, Stability

__all__ = ["components", "convergence", "overlay", "properties", "scores", "sources", "stability"]

INK, ACCENT, MUTED = "#1f4e79", "#d1495b", "#9aa0a6"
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
        Samples per second.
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
    chosen = _chosen(result, components)
    S = _values(result.transform(X))
    ax = _axes(ax, 10, 1.2 + max(0.17 * len(chosen), min(4, 0.8 * len(chosen))))
    colors = [MUTED if result.gaussian[i] else INK for i in chosen]
    _stack(ax, [[S[:, i] for i in chosen]], [colors], [result.component_names[i] for i in chosen], sfreq)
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
    removed, names = _chosen(result, components), _channel_names(result)
    if channels is None:
        change = np.linalg.norm(result.mixing[:, removed] / result.whitening.scale[:, None], axis=1)
        channels = np.sort(np.argsort(-change)[:8])
    elif all(isinstance(name, str) for name in np.atleast_1d(channels)) and set(
        np.atleast_1d(channels)
    ) <= set(names):
        channels = [names.index(name) for name in np.atleast_1d(channels)]
    channels = _checks.indices("channels", channels, len(names))
    after = _values(result.remove(X, removed))[:, channels]
    before = (
        after + _values(result.transform(X))[:, removed] @ result.mixing[np.ix_(channels, removed)].T.real
    )
    ax = _axes(ax, 10, 1.5 + 0.55 * len(channels))
    _stack(ax, [list(before.T), list(after.T)], [ACCENT, INK], [names[i] for i in channels], sfreq)
    handles = [
        ax.plot([], color=color, label=label)[0] for color, label in ((ACCENT, "before"), (INK, "after"))
    ]
    ax.legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    return ax.get_figure(root=True)


def components(
    result: ICAResult, components: Any = None, *, shape: tuple[int, int] | None = None, ax: Any = None
) -> Figure:
    """Each component's pattern over the channels, as bars or as an image.

    Parameters
    ----------
    result : ICAResult
    components : int or sequence of int, optional
    shape : (height, width), optional
        Draw the patterns as images of this shape.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(5000, 4))
    >>> figure = components(fastica_jit.fastica(X), shape=(2, 2))
    """
    chosen, names = _chosen(result, components), _channel_names(result)
    if shape is not None and (len(shape) != 2 or math.prod(shape) != len(names)):
        raise ValueError(f"shape={shape} must be (height, width) with {len(names)} pixels in all.")
    patterns = (result.mixing[:, chosen].real / result.whitening.scale[:, None]).T
    patterns = patterns / np.abs(patterns).max(axis=1, keepdims=True)
    n_columns = math.ceil(len(chosen) ** 0.5)
    n_rows = math.ceil(len(chosen) / n_columns)
    width, height = (1.0, shape[0] / shape[1]) if shape else (1.0, 0.55)
    is_named = shape is None and len(names) <= 16 and n_columns <= 4
    cell = max(1.0 if shape else 1.4, 7 / n_columns if n_columns > 1 else 4)
    ax = _axes(ax, cell * n_columns, cell * n_rows * (height + 0.3) + 0.5 * is_named)
    ticks: list[float] = []
    for place, (component, pattern) in enumerate(zip(chosen, patterns)):
        left, top = place % n_columns * 1.12, -(place // n_columns) * (height + 0.3)
        if shape:
            extent = left, left + width, top - height, top
            ax.imshow(
                pattern.reshape(shape), cmap="gray", vmin=-1, vmax=1, extent=extent, interpolation="nearest"
            )
        else:
            x, level = left + (np.arange(len(pattern)) + 0.5) / len(pattern), top - height / 2
            corners_x = x[:, None] + np.array([-1, -1, 1, 1]) * 0.42 / len(pattern)
            corners_y = level + pattern[:, None] * np.array([0, 1, 1, 0]) * height / 2
            colors = np.where(pattern > 0, INK, ACCENT)
            bars = np.stack([corners_x, corners_y], axis=-1)
            ax.add_collection(
                PolyCollection(list(bars), facecolors=colors, edgecolors="face", linewidths=0.2)
            )
            ax.plot([left, left + width], [level, level], color=MUTED, linewidth=0.5)
            ticks += list(x) * (is_named and place < n_columns)
        title = f"{result.component_names[component]}  {result.explained_variance_ratio[component]:.1%}"
        ax.text(left + 0.5, top + 0.03, title, ha="center", va="bottom", fontsize=8)
    ax.set(xlim=(-0.05, 1.12 * n_columns - 0.07), ylim=(0.25 - n_rows * (height + 0.3), 0.25), yticks=[])
    ax.set_xticks(ticks, (names * n_columns)[: len(ticks)], rotation=90, fontsize=7, parse_math=False)
    ax.spines[:].set_visible(False)
    return ax.get_figure(root=True)


def scores(scores: "Scores", *, ax: Any = None) -> Figure:
    """The scores of `analysis.correlate`, with those that stand out marked. Of several, the largest.

    Parameters
    ----------
    scores : Scores
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> from fastica_jit.analysis import correlate
    >>> X = np.random.default_rng(0).laplace(size=(5000, 3))
    >>> figure = scores(correlate(fastica_jit.fastica(X), X, 0))
    """
    table = scores.scores.reshape(len(scores.scores), -1)
    values = table[np.arange(len(table)), np.abs(table).argmax(axis=1)]
    ax = _bars(ax, values, scores.components, "correlation")
    ax.set_ylim(-1.25, 1.25)
    for component in scores.components:
        side = "bottom" if values[component] > 0 else "top"
        ax.text(component, values[component], str(component), ha="center", va=side, color=ACCENT, fontsize=8)
    return ax.get_figure(root=True)


def stability(stability: "Stability", *, ax: Any = None) -> Figure:
    """The quality index of each component from `analysis.stability`; those under 0.8 are marked.

    Parameters
    ----------
    stability : Stability
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import numpy as np
    >>> from fastica_jit import analysis
    >>> X = np.random.default_rng(0).laplace(size=(5000, 3))
    >>> figure = stability(analysis.stability(X, runs=5))
    """
    ax = _bars(ax, stability.quality, np.flatnonzero(stability.quality < 0.8), "quality index")
    ax.axhline(0.8, color=MUTED, linestyle="--", linewidth=0.8)
    ax.set_ylim(min(0, stability.quality.min()), 1.02)
    return ax.get_figure(root=True)


def properties(
    result: ICAResult, X: Data, component: int, *, sfreq: float | None = None, ax: Any = None
) -> Figure:
    """One component's histogram, spectrum and variance over time.

    Parameters
    ----------
    result : ICAResult
    X : data of shape (n, p)
    component : int
    sfreq : float, optional
    ax : matplotlib Axes, or three of them, optional
        A single one is divided in three.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(5000, 3))
    >>> figure = properties(fastica_jit.fastica(X), X, 0)
    """
    from scipy.signal import welch

    (component,) = _chosen(result, [component])
    s = _values(result.transform(X))[:, component]
    s = s[np.isfinite(s)]
    if ax is None:
        ax = plt.subplots(1, 3, figsize=(11, 3.2), layout="constrained")[1]
    elif not np.ndim(ax):
        ax.set_axis_off()
        ax = [ax.inset_axes((0.37 * place, 0, 0.26, 1)) for place in range(3)]
    histogram, spectrum, variance = np.ravel(ax)

    density, edges = np.histogram(s, 100, density=True)
    histogram.stairs(density, edges, fill=True, color=INK)
    histogram.plot(edges, np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi), color=ACCENT, label="Gaussian")
    histogram.set(yscale="log", ylim=(density[density > 0].min() / 2, 2 * max(density.max(), 0.4)))
    histogram.set(xlabel="value", ylabel="density", title=f"excess kurtosis {np.mean((s * s) ** 2) - 3:.2f}")
    histogram.legend(frameon=False)

    frequency, power = welch(s, sfreq or 1.0, nperseg=min(1024, max(2, len(s) // 4)))
    spectrum.semilogy(frequency[1:], power[1:], color=INK)
    share = result.explained_variance_ratio[component]
    title = f"{result.component_names[component]}: {share:.1%} of the variance"
    spectrum.set(xlabel="frequency (Hz)" if sfreq else "cycles per sample", ylabel="power", title=title)

    length = max(2, len(s) // 100)
    windows = s[: len(s) // length * length].reshape(-1, length)
    variance.stairs(windows.var(axis=1), np.arange(len(windows) + 1) * length / (sfreq or 1), color=INK)
    variance.set(xlabel="time (s)" if sfreq else "sample", ylabel="variance")
    return histogram.get_figure(root=True)


def convergence(result: ICAResult, *, ax: Any = None) -> Figure:
    """The measure of convergence after each step. It jumps where the solver moves to more samples.

    Parameters
    ----------
    result : ICAResult
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> figure = convergence(fastica_jit.fastica(np.random.default_rng(0).laplace(size=(5000, 3))))
    """
    ax, steps = _axes(ax, 6, 3.5), np.arange(1, len(result.history) + 1)
    ax.semilogy(steps, np.maximum(result.history, 1e-16), color=INK, marker="." if len(steps) < 100 else "")
    ax.set(
        xlabel="step",
        ylabel="largest turn, 1 - |cos|",
        title="converged" if result.converged else "not converged",
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax.get_figure(root=True)


def _axes(ax: Any, width: float, height: float) -> Any:
    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def _chosen(result: ICAResult, components: Any) -> Array:
    k = result.n_components
    chosen = _checks.indices("components", range(k) if components is None else components, k)
    if not len(chosen):
        raise ValueError("components is empty: there is nothing to draw.")
    return chosen


def _channel_names(result: ICAResult) -> list[str]:
    return [str(name) for name in result.whitening.columns or range(len(result.mean))]


def _values(rows: Data) -> Array:
    """A real NumPy array, with NaN for masked rows."""
    return np.ma.filled(np.ma.asarray(np.vstack(rows) if is_recordings(rows) else rows), np.nan).real


def _bars(ax: Any, values: Array, marked: Array, label: str) -> Any:
    ax, places = _axes(ax, min(11, 4 + 0.15 * len(values)), 3.2), np.arange(len(values))
    ax.bar(places, values, color=np.where(np.isin(places, marked), ACCENT, INK))
    ax.set(xlabel="component", ylabel=label, xlim=(-0.7, len(values) - 0.3))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def _stack(
    ax: Any, layers: list[list[Array]], colors: list[Any], labels: Sequence[str], sfreq: float | None
) -> None:
    """Traces in lanes. Each lane is scaled to hold all of its layers."""
    outlines = [[_outline(trace) for trace in layer] for layer in layers]
    low = np.nanmin([[np.nanmin(y) for _, y in layer] for layer in outlines], axis=0)
    high = np.nanmax([[np.nanmax(y) for _, y in layer] for layer in outlines], axis=0)
    middle, span = (low + high) / 2, np.where(high > low, high - low, 1)
    for layer, color in zip(outlines, colors):
        lines = [
            np.column_stack([x / (sfreq or 1), 0.95 * (y - middle[i]) / span[i] - i])
            for i, (x, y) in enumerate(layer)
        ]
        ax.add_collection(LineCollection(lines, colors=color, linewidths=0.5))
    ax.set_yticks(-np.arange(len(labels)), labels, fontsize=8 if len(labels) > 20 else 10, parse_math=False)
    ax.set(xlim=(0, len(layers[0][0]) / (sfreq or 1)), ylim=(0.4 - len(labels), 0.6))
    ax.set_xlabel("time (s)" if sfreq else "sample")


def _outline(trace: Array) -> tuple[Array, Array]:
    if len(trace) <= 2 * BUCKETS:
        return np.arange(len(trace)), trace
    starts = np.arange(BUCKETS) * len(trace) // BUCKETS
    extremes = np.column_stack([np.fmin.reduceat(trace, starts), np.fmax.reduceat(trace, starts)])
    return np.repeat(starts, 2), extremes.ravel()
