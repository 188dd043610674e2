"""The first side of the screen's test: a quick fit without the candidates, and whether they spoil it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.linalg import NEVER_ZERO, autocorrelation, one_in_each, polar, squared_lengths, unit_rows
from .._core.types import Array
from .._solvers.densities import CHANCE_ERRORS
from .._solvers.solution import Solution, found_by_chance
from .._solvers.stages import rough_default, rough_few
from .prepared import Prepared

MOST_SOURCES, FEW_SOURCES = 64, 32
"""With more axes, only the few sources nearest to the candidates are sought, since those suffer most."""
SAMPLE_ROWS, SAMPLE_NUMBERS, FEWEST_SAMPLED = 4096, 2**18, 64
"""Bounds on the rows that stand for the candidates, and on those that stand for the rest."""
COLOURED = 0.3
"""The correlation between neighbouring rows from which a component is a source to `sobi`, Gaussian or not."""
FEATURELESS = 0.1
"""Significance / sqrt(n) of a source that short data may fail to prove. A Laplace source has 0.6."""
MOSTLY = 0.8
"""A vector lies in a subspace if that holds this share of its squared length."""
FLOOR_GAP, FLOOR_LEVEL = 100.0, 2.0
"""Axes are a floor below a step of FLOOR_GAP in variance, or within FLOOR_LEVEL of what PCA has cut."""
MOST_LOSS = 0.05
"""The share of one source's variance that may be lost, summed over all sources."""
MOST_DEPENDENCE = 0.05
"""By how much the correlation between the energies of two sources may rise."""
WILDEST = 1e50
"""In standard deviations. Longer candidates are shortened, so that their powers stay finite."""
ALLOWANCE = 3.0
"""Times the loss that is to be expected by chance."""


@dataclass(frozen=True)
class Trial:
    rest: Prepared
    fit: Solution
    candidates: Array
    """Their row numbers."""
    sample: Array
    """Some of them, centred on the mean of the rest."""

    @classmethod
    def on(cls, rest: Prepared, candidates: Array) -> Self:
        sample = _rows_at(candidates[_sampled(len(candidates), rest)], rest)
        generator, k = np.random.default_rng(0), len(rest.axes.matrix)
        if k <= MOST_SOURCES:
            start = rest.axes.random_start(generator)
            return cls(rest, rough_default(rest.samples, start), candidates, sample)
        white = unit_rows(sample @ rest.axes.matrix.T + NEVER_ZERO)
        near = np.resize(white, (FEW_SOURCES, k)).conj() + generator.standard_normal((FEW_SOURCES, k)) / k
        return cls(rest, rough_few(rest.samples, polar(near)), candidates, sample)

    @property
    def is_partial(self) -> bool:
        return len(self.fit.w) < len(self.rest.axes.matrix)

    @property
    def is_source(self) -> Array:
        """Where nothing is non-Gaussian, spectra may still tell sources apart."""
        fit, opening = self.fit, self.rest.opening
        gaussian = fit.significance < found_by_chance(fit.w.shape[1]) if self.is_partial else fit.gaussian
        least = max(COLOURED, CHANCE_ERRORS / (opening.shape[1] + 1) ** 0.5)
        is_coloured = gaussian.all() and autocorrelation(fit.w @ opening).max() > least
        return ~gaussian | is_coloured

    @property
    def is_floor(self) -> Array:
        """Which components lie on a floor of noise, where a source may be silent."""
        axes = self.rest.axes
        shares = axes.shares(axes.inverse)
        rising = np.sort(shares)
        below_gap = rising[:-1][FLOOR_GAP * rising[:-1] < rising[1:]].max(initial=0)
        mean_cut = (1 - shares.sum()) / max(axes.rank - len(shares), 1)
        is_faint = shares <= max(below_gap, FLOOR_LEVEL * mean_cut)
        return squared_lengths(self.fit.w[:, is_faint]) > MOSTLY

    @property
    def errors(self) -> Array:
        """About what share of each source's variance has leaked into another component."""
        return 1 / np.maximum(self.fit.significance**2, FEATURELESS * self.rest.n)

    def loses_a_source(self, whole: Prepared) -> bool:
        """Whether a fit of the `whole`, which is the rest with the candidates, would."""
        rest = self.rest
        share = len(self.candidates) / whole.n
        is_at_stake = self.is_source
        if not self.is_partial:
            is_at_stake |= (self.fit.significance > FEATURELESS * rest.n**0.5) & ~self.is_floor
        if not is_at_stake.any():
            return False
        w = self.fit.w[is_at_stake]

        # Whitening leaves each source one filter: that along its pattern, which has to cancel the candidates.
        to_whole = whole.axes.matrix @ rest.axes.inverse
        filters = w @ to_whole.conj().T
        on_rest = filters @ to_whole
        kept = np.abs(np.vecdot(w, on_rest)) ** 2 / (squared_lengths(on_rest) + NEVER_ZERO)
        chance = self.errors[is_at_stake] + share * w.shape[1] / rest.n
        loss = np.sum(1 - kept - ALLOWANCE * chance) * w.shape[1] / len(self.fit.w)
        if loss > MOST_LOSS:
            return True

        # Rows that leave the whitening alone can still make the sources loud or quiet together.
        unmixing = filters @ whole.axes.matrix
        ordinary = np.concatenate(list(rest.centred(_sampled(rest.recording.n_rows, rest))))
        before = _energy_correlations([ordinary @ unmixing.T], [1.0])
        after = _energy_correlations([ordinary @ unmixing.T, self.sample @ unmixing.T], [1 - share, share])
        return bool((after - np.maximum(before, 0)).max() > MOST_DEPENDENCE)


def stretches(rest: Prepared, whole: Prepared) -> Array:
    """The principal standard deviations of the `rest`, under the whitening of the `whole`."""
    return np.linalg.svd(whole.axes.matrix @ rest.axes.inverse, compute_uv=False)


def _sampled(count: int, data: Prepared) -> Array:
    """Some positions below `count`."""
    numbers = min(SAMPLE_NUMBERS, data.recording.runtime.task_numbers)
    n_rows = np.clip(numbers // data.recording.width, FEWEST_SAMPLED, SAMPLE_ROWS)
    return one_in_each(-(-count // n_rows), count)


def _rows_at(index: Array, rest: Prepared) -> Array:
    with_all_rows = replace(rest, recording=rest.recording.without(index[:0]))
    rows = np.concatenate(list(with_all_rows.centred(index)))
    with np.errstate(over="ignore", divide="ignore"):
        return rows * (WILDEST * rest.axes.scale / np.abs(rows)).min(axis=1, keepdims=True, initial=1)


def _energy_correlations(parts: list[Array], shares: list[float]) -> Array:
    """Between the |y_i|^2, in a mixture of the `parts` (rows, components) with these `shares`."""
    weights = np.concatenate([np.full(len(part), share / len(part)) for part, share in zip(parts, shares)])
    y = np.concatenate(parts)
    sizes = np.abs(y - weights @ y)
    energy = (sizes / (sizes.max(axis=0) + NEVER_ZERO)) ** 2
    deviations = (energy - weights @ energy) * np.sqrt(weights)[:, None]
    deviations /= np.linalg.norm(deviations, axis=0) + NEVER_ZERO
    return deviations.T @ deviations
