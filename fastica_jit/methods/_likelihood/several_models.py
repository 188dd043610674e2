"""Maximum likelihood for a mixture of AMICA models.

The gradient of its likelihood is that of EM, with each row weighted by its posterior. So quasi-Newton steps
move the components of all models at once, and the posteriors follow within each pass.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, cast

import numpy as np

from ..._core.grid import Table, cell_middles, cell_width
from ..._core.linalg import NEVER_ZERO
from ..._core.model_requests import Posterior
from ..._core.samples import Samples
from ..._core.types import Array
from ..._solvers.descent import Loss, Slope, lbfgs
from ..._solvers.driver import Step
from ..._solvers.likelihood import definite
from ..._solvers.objective import LOSS_NOISE
from ..._solvers.quadratic import solve_pairs
from .mixture_likelihood import negligible_gain, sampling_error_of
from .mixtures import GAUSSIAN_SHARES, GAUSSIAN_SIZE, MIXTURE_CELLS, Mixtures

STEPS_PER_REFIT = 8
LEAST_CURVATURE, OF_NEWTON = 0.2, 0.5
"""Steps start from that share of the one for independent sources. On real data a whole one mostly fails."""
ROWS_PER_COMPONENT = 2
"""A model with fewer is left as it is, since it could single them out and gain without end."""
LONGEST_FILTER = 1e3
"""In white space. It bounds the gain from rows that lie in a plane, such as those of a dead channel."""

_MIDDLES = cell_middles(MIXTURE_CELLS)
_WIDTHS = cell_width(_MIDDLES, MIXTURE_CELLS)


class Models(NamedTuple):
    """Their components y = w z - centres follow each other along the first axis."""

    w: Array
    centres: Array
    mixtures: Mixtures
    weights: Array

    @property
    def matrices(self) -> Array:
        return self.w.reshape(len(self.weights), -1, self.w.shape[1])

    def standardised(self, means: Array, sizes: Array) -> "Models":
        """The same, in terms of (y - means) / sizes."""
        sizes = np.maximum(sizes, np.linalg.norm(self.w, axis=1) / LONGEST_FILTER)
        centres, mixtures = (self.centres + means) / sizes, self.mixtures.standardised(means, sizes)
        return Models(self.w / sizes[:, None], centres, mixtures, self.weights)


class _Scores(NamedTuple):
    """What holds from one refit of the densities to the next."""

    table: Table
    log_norms: Array
    curvatures: Array
    """(models, k, k): E[g_i^2] E[y_j^2], as for independent sources."""

    @classmethod
    def of(cls, models: Models, samples: Samples) -> Self:
        table, n_models = models.mixtures.table(samples.runtime), len(models.weights)
        level, offset, slope, _ = table.pieces.transpose(2, 0, 1)
        g = offset + slope * _MIDDLES
        mass = np.exp(-level - (offset + g) / 2 * _MIDDLES) * _WIDTHS
        norms = mass.sum(axis=1)
        information = (np.vecdot(mass, g * g) / norms).reshape(n_models, -1)
        variances = (mass @ _MIDDLES**2 / norms).reshape(n_models, -1)
        curvatures = [definite(np.outer(*each), LEAST_CURVATURE) for each in zip(information, variances)]
        return cls(table, np.log(norms).reshape(n_models, -1).sum(axis=1), np.array(curvatures))


class _Point(NamedTuple):
    models: Models
    scores: _Scores
    likelihood: float
    shares: Array
    """Of the rows, for each model."""
    gradient: Array


@dataclass
class Climb:
    """A `Loss` without signs. No step and no refit is kept that lowers the likelihood."""

    samples: Samples
    models: Models
    likelihoods: list[float] = field(default_factory=list)
    """Per sample, at each step."""
    longest_step = 0.5

    def steps(self, tol: float) -> Iterator[Step]:
        """A step meets the tolerance only once a whole round has gained nothing."""
        negligible = negligible_gain(len(self.models.w), self.samples.n)
        sampling_error = sampling_error_of(self.samples)
        minimizer = lbfgs(cast(Loss, self), self.models.w)
        point = self._at(self.models, _Scores.of(self.models, self.samples))
        are_frozen, at_last_refit = False, -np.inf
        for number in itertools.count(1):
            before = point.likelihood
            trial, rise = minimizer.advance(point, self.slope(point))
            point = trial if rise <= 0 else point
            turns = self._turns(point)
            if not are_frozen and (number % STEPS_PER_REFIT == 0 or turns.max() <= tol):
                point = max(point, self._refitted(point), key=lambda each: each.likelihood)
                are_frozen = point.likelihood - at_last_refit < negligible
                at_last_refit = point.likelihood
                turns = np.maximum(self._turns(point), 0 if are_frozen else 2 * tol)
            self.models = point.models
            self.likelihoods.append(point.likelihood)
            yield Step(point.models.w, turns, gain=(point.likelihood - before) / sampling_error)

    def slope(self, point: _Point) -> Slope:
        return Slope(-point.likelihood, point.gradient, LOSS_NOISE)

    def precondition(self, point: _Point, gradient: Array) -> Array:
        return OF_NEWTON * self._newton_step(point, gradient)

    def _newton_step(self, point: _Point, gradient: Array) -> Array:
        parts = zip(point.scores.curvatures, np.split(gradient, len(point.shares)), point.shares)
        return np.vstack([solve_pairs(h, part) / (share + NEVER_ZERO) for h, part, share in parts])

    def move(self, point: _Point, step: Array) -> _Point:
        models = point.models
        steps = step.reshape(models.matrices.shape)
        w = models.w + (steps @ models.matrices).reshape(models.w.shape)
        centres = models.centres + np.matvec(steps, models.centres.reshape(len(steps), -1)).ravel()
        return self._at(models._replace(w=w, centres=centres), point.scores)

    def has_rows(self, shares: Array) -> Array:
        return self.samples.n * shares >= ROWS_PER_COMPONENT * self.samples.width

    def _turns(self, point: _Point) -> Array:
        angles = self._newton_step(point, point.gradient)
        return np.vecdot(angles, angles) / 2

    def _at(self, models: Models, scores: _Scores) -> _Point:
        """One pass. The densities set the sources' scales, so the gradient leaves those alone."""
        n, k = self.samples.n, self.samples.width
        total, counts, sums = self.samples.reduce(_request(models, scores))
        filters = np.dstack([models.matrices, -models.centres.reshape(-1, k)])
        gy = sums.reshape(filters.shape) @ filters.mT / n
        gradient = gy * (1 - np.eye(k)) * self.has_rows(counts / n)[:, None, None]
        return _Point(models, scores, total.item() / n, counts / n, gradient.reshape(-1, k))

    def _refitted(self, point: _Point) -> _Point:
        """EM's step for the weights and the densities, which are then centred on their grid. Two passes."""
        shares, is_free = self._histograms(point.models, point.scores)
        earlier, weights = point.models.mixtures, np.maximum(point.shares, 0)
        mixtures = earlier.refitted(shares, self.samples.runtime).only_where(is_free, earlier)
        models = point.models._replace(mixtures=mixtures, weights=weights / weights.sum())
        means = shares @ _MIDDLES
        sizes = np.vecdot(shares, np.abs(_MIDDLES - means[:, None])) / GAUSSIAN_SIZE
        models = models.standardised(means, sizes)
        return self._at(models, _Scores.of(models, self.samples))

    def with_unit_variances(self) -> Models:
        shares, _ = self._histograms(self.models, _Scores.of(self.models, self.samples))
        means = shares @ _MIDDLES
        return self.models.standardised(means, np.sqrt(np.vecdot(shares, (_MIDDLES - means[:, None]) ** 2)))

    def _histograms(self, models: Models, scores: _Scores) -> tuple[Array, Array]:
        """As shares; and which components have rows. The others get a Gaussian's, so they stay put."""
        _, counts, cells = self.samples.reduce(replace(_request(models, scores), wants_histograms=True))
        is_free = self.has_rows(counts / self.samples.n).repeat(self.samples.width)
        cells = np.where(is_free[:, None], np.maximum(cells, 0), GAUSSIAN_SHARES)
        return cells / cells.sum(axis=1, keepdims=True), is_free


def _request(models: Models, scores: _Scores) -> Posterior:
    log_peaks = np.log(models.weights + NEVER_ZERO) + np.linalg.slogdet(models.matrices)[1] - scores.log_norms
    return Posterior(models.w, models.centres, scores.table, log_peaks)
