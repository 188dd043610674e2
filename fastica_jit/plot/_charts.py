"""One number for each component, or for each step."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .._core.types import Array
from .._result import ICAResult
from ._shared import ACCENT, INK, MUTED, add_legend, axes_for

if TYPE_CHECKING:
    from ..analysis import Scores, Stability, StabilityProfile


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
    ax = _bars(ax, values, scores.components, ACCENT, "correlation")
    add_legend(ax, {"stands out": ACCENT})
    ax.set_ylim(-1.25, 1.25)
    for component in scores.components:
        side = "bottom" if values[component] > 0 else "top"
        ax.text(component, values[component], str(component), ha="center", va=side, color=ACCENT, fontsize=8)
    return ax.get_figure(root=True)


def stability(stability: "Stability", *, ax: Any = None) -> Figure:
    """The quality index of each component from `analysis.stability`; those under 0.8 are grey.

    The components are those of ``stability.result``, whose numbers can differ from another fit's.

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
    unreliable = np.flatnonzero(stability.quality < stability.RELIABLE)
    ax = _bars(ax, stability.quality, unreliable, MUTED, "quality index")
    add_legend(ax, {"reliable": INK, "not reliable": MUTED})
    ax.axhline(stability.RELIABLE, color=MUTED, linestyle="--", linewidth=0.8)
    ax.set_ylim(min(0, stability.quality.min()), 1.02)
    return ax.get_figure(root=True)


def stability_profile(profile: "StabilityProfile", *, ax: Any = None) -> Figure:
    """How many components are reliable at each count of `analysis.stability_profile`.

    Parameters
    ----------
    profile : StabilityProfile
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> import numpy as np
    >>> from fastica_jit import analysis
    >>> X = np.random.default_rng(0).laplace(size=(5000, 3))
    >>> figure = stability_profile(analysis.stability_profile(X, [2, 3], runs=5))
    """
    ax = axes_for(ax, 6, 3.5)
    ax.plot(profile.counts, profile.n_reliable, color=INK, marker=".", label="reliable")
    ax.plot(
        profile.counts, profile.counts - profile.n_reliable, color=MUTED, marker=".", label="not reliable"
    )
    ax.axvline(
        profile.n_components, color=ACCENT, linestyle="--", label=f"recommended: {profile.n_components}"
    )
    ax.set(xlabel="components fitted", ylabel="components")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax.get_figure(root=True)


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
    ax = axes_for(ax, 6, 3.5)
    steps = np.arange(1, len(result.history) + 1)
    ax.semilogy(steps, np.maximum(result.history, 1e-16), color=INK, marker="." if len(steps) < 100 else "")
    ax.set(
        xlabel="step",
        ylabel="largest change of direction, 1 - |cos|",
        title="converged" if result.converged else "not converged",
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax.get_figure(root=True)


def _bars(ax: Any, values: Array, marked: Array, color: str, label: str) -> Any:
    ax = axes_for(ax, min(11, 4 + 0.15 * len(values)), 3.2)
    places = np.arange(len(values))
    ax.bar(places, values, color=np.where(np.isin(places, marked), color, INK))
    ax.set(xlabel="component", ylabel=label, xlim=(-0.7, len(values) - 0.3))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax
