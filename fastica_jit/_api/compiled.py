"""Hand a stack of small problems to the compiled fit, and read what it has written."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._backends.compiled import traits_of
from .._compiler import jit
from .._contrasts import BUILT_IN
from .._core.fits import Fits
from .._core.recording import Recording
from .._core.types import Array
from .._prepare.fills import have_fills
from .._prepare.preparing import precision_for
from .._prepare.rounding import Storage, examined_rows, is_above_rounding, noise_of
from .._prepare.spread import arithmetic_eps
from .._prepare.units import may_differ
from .._result import ICAResult
from .._result.report import Method, ending
from .._result.stacked import result_at, whitening_at
from .._runtime.runtime import FEWEST_NUMBERS, Runtime
from .._solvers.driver import Course, Driver
from .._solvers.objective import LARGE
from .._solvers.stages import ALGORITHMS, Solver
from .compiled_fit import FILLS, NOT_FINITE, ROUNDING, UNFIT, UNITS, Options, entry_type, fit_each

SMALL_NUMBERS, MOST_WORK = FEWEST_NUMBERS, LARGE
"""A problem is small if n p <= SMALL_NUMBERS, so that its survey is one task, and n p^2 <= MOST_WORK, so that
no pass is rough and Ctrl-C is soon heard. Beyond, the interpreter takes little of the time."""
LEAST_ROWS_PER_COLUMN = 4
"""With fewer, the rank and the screen have cases of their own."""
MOST_PROBLEMS = 64
BYTES_NEEDED = 2**23
"""For the largest problem that is small, or for a stack of as many numbers."""

_loaded: set[str] = set()


def can_compile(solver: Solver, driver: Driver) -> bool:
    is_plain = type(solver.contrast) in BUILT_IN and solver.second_look != "adaptive" and not driver.callback
    return jit.ENABLED and is_plain and precision_for(driver.tol, solver.contrast) is np.float32


def is_loaded(solver: Solver) -> bool:
    return solver.algorithm in _loaded


def is_small(runtime: Runtime, n: int, p: int) -> bool:
    is_within = n * p <= SMALL_NUMBERS and n * p * p <= MOST_WORK
    return is_within and n >= LEAST_ROWS_PER_COLUMN * p and runtime.budget.fits(BYTES_NEEDED)


def stack_size(n: int, p: int) -> int:
    """So many problems outweigh Python, and still fit the cache."""
    return max(1, min(MOST_PROBLEMS, SMALL_NUMBERS // (n * p)))


class Problems(NamedTuple):
    rows: Array
    """(problems, rows, columns), in float64."""
    lengths: Array
    """The rows that each one has."""
    storage: Storage
    eps: float
    has_one_unit: bool

    @classmethod
    def like(cls, recording: Recording, rows: Array, lengths: Array) -> "Problems":
        """Of rows that are stored as the recording's are."""
        rows = np.require(rows, np.float64, ["ALIGNED"])
        return cls(
            rows, lengths, Storage.of(recording), arithmetic_eps(recording.dtype), recording.has_one_unit
        )


@dataclass(frozen=True)
class Fitted:
    entries: Array
    fits: Fits
    """Views of those. Its history is all the problems', one after the other."""
    is_done: Array

    @property
    def is_finite(self) -> Array:
        return self.entries["findings"] != NOT_FINITE

    @property
    def is_ordinary(self) -> Array:
        """Whether `Fits` can say all that there is to say."""
        entries = self.entries
        is_remarkable = entries["refinements"] + entries["gains_noise"] + entries["unsettled"].sum(axis=1)
        return (is_remarkable == 0) & (entries["n_steps"] == entries["n_iter"])

    def unsettled(self, index: int) -> Array:
        """In the solver's order."""
        return self.entries["unsettled"][index] > 0

    def course(self, index: int) -> Course:
        n_steps = self.entries["n_steps"]
        first = int(n_steps[:index].sum())
        return Course(
            int(self.fits.n_iter[index]), self.fits.history[first : first + int(n_steps[index])].copy(), False
        )

    def result(self, index: int, method: Method, like: Recording) -> ICAResult:
        entry, converged = self.entries[index], not self.unsettled(index).any()
        how = ending(method, self.course(index), converged, int(entry["refinements"]), entry["gains_noise"])
        return result_at(self.fits, index, whitening_at(self.fits, index, like.names, like.dimension), **how)

    def with_histories(self) -> Fits:
        """With a row of history for each ordinary fit."""
        n_steps, is_kept = self.entries["n_steps"].astype(int), self.is_ordinary
        is_step = np.arange(n_steps[is_kept].max(initial=0)) < (n_steps * is_kept)[:, None]
        history = np.zeros(is_step.shape)
        history[is_step] = self.fits.history[is_kept.repeat(n_steps)]
        return self.fits._replace(history=history)


def fit_stack(
    stack: Problems, starts: Array, start_kind: int, solver: Solver, screen: bool, driver: Driver
) -> Fitted:
    """The driver gives only its tolerance and its budget."""
    count, k, p = starts.shape[0], starts.shape[1], stack.rows.shape[2]
    entries = np.zeros(count, entry_type(k, p))
    history = fit_each(
        stack.rows,
        stack.lengths,
        np.require(starts, np.float64, ["C", "W"]),
        entries.view(np.float64).reshape(count, -1),
        ALGORITHMS[solver.algorithm],
        traits_of(solver.contrast),
        Options(start_kind, bool(solver.second_look), solver.unmixes_peaks, screen, stack.eps),
        driver.tol,
        driver.max_iter,
        driver.long_fit,
    )
    _loaded.add(solver.algorithm)
    fits = Fits._make([*(entries[name] for name in Fits._fields[:-1]), history])
    findings = entries["findings"].astype(int)
    return Fitted(entries, fits, _are_harmless(findings, stack, entries) if findings.any() else findings == 0)


def _are_harmless(findings: Array, stack: Problems, entries: Array) -> Array:
    """Whether the tests of `_prepare` find the full rank, one unit and no fill value."""
    is_sound = findings & (NOT_FINITE | UNFIT) == 0

    def having(finding: int) -> Iterator[tuple[Array, Array]]:
        """Those problems, in groups of one length, with their rows."""
        (chosen,) = (is_sound & (findings & finding > 0)).nonzero()
        for n in set(stack.lengths[chosen].tolist()):
            group = chosen[stack.lengths[chosen] == n]
            yield group, stack.rows[:, :n] if len(group) == len(findings) else stack.rows[group, :n]

    for group, _ in () if stack.has_one_unit else having(UNITS):
        is_sound[group] = ~may_differ(np.sort(entries["deviation"][group])[:, ::-1])
    for group, rows in having(ROUNDING):
        examined = rows[:, examined_rows(*rows.shape[1:])].transpose(1, 0, 2)
        noise = noise_of(
            examined.reshape(len(examined), -1), entries["deviation"][group].ravel(), stack.storage
        )
        is_sound[group] = is_above_rounding(entries["inflation"][group], noise.reshape(len(group), -1))
    for group, rows in having(FILLS):
        is_sound[group] = ~have_fills(rows)
    return is_sound
