"""Each component over the channels."""

import math
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from .._core.linalg import NEVER_ZERO
from .._result import ICAResult
from ._shared import INK, MUTED, axes_for, channel_names, chosen_components

INCHES_PER_NAME, WIDEST, MOST_ROWS = 0.13, 13.0, 12
"""All channels are named if the components then fit in MOST_ROWS rows that are WIDEST inches wide."""
FEW_NUMBERS = 16
"""Channels without names are numbered only up to so many."""


def components(
    result: ICAResult, components: Any = None, *, shape: tuple[int, int] | None = None, ax: Any = None
) -> Figure:
    """Each component's pattern over the channels, as bars or as an image.

    Above the bars stand the component's share of the variance and its strongest channel.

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
    chosen = chosen_components(result, components)
    names = channel_names(result)
    if shape is not None and (len(shape) != 2 or math.prod(shape) != len(names)):
        raise ValueError(f"shape={shape} must be (height, width) with {len(names)} pixels in all.")
    patterns = (result.mixing[:, chosen].real / result.whitening.scale[:, None]).T
    peaks = np.abs(patterns).max(axis=1, keepdims=True)
    patterns = patterns / (peaks + NEVER_ZERO)  # a stream may hold zeros
    n_columns = math.ceil(len(chosen) ** 0.5)
    n_beside_names = int(WIDEST / (INCHES_PER_NAME * len(names)))
    has_names = result.whitening.columns is not None or len(names) <= FEW_NUMBERS
    is_named = shape is None and has_names and len(chosen) <= MOST_ROWS * n_beside_names
    n_columns = min(n_columns, n_beside_names) if is_named else n_columns
    n_rows = math.ceil(len(chosen) / n_columns)
    cell = max(1.0 if shape else 1.5, 7 / max(n_columns, 2), INCHES_PER_NAME * len(names) * is_named)
    width, height = 1.0, shape[0] / shape[1] if shape else 0.55
    row_inches = cell * (height + 0.3) if shape else min(cell * (height + 0.3), 1.4)
    ax = axes_for(ax, cell * n_columns, row_inches * n_rows + 0.5 * is_named)
    ticks: list[float] = []
    for place, (component, pattern) in enumerate(zip(chosen, patterns)):
        left, top = place % n_columns * 1.12, -(place // n_columns) * (height + 0.3)
        if shape:
            extent = left, left + width, top - height, top
            ax.imshow(
                pattern.reshape(shape), cmap="gray", vmin=-1, vmax=1, extent=extent, interpolation="nearest"
            )
        else:
            x = left + (np.arange(len(pattern)) + 0.5) / len(pattern)
            level = top - height / 2
            corners_x = x[:, None] + np.array([-1, -1, 1, 1]) * 0.42 / len(pattern)
            corners_y = level + pattern[:, None] * np.array([0, 1, 1, 0]) * height / 2
            bars = np.stack([corners_x, corners_y], axis=-1)
            ax.add_collection(PolyCollection(list(bars), facecolors=INK, edgecolors="face", linewidths=0.2))
            ax.plot([left, left + width], [level, level], color=MUTED, linewidth=0.5)
            if is_named and place < n_columns:
                ticks += list(x)
        title = f"{result.component_names[component]}  {result.explained_variance_ratio[component]:.1%}"
        title += "" if shape else f"  at {names[np.abs(pattern).argmax()]}"
        ax.text(left + 0.5, top + 0.03, title, ha="center", va="bottom", fontsize=8, parse_math=False)
    ax.set(xlim=(-0.05, 1.12 * n_columns - 0.07), ylim=(0.25 - n_rows * (height + 0.3), 0.25), yticks=[])
    ax.set_xticks(ticks, (names * n_columns)[: len(ticks)], rotation=90, fontsize=7, parse_math=False)
    ax.grid(axis="x", color=MUTED, alpha=0.25, linewidth=0.4)  # leads from each bar to its name
    ax.set_axisbelow(True)
    ax.spines[:].set_visible(False)
    return ax.get_figure(root=True)
