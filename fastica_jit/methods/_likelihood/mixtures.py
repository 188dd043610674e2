"""Mixtures of generalised Gaussians, and their fit to histograms.

A histogram holds all that the fit needs, so its cost does not grow with the data. That makes Gauss-Newton
steps affordable, and a few of them do the work of hundreds of EM's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, softmax

from ..._core.block import Block
from ..._core.grid import Table, cell_edges, cell_middles, cell_width, pieces_through
from ..._core.samples import Samples
from ..._core.types import Array
from ..._result.archive import Saveable, storable
from ..._runtime.runtime import Runtime

MIXTURE_CELLS = 512
NUMBERS_PER_PART = 6 * MIXTURE_CELLS
"""What fitting one part of one mixture works on."""
SHARPEST, FLATTEST = 1.25, 4.0
"""Shapes. At Laplace's 1 the score jumps, and steps crawl. Those above a Gaussian's 2 suit flat sources."""
LEAST_CELLS = 4
"""In a part's scale. A narrower one would fit the grid, and on a discrete source shrink for ever."""
WIDEST, MOST_LOGIT = 1e3, 12.0
"""The grid ends about there; and a weight of exp(-24) is as good as none."""
FIRST_DAMPING, LEAST_DAMPING = 0.1, 1e-6
AFTER_SUCCESS, AFTER_FAILURE = 1 / 3, 8.0
LEAST_CURVATURE = 1e-4
"""Is damped too, so that the parameters of a part without samples stay where they are."""
FIRST_ITERATIONS, LATER_ITERATIONS = 20, 4
EM_PERIOD = 4
GAUSSIAN_SIZE = (2 / np.pi) ** 0.5
TINY = 1e-12
"""Keeps logarithms finite."""
LEAST_EXPONENT = -60.0
"""Subnormal numbers are slow."""

_EDGES = cell_edges(MIXTURE_CELLS)
_MIDDLES = cell_middles(MIXTURE_CELLS)
GAUSSIAN_SHARES = softmax(np.log(cell_width(_MIDDLES, MIXTURE_CELLS)) - _MIDDLES**2 / 2)


@dataclass(frozen=True, eq=False)
class Densities(Saveable):
    """The density of each of k sources, as a weighted sum of m generalised Gaussians.

    Each of those is proportional to ``exp(-abs((y - location) / scale) ** shape)``.

    Attributes
    ----------
    weights : ndarray of shape (k, m)
        Each row adds up to 1.
    locations, scales : ndarray of shape (k, m)
    shapes : ndarray of shape (k, m)
        1 is Laplace's density and 2 a Gaussian. Fitted ones lie between 1.25 and a flat-topped 4.
    """

    weights: Array
    locations: Array
    scales: Array
    shapes: Array

    def log_pdf(self, S: Any) -> Array:
        """The natural logarithm of each source's density.

        Parameters
        ----------
        S : array of shape (n, k), or (n, 1) for the same values under every density

        Returns
        -------
        ndarray of shape (n, k)

        Examples
        --------
        >>> import numpy as np
        >>> one = np.ones((1, 1))
        >>> laplace = Densities(weights=one, locations=0 * one, scales=one, shapes=one)
        >>> np.exp(laplace.log_pdf([[0.0]])).round(6)
        array([[0.5]])
        """
        S, k = np.asarray(S, np.float64), len(self.weights)
        if S.ndim != 2 or S.shape[1] not in (1, k):
            raise ValueError(f"S must have a column for each of the {k} sources, or one; not {S.shape}.")
        return _terms(self, Block(S, np.empty(0))).log_density.T


class _Terms(NamedTuple):
    """Of shape (sources, parts, values), but for the first, which has no parts."""

    log_density: Any
    responsibility: Any
    offset: Any
    log_distance: Any
    """That of |offset| / scale."""
    power: Any
    """That distance to the power of the shape."""


def _terms(densities: Densities, sources: Block) -> _Terms:
    xp = sources.xp
    log_scales = np.log(densities.scales)
    log_peaks = np.log(densities.weights / 2) - log_scales - gammaln(1 + 1 / densities.shapes)
    location, log_scale, shape, log_peak = (
        sources.put(each[..., None])
        for each in (densities.locations, log_scales, densities.shapes, log_peaks)
    )
    offset = sources.rows.T[:, None, :] - location
    log_distance = xp.log(xp.abs(offset) + TINY) - log_scale
    power = xp.exp(shape * log_distance)
    log_part = log_peak - power
    largest = xp.max(log_part, axis=1, keepdims=True)
    part = xp.exp(xp.maximum(log_part - largest, sources.put(np.array(LEAST_EXPONENT))))
    total = xp.sum(part, axis=1, keepdims=True)
    return _Terms((largest + xp.log(total))[:, 0, :], part / total, offset, log_distance, power)


