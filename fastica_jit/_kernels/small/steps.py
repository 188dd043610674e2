"""The stabilised fixed-point iteration."""

import math
from typing import NamedTuple

from ..._core import rules
from ..._core.types import Array
from ..ir import keep_compact
from ..jit import nested
from ..layout import TILE, count_tiles
from ..nonlinearities import AnyFormula
from ..score import score
from .orthogonal import orthogonalize
from .room import BEND, DG, GAUSSIAN, ROWS_OF_W, STEPS, VALUE, Problem
from .rows import clear, combine, copy, overlap, scale, turn


class Leg(NamedTuple):
    """One run of steps."""

    in_order: bool
    """For deflation."""
    tol: float
    least_steps: int
    """These are never damped."""


@nested
def evaluate(problem: Problem, n: int, contrast: AnyFormula, w: Array, point: Array) -> None:
    """One pass over n rows. It leaves E[g(y) z] in problem.sums[0]."""
    keep_compact()
    gz, chosen = problem.sums[0], problem.chosen[: count_tiles(n)]
    copy(w, problem.weights)
    clear(gz)
    clear(point)
    score(problem.tiles, chosen, problem.weights[: len(w)], contrast, problem.panel, gz, point)
    problem.spent[ROWS_OF_W] += len(w)
    for i in range(len(w)):
        scale(1 / n, gz, i)
        point[DG, i] = (point[DG, i] - (-n % TILE) * contrast.slope_at_zero) / n
        point[VALUE, i] /= n
        point[BEND, i] = point[DG, i] - overlap(w, i, gz, i)
    _mark_gaussian(point, len(w), contrast.spread / math.sqrt(n))


@nested
def settle(
    problem: Problem, n: int, contrast: AnyFormula, leg: Leg, w: Array, point: Array, history: Array
) -> bool:
    """Step w until no component turns by more than the tolerance, or the `history` of turns is full."""
    keep_compact()
    k = len(w)
    gz, spent, matrices = problem.sums[0], problem.spent, problem.matrices
    update, target, earlier_w, scratch = matrices[0], matrices[1], matrices[2], matrices[3:]
    clear(update)
    damping, earlier_turn = 1.0, math.inf
    for count in range(1, len(history) - spent[STEPS] + 1):
        evaluate(problem, n, contrast, w, point)
        for i in range(k):
            for j in range(k):
                update[i, j] = rules.newton_update(gz[i, j], point[DG, i], w[i, j])
        if leg.in_order or count > rules.PATIENCE:  # deflation would only spoil the symmetric estimate
            _rest_gaussian(update, w, point, leg.in_order)
        copy(update, target)
        if not orthogonalize(target, leg.in_order, scratch):
            return False

        largest = total = total_over_two = 0.0
        for i in range(k):
            own = abs(1 - abs(overlap(target, i, w, i)))
            largest = own if own > largest else largest
            total += own
            total_over_two += abs(1 - abs(overlap(target, i, earlier_w, i)))
        if count > 2 and count > leg.least_steps and not largest < earlier_turn / rules.QUICK:
            damping = rules.damping_after(damping, total, total_over_two)
        if damping < 1:
            for i in range(k):
                for j in range(k):
                    target[i, j] = rules.damped(update[i, j], point[BEND, i], w[i, j], damping)
            if not orthogonalize(target, leg.in_order, scratch):
                return False
        copy(w, earlier_w)
        copy(target, w)

        history[spent[STEPS]] = largest
        spent[STEPS] += 1
        forecast = largest * largest / earlier_turn if count > 1 else math.inf
        if largest <= rules.settling_turn(leg.tol, forecast):
            return True
        earlier_turn = largest
    return False


@nested
def put_clearest_first(w: Array, point: Array) -> None:
    """Deflation has the least error in that order."""
    keep_compact()
    for last in range(len(w)):
        for i in range(last, 0, -1):
            if abs(point[BEND, i]) > abs(point[BEND, i - 1]):
                point[BEND, i], point[BEND, i - 1] = point[BEND, i - 1], point[BEND, i]
                turn(0.0, 1.0, w, i, i - 1)


@nested
def _mark_gaussian(point: Array, k: int, standard_error: float) -> None:
    """`look_gaussian`, without sorting."""
    keep_compact()
    limit = -1.0
    for i in range(k):
        size, n_within = abs(point[BEND, i]), 0
        for j in range(k):
            n_within += abs(point[BEND, j]) <= size
        if limit < size < standard_error * rules.found_by_chance(n_within):
            limit = size
    for i in range(k):
        point[GAUSSIAN, i] = abs(point[BEND, i]) <= limit


@nested
def _rest_gaussian(update: Array, w: Array, point: Array, in_order: bool) -> None:
    """Take out of the update their turns towards each other. In deflation only a Gaussian tail may rest."""
    keep_compact()
    for i in range(len(w) - 1, -1, -1):
        if in_order and not point[GAUSSIAN, i]:
            return
        for j in range(len(w)):
            if i != j and point[GAUSSIAN, i] and point[GAUSSIAN, j]:
                combine(1.0, update, i, -overlap(update, i, w, j), w, j)
