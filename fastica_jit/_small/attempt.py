"""The compiled fit of a stack of problems."""

import functools
import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._contrasts import BUILT_IN
from .._core.contrast import Contrast
from .._core.fits import Fits
from .._core.recording import Recording
from .._core.types import Algorithm, Array, Components
from .._kernels import jit
from .._kernels.layout import TILE, count_tiles
from .._kernels.nonlinearities import any_formula
from .._kernels.small.fit import Evidence, Options, fit_each
from .._kernels.small.maps import EARLIER
from .._kernels.small.room import BEND, Frame, Problem, Search, new_frame, new_problem, new_search
from .._kernels.small.solver import Goal
from .._prepare.prepared import OPENING_ROWS
from .._prepare.preparing import precision_for
from .._prepare.rounding import Storage
from .._prepare.spread import arithmetic_eps
from .._runtime.runtime import Runtime
from .._solvers.densities import CELLS
from .._solvers.driver import Driver
from .._solvers.stages import Stage

MOST_ROWS = 16_383
"""Longer data gains more from the general solver's subsamples."""
MOST_COLUMNS, MOST_NUMBERS = 24, 2**18
"""Beyond, Python is no longer most of the time, and plain steps are slow to settle on real data."""
LEAST_ROWS_PER_COLUMN = 4
"""With fewer, the rank and the screen have cases of their own."""
MOST_PROBLEMS = 128
MOST_STEPS, MOST_WORK = 500, 12_000_000
"""The second counts the values that the steps read: about as long as the general solver's descent takes."""
BYTES_NEEDED = 2**23
"""For the largest problem that is small, or for a stack of as many numbers."""


@dataclass(frozen=True)
class Recipe:
    """What a plan asks of the compiled fit."""

    n_components: int | None
    contrast: Contrast
    algorithm: Algorithm
    screen: bool
    second_looks: tuple[Stage, ...]


def recipe_for(
    n_components: Components,
    contrast: Contrast,
    tol: float,
    algorithm: Algorithm,
    second_looks: tuple[Stage, ...],
    *,
    screen: bool,
) -> Recipe | None:
    """None if only the general path can do that."""
    is_compiled = jit.ENABLED and type(contrast) in BUILT_IN and precision_for(tol, contrast) is np.float32
    if not is_compiled or isinstance(n_components, float):
        return None
    return Recipe(n_components, contrast, algorithm, screen, second_looks)


def is_small(runtime: Runtime, n: int, p: int) -> bool:
    is_within = p <= MOST_COLUMNS and n <= MOST_ROWS and n * p <= MOST_NUMBERS
    return is_within and n >= LEAST_ROWS_PER_COLUMN * p and runtime.budget.fits(BYTES_NEEDED)


def stack_size(n: int, p: int) -> int:
    """So many problems outweigh Python, and still fit the cache."""
    return max(1, min(MOST_PROBLEMS, MOST_NUMBERS // (n * p)))


class Stack(NamedTuple):
    """Problems that fill as many tiles, and whose openings are equally long."""

    rows: Array
    """(problems, rows, columns), in float64."""
    lengths: Array
    """The rows that each one has."""
    storage: Storage
    eps: float
    has_one_unit: bool

    @classmethod
    def like(cls, recording: Recording, rows: Array, lengths: Array) -> "Stack":
        """Of rows that are stored as the recording's are."""
        eps = arithmetic_eps(recording.dtype)
        rows = np.require(rows, np.float64, ["ALIGNED"])
        return cls(rows, lengths, Storage.of(recording), eps, recording.has_one_unit)

    def only(self, chosen: Array) -> "Stack":
        return self._replace(rows=self.rows[chosen], lengths=self.lengths[chosen])


def attempt(
    stack: Stack, starts: Array, start_kind: int, recipe: Recipe, driver: Driver
) -> tuple[Fits, Evidence]:
    """It leaves the general solver half of the driver's steps."""
    count, n, p = stack.rows.shape
    k = recipe.n_components or p
    n_steps = min(MOST_STEPS, MOST_WORK // (k * TILE * count_tiles(n)), driver.max_iter // 2)
    fits = Fits.of_zeros(count, k, p, n_steps)
    evidence = Evidence(
        outcome=np.zeros(count, np.int64),
        reach=np.zeros(count),
        deviation=np.zeros((count, p)),
        inflation=np.zeros((count, p)),
        point=np.zeros((count, BEND + 1, k)),
        repeats=np.zeros(count, bool),
        opening=np.zeros((count, k, min(n, OPENING_ROWS)), np.float32),
        counts=np.zeros((count, k, CELLS), np.float32),
    )
    in_order = recipe.algorithm == "deflation"
    goal = Goal(any_formula(recipe.contrast), in_order, driver.tol, starts_nearby=start_kind == EARLIER)
    options = Options(goal, stack.eps, start_kind, not recipe.screen)
    room = _room(threading.get_ident(), count_tiles(n), k, p)
    fit_each(stack.rows, stack.lengths, starts, options, *room, fits, evidence)
    return fits, evidence


@functools.lru_cache(maxsize=4)
def _room(thread: int, n_tiles: int, k: int, p: int) -> tuple[Frame, Problem, Search, Array]:
    """It is kept for the thread's next call, since allocating it takes as long as a small fit."""
    return new_frame(p), new_problem(TILE * n_tiles, k), new_search(k), np.empty(TILE, np.int32)
