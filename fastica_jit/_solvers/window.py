"""Deflation's steps: a window of components makes one in each read, each orthogonal to those before it.

So a component is nearly settled when its turn comes. Each takes quasi-Newton steps within its own trust
radius. Its Hessian is kappa, as for independent sources, plus what its own secants have shown.
"""

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
from .._core.linalg import NEVER_ZERO, gram_schmidt, identity, single, squared_lengths
from .._core.types import Array
from . import quadratic
from .descent import followed
from .driver import Run, Step
from .objective import Objective, Point, newton_update

NARROW, WIDE = 8, 32
"""Components. The narrow window wastes less arithmetic, and the wide one needs half the reads."""
FIRST_RADIUS, LARGEST_RADIUS = 0.4, 0.8
GROWTH, LEAST_SHRINKING, MOST_SHRINKING = 2.0, 0.5, 0.25
"""A radius grows to GROWTH |step| if the loss still falls at the step's end. If the loss has risen, it
shrinks to max(LEAST_SHRINKING |step|, MOST_SHRINKING radius): the components before may be to blame."""
ITERATIONS = 3
"""Of conjugate gradients. More save no reads."""
SQUARINGS = 5
"""The root of the trace of a 32nd power is within 10% of the largest of a window's eigenvalues."""

RADIUS, SIGN, N_SIGN_CHANGES, KAPPA, TURN = range(5)
"""What is noted of each component. One that has not been read has zeros."""


@record
class Window:
    objective: Objective
    w: Array
    """Its rows from `end` on are not yet orthogonal to the others."""
    updates: Array
    steps: Array
    """Each component's last FastICA update, and the step that it will take next."""
    notes: Array
    secants: Array
    trust: Array
    point: Point
    """The last read, of the components up to `end`."""
    end: int = 0

    def advance(self, first: int, may_be_coarse: bool) -> None:
        """Step the components from `first` on, and read the data for their next steps."""
        size = NARROW if self.objective.samples.is_bound_by_products else WIDE
        self.end = min(first + size, len(self.w))
        rows = gram_schmidt(_stepped(self.w, self.steps, first, self.end))
        point = self.objective.at(rows, may_be_coarse)
        places, moved, surprise = _arrive(
            self.w, self.updates, self.notes, first, point.w, point.gz, point.dg, point.kappa
        )
        least_step = quadratic.least_step(self.point, point)
        quadratic.learn(self.secants, self.trust, places, moved, surprise, least_step)
        self.point = point
        _plan(self.w, self.updates, self.steps, self.notes, self.secants, first, self.end)

    def step(self, place: int) -> Step:
        return Step(self.w, _turn_at(self.notes, place), self.point)

    def significance(self, place: int) -> float:
        return self.point.significance[place + len(self.point.w) - self.end]

    def allows_coarse(self, place: int, run: Run) -> bool:
        turn, samples = self.notes[place, TURN], self.objective.samples
        mean_square_gradient = 2 * turn * self.notes[place, KAPPA] ** 2 / samples.width
        return run.allows_coarse(self.point, mean_square_gradient, turn, samples.n)

    def overshoot(self, place: int) -> float:
        """By the model, the factor by which plain steps would miss that optimum more with each swing."""
        return _largest_curvature(self.w, self.notes, self.secants, place) - 1

    def exchange(self, place: int, other: int) -> None:
        _exchange(place, other, self.w, self.updates, self.steps, self.notes, self.secants, self.trust)
        self.end = place


@control
def window_on(objective: Objective, w: Array, near: Point) -> Window:
    own, updates, steps, notes = _unread(w)
    secants, trust = quadratic.no_secants(w)
    return Window(objective, own, updates, steps, notes, secants, trust, near)


@formula
def _unread(w: Array) -> tuple[Array, Array, Array, Array]:
    return w.copy(), np.zeros_like(w), np.zeros_like(w), np.full((w.shape[0], TURN + 1), 0.0, like=w)


@formula
def _turn_at(notes: Array, place: int) -> Array:
    return notes[place : place + 1, TURN]


@formula
def _stepped(w: Array, steps: Array, first: int, end: int) -> Array:
    rows, found = (w[first:end] + steps[first:end]).copy(), w[:first]
    return rows - (found @ rows.conj().T).conj().T @ found


def _in_free_space(vectors: Array, w: Array, first: int) -> Array:
    """Those of the components from `first` on, less their parts along themselves and the ones before."""
    overlaps = w @ vectors.conj().T
    is_barred = np.arange(w.shape[0], like=w)[:, None] <= first + np.arange(vectors.shape[0], like=w)
    return (vectors - np.where(is_barred, overlaps, 0).conj().T @ w).copy()


