"""Data sets side by side in vector lanes, and the passes over them."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._compiler import jit
from ..._core.types import Array
from ..._kernels.layout import empty_aligned
from ..._kernels.sets import algebra, passes
from ..._kernels.sets.numbers import LANES, Complexes, Numbers, Reals
from ..._runtime.runtime import Runtime, Spans

LEAST_POWER = 1e-4
"""As a share of a source's mean. It bounds the weight of silence, and with it the rounding in float32."""
TONES = 0.01
"""The share of the sets that may be far louder than the rest, as the bins of a hum are."""
SUBSPACE_STEPS = 2
"""Where that is too few, the axes on both sides of the cut are about equally strong."""
MOST_TASKS = 8
"""Each needs a copy of what it shares with the others."""
NUMBERS_PER_TASK = 200_000
MATRICES_HELD, POWERS_HELD = 12, 8
"""At most: for each set beside the weighted products, and for each task (two for each of four bands)."""


class Powers(NamedTuple):
    of_samples: Array
    """(groups, length, sources, LANES): |w z|^2, summed over the blocks of each group."""
    of_floor: Array
    """(sources, lanes): w floor w*."""


class White(NamedTuple):
    stack: "Stack"
    matrix: Array
    """(sets, axes, channels)."""
    inverse: Array
    """(sets, channels, axes): the best estimate of each channel from the white samples."""
    powers: Array
    """Of each set, over that of the noise."""


class _Task(NamedTuple):
    span: passes.Span
    of_blocks: int
    of_samples: int
    """Which stretch of each it is."""


_Work = Callable[[_Task], None]


