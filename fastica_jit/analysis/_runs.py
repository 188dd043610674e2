"""Many fits of the same white rows, each from its own start and perhaps on its own resample."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from .._api.compiled import Problems, can_compile, fit_stack, is_small, stack_size
from .._backends.arrays import ArrayRecording
from .._core.linalg import unit_rows
from .._core.row_requests import AllRows
from .._core.samples import Recombined
from .._core.types import Array
from .._prepare.axes import Axes
from .._prepare.prepared import Prepared
from .._runtime.budget import TASKS
from .._solvers.driver import Course, Driver
from .._solvers.stages import RANDOM, Solver
from .._solvers.subsamples import rewhitened

DRAWS = 20
"""Tries at a bootstrap sample that has the full rank."""
FULL_RANK = 1e-6
"""The least ratio of its variances: float32's rounding is not far below."""
SHORT = 2**21
"""In numbers. Up to here, threads do better with a run each than with a part of each pass."""
BYTES_PER_NUMBER = 64
"""For the white rows, their tiles, and the copies that one task draws."""
FEWEST_THREADS, PRODUCTS_PER_THREAD = 2, 2**22
"""Only one thread at a time runs Python. So many products in a pass leave time for one thread more."""
MOST_IN_A_STACK = 5
"""So that the usual 20 runs make several tasks."""


class Estimate(NamedTuple):
    """Of one run, in the coordinates of the prepared samples."""

    w: Array
    unsettled: Array
    course: Course


@dataclass(frozen=True)
class Runs:
    solver: Solver
    bootstrap: bool

    def solve(
        self, prepared: Prepared, generator: np.random.Generator, drivers: list[Driver]
    ) -> list[Estimate]:
        """One run for each driver."""
        n_numbers = prepared.samples.n * prepared.samples.width
        fits = BYTES_PER_NUMBER * n_numbers <= TASKS * prepared.recording.runtime.budget.planned
        if n_numbers <= SHORT and fits:
            return self._side_by_side(prepared, generator, drivers)
        return [self._run(prepared, generator, driver) for driver in drivers]

    def _side_by_side(
        self, prepared: Prepared, generator: np.random.Generator, drivers: list[Driver]
    ) -> list[Estimate]:
        runtime = prepared.recording.runtime
        blocks = prepared.samples.reduce(AllRows())
        white = np.ascontiguousarray(np.concatenate([block.rows for block in blocks]), np.float64)
        n, k = white.shape
        own = Prepared(ArrayRecording(white, runtime.limited_to(1)), Axes.of_white(k), prepared.precision)
        _ = own.samples  # packed once, before the threads share them
        is_compiled = can_compile(self.solver, drivers[0]) and is_small(runtime, n, k)
        at_once = min(stack_size(n, k), MOST_IN_A_STACK) if is_compiled else 1
        groups = [drivers[first : first + at_once] for first in range(0, len(drivers), at_once)]
        seeds = generator.integers(2**63, size=len(groups))  # so that no answer depends on the threads

        def work(place: int) -> list[Estimate]:
            own_generator = np.random.default_rng(seeds[place])
            if is_compiled:
                return list(self._run_compiled(own, white, own_generator, groups[place]))
            return [self._run(own, own_generator, driver) for driver in groups[place]]

        threads = (
            runtime if is_compiled else runtime.limited_to(FEWEST_THREADS + n * k * k // PRODUCTS_PER_THREAD)
        )
        return threads.fold(work, range(len(groups)), operator.iadd, at_once * n * k)

    def _run_compiled(
        self, prepared: Prepared, white: Array, generator: np.random.Generator, drivers: list[Driver]
    ) -> Iterator[Estimate]:
        runtime = prepared.recording.runtime
        count, (n, k) = len(drivers), white.shape
        rows = np.broadcast_to(white, (count, n, k))
        if self.bootstrap:
            rows = white.take(generator.integers(n, size=(count, n)), axis=0)
        stack = Problems.like(prepared.recording, rows, np.full(count, n))
        fitted = fit_stack(
            stack, generator.standard_normal((count, k, k)), RANDOM, self.solver, False, drivers[0]
        )
        runtime.progress.count(round(fitted.fits.n_passes.sum() * n))
        for index, driver in enumerate(drivers):
            if fitted.is_done[index]:
                w = fitted.fits.unmixing[index, fitted.fits.extraction_order[index].astype(int)]
                yield Estimate(unit_rows(w), fitted.unsettled(index), fitted.course(index))
            else:  # the sample may lack the full rank
                yield self._run(prepared, generator, driver)

    def _run(self, prepared: Prepared, generator: np.random.Generator, driver: Driver) -> Estimate:
        start = prepared.axes.random_start(generator)
        if not self.bootstrap:
            found = self.solver.solve(prepared.samples, start, driver)
            return Estimate(found.w, found.unsettled, driver.course)
        for _ in range(DRAWS):
            drawn = prepared.samples.resample(generator)
            if drawn is None:
                raise ValueError("The bootstrap needs the whitened data in memory. Pass bootstrap=False.")
            white, ratio = rewhitened(drawn, drawn.products() / drawn.n)
            if ratio > FULL_RANK:
                found = self.solver.solve(white, start, driver)
                return Estimate(
                    unit_rows(found.w @ cast(Recombined, white).basis), found.unsettled, driver.course
                )
        raise ValueError("X has too few rows to resample at this rank. Ask for fewer n_components.")
