"""The formulas and thresholds that the general solver and the compiled one share.

Each function takes whole arrays in NumPy, and single numbers in a kernel.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

rule = register_jitable(error_model="numpy", fastmath=False)

QUICK = 4
"""Plain steps are quick while each turn is so many times smaller than the last."""
LEAST_DAMPING = 1 / 8
TAKE_OFF_STEPS = 10
"""The first plain steps from afar gain little, and must not be taken for a crawl."""
FEW_ROWS, LONG_TAKE_OFF = 100, 20
"""So few rows per component leave many shallow optima. Plain steps leap out of those, a descent cannot."""
LOOSEST_TOL = 1e-2
FORECAST_MARGIN = 30
"""A step is kept unchecked if its turn is within so many times `tol`, and the next is due as far under."""
PATIENCE = 30
"""Steps after which Gaussian-looking components, which would wander for ever, rest among themselves."""
LEAST_HEADROOM = 1e-6

ALL_PAIRS_UP_TO = 5
"""Among so few components, even a faint hint of a false pair is worth a try."""
PROMISING = 1.1
"""The factor by which turning a pair must raise its strength, for the solver to go on from there."""
BETTER = 1.0001
"""The same for the total strength at the end. The same optimum, found again, differs by less."""
ESCAPES = 4

LEAST_PEAK = 1e-100
"""On a scale that leaves the values smaller, their products lose digits to underflow."""
MOST_OFFSET = 1e3
"""A centre whose squared distance from the mean is more variances than this costs too many digits."""
SURVEYS = 3
ABOVE_ROUNDING = 2.5
"""A direction is real if the data varies along it by this many times its rounding noise."""


@rule
def is_precise(offset: Any, variance: Any, peak: Any) -> Any:
    """Whether a survey has measured a column well, or must be made again about the mean that it found."""
    return (peak == 0) | ((peak > LEAST_PEAK) & (offset * offset <= MOST_OFFSET * variance))


@rule
def varies(size: Any, mean: Any, eps: float) -> Any:
    """Whether a column that strays so far from its mean does more than round differently."""
    return size > 2 * eps * abs(mean)


@rule
def newton_update(gz: Any, dg: Any, w: Any) -> Any:
    """The FastICA update, E[g(y) z] - E[g'(y)] w."""
    return gz - dg * w


@rule
def damped(update: Any, bend: Any, w: Any, damping: float) -> Any:
    """That share of the way from where the components are to their `update`."""
    return damping * update - (1 - damping) * bend * w


@rule
def damping_after(damping: float, turn: float, turn_over_two: float) -> float:
    """It halves when two steps lead back to where they began."""
    is_swinging = turn_over_two < turn / QUICK
    return max(damping / 2, LEAST_DAMPING) if is_swinging else damping


@rule
def take_off(n_rows: int, k: int) -> int:
    return LONG_TAKE_OFF if n_rows < FEW_ROWS * k else TAKE_OFF_STEPS


@rule
def rough_tol(sampling_error: float) -> float:
    return sampling_error if sampling_error < LOOSEST_TOL else LOOSEST_TOL


@rule
def settling_turn(tol: float, forecast: float) -> float:
    """The turn up to which a component has settled, given the one that is expected of the next step."""
    return FORECAST_MARGIN * tol if FORECAST_MARGIN * forecast < tol else tol


@rule
def strength(bend: Any, ceiling: float) -> Any:
    """How far from Gaussian a component is.

    The bend levels off at a `ceiling` for sparse data, where a source would hardly beat a mixture.
    """
    headroom = np.maximum(1 - np.maximum(bend, 0.0) / ceiling, LEAST_HEADROOM)
    return (bend / headroom) ** 2


@rule
def found_by_chance(dimensions: Any) -> Any:
    """The best of all directions in d Gaussian dimensions scores about 1.8 sqrt(d) standard errors."""
    return 2.5 + 1.8 * dimensions**0.5


@rule
def least_to_turn(k: int, n_gaussian: float) -> float:
    """The significance that two Gaussian-looking components must reach when turned, or they stay at rest."""
    return found_by_chance(n_gaussian) if k > ALL_PAIRS_UP_TO else 0.0
