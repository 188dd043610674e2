"""The loss of symmetric FastICA.

Its fixed points are the stationary rotations of sum_i sign_i E[G(y_i)], where sign_i is that of kappa_i.
A step is a skew matrix of angles.
"""

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
from .._core.linalg import count, flags, identity, inner_product, polar, rough_polar, single, turns
from .._core.types import Array
from .curvature import Blocks, Model, common_part, unmeasured_blocks
from .descent import Slope, descent
from .driver import Run, Step
from .objective import Objective, Point, newton_update, plane_curvatures
from .partitioned import partitioned
from .solution import Solution, look_gaussian

OF_INDEPENDENT, OF_MEAN = 0.2, 0.02
"""A plane's curvature is raised to these shares of that for independent sources, and of the mean |kappa|."""
FIRST_ORDER_RANGE = 100
"""For tol / FIRST_ORDER_RANGE < turn <= tol, the turn is computed exactly."""
STEPS_BEFORE_RESTING = 30
"""Steps after which Gaussian-looking components, which would wander for ever, rest among themselves."""


@control
def descend(objective: Objective, point: Point, run: Run, n_steps: int, only_downhill: bool) -> Solution:
    """From a point that so many steps have led to. The sources of a fitted score all lie at minima."""
    loss = Rotation(
        objective,
        run,
        only_downhill,
        objective.contrast.longest_step,
        objective.sampling_error,
        unmeasured_blocks(growth=2),  # the steps shrink
        n_steps,
        signs=point.kappa,
        resting=flags(point.w, False),
        gy=objective.gy(point),
        gy_point=point,
    )
    return descent(partitioned(loss, point), point).until_end_of(run)


@record
class Rotation:
    objective: Objective
    run: Run
    only_downhill: bool
    longest_step: float
    sampling_error: float
    blocks: Blocks
    n_steps: int
    signs: Array
    resting: Array
    gy: Array
    gy_point: Point
    """The last that was reached or tried."""
    may_be_coarse: bool = False

    def signs_for(self, point: Point) -> Array:
        return signs_of(point.kappa, self.only_downhill)

    def arrive(self, point: Point) -> tuple[Step, Slope]:
        if self.n_steps >= STEPS_BEFORE_RESTING:
            self.resting = look_gaussian(point.significance)
        self.n_steps += 1
        here = self.slope(point)
        each_turn, turn, mean_square = _first_order_turns(here.gradient, point.kappa)
        if self.run.tol / FIRST_ORDER_RANGE < turn <= self.run.tol and not count(
            look_gaussian(point.significance)
        ):
            each_turn = turns(polar(newton_update(point.gz, point.dg, point.w)), point.w)
        self.may_be_coarse = self.run.allows_coarse(point, mean_square, turn, self.objective.samples.n)
        return Step(point.w, each_turn, point), here

    def slope(self, point: Point) -> Slope:
        loss, gradient = slope_in_planes(self._gy_at(point), point.value, self.signs, self.resting)
        return Slope(loss, gradient, point.noise)

    def move(self, point: Point, step: Array) -> Point:
        return self.objective.at(self.stepped(point, step), self.may_be_coarse)

    def stepped(self, point: Point, step: Array) -> Array:
        w = _rotated(point.w, step, self.resting)
        return rough_polar(w) if point.is_coarse and self.may_be_coarse else polar(w)

    def dual(self, w: Array) -> Array:
        return w

    def precondition(self, point: Point, gradient: Array) -> Array:
        if self.objective.has_gradient:
            return _divided(gradient, self.model_at(point).diagonal)
        return as_if_independent(gradient, point.kappa)

    def model_at(self, point: Point) -> Model:
        blocks = self.blocks
        blocks.follow(self.objective, point)
        own, shared, common, weights, diagonal, stiffness = _hessian(
            blocks.common, blocks.own, point.w, self._gy_at(point), point.dg, point.kappa, self.signs
        )
        return Model(own, shared, common, weights, diagonal, self.resting, stiffness)

    def _gy_at(self, point: Point) -> Array:
        if point is not self.gy_point:
            self.gy, self.gy_point = self.objective.gy(point), point
        return self.gy


@formula
def signs_of(kappa: Array, are_positive: bool) -> Array:
    return np.where(are_positive | ~(kappa < 0), 1.0, -1.0)


def _in_free_planes(angles: Array, resting: Array) -> Array:
    return np.where((resting & resting[:, None]) | (identity(angles) > 0), 0, angles)


@formula
def slope_in_planes(gy: Array, value: Array, signs: Array, resting: Array) -> tuple[float, Array]:
    signed = signs[:, None] / 2 * gy
    return np.vecdot(signs, value), _in_free_planes(signed - signed.conj().T, resting)


@formula
def _first_order_turns(gradient: Array, kappa: Array) -> tuple[Array, float, float]:
    """How far a plain step would turn each component; the largest; and the gradient's mean square."""
    angles = gradient / plane_curvatures(kappa)
    each_turn = np.vecdot(angles, angles).real / 2
    return each_turn, each_turn.max(), inner_product(gradient, gradient) / gradient.size


@formula
def _rotated(w: Array, step: Array, resting: Array) -> Array:
    """exp(step) w, to second order."""
    skew = single(_in_free_planes(step, resting)).copy()
    return w + (skew + skew @ skew / 2) @ single(w)


@formula
def _hessian(
    common: Array, own: Array, w: Array, gy: Array, dg: Array, kappa: Array, signs: Array
) -> tuple[Array, Array, Array, Array, Array, float]:
    """Its row i is sign_i E[g'(y_i) y y'], less the symmetric part of sign gy."""
    common, signed = common_part(common, w), signs[:, None] / 2 * gy
    pull = (signed + signed.T).astype(np.float32).copy()
    own = (signs[:, None] * (own + dg[:, None])).astype(np.float32).copy()
    planes = (own + signs[:, None] * common.diagonal().copy() - pull.diagonal()[:, None]).copy()
    diagonal = np.maximum((planes + planes.T) / 2, _least_curvatures(kappa)).astype(np.float32)

    # For the components of the commoner sign, one product does for both terms.
    commoner = np.where(signs.sum() < 0, -1.0, 1.0)
    weights = np.concatenate([np.ones_like(signs)[None], signs[None] - commoner]).astype(np.float32)
    return own, commoner * common - pull, common, weights, diagonal, np.abs(kappa).mean()


@formula
def _divided(gradient: Array, curvatures: Array) -> Array:
    return gradient / curvatures


@formula
def as_if_independent(gradient: Array, kappa: Array) -> Array:
    return gradient / np.maximum(plane_curvatures(kappa), _least_curvatures(kappa))


def _least_curvatures(kappa: Array) -> Array:
    return np.maximum(OF_INDEPENDENT * plane_curvatures(kappa), OF_MEAN * np.abs(kappa).mean())