def _dot(left: Array, right: Array) -> Array:
    return np.vecdot(left, right).real


@formula
def _arrive(
    w: Array, updates: Array, notes: Array, first: int, rows: Array, gz: Array, dg: Array, kappa: Array
) -> tuple[Array, Array, Array]:
    """Note a read of those rows. Gives their places, how they have moved, and how their updates have."""
    own = slice(first, first + rows.shape[0])
    is_known = notes[own, RADIUS] > 0
    update, middle = newton_update(gz, dg, rows).copy(), (rows + w[own]).copy()
    moved = (is_known[:, None] * (rows - w[own])).copy()
    change = (is_known[:, None] * (update - updates[own])).copy()
    surprise = single(change - (np.vecdot(middle, change) / squared_lengths(middle))[:, None] * middle).copy()
    w[own] = rows

    way, sign = _in_free_space(moved, w[: own.stop], first), notes[own, SIGN]
    length = np.sqrt(squared_lengths(way))
    final_slope = sign * _dot(update, way)
    first_slope = sign * (_dot(updates[own], way) - notes[own, KAPPA] * length**2)
    shrunk = np.maximum(LEAST_SHRINKING * length, MOST_SHRINKING * notes[own, RADIUS])
    grown = np.maximum(GROWTH * length * (final_slope < 0), notes[own, RADIUS])
    radius = np.where(first_slope + final_slope > 0, shrunk, grown)
    notes[own, RADIUS] = np.where(is_known, np.minimum(radius, LARGEST_RADIUS), FIRST_RADIUS)

    signs, n_changes, _ = followed(sign, np.where(kappa < 0, -1.0, 1.0), notes[own, N_SIGN_CHANGES])
    notes[own, SIGN], notes[own, N_SIGN_CHANGES], notes[own, KAPPA] = signs, n_changes, kappa
    updates[own] = update
    return first + np.arange(rows.shape[0], like=rows), single(moved), surprise


@formula
def _plan(w: Array, updates: Array, steps: Array, notes: Array, secants: Array, first: int, end: int) -> None:
    """Conjugate gradients on each model, which end at the trust radius (Steihaug, 1983)."""
    own = slice(first, end)
    sign, kappa, radius = notes[own, SIGN, None], notes[own, KAPPA, None], notes[own, RADIUS]
    slope = (sign * _in_free_space(updates[own], w[:end], first)).copy()
    size = squared_lengths(slope)
    notes[own, TURN] = size / (size + 2 * np.abs(np.vecdot(w[own], updates[own])) ** 2 + NEVER_ZERO)
    step, direction = np.zeros_like(slope), (-slope).copy()
    for _ in range(ITERATIONS):
        learnt = quadratic.learnt(secants[own], direction)
        product = (sign * (kappa * direction + _in_free_space(learnt, w[:end], first))).copy()
        curvature, to_edge = _dot(direction, product), _to_edge(step, direction, radius)
        is_inside = curvature * to_edge > size
        length = np.where(is_inside, size / (np.abs(curvature) + NEVER_ZERO), to_edge)[:, None].copy()
        step, slope = (step + length * direction).copy(), (slope + length * product).copy()
        earlier_size, size = size, squared_lengths(slope)
        onward = (size / (earlier_size + NEVER_ZERO))[:, None] * direction - slope
        direction = (is_inside[:, None] * onward).copy()
    steps[own] = step


def _to_edge(step: Array, direction: Array, radius: Array) -> Array:
    """The length t at which |step + t direction| = radius."""
    overlap, size = _dot(step, direction), squared_lengths(direction)
    room = np.maximum(radius**2 - squared_lengths(step), 0)
    return ((np.sqrt(overlap**2 + size * room) - overlap) / (size + NEVER_ZERO)).copy()


@formula
def _largest_curvature(w: Array, notes: Array, secants: Array, place: int) -> float:
    """Over kappa, and from above: the root of the trace of a high power, in the span of the secants."""
    vectors, barred = secants[place].astype(w.dtype).copy(), w[: place + 1]
    overlaps = barred @ vectors.conj().T
    gram = (vectors @ vectors.conj().T - overlaps.conj().T @ overlaps).real.copy()
    power = identity(gram) + gram[quadratic.partners(gram)] / (notes[place, KAPPA] + NEVER_ZERO)
    for _ in range(SQUARINGS):
        power = power @ power
    return np.exp(np.log(np.abs(power.diagonal().sum())) / 2**SQUARINGS)


@formula
def _exchange(
    place: int, other: int, w: Array, updates: Array, steps: Array, notes: Array, secants: Array, trust: Array
) -> None:
    for rows in w, updates, steps, notes, secants, trust:
        earlier = rows[place].copy()
        rows[place] = rows[other]
        rows[other] = earlier