def task_height(densities: Densities) -> int:
    """For a pass that evaluates them. Each part has about twice the temporaries that a task allows for."""
    return 2 * densities.weights.size


def joint_log_density(densities: Densities, sources: Block) -> Any:
    """Of each row."""
    return sources.xp.sum(_terms(densities, sources).log_density, axis=0)


@storable
class Mixtures(NamedTuple):
    """`Densities` in the coordinates in which they are fitted, with the state of each one's fit."""

    parameters: Array
    """(sources, 4, parts): logits of the weights, locations, logarithms of the scales, and shapes."""
    damping: Array
    likelihood: Array
    gain: Array
    """The mean log density at the last refit, and by how much that has raised it."""

    @classmethod
    def first(cls, shares: Array, n_parts: int, runtime: Runtime) -> "Mixtures":
        """The better of two fits: from parts side by side, and from parts of different widths."""
        spread = np.linspace(-1, 1, n_parts)
        level = np.zeros(n_parts)
        side_by_side = [level, spread, level - 0.3, level + 2]
        nested = [-spread, 0.1 * spread, 0.7 * spread, level + 1.5]
        damping = np.full(len(shares), FIRST_DAMPING)
        one, other = (
            _climb_in_batches(runtime, np.tile(start, (len(shares), 1, 1)), damping, shares, FIRST_ITERATIONS)
            for start in (side_by_side, nested)
        )
        return one.only_where(one.likelihood > other.likelihood, other)

    def refitted(self, shares: Array, runtime: Runtime) -> "Mixtures":
        damping = np.minimum(self.damping, FIRST_DAMPING)  # at an optimum all steps fail, but it has moved
        return _climb_in_batches(runtime, self.parameters, damping, shares, LATER_ITERATIONS)

    def only_where(self, chosen: Array, others: "Mixtures") -> "Mixtures":
        return Mixtures(*_where(chosen, self, others))

    def repeated(self, n_sources: int) -> "Mixtures":
        return Mixtures(*(np.resize(field, (n_sources, *field.shape[1:])) for field in self))

    def standardised(self, means: Array, sizes: Array) -> "Mixtures":
        """Those of (y - means) / sizes."""
        parameters = self.parameters.copy()
        parameters[:, 1] = (parameters[:, 1] - means[:, None]) / sizes[:, None]
        parameters[:, 2] -= np.log(sizes)[:, None]
        return self._replace(parameters=parameters)

    def table(self, runtime: Runtime) -> Table:
        """Their scores -p'/p, for the kernels."""
        batches = runtime.batches(self.parameters, NUMBERS_PER_PART * self.parameters.shape[2])
        scores = [_pulls(*_on_grid(each, _EDGES)).sum(axis=1) for each in batches]
        return Table(pieces_through(np.concatenate(scores)))


def densities_of(parameters: Array, factors: Array | float = 1.0) -> Densities:
    """Those of the sources, each times its factor."""
    logits, locations, log_scales, shapes = parameters.transpose(1, 0, 2)
    factors = np.reshape(factors, (-1, 1))
    return Densities(softmax(logits, axis=1), locations * factors, np.exp(log_scales) * abs(factors), shapes)


def scaled_to_grid(samples: Samples, w: Array) -> Array:
    """Unit components w, at a Gaussian's mean size. By variance, a heavy tail's bulk would fill few cells."""
    sizes = histograms(samples, w) @ np.abs(_MIDDLES)
    return w * (GAUSSIAN_SIZE / sizes[:, None])


def histograms(samples: Samples, w: Array) -> Array:
    """As shares of the rows. One pass."""
    return samples.histogram(w, MIXTURE_CELLS) / samples.n


def _where(chosen: Array, these: Sequence[Array], others: Sequence[Array]) -> list[Array]:
    """Source by source."""
    return [np.where(chosen, this.T, other.T).T for this, other in zip(these, others)]


def _climb_in_batches(
    runtime: Runtime, parameters: Array, damping: Array, shares: Array, n_iterations: int
) -> Mixtures:
    batches = runtime.batches(np.arange(len(shares)), NUMBERS_PER_PART * parameters.shape[2])
    fits = [_climb(parameters[some], damping[some], shares[some], n_iterations) for some in batches]
    return Mixtures(*map(np.concatenate, zip(*fits)))


