"""Nonlinear conjugate gradients on a quadratic model, plus the penalty weight * sum_i |step_i|^4 / 4.

Steps are k x k matrices in float32, with one row for each component. The model's Hessian takes a step E to
M = own * E + diag(weights[0]) E first + diag(weights[1]) E second + what the secants have shown.
For rotations the answer is the skew part of M, in the planes that are free; otherwise it is M + E'.

The loss is a sum over components, so it has a k x k block of the Hessian for each, and one pass gives every
block a secant of its own (Griewank and Toint, 1982). Each makes a symmetric correction u r' + r u'.
"""

import math

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import allocating_kernel, control
from .._compiler.products import count_row_tasks
from .._compiler.sharing import share
from .._core.linalg import identity, single, squared_lengths
from .._core.types import Array
from .objective import Point

MOST_ITERATIONS = 6
SOLVED = 0.01
"""The share of its squared gradient that may be left of the model."""
SHORTEST_LENGTH = 1e-12
BISECTIONS = 4
N_SECANTS = 8
LEAST_STEP, LEAST_COARSE_STEP = 1e-6, 3e-4
"""Over a shorter step, a component's gradient changes by less than its rounding."""
KEPT, FADING = 0.9, 3.0
"""The blocks change along the way. So a step s multiplies the trust in a secant by KEPT exp(-FADING |s|)."""


@allocating_kernel
def minimize(
    own: Array,
    first: Array,
    second: Array,
    weights: Array,
    diagonal: Array,
    resting: Array | None,
    secants: Array,
    gradient: Array,
    weight: float,
) -> Array:
    """About the step to the minimum, preconditioned by `diagonal`. Only rotations have `resting`."""
    k = len(own)
    n_tasks = count_row_tasks(k, k * k * (k + 16 * N_SECANTS))
    state = _at_zero(gradient)
    initial_size = size = _go_along(state, 0.0, weight, diagonal, resting, math.inf)
    for _ in range(MOST_ITERATIONS):
        if not size > SOLVED * initial_size:
            break
        share(_multiply_rows, n_tasks, n_tasks, own, first, second, weights, secants, state)
        length = _line_minimum(*_slope_along(state, resting, weight))
        size = _go_along(state, length, weight, diagonal, resting, size)
    return _step_of(state)


STEP, SLOPE, DOWNHILL, DIRECTION, PRODUCT = range(5)
"""The matrices of an iterate: the model's gradient at the step, that with the penalty and preconditioned,
the next direction, and the Hessian times that."""


@formula
def _at_zero(gradient: Array) -> Array:
    is_slope = np.arange(PRODUCT + 1, like=gradient)[:, None, None] == SLOPE
    return np.where(is_slope, gradient.astype(np.float32), 0)


@formula
def _step_of(state: Array) -> Array:
    return state[STEP].astype(np.float64)


