"""Passes that evaluate only the components that have moved the furthest.

Late in a fit, a quarter of them make most of the way. Each has its own quadratic model, which predicts it
from its *anchor*: the place where it was last evaluated.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import compiled_form_of
from .._compiler.target import ROWS
from .._core.linalg import numbers, single
from .._core.types import Array
from .curvature import Model, excess_times, off_diagonal
from .objective import Objective, Point
from .quadratic import learnt

EVALUATED = 0.5
"""The share of the components. A fit then takes 1.3 times the steps, of half the arithmetic each."""
LONGEST_DRIFT = 0.2
"""In radians. Predictions that reach further could hide a rise of the loss."""
FEWEST_COMPONENTS, FEWEST_ROWS_EACH = 48, 50
"""With less, the extra steps cost most of what is saved, and rounding chooses among optima more often."""


def evaluate(loss: Any, model: Model, secants: Array, anchor: Point, w: Array) -> tuple[Point, Point, Array]:
    """The point at w, the new anchor, and the components that have been evaluated."""
    if loss.run.driver.may_end_next or not _is_worthwhile(loss.objective):
        return _evaluate_all(loss, model, secants, anchor, w)
    drift = _drift(w, anchor.w)
    furthest_first = np.argsort(-drift, stable=True)
    count = ROWS * math.ceil(EVALUATED * len(w) / ROWS)
    moved, resting = furthest_first[:count], furthest_first[count:]
    if drift[resting[0]] > LONGEST_DRIFT:
        return _evaluate_all(loss, model, secants, anchor, w)
    objective = Objective(loss.objective.samples, loss.objective.contrast.of_components(moved))
    anchor = anchor.with_rows(moved, objective.at(w[moved], loss.may_be_coarse))
    gz, value = _predicted(
        anchor.w,
        anchor.gz,
        anchor.dg,
        anchor.value,
        w,
        loss.dual(w),
        resting,
        model.common,
        loss.blocks.own,
        secants,
        loss.signs,
        model.resting is not None,
    )
    return replace(anchor, w=w, gz=gz, value=value, is_predicted=True), anchor, moved


@compiled_form_of(evaluate)
def _evaluate_all(
    loss: Any, model: Model, secants: Array, anchor: Point, w: Array
) -> tuple[Point, Point, Array]:
    point = loss.objective.at(w, loss.may_be_coarse)
    return point, point, numbers(len(w))


def _is_worthwhile(objective: Objective) -> bool:
    samples = objective.samples
    has_enough = samples.width >= FEWEST_COMPONENTS and samples.n >= FEWEST_ROWS_EACH * samples.width
    return samples.is_bound_by_products and objective.is_large and has_enough


@formula
def _drift(w: Array, anchor_w: Array) -> Array:
    return np.sqrt(np.vecdot(w - anchor_w, w - anchor_w) / np.vecdot(w, w))


@formula
def _predicted(
    anchor_w: Array,
    anchor_gz: Array,
    dg: Array,
    anchor_value: Array,
    w: Array,
    dual: Array,
    rows: Array,
    common: Array,
    own: Array,
    secants: Array,
    signs: Array,
    is_rotation: bool,
) -> tuple[Array, Array]:
    """E[g(y) z'] and E[G(y)], with those rows carried from their anchors to w."""
    moved, dual = (w - anchor_w)[rows].copy(), single(dual).copy()
    step = off_diagonal(single(moved) @ dual.T, rows, is_rotation).copy()
    excess = excess_times(step, common, own[rows]) + signs[rows, None] * learnt(secants[rows], step)
    change = dg[rows, None] * moved + single(off_diagonal(excess, rows, is_rotation)) @ dual
    gz, value = anchor_gz.copy(), anchor_value.copy()
    gz[rows] = anchor_gz[rows] + change
    value[rows] = anchor_value[rows] + np.vecdot(anchor_gz[rows] + change / 2, moved)
    return gz, value
