"""What all the pictures have in common."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Patch

from .._backends.kinds import is_recordings
from .._core import checks
from .._core.types import Array, Data
from .._result import ICAResult

INK, ACCENT, MUTED = "#1f4e79", "#d1495b", "#9aa0a6"
"""For the ordinary, for what has been found or is to be removed, and for what should not be trusted."""


def axes_for(ax: Any, width: float, height: float) -> Any:
    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def add_legend(ax: Any, colors: dict[str, str]) -> None:
    """Above the axes, where it hides nothing."""
    handles = [Patch(color=color, label=label) for label, color in colors.items()]
    ax.legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)


def chosen_components(result: ICAResult, components: Any) -> Array:
    k = result.n_components
    chosen = checks.indices("components", range(k) if components is None else components, k)
    if not len(chosen):
        raise ValueError("components is empty: there is nothing to draw.")
    return chosen


def channel_names(result: ICAResult) -> list[str]:
    return [str(name) for name in result.whitening.columns or range(len(result.mean))]


def real_values(rows: Data) -> Array:
    """A real NumPy array, with NaN for masked rows."""
    return np.ma.filled(np.ma.asarray(np.vstack(rows) if is_recordings(rows) else rows), np.nan).real