@formula
def _multiply_rows(
    task: int,
    n_tasks: int,
    own: Array,
    first: Array,
    second: Array,
    weights: Array,
    secants: Array,
    state: Array,
) -> None:
    """One task's rows of M. The second product is often needed for only a few."""
    k = own.shape[0]
    rows = slice(k * task // n_tasks, k * (task + 1) // n_tasks)
    direction, factors = state[DIRECTION, rows].copy(), weights[1, rows]
    m = (own[rows] * direction + weights[0, rows, None] * (direction @ first)).copy()
    some = np.flatnonzero(factors != 0)
    m[some] = m[some] + factors[some, None] * (direction[some] @ second)
    state[PRODUCT, rows] = m + learnt(secants[rows], direction)


def learnt(secants: Array, vectors: Array) -> Array:
    """Each block times its vector. secants[i] holds its u, and then its r."""
    overlaps = np.vecdot(secants, vectors[:, None]).real
    return (overlaps[:, partners(secants), None] * secants).sum(axis=1)


def partners(like: Array) -> Array:
    """The place of each u's r, and of each r's u."""
    return (np.arange(2 * N_SECANTS, like=like) + N_SECANTS) % (2 * N_SECANTS)


@formula
def _slope_along(state: Array, resting: Array | None, weight: float) -> tuple[float, ...]:
    """Finish the product. Gives the coefficients of the derivative along the direction, a cubic."""
    step, direction, m = state[STEP], state[DIRECTION], state[PRODUCT]
    coupled = m + direction.T if resting is None else np.where(resting & resting[:, None], 0, (m - m.T) / 2)
    product = state[PRODUCT] = coupled.copy()
    xx, xd, dd = np.vecdot(step, step), np.vecdot(step, direction), np.vecdot(direction, direction)
    return (
        (state[SLOPE] * direction).sum() + weight * np.vecdot(xx, xd),
        (product * direction).sum() + weight * (xx * dd + 2 * xd * xd).sum(),
        3 * weight * np.vecdot(xd, dd),
        weight * np.vecdot(dd, dd),
    )


@control
def _line_minimum(c0: float, c1: float, c2: float, c3: float) -> float:
    """The root of the cubic, bracketed by doubling and halving, and then by the secant."""
    high = 1.0
    while _cubic(c0, c1, c2, c3, high) < 0:
        high *= 2
    while high > SHORTEST_LENGTH and _cubic(c0, c1, c2, c3, high / 2) > 0:
        high /= 2
    low = high / 2
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if _cubic(c0, c1, c2, c3, middle) < 0 else (low, middle)
    at_low, at_high = _cubic(c0, c1, c2, c3, low), _cubic(c0, c1, c2, c3, high)
    return low + (high - low) * at_low / (at_low - at_high) if at_low < 0 < at_high else high


@control
def _cubic(c0: float, c1: float, c2: float, c3: float, t: float) -> float:
    return c0 + t * (c1 + t * (c2 + t * c3))


@formula
def _go_along(
    state: Array, length: float, weight: float, diagonal: Array, resting: Array | None, earlier_size: float
) -> float:
    """Move along the direction, and choose the next (Polak and Ribiere). Gives residual . downhill."""
    state[STEP] = state[STEP] + length * state[DIRECTION]
    state[SLOPE] = state[SLOPE] + length * state[PRODUCT]
    damping = weight * np.vecdot(state[STEP], state[STEP])
    of_plane = damping[:, None] if resting is None else (damping[:, None] + damping) / 2  # an angle moves two
    residual = (state[SLOPE] + of_plane * state[STEP]).copy()
    overlap = (residual * state[DOWNHILL]).sum()
    curvature = diagonal + of_plane
    state[DOWNHILL] = solve_pairs(curvature, residual) if resting is None else residual / curvature
    size = (residual * state[DOWNHILL]).sum()
    state[DIRECTION] = np.maximum(size - overlap, 0) / earlier_size * state[DIRECTION] - state[DOWNHILL]
    return size


def solve_pairs(h: Array, gradient: Array) -> Array:
    """For independent sources, the entries of a general step pair off by [[h_ij, 1], [1, h_ji]]."""
    is_diagonal = identity(h) > 0
    return np.where(is_diagonal, gradient, h.T * gradient - gradient.T) / np.where(
        is_diagonal, h + 1, h * h.T - 1
    )


@formula
def no_secants(w: Array) -> tuple[Array, Array]:
    """And the trust in each."""
    k, width = w.shape
    secants = np.full((k, 2 * N_SECANTS, width), 0, single(w).dtype, like=w)
    return secants, np.full((k, N_SECANTS), 0, np.float32, like=w)


@formula
def forget(secants: Array, trust: Array, components: Array) -> None:
    secants[components] = trust[components] = 0


@control
def least_step(earlier: Point, later: Point) -> float:
    return LEAST_COARSE_STEP if earlier.is_coarse or later.is_coarse else LEAST_STEP


@allocating_kernel
def learn(secants: Array, trust: Array, rows: Array, step: Array, surprise: Array, least_step: float) -> None:
    """Replace the oldest secant of each block rows[i], so that it takes step[i] to surprise[i].

    Powell's update has u along the step. Here u is the part of it that earlier steps have left unexplored, as
    in a Kalman filter (Hennig and Kiefel, 2013), so that a new secant does not undo the old ones. A row that
    has moved less than `least_step` shows mostly rounding, and changes its block little.
    """
    n_tasks = count_row_tasks(len(rows), 32 * N_SECANTS * step.size)
    share(_learn_rows, n_tasks, n_tasks, secants, trust, rows, step, surprise, least_step)


@formula
def _learn_rows(
    task: int,
    n_tasks: int,
    all_secants: Array,
    all_trust: Array,
    rows: Array,
    step: Array,
    surprise: Array,
    least_step: float,
) -> None:
    own = slice(rows.size * task // n_tasks, rows.size * (task + 1) // n_tasks)
    s, newer = step[own], np.maximum(np.arange(2 * N_SECANTS, like=rows) - 1, 0)
    secants = all_secants[rows[own]][:, newer].copy()  # the newest is in the first place
    secants[:, 0] = secants[:, N_SECANTS] = 0
    miss = (surprise[own] - learnt(secants, s)).copy()
    fading = KEPT * np.exp(-FADING * np.sqrt(squared_lengths(s)))
    trust = (all_trust[rows[own]][:, newer[:N_SECANTS]] * fading[:, None]).copy()
    earlier = secants[:, :N_SECANTS]
    u = s - ((trust * np.vecdot(earlier, s[:, None]).real)[:, :, None] * earlier).sum(axis=1)
    scale = (1 / np.sqrt(np.abs(np.vecdot(u, s).real) + least_step**2))[:, None]
    trust[:, 0] = 1
    secants[:, 0] = scale * u
    secants[:, N_SECANTS] = scale * (miss - np.vecdot(miss, s).real[:, None] * scale**2 / 2 * u)
    all_secants[rows[own]], all_trust[rows[own]] = secants, trust
