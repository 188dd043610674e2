"""Many fits of the same white rows, each from its own start and perhaps on its own resample."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._backends.arrays import ArrayRecording
from .._core.linalg import unit_rows
from .._core.row_requests import AllRows
from .._core.types import Array
from .._kernels.small.maps import RANDOM
from .._prepare.axes import Axes
from .._prepare.prepared import Prepared
from .._result.stacked import whitening_at
from .._runtime.budget import TASKS
from .._small.attempt import Recipe, Stack, is_small, stack_size
from .._small.doubts import RESTART
from .._small.tried import Tried
from .._solvers.driver import Driver
from .._solvers.solution import Solution
from .._solvers.stages import Solver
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


@dataclass(frozen=True)
class Runs:
    solver: Solver
    recipe: Recipe | None
    bootstrap: bool

    def solve(
        self, prepared: Prepared, generator: np.random.Generator, drivers: list[Driver]
    ) -> list[Solution]:
        """One run for each driver. The answers are in the coordinates of the prepared samples."""
        n_numbers = prepared.samples.n * prepared.samples.width
        has_room = BYTES_PER_NUMBER * n_numbers <= TASKS * prepared.recording.runtime.budget.planned_room
        if n_numbers <= SHORT and has_room:
            return self._side_by_side(prepared, generator, drivers)
        return [self._run(prepared, generator, driver) for driver in drivers]

    def _side_by_side(
        self, prepared: Prepared, generator: np.random.Generator, drivers: list[Driver]
    ) -> list[Solution]:
        runtime = prepared.recording.runtime
        blocks = prepared.samples.reduce(AllRows())
        white = np.ascontiguousarray(np.concatenate([block.rows for block in blocks]), np.float64)
        n, k = white.shape
        own = Prepared(ArrayRecording(white, runtime.limited_to(1)), Axes.of_white(k), prepared.precision)
        _ = own.samples  # packed once, before the threads share them
        recipe = self.recipe if is_small(runtime, n, k) else None
        at_once = min(stack_size(n, k), MOST_IN_A_STACK) if recipe else 1
        groups = [drivers[first : first + at_once] for first in range(0, len(drivers), at_once)]
        seeds = generator.integers(2**63, size=len(groups))  # so that no answer depends on the threads

        def work(place: int) -> list[Solution]:
            own_generator = np.random.default_rng(seeds[place])
            if recipe:
                return list(self._run_quickly(recipe, own, white, own_generator, groups[place]))
            return [self._run(own, own_generator, driver) for driver in groups[place]]

        threads = runtime.limited_to(FEWEST_THREADS + n * k * k // PRODUCTS_PER_THREAD)
        return threads.fold(work, range(len(groups)), operator.iadd, at_once * n * k)

    def _run_quickly(
        self,
        recipe: Recipe,
        prepared: Prepared,
        white: Array,
        generator: np.random.Generator,
        drivers: list[Driver],
    ) -> Iterator[Solution]:
        """Small data is fitted in a stack, by compiled code."""
        runtime = prepared.recording.runtime
        count, (n, k) = len(drivers), white.shape
        rows = np.broadcast_to(white, (count, n, k))
        if self.bootstrap:
            rows = white.take(generator.integers(n, size=(count, n)), axis=0)
        stack = Stack.like(prepared.recording, rows, np.full(count, n))
        tried = Tried.on(stack, generator.standard_normal((count, k, k)), RANDOM, recipe, drivers[0])
        runtime.progress.count(round(tried.fits.n_passes.sum() * n))
        for index, driver in enumerate(drivers):
            if tried.verdicts[index] == RESTART:  # the sample may lack the full rank
                yield self._run(prepared, generator, driver)
                continue
            axes = whitening_at(tried.fits, index)
            drawn = Prepared(ArrayRecording(rows[index], runtime), axes, np.float32)
            solution = tried.finish(index, drawn, driver)
            yield replace(solution, w=unit_rows(solution.w @ axes.matrix))

    def _run(self, prepared: Prepared, generator: np.random.Generator, driver: Driver) -> Solution:
        start = prepared.axes.random_start(generator)
        if not self.bootstrap:
            return self.solver.solve(prepared.samples, start, driver)
        for _ in range(DRAWS):
            drawn = prepared.samples.resample(generator)
            if drawn is None:
                raise ValueError("The bootstrap needs the whitened data in memory. Pass bootstrap=False.")
            if white := rewhitened(drawn, FULL_RANK):
                solution = self.solver.solve(white, start, driver)
                return replace(solution, w=unit_rows(solution.w @ white.basis))
        raise ValueError("X has too few rows to resample at this rank. Ask for fewer n_components.")
