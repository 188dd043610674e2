"""Rows so wild that they take a component for themselves, and so cost a true source its own.

Heavy-tailed sources have such rows too, and need them. The difference shows in a fit without
them: a source's extreme lies along that source, and a glitch lies along none. Sparse sources leave
nothing to fit when all wild rows are out, so a second look sets aside only those that stand alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._contrasts import LogCosh, gaussian_spread
from .._linalg import real_form, unit_rows
from .._passes import Beyond, Projected, Recording, Samples, Score
from .._types import Array
from .state import Solution
from .whitening import Axes

ROUNDS = 16
"""Removing the largest glitches may reveal smaller ones."""
SILENT = 0.95
"""The mean of 1 - tanh^2 is about the share of the time that a component is near 0."""
SUSPECT_SHARE = 0.01
"""Of one direction's variance. So up to a hundred equal glitches are found."""
LONE_SHARE = 0.2
"""The same, for the second look."""
CROWD = 5
"""Parallel rows. Fewer stand alone."""
PARALLEL = 0.99
MANY_SIZES = 3
"""Each twice the last. Dropouts and clipped values have one size, and a source has many."""


class Look(NamedTuple):
    wild: Array
    """Rows that would dominate a direction of the data without the suspects."""
    suspects: Array
    """What a trial fit leaves out: the wild rows, lesser ones, and those already `known` as glitches."""
    known: Array
    is_second: bool


@dataclass(frozen=True)
class Screen:
    recording: Recording
    whiten: Callable[[Recording], Axes]
    n: int
    """The number of usable rows."""
    bounded: bool
    """As for a contrast."""

    def has_suspects(self, samples: Samples) -> bool:
        return samples.reach > self._suspect_reach(samples.width)

    def begin(self, axes: Axes) -> Look | None:
        none = np.empty(0, np.int64)
        return self.look(axes, none) or self.look(axes, none, spared=none)

    def look(self, axes: Axes, known: Array, spared: Array | None = None) -> Look | None:
        """The wild rows, if any, under the `axes` that leave out the `known` glitches.

        Given rows to be `spared`, this is the second look.
        """
        look, suspects, full_rank, is_second = None, known, axes.rank, spared is not None
        for _ in range(ROUNDS):
            request = Projected(axes.projection(np.float32), Beyond(self._suspect_reach(axes.rank)))
            found = np.array(self.recording.without(suspects).reduce(request).index, np.int64)
            if len(found) and spared is not None:
                found = np.setdiff1d(self._lone_rows(found, axes), spared)
            if not len(found):
                break
            suspects = np.union1d(suspects, found)
            try:
                axes = self.whiten(self.recording.without(suspects))
            except ValueError:  # nothing else varies: these rows are the signal
                return None
            if (lost := full_rank - axes.rank) > 0:
                # Rows with a dimension each do no harm, and many rows per dimension are a sparse source.
                are_few = lost < len(suspects) < 4 * lost and not is_second
                return Look(suspects, suspects, known, is_second) if are_few else look
            z = self._white(new := np.setdiff1d(suspects, known), axes)
            wild, earlier = new[np.vecdot(z, z).real > self._harmful_reach(axes.rank)], look
            if len(wild) <= (len(earlier.wild) if earlier else 0):
                return earlier and earlier._replace(suspects=suspects)
            look = Look(wild, suspects, known, is_second)
        return look

    def judge(self, look: Look, axes: Axes, trial: Solution) -> tuple[Array, Array]:
        """By a fit without the suspects: all glitches so far, and the rows clearly along a source."""
        left_out, k = look.suspects, len(trial.w)
        energy = np.abs(self._white(left_out, axes) @ trial.w.T) ** 2
        owners, total = energy.argmax(axis=1), energy.sum(axis=1)
        n, dg, variance = _precision(self.recording.without(left_out), axes, trial.w)
        slack = min(0.05, max(0.005, 20 * k / n))  # the share that a good fit's own error leaks
        allowed = slack * total + _ordinary_reach(k)

        # Rows of many sizes that point one way may have been all that showed a sparse source. Then the fit
        # without them is poor, and they are held to it only as far as it can be trusted.
        octaves = np.log2(total + 1) // 2
        is_varied = np.array([len(set(octaves[owners == each])) >= MANY_SIZES for each in range(k)])
        doubt = np.where(is_varied[:, None] | look.is_second, np.maximum(variance, 1), 1)
        # Any direction among Gaussian or emptied components may be a source that only wild rows reveal.
        vacant = trial.gaussian | ((dg > SILENT) & (not look.is_second))
        doubt[np.eye(k, dtype=bool) | (vacant & vacant[:, None])] = np.inf
        astray = left_out[(energy / doubt[owners]).sum(axis=1) > allowed]

        # A component that has lost most of its variance seems to hold most of any row, so restore that first.
        fits = (total - energy.max(axis=1) <= allowed) & ~vacant[owners]
        kept = energy * fits[:, None]
        shares = energy / (n + np.maximum(kept.sum(axis=0) - kept, 0))
        explained = left_out[fits & (shares.max(axis=1) > 0.99 * shares.sum(axis=1))]
        return np.union1d(look.known, np.intersect1d(look.wild, astray)), explained

    def _lone_rows(self, index: Array, axes: Axes) -> Array:
        z = self._white(index, axes)
        directions, large = unit_rows(z), np.flatnonzero(np.vecdot(z, z).real > LONE_SHARE * self.n)
        peers = [np.count_nonzero(np.abs(np.vecdot(directions, directions[row])) > PARALLEL) for row in large]
        return index[large[np.less(peers, CROWD)]]

    def _white(self, index: Array, axes: Axes) -> Array:
        rows = np.ascontiguousarray(self.recording.take(index), np.float64).view(axes.mean.dtype)
        return (rows - axes.mean) @ axes.matrix.T

    def _harmful_reach(self, width: int) -> float:
        """A row harms through the covariance, or much sooner through a polynomial contrast."""
        return max(self.n / 4 if self.bounded else 2 * self.n**0.5, 2 * _ordinary_reach(width))

    def _suspect_reach(self, width: int) -> float:
        return max(min(SUSPECT_SHARE * self.n, self._harmful_reach(width) / 2), _ordinary_reach(width))


def _ordinary_reach(width: int) -> float:
    return 6 * width + 70


def _precision(recording: Recording, axes: Axes, w: Array) -> tuple[int, Array, Array]:
    """The number of rows n, each component's E[g'], and n times the variance of each pair's angle."""
    parts = real_form(w) * (2**0.5 if recording.is_complex else 1)
    sums = recording.reduce(Projected(axes.projection(np.float32), Score(parts, LogCosh())))
    dg, yg = np.reshape([sums.dg, np.vecdot(sums.gz, parts)], (2, len(w), -1)).mean(axis=2) / sums.n
    luck = 3 * gaussian_spread(LogCosh()) / sums.n**0.5  # the fit has sought out the largest bends
    noise, bend = 1 - dg - yg**2, np.maximum(np.abs(dg - yg) - luck, 1e-12)
    return sums.n, dg, (noise + noise[:, None] + bend**2) / (bend + bend[:, None]) ** 2
