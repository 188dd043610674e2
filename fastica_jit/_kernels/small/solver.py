"""From a start to the sources, and past the false solutions that `_solvers.saddles` describes."""

import math
from typing import NamedTuple

from ..._core import rules
from ..._core.types import Array
from ..curvature import curvature
from ..jit import nested, spliced
from ..layout import PANEL, count_tiles
from ..nonlinearities import AnyFormula
from .room import BEND, DG, GAUSSIAN, ROWS_OF_W, STEPS, VALUE, Problem, Search
from .rows import clear, copy, overlap, turn
from .steps import Leg, evaluate, put_clearest_first, settle

LOUD_TOGETHER = 0.25
"""In bends: how much a pair must change each other's E[g'] to be tried. A false pair has 1 or more."""
FAINT = 10.0
"""In standard errors. A false pair whose sources' kurtoses cancel shows no more than this."""
DIAGONAL = 0.5**0.5


class Goal(NamedTuple):
    contrast: AnyFormula
    in_order: bool
    tol: float
    starts_nearby: bool


@spliced
def solve(problem: Problem, n: int, goal: Goal, search: Search, history: Array) -> bool:
    """Improve the orthogonal search.ws[0], and tell whether it has settled."""
    contrast, in_order, tol, starts_nearby = goal
    w, rival = search.ws[0], search.ws[1]
    point, there = search.points[0], search.points[1]
    k = len(w)
    problem.spent[STEPS] = problem.spent[ROWS_OF_W] = 0
    if in_order and starts_nearby:
        evaluate(problem, n, contrast, w, point)
    elif in_order:  # a rough symmetric solution shows the clearest components
        rough = Leg(False, rules.rough_tol(k / n / 4), rules.TAKE_OFF_STEPS)
        settle(problem, n, contrast, rough, w, point, history[: len(history) // 2])
    if in_order:
        put_clearest_first(w, point)
    least_steps = 0 if in_order or starts_nearby else rules.take_off(n, k)
    if not settle(problem, n, contrast, Leg(in_order, tol, least_steps), w, point, history):
        return False

    for _ in range(rules.ESCAPES):
        if not _turn_false_pair(problem, n, contrast, search):
            break
        if in_order:
            evaluate(problem, n, contrast, rival, there)
            put_clearest_first(rival, there)
        if not settle(problem, n, contrast, Leg(in_order, tol, 0), rival, there, history):
            break
        gain = 0.0
        for i in range(k):
            gain += rules.strength(there[BEND, i], contrast.ceiling)
            gain -= rules.BETTER * rules.strength(point[BEND, i], contrast.ceiling)
        if gain <= 0:
            break
        copy(rival, w)
        copy(there, point)
    return True


@spliced
def _turn_false_pair(problem: Problem, n: int, contrast: AnyFormula, search: Search) -> bool:
    """The rival becomes w, with the pair that gains most turned by 45 degrees. False if none is promising."""
    w, rival = search.ws[0], search.ws[1]
    point, there = search.points[0], search.points[1]
    slopes, panel, squares = problem.sums[1], problem.panel, search.squares
    chosen = problem.chosen[: count_tiles(n)]
    copy(w, problem.weights)
    clear(slopes)
    buffers = squares[0], squares[1], panel[PANEL], panel  # the last panel row takes the samples' weights
    curvature(problem.tiles, chosen, problem.weights, contrast, *buffers, slopes, slopes[:0])
    problem.spent[ROWS_OF_W] += len(w)

    standard_error = contrast.spread / math.sqrt(n)
    least_bend = standard_error * rules.least_to_turn(len(w), overlap(point, GAUSSIAN, point, GAUSSIAN))
    best_gain, first, second = rules.PROMISING, 0, 0
    for i in range(len(w)):
        for j in range(i):
            if _is_suspect(i, j, point, slopes, n, standard_error):
                copy(w[j : j + 1], rival)
                copy(w[i : i + 1], rival[1:])
                turn(DIAGONAL, DIAGONAL, rival, 0, 1)
                evaluate(problem, n, contrast, rival[:2], there)
                gain = _gain(i, j, point, there, contrast.ceiling, least_bend)
                if gain > best_gain:
                    best_gain, first, second = gain, i, j
    copy(w, rival)
    turn(DIAGONAL, DIAGONAL, rival, second, first)
    return first != second


@nested
def _is_suspect(i: int, j: int, point: Array, slopes: Array, n: int, standard_error: float) -> bool:
    """A mixed pair is loud together, unless its sources' kurtoses cancel; then both look nearly Gaussian."""
    bends = abs(point[BEND, i]) + abs(point[BEND, j])
    dependence = abs(slopes[i, j] / n - point[DG, i]) + abs(slopes[j, i] / n - point[DG, j])
    return dependence > LOUD_TOGETHER * bends or bends < 2 * FAINT * standard_error


@nested
def _gain(i: int, j: int, point: Array, there: Array, ceiling: float, least_bend: float) -> float:
    """By what factor the diagonals `there` are less Gaussian than the pair; 0 if it should stay as it is."""
    is_faint = abs(there[BEND, 0]) < least_bend and abs(there[BEND, 1]) < least_bend
    if is_faint and point[GAUSSIAN, i] and point[GAUSSIAN, j]:
        return 0.0
    sign = math.copysign(1.0, point[BEND, i])
    is_one_kind = sign * point[BEND, j] > 0 and sign * there[BEND, 0] > 0 and sign * there[BEND, 1] > 0
    if is_one_kind and sign * (there[VALUE, 0] + there[VALUE, 1] - point[VALUE, i] - point[VALUE, j]) > 0:
        return 0.0
    after = rules.strength(there[BEND, 0], ceiling) + rules.strength(there[BEND, 1], ceiling)
    return after / (rules.strength(point[BEND, i], ceiling) + rules.strength(point[BEND, j], ceiling))
