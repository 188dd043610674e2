"""Each component's block of the Hessian, E[g'(y_i) y y'], as far as one pass can tell it.

For independent sources it is E[g'(y_i)] times the covariance. Real ones are loud together, in two ways. Pairs
of them are, which adds to the diagonal. And all are at once, as in an artefact. g' then vanishes, so that
every block holds the covariance of the quiet rows, which may be far from that of all.
"""

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
from .._core.linalg import identity, single
from .._core.types import Array
from .objective import Objective, Point

FIRST_WAIT = 12
"""Steps until the pass is made again."""


@record
class Model:
    """What the passes tell of the curvature at one point, as `quadratic` takes it."""

    own: Array
    shared: Array
    common: Array
    """The blocks' common part, in the point's frame. These are the `first` and `second` matrices."""
    weights: Array
    diagonal: Array
    resting: Array | None
    """For rotations."""
    stiffness: float
    """A typical curvature, which sets the scale of the penalty."""


@record
class Blocks:
    """Follows one descent. Block i exceeds that for independent sources by w common w' + diag(own[i])."""

    slopes: Array
    """E[g'(y_i) y_j^2], as last measured."""
    common: Array
    own: Array
    """The common part stays with the data, the rest with the components."""
    growth: int
    """Each wait for the next pass is this factor longer than the one before."""
    n_steps: int = 0
    next_pass: int = 0

    def follow(self, objective: Objective, point: Point) -> None:
        """Called once for each step."""
        if self.n_steps == self.next_pass:
            slopes, common = objective.samples.curvature(point.w, objective.contrast)
            self.slopes, self.common, self.own = _excess(
                slopes, common, objective.samples.n, point.w, point.dg
            )
            self.next_pass = self.growth * self.next_pass + FIRST_WAIT
        self.n_steps += 1


@control
def unmeasured_blocks(growth: int) -> Blocks:
    unknown = np.empty((0, 0), np.float32)
    return Blocks(unknown, unknown, unknown, growth)


@formula
def _excess(slopes: Array, common: Array, n: int, w: Array, dg: Array) -> tuple[Array, Array, Array]:
    common = (common / n - dg.mean() * identity(common)).copy()
    own = slopes / n - dg[:, None] * np.vecdot(w, w) - np.vecdot(w @ common, w)
    return single(slopes / n), single(common), single(own)


def common_part(common: Array, w: Array) -> Array:
    """In the frame of w."""
    frame = single(w).copy()
    return frame @ common @ frame.T


def excess_times(step: Array, common: Array, own: Array) -> Array:
    """What the measured blocks add to E[g(y_i) y_j] over a step, beyond independent sources."""
    return step @ common + own * step


def off_diagonal(matrix: Array, rows: Array, is_rotation: bool) -> Array:
    """For those rows of a square one. No rotation goes along the diagonal."""
    is_diagonal = rows[:, None] == np.arange(matrix.shape[1], like=rows)
    return np.where(is_diagonal & is_rotation, 0, matrix)
