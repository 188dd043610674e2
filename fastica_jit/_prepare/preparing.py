"""The preparing phase: find the rank, the units, the axes and the rows to leave out."""

from collections.abc import Callable

import numpy as np

from .._core import checks
from .._core.contrast import Contrast
from .._core.recording import NO_ROWS, Recording
from .._core.types import Array, Components
from .._runtime.progress import SCREENING, SOLVING
from .._solvers.densities import REFIT_ROWS
from .axes import Axes
from .fills import find_fills, rows_to_sample
from .prepared import Prepared
from .screen import screened
from .spread import Spread, measure_columns
from .whitening import principal_axes

LEAST_TOL_IN_FLOAT32 = 1e-9
BYTES_PER_PAIR = 280
"""What the solvers hold for each pair of components. Half of it is what they remember of the curvature."""
BYTES_PER_LOADING = 96
"""For each entry of the axes: the screen holds several sets of them, and the result two more."""
BYTES_PER_COMPONENT = 80_000
"""For the tables of its fitted score."""
BYTES_PER_DRAWN_ROW = 32
"""For drawing a subsample, and keeping its row numbers."""


def prepare(
    recording: Recording,
    n_components: Components,
    screen: bool,
    precision: type = np.float32,
    may_fall_short: bool = False,
    name: str = "n_components",
) -> Prepared:
    """`prepare_up_to`, with an error if the data has too few rows; or too low a rank, unless that may be."""
    n_components = checks.components(n_components, recording.n_columns)
    n, p = recording.n_rows, recording.n_columns
    if len(recording.seams):
        checks.samples_are_rows(recording.lengths, p)
    if p > checks.FAR_WIDER * n and not isinstance(n_components, float):
        checks.rows_suffice(n_components or n - 1, n, p, name)  # before any reading
    if isinstance(n_components, int):
        _reserve_for_solvers(recording, min(n_components, n))
    prepared = prepare_up_to(recording, n_components, screen, precision)
    if not may_fall_short:
        checks.rank_suffices(n_components, prepared.axes.rank, n, name)
    checks.rows_suffice(len(prepared.axes.matrix), n, p, name)
    return prepared


def prepare_up_to(
    recording: Recording,
    n_components: Components,
    screen: bool,
    precision: type = np.float32,
) -> Prepared:
    """The data on its leading `n_components` axes, or on fewer if its rank is lower.

    The outliers depend on nothing but the data and those axes, so every method agrees on them.
    """

    def without(outliers: Array, picks: Array | None = None) -> tuple[Prepared, Spread]:
        rest = recording.without(outliers).centred()
        axes, spread = principal_axes(rest, n_components, picks)
        _reserve_for_solvers(recording, len(axes.matrix))
        return Prepared(rest, axes, precision, outliers, spread.n), spread

    progress, screen = recording.runtime.progress, checks.flag("screen", screen)
    prepared, spread = without(NO_ROWS.copy(), rows_to_sample(recording) if screen else None)
    if screen:
        progress.enter(SCREENING)
        fills = find_fills(prepared.recording, spread)
        del spread  # its correlations may be large
        prepared = screened(prepared, fills, lambda outliers: without(outliers)[0])
    progress.enter(SOLVING)
    return prepared


def prepare_on(recording: Recording, find_axes: Callable[[Recording], Axes], precision: type) -> Prepared:
    """Every row, on axes that do not come from PCA."""
    recording = recording.centred()
    axes = find_axes(recording)
    _reserve_for_solvers(recording, len(axes.matrix))
    return Prepared(recording, axes, precision)


def find_outliers(recording: Recording, n_components: Components, screen: bool) -> Array:
    """The rows that a fit of so many components leaves out."""
    if checks.flag("screen", screen):
        return prepare_up_to(recording, n_components, screen).outliers
    measure_columns(recording)  # refuses NaN
    return NO_ROWS.copy()


def precision_for(tol: float, contrast: Contrast) -> type:
    """Rounding in float32 tiles can turn a weak component by nearly 1e-9."""
    return np.float32 if tol >= LEAST_TOL_IN_FLOAT32 and contrast.survives_float32 else np.float64


def solver_bytes(k: int, p: int, is_complex: bool = False) -> int:
    """For k components of p columns."""
    return ((BYTES_PER_PAIR * k + BYTES_PER_LOADING * p) * (1 + is_complex) + BYTES_PER_COMPONENT) * k


def _reserve_for_solvers(recording: Recording, k: int) -> None:
    n_drawn = min(recording.n_rows // 2, 2 * REFIT_ROWS)
    n_bytes = solver_bytes(k, recording.n_columns, recording.is_complex) + BYTES_PER_DRAWN_ROW * n_drawn
    recording.runtime.budget.reserve(n_bytes, f"Separating {k:,} components", holder="solver")