class _Expansion(NamedTuple):
    """The mean log density of each histogram, about some parameters."""

    parameters: Array
    likelihood: Array
    gradient: Array
    information: Array


def _climb(parameters: Array, damping: Array, shares: Array, n_iterations: int) -> Mixtures:
    """Levenberg-Marquardt steps. The sum of the squared scores stands in for the Hessian (Fisher)."""
    is_occupied = shares.any(axis=0)
    shares, y = shares[:, is_occupied], _MIDDLES[is_occupied]
    first = here = _expand(parameters, shares, y)
    for number in range(n_iterations):
        is_em = number % EM_PERIOD == 0
        moved = here.parameters + (_em_step(here) if is_em else _step(here, damping))
        trial = _expand(np.clip(moved, *_bounds(moved)), shares, y)
        is_better = trial.likelihood > here.likelihood
        here = _Expansion(*_where(is_better, trial, here))
        if not is_em:
            damping = np.maximum(damping * np.where(is_better, AFTER_SUCCESS, AFTER_FAILURE), LEAST_DAMPING)
    return Mixtures(here.parameters, damping, here.likelihood, here.likelihood - first.likelihood)


def _em_step(here: _Expansion) -> Array:
    """For the weights and scales. It reaches a far tail at once, whose huge scores hold other steps back."""
    logits, _, _, shapes = here.parameters.transpose(1, 0, 2)
    by_logit, _, by_log_scale, _ = here.gradient.transpose(1, 0, 2)
    weights = softmax(logits, axis=1)
    shares = np.maximum(weights + by_logit, TINY)
    step = np.zeros(here.parameters.shape)
    step[:, 0] = np.log(shares / weights)
    step[:, 2] = np.log(np.maximum(1 + by_log_scale / shares, TINY)) / shapes
    return step


def _step(here: _Expansion, damping: Array) -> Array:
    """No parameter moves by more than its unit, and one that presses against its bound stays there."""
    parameters = here.parameters
    low, high = _bounds(parameters)
    units = np.ones(parameters.shape)
    units[:, 1] = np.exp(parameters[:, 2])
    units[np.where(here.gradient < 0, parameters <= low, parameters >= high)] = 0
    column = units.reshape(len(units), -1, 1)
    matrix = here.information * column * column.mT
    diagonal = np.einsum("kii->ki", matrix)
    diagonal += damping[:, None] * (diagonal + LEAST_CURVATURE)
    step = np.linalg.solve(matrix, here.gradient.reshape(column.shape) * column)
    step /= np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
    return units * step.reshape(units.shape)


def _bounds(parameters: Array) -> tuple[Array, Array]:
    low, high = np.empty((2, *parameters.shape))
    low[:] = np.c_[[-MOST_LOGIT, -WIDEST, 0, SHARPEST]]
    high[:] = np.c_[[MOST_LOGIT, WIDEST, np.log(WIDEST), FLATTEST]]
    low[:, 2] = np.log(LEAST_CELLS * cell_width(parameters[:, 1], MIXTURE_CELLS))
    return low, high


def _expand(parameters: Array, shares: Array, y: Array) -> _Expansion:
    """For histograms on the points y."""
    terms, shapes = _on_grid(parameters, y)
    log_density, responsibility, _, log_distance, power = terms
    by_logit = responsibility - softmax(parameters[:, 0, :, None], axis=1)
    by_log_scale = responsibility * (shapes * power - 1)
    by_shape = responsibility * (digamma(1 + 1 / shapes) / shapes**2 - power * log_distance)
    scores = np.concatenate([by_logit, _pulls(terms, shapes), by_log_scale, by_shape], axis=1)
    weighted = scores * shares[:, None]
    gradient = weighted.sum(axis=2).reshape(parameters.shape)
    return _Expansion(parameters, np.vecdot(shares, log_density), gradient, weighted @ scores.mT)


def _on_grid(parameters: Array, y: Array) -> tuple[_Terms, Array]:
    """The terms at the same y for all sources, and the shapes to go with them."""
    densities = densities_of(parameters)
    return _terms(densities, Block(y[:, None], np.empty(0))), densities.shapes[..., None]


def _pulls(terms: _Terms, shapes: Array) -> Array:
    """The derivative of the log density by each part's location. Their sum is -p'/p."""
    slope = shapes * terms.power / np.copysign(np.abs(terms.offset) + TINY, terms.offset)
    return terms.responsibility * slope * (terms.offset != 0)