class Stack:
    """Samples z, and a `floor` that each z z* is raised by. Once white, the two average to the identity.

    With few sets, a vector holds `fold` consecutive samples of each, and matrices repeat as often.
    """

    def __init__(
        self, shape: tuple[int, ...], is_complex: bool, runtime: Runtime, name: str = "stack"
    ) -> None:
        if not jit.ENABLED:
            raise RuntimeError("Independent vector analysis needs compiled code. Unset NUMBA_DISABLE_JIT.")
        self.n_sets, self.n_samples, self.n_channels = shape
        self.runtime, self._name = runtime, name
        self._kind: type[Numbers] = Complexes if is_complex else Reals
        self._n_parts = 1 + is_complex
        self.width = min(LANES, 1 << (self.n_sets - 1).bit_length())
        """Sets in a vector."""
        self.fold = LANES // self.width
        self.n_blocks, self.length = -(-self.n_sets // self.width), -(-self.n_samples // self.fold)
        self.n_lanes = self.n_blocks * LANES
        sizes = self.n_blocks, self.length, self.n_channels, LANES
        size = self._n_parts * math.prod(sizes)

        n_pairs_of_tasks = size // (2 * NUMBERS_PER_TASK)  # an even number keeps two threads equally busy
        n_tasks = min(MOST_TASKS, max(1, 2 * n_pairs_of_tasks))
        self.block_spans = _cut(self.n_blocks, n_tasks)
        self._sample_spans = _cut(self.length, n_tasks // len(self.block_spans))
        places = np.ndindex(len(self.block_spans), len(self._sample_spans))
        self._tasks = [_Task(self.block_spans[i] + self._sample_spans[j], i, j) for i, j in places]

        m = self.n_channels
        matrices = 8 * self._n_parts * self.n_lanes * m * m * (m * len(self._sample_spans) + MATRICES_HELD)
        powers = 4 * math.prod(sizes[1:]) * POWERS_HELD * len(self.block_spans)
        runtime.budget.reserve(4 * size + matrices + powers, "Holding the samples", name)
        self.z = self.zeros(*sizes, dtype=np.float32)
        self.floor = self.zeros(m, m, self.n_lanes)

    def fill(self, values: Array, first_set: int = 0, first_sample: int = 0) -> None:
        """From values of shape (sets, samples, channels)."""
        passes.pack(values, first_set, first_sample, self.width, self.z.values)

    def set_floor(self, noise: Array) -> None:
        """For white samples, given the covariances (sets, m, m) of the noise that they were whitened with."""
        self.floor = self.spread(noise)
        self.floor.values[0] += LEAST_POWER * np.eye(self.n_channels)[..., None]

    def whitened(self, noise_share: float, n_axes: int, n_used: int) -> White:
        """On the principal axes of the first `n_used` channels, with noise of that share of the usual power.

        With as many axes as channels, this stack itself becomes the white one.
        """
        m, covariance = self.n_channels, self._covariance()
        powers = covariance[:, :n_used, :n_used].trace(axis1=1, axis2=2).real / n_used
        ordinary = np.minimum(powers, np.sort(powers)[int((1 - TONES) * (len(powers) - 1))]).mean()
        noise = noise_share * max(ordinary, LEAST_POWER * powers.mean())
        covariance += noise * np.eye(m)
        matrix = np.zeros_like(covariance[:, :n_axes])
        matrix[..., :n_used] = self._principal_whitening(covariance[:, :n_used, :n_used], n_axes)
        shape = self.n_sets, self.n_samples, n_axes
        white = self if n_axes == m else Stack(shape, self._n_parts == 2, self.runtime, f"white {self._name}")
        w = self.spread(matrix)
        self._run(lambda task: passes.apply(self.z, task.span, w, self._filter_workspace(n_axes), white.z))
        white.set_floor(noise * times(matrix, matrix.mT.conj()))
        return White(white, matrix, times(covariance, matrix.mT.conj()), powers / noise)

    def powers(self, w: Numbers, groups: Array) -> Powers:
        powers, add_powers = self._powers(w, groups)
        self._run(add_powers)
        return powers()

    def improve(self, w: Numbers, weights: Array, groups: Array, relaxation: float) -> tuple[Array, Powers]:
        """One sweep over the rows of w, in place. Gives their turns (sources, sets), and the new powers."""
        products, add_products = self._products(weights, groups)
        powers, add_powers = self._powers(w, groups)
        turns = np.empty((w.values.shape[1], self.n_lanes))
        if self.fold == 1 and len(self._sample_spans) == 1:

            def project(task: _Task) -> None:
                algebra.project(*task.span[:2], products[0], w, relaxation, self._workspace(), turns)

            self._run(add_products, project, add_powers)  # no task waits for another
        else:
            self._run(add_products)
            algebra.project(0, self.n_blocks, self._joined(products), w, relaxation, self._workspace(), turns)
            self._run(add_powers)
        return turns[:, : self.n_sets], powers()

    def pseudo_inverse(self, w: Numbers) -> Numbers:
        inverse = self.zeros(self.n_channels, w.values.shape[1], self.n_lanes)
        algebra.pseudo_inverse(self.n_blocks, w, self._workspace(), inverse)
        return inverse

    def spread(self, matrices: Array) -> Numbers:
        """From shape (sets, rows, columns). Lanes without a set get the identity."""
        _, rows, columns = matrices.shape
        numbers = self.zeros(rows, columns, self.n_lanes)
        numbers.values[0, ..., self.n_sets :] = np.eye(rows, columns)[..., None]
        phases = numbers.values.reshape(self._n_parts, rows, columns, self.fold, -1)
        for plane, part in zip(phases, (matrices.real, matrices.imag)):
            plane[..., : self.n_sets] = part.transpose(1, 2, 0)[:, :, None]
        return numbers

    def gather(self, numbers: Numbers) -> Array:
        """The way back. The sets stay the fastest axis in memory."""
        planes = numbers.values[..., : self.n_sets]
        joined = np.empty(planes.shape[1:], complex if self._kind is Complexes else float)
        for part, plane in zip((joined.real, joined.imag), planes):
            part[:] = plane
        return joined.transpose(2, 0, 1)

    def zeros(self, *shape: int, dtype: Any = np.float64) -> Numbers:
        values = empty_aligned((self._n_parts, *shape), dtype)
        values.fill(0)
        return self._kind(values)

    def _covariance(self) -> Array:
        weights = np.full((1, self.length, 1, LANES), 1 / self.n_samples)
        products, add_products = self._products(weights, np.zeros(self.n_blocks, np.intp))
        self._run(add_products)
        lower = self.gather(self._kind(self._joined(products).values[:, 0]))
        return lower + lower.mT.conj() * ~np.eye(self.n_channels, dtype=bool)

    def _principal_whitening(self, covariance: Array, n_axes: int) -> Array:
        """By subspace iteration from the first channels. LAPACK would take longer than the whole fit."""
        matrix = self._inverse_root(covariance[:, :n_axes, :n_axes])
        if n_axes == covariance.shape[1]:
            return matrix
        rows = times(matrix, covariance[:, :n_axes])
        for _ in range(SUBSPACE_STEPS):
            products = times(rows, covariance)
            root = self._inverse_root(times(products, rows.mT.conj()))
            matrix, rows = times(root, rows), times(root, products)
        return matrix

    def _inverse_root(self, matrices: Array) -> Array:
        root = self.zeros(*matrices.shape[1:], self.n_lanes)
        algebra.inverse_root(self.n_blocks, self.spread(matrices), self._workspace(), root)
        return self.gather(root)

    def _products(self, weights: Array, groups: Array) -> tuple[list[Numbers], _Work]:
        """Room for each stretch of samples, and the work that fills it."""
        shape = weights.shape[2], self.n_channels, self.n_channels, self.n_lanes
        parts = [self.zeros(*shape) for _ in self._sample_spans]

        def add(task: _Task) -> None:
            passes.weighted_products(self.z, task.span, groups, weights, self.floor, parts[task.of_samples])

        return parts, add

    def _joined(self, parts: list[Numbers]) -> Numbers:
        """Summed over the stretches, and over the samples within a vector."""
        total = parts[0].values
        for part in parts[1:]:
            total += part.values
        if self.fold > 1:
            phases = total.reshape(-1, self.fold, self.width)
            phases[:] = phases.sum(axis=1, keepdims=True)
        return parts[0]

    def _powers(self, w: Numbers, groups: Array) -> tuple[Callable[[], Powers], _Work]:
        """What gives them, once the work is done."""
        k, n_groups = w.values.shape[1], groups[-1] + 1
        n_copies = 1 if n_groups == self.n_blocks else len(self.block_spans)
        copies = empty_aligned((n_copies, n_groups, self.length, k, LANES), np.float32)
        copies.fill(0)
        of_floor = np.empty((k, self.n_lanes), np.float32)

        def add(task: _Task) -> None:
            own = copies[task.of_blocks % n_copies]
            passes.add_powers(self.z, task.span, groups, w, self._filter_workspace(k), own)
            if not task.of_samples:
                algebra.quadratic_forms(*task.span[:2], w, self.floor, of_floor)

        return lambda: Powers(functools.reduce(operator.iadd, copies), of_floor), add

    def _workspace(self) -> algebra.Workspace:
        m = self.n_channels
        matrix, vectors = np.empty((self._n_parts, m, m, LANES)), np.empty((self._n_parts, 2, m, LANES))
        return algebra.Workspace(self._kind(matrix), self._kind(vectors))

    def _filter_workspace(self, k: int) -> Numbers:
        return self._kind(empty_aligned((self._n_parts, k, self.n_channels, LANES), np.float32))

    def _run(self, *phases: _Work) -> None:
        def run(task: _Task) -> None:
            for phase in phases:
                phase(task)

        self.runtime.each(run, self._tasks)
        self.runtime.progress.count(self.n_samples)


def times(left: Array, right: Array) -> Array:
    """left @ right for a long stack of tiny matrices, on which that takes ten times as long."""
    terms = (left[..., i, None] * right[:, None, i] for i in range(left.shape[2]))
    return functools.reduce(operator.iadd, terms)


def _cut(count: int, n_spans: int) -> list[tuple[int, int]]:
    """As pairs, which kernels can take."""
    return [(span.start, span.stop) for span in Spans(count, min(count, n_spans))]
