"""Nonlinear conjugate gradients on a quadratic model, plus the penalty weight * sum_i |step_i|^4 / 4.

Steps are k x k matrices in float32, with one row for each component.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numba.extending import register_jitable

from .._core.types import Array
from .jit import allocating_kernel, inner, kernel
from .secants import Secants, add_learnt
from .vectors import add_multiple, dot

MOST_ITERATIONS = 12
SOLVED = 0.01
"""The share of its squared gradient that may be left of the model."""
SHORTEST_LENGTH = 1e-12
BISECTIONS = 4


class Hessian(NamedTuple):
    """What is known without secants.

    It takes a step E to M = own * E + sum_t diag(weights[t]) E shared[t], and that to is_free * (M - M') / 2
    for rotations, and otherwise to M + E'.
    """

    own: Array
    shared: Array
    weights: Array
    diagonal: Array
    """Made positive, to precondition with."""
    is_free: Array
    is_rotation: bool


class Iterate(NamedTuple):
    step: Array
    slope: Array
    """The model's gradient there."""
    residual: Array
    """The same with the penalty's."""
    downhill: Array
    """That, preconditioned."""
    direction: Array
    product: Array
    """M for that direction."""
    damping: Array
    """By how much the penalty has raised each component's curvature."""

    @classmethod
    def at_zero(cls, gradient: Array) -> Self:
        step, slope, residual, downhill, direction, product = np.zeros((6, *gradient.shape), np.float32)
        slope[:] = gradient
        return cls(step, slope, residual, downhill, direction, product, np.zeros(len(step), np.float32))


@register_jitable
def minimize(
    hessian: Hessian, secants: Secants, iterate: Iterate, weight: float, multiply: Callable[..., None]
) -> None:
    """Take the iterate from zero to about the minimum. `multiply` does the work of `multiply_rows`."""
    size = first_size = advance(hessian, iterate, weight, math.inf)
    for _ in range(MOST_ITERATIONS):
        if not size > SOLVED * first_size:
            break
        multiply(hessian, secants, iterate, 0, len(iterate.step))
        size = advance(hessian, iterate, weight, size)


@allocating_kernel
def minimize_alone(hessian: Hessian, secants: Secants, iterate: Iterate, weight: float) -> None:
    """The same on one thread, without returning to Python."""
    minimize(hessian, secants, iterate, weight, multiply_rows)


@allocating_kernel
def multiply_rows(hessian: Hessian, secants: Secants, iterate: Iterate, first: int, last: int) -> None:
    """Compute those rows of the iterate's product."""
    direction, product = iterate.direction, iterate.product
    for i in range(first, last):
        for j in range(len(product)):
            product[i, j] = hessian.own[i, j] * direction[i, j]
        add_learnt(secants, i, 1.0, direction[i], product[i])
    for term in range(len(hessian.shared)):
        rows = direction[first:last] @ hessian.shared[term]
        for i in range(first, last):
            add_multiple(hessian.weights[term, i], rows[i - first], product[i])


@allocating_kernel
def advance(hessian: Hessian, iterate: Iterate, weight: float, earlier_size: float) -> float:
    """Go to the minimum along the direction, and choose the next one. Returns residual . downhill."""
    step, slope, residual, downhill, direction, product, damping = iterate
    _couple(hessian, direction, product)
    length = _line_minimum(iterate, weight)
    for i in range(len(step)):
        add_multiple(length, direction[i], step[i])
        add_multiple(length, product[i], slope[i])
        damping[i] = weight * dot(step[i], step[i])

    shared = np.float32(0.5 * hessian.is_rotation)  # an angle moves both of its components
    for i in range(len(step)):
        own = damping[i] - shared * damping[i]
        for j in range(len(step)):
            residual[i, j] = slope[i, j] + (own + shared * damping[j]) * step[i, j]
    overlap = dot(residual.ravel(), downhill.ravel())
    _precondition(hessian, damping, residual, downhill)
    size = dot(residual.ravel(), downhill.ravel())
    kept = np.float32(max(size - overlap, 0) / earlier_size)  # Polak and Ribiere
    for i in range(len(step)):
        for j in range(len(step)):
            direction[i, j] = kept * direction[i, j] - downhill[i, j]
    return size


@inner
def _couple(hessian: Hessian, direction: Array, product: Array) -> None:
    for i in range(len(product)):
        if hessian.is_rotation:
            for j in range(i + 1):
                skew = (product[i, j] - product[j, i]) * np.float32(0.5 * hessian.is_free[i, j])
                product[i, j], product[j, i] = skew, -skew
        else:
            add_multiple(1.0, direction[:, i], product[i])


@inner
def _precondition(hessian: Hessian, damping: Array, gradient: Array, out: Array) -> None:
    """For independent sources each angle stands alone; other steps pair off, by [[h_ij, 1], [1, h_ji]]."""
    h = hessian.diagonal
    for i in range(len(h)):
        if hessian.is_rotation:
            for j in range(len(h)):
                out[i, j] = gradient[i, j] / (h[i, j] + (damping[i] + damping[j]) * np.float32(0.5))
        else:
            for j in range(len(h)):
                own, other = h[i, j] + damping[i], h[j, i] + damping[j]
                if i == j:
                    out[i, i] = gradient[i, i] / (own + 1)
                else:
                    out[i, j] = (other * gradient[i, j] - gradient[j, i]) / (own * other - 1)


@inner
def _line_minimum(iterate: Iterate, weight: float) -> float:
    """Along the direction, the derivative is a cubic in the length."""
    c0 = c1 = c2 = c3 = 0.0
    for i in range(len(iterate.step)):
        x, d = iterate.step[i], iterate.direction[i]
        xx, xd, dd = dot(x, x), dot(x, d), dot(d, d)
        c0 += dot(iterate.slope[i], d) + weight * xx * xd
        c1 += dot(iterate.product[i], d) + weight * (xx * dd + 2 * xd * xd)
        c2 += 3 * weight * xd * dd
        c3 += weight * dd * dd

    def derivative(t: float) -> float:
        return c0 + t * (c1 + t * (c2 + t * c3))

    high = 1.0
    while derivative(high) < 0:
        high *= 2
    while high > SHORTEST_LENGTH and derivative(high / 2) > 0:
        high /= 2
    low = high / 2
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if derivative(middle) < 0 else (low, middle)
    at_low, at_high = derivative(low), derivative(high)
    return low + (high - low) * at_low / (at_low - at_high) if at_low < 0 < at_high else high


@kernel
def precondition(hessian: Hessian, damping: Array, gradient: Array, out: Array) -> None:
    """out = about the Newton step's negative."""
    _precondition(hessian, damping, gradient, out)
