"""The answer of a comparison, as text and as a chart."""

import math
from dataclasses import dataclass, field
from typing import Any

from .._core.types import Array

LAYOUT = "{:<18} {:>10} {:>8} {:>10} {:>8} {:>10}"
HEADER = LAYOUT.format("program", "time", "ratio", "converged", "quality", "agreement")


@dataclass(frozen=True, eq=False)
class Row:
    """How one program did.

    Attributes
    ----------
    program : str
    seconds : float
        For one fit; the best of several if they are short.
    ratio : float
        That, over fastica_jit's.
    converged : bool
        By the program's own test. scikit-learn's is much looser than fastica_jit's.
    quality : float
        How far from Gaussian the sources are, by the measure that FastICA maximises. Higher is better.
    agreement : float
        The share of fastica_jit's sources that this program has found too, with a correlation of 0.95.
    unmixing : ndarray of shape (k, p), or None
    failure : str or None
        Why there is no answer. The numbers are then NaN.
    """

    program: str
    seconds: float = math.nan
    ratio: float = math.nan
    converged: bool = False
    quality: float = math.nan
    agreement: float = math.nan
    unmixing: Array | None = field(default=None, repr=False)
    failure: str | None = None

    def __str__(self) -> str:
        if self.failure:
            return f"{self.program:<18} {self.failure}"
        converged = "yes" if self.converged else "no"
        figures = duration(self.seconds), ratio(self.ratio), converged, f"{self.quality:.4f}"
        return LAYOUT.format(self.program, *figures, f"{self.agreement:.0%}")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The answer of `compare`.

    Attributes
    ----------
    title : str
        The size of the problem, in words.
    rows : dict of str to Row
        By program, with fastica_jit first.
    """

    title: str
    rows: dict[str, Row]

    def __repr__(self) -> str:
        return "\n".join([self.title, HEADER, *map(str, self.rows.values())])

    def plot(self, ax: Any = None) -> Any:
        """Draw each program's time, with its other figures beside the bar. It needs matplotlib.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Figure

        Examples
        --------
        >>> figure = Comparison("1,000 x 3", {"ours": Row("ours", 0.01, 1.0, True, 0.1, 1.0)}).plot()
        """
        from ..plot._shared import INK, MUTED, axes_for  # matplotlib is optional

        rows = list(self.rows.values())
        ax = axes_for(ax, 8, 1.2 + 0.45 * len(rows))
        lengths = [0 if row.failure else row.seconds for row in rows]
        bars = ax.barh(list(self.rows), lengths, color=[INK] + [MUTED] * (len(rows) - 1))
        ax.bar_label(bars, list(map(_caption, rows)), padding=4, fontsize=9, parse_math=False)
        ax.set(xlabel="seconds for one fit", xlim=(0, 1.6 * max(lengths)), title=self.title)
        ax.invert_yaxis()
        ax.spines[["top", "right"]].set_visible(False)
        return ax.get_figure(root=True)


def duration(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if round(seconds, 3) >= 1 else f"{1000 * seconds:.3g} ms"


def ratio(value: float) -> str:
    return f"{value:,.0f}x" if value >= 10 else f"{value:.1f}x"


def _caption(row: Row) -> str:
    if row.failure:
        return row.failure.partition(":")[0]
    ending = "converged" if row.converged else "not converged"
    measures = f"quality {row.quality:.4f}, agreement {row.agreement:.0%}"
    return f"{duration(row.seconds)} ({ratio(row.ratio)}), {ending}\n{measures}"
