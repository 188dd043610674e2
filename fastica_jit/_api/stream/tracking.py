"""A few steps on a stream's window, from the result before.

Now and then a *review* prepares the window as any fit would: rank, axes, screen and Gaussian flags. In
between, only the new rows are projected, and the window is made white again within those axes. No sum
outlives a fit, so rounding cannot build up.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._backends.tiles import Tiles
from ..._core.linalg import squared_lengths
from ..._core.recording import Recording
from ..._core.samples import Samples
from ..._core.types import Algorithm, Array
from ..._prepare.given import corrected
from ..._prepare.prepared import Prepared
from ..._prepare.preparing import prepare_up_to
from ..._prepare.tails import CLEAR, ordinary_length
from ..._result import ICAResult, Whitening
from ..._result.archive import storable
from ..._result.report import Method, assemble
from ..._solvers.driver import Driver
from ..._solvers.objective import Objective
from ..._solvers.solution import Solution
from ..._solvers.stages import ALGORITHMS, NEARBY, RANDOM, separate
from .places import carried_over, in_their_places, start_from
from .recent import Usable

REVIEWS_PER_WINDOW = 4
"""At least."""
STEPS_PER_WINDOW = 60
"""At most, but at least one for each fit. That recovers from a new mixing, and does not chase the noise."""
FIRST_WINDOWS = 2
"""The first fit, from a random start, gets the steps of so many."""
MOST_STRETCH = 3.0
"""The ratio of the window's deviations on the axes, beyond which those are out of date."""
OF_SAMPLING_ERROR = 1 / 16
"""The tolerance is OF_SAMPLING_ERROR * k / n. The window's own optimum is off by a turn of about k / n."""


@storable
class Track(NamedTuple):
    result: ICAResult
    axes: Whitening
    is_dead: Array
    n_reviewed: int
    """These three are of the last review: its axes, its dead channels, and the rows of the stream by then."""
    white: Array
    numbers: Array
    """The rows that count: as float32 columns on those axes, and by their numbers."""


@dataclass(frozen=True)
class Tracker:
    """For one fit, to a window that has moved on by n_new rows."""

    objective: Callable[[Samples], Objective]
    algorithm: Algorithm
    method: Method
    opened: Callable[[Array], AbstractContextManager[Recording]]
    window: Usable
    n_new: int
    screen: bool

    def review(self, earlier: Track | None, n_components: int | None, seed: int) -> Track:
        rows, numbers, has_gaps, is_dead = self.window
        with self.opened(rows[~has_gaps]) as recording:
            prepared = prepare_up_to(recording, n_components, self.screen)
            samples = prepared.samples
            if earlier:
                result = self._follow(earlier.result, prepared, samples, self.method)
            else:
                driver = _driver_for(samples, FIRST_WINDOWS * samples.n)
                start = prepared.axes.random_start(np.random.default_rng(seed))
                solution = self._solve(samples, start, RANDOM, driver)
                result = assemble(prepared, solution, driver.course, self.method)
            white = prepared.components(np.arange(recording.n_rows), np.eye(samples.width)).astype(np.float32)
        kept = np.delete(numbers[~has_gaps], prepared.outliers)
        result = replace(result, outliers=np.setdiff1d(numbers, kept, assume_unique=True))
        return Track(result, result.whitening, is_dead, int(numbers[-1]) + 1, white, kept)

    def go_on(self, earlier: Track | None) -> Track | None:
        """None if the window needs a review."""
        if earlier is None or not self._is_as_reviewed(earlier):
            return None
        rows, numbers, has_gaps, _ = self.window
        is_new = ~has_gaps & (numbers > earlier.numbers[-1])
        first, axes = np.searchsorted(earlier.numbers, numbers[0]), earlier.axes
        kept = np.concatenate([earlier.numbers[first:], numbers[is_new]])
        with self.opened(rows) as recording:
            with np.errstate(all="ignore"):  # a glitch may overflow
                new = axes.whitened_with_rest(rows[is_new] - axes.mean)
                lengths = squared_lengths(new)
            if not (lengths <= CLEAR * ordinary_length(len(kept), recording.width)).all():
                return None
            white = np.hstack([earlier.white[:, first:], new.T[: len(axes.matrix)]], dtype=np.float32)
            tiles = Tiles.of(white.T, recording.runtime)
            present = corrected(axes, np.zeros(len(white)), tiles.products() / tiles.n)
            if len(present.matrix) < len(white) or present.amplification > MOST_STRETCH * axes.amplification:
                return None
            samples = tiles.recombined(present.matrix @ axes.inverse)
            outliers = np.setdiff1d(numbers, kept, assume_unique=True)
            prepared = Prepared(recording, present, np.float32, outliers)
            result = self._follow(earlier.result, prepared, samples, self.method.without_flags())
        result = replace(result, gaussian=earlier.result.gaussian.copy())
        return earlier._replace(result=result, white=white, numbers=kept)

    def _is_as_reviewed(self, earlier: Track) -> bool:
        """A channel that is stuck leaves gaps in rows that have counted."""
        rows, numbers, has_gaps, is_dead = self.window
        is_recent = REVIEWS_PER_WINDOW * (numbers[-1] + 1 - earlier.n_reviewed) < len(rows)
        has_new_gaps = np.isin(numbers[has_gaps], earlier.numbers).any()
        return is_recent and not has_new_gaps and np.array_equal(is_dead, earlier.is_dead)

    def _follow(self, earlier: ICAResult, prepared: Prepared, samples: Samples, method: Method) -> ICAResult:
        carried, driver = carried_over(earlier, prepared.axes), _driver_for(samples, self.n_new)
        solution = self._solve(samples, start_from(carried, prepared.axes), NEARBY, driver)
        return in_their_places(assemble(prepared, solution, driver.course, method), carried)

    def _solve(self, samples: Samples, w: Array, start: int, driver: Driver) -> Solution:
        return separate(ALGORITHMS[self.algorithm], self.objective(samples), w, start, False, driver)


def _driver_for(samples: Samples, n_new: int) -> Driver:
    tol = OF_SAMPLING_ERROR * samples.width / samples.n
    return Driver(tol, math.ceil(STEPS_PER_WINDOW * n_new / samples.n))
