"""A close look at one component."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from .._core.types import Data
from .._result import ICAResult
from ._shared import ACCENT, INK, chosen_components, real_values
from ._time import TimeAxis

HEADROOM = 5
"""Above the histogram's peak, for the legend."""
MOST_TIME_TICKS = 4
"""Sample numbers have up to six digits."""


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

    (component,) = chosen_components(result, [component])
    s = real_values(result.transform(X))[:, component]
    time = TimeAxis.of(X, len(s), sfreq)
    times, s = time.times[np.isfinite(s)], s[np.isfinite(s)]
    if ax is None:
        ax = plt.subplots(1, 3, figsize=(11, 3.2), layout="constrained")[1]
    elif not np.ndim(ax):
        ax.set_axis_off()
        ax = [ax.inset_axes((0.37 * place, 0, 0.26, 1)) for place in range(3)]
    histogram, spectrum, variance = np.ravel(ax)

    density, edges = np.histogram(s, 100, density=True)
    histogram.stairs(density, edges, fill=True, color=INK)
    histogram.plot(edges, np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi), color=ACCENT, label="Gaussian")
    histogram.set(yscale="log", ylim=(density[density > 0].min() / 2, HEADROOM * max(density.max(), 0.4)))
    histogram.set(xlabel="value", ylabel="density", title=f"excess kurtosis {np.mean((s * s) ** 2) - 3:.2f}")
    histogram.legend(frameon=False, loc="upper right")

    frequency, power = welch(s, sfreq or 1.0, nperseg=min(1024, max(2, len(s) // 4)))
    spectrum.semilogy(frequency[1:], power[1:], color=INK)
    share = result.explained_variance_ratio[component]
    title = f"{result.component_names[component]}: {share:.1%} of the variance"
    spectrum.set(xlabel="frequency (Hz)" if sfreq else "cycles per sample", ylabel="power", title=title)

    length = max(2, len(s) // 100)
    windows = s[: len(s) // length * length].reshape(-1, length)
    bounds = np.minimum(np.arange(len(windows) + 1) * length, len(s) - 1)
    variance.stairs(windows.var(axis=1), times[bounds], color=INK)
    variance.set_ylabel("variance")
    variance.locator_params(axis="x", nbins=MOST_TIME_TICKS)
    time.draw(variance)
    return histogram.get_figure(root=True)
