"""Many fits in one call."""

import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends.labelled import column_dimension, column_names
from .._backends.opening import opened
from .._backends.own_contrast import taking_numpy_too
from .._backends.problems import naming_problem, problems_of
from .._contrasts import Fun
from .._core import checks
from .._core.recording import Recording
from .._core.types import Algorithm, Array, Components, Data, Searched, Seed, Sign
from .._prepare.spread import NoVariance
from .._result import ICAResult, listed
from .._result.batch import BatchResult, joined
from .._result.report import ALL_GAUSSIAN, warn
from .._result.stacked import blank_result, follow, make_tails_positive, whitening_at
from .._runtime.budget import Budget, Memory
from .._runtime.runtime import Runtime
from .._solvers.driver import Driver
from .._solvers.stages import GIVEN, NEARBY
from .batch_starts import BatchStarts
from .chunks import chunks_of, stack_of
from .compiled import SMALL_NUMBERS, Fitted, can_compile, fit_stack
from .plan import Plan, plan_fastica

MOST_NAMED = 50
USUAL_STEPS, MANY_STEPS = 100, 500
"""Each problem's history has room for as many steps as the slowest has made."""


def fastica_batch(
    X: Data,
    n_components: Components = None,
    *,
    n_pca: Searched = None,
    algorithm: Algorithm = "symmetric",
    fun: Fun = "auto",
    screen: bool = True,
    sign: Sign = "mixing",
    w_init: Any = None,
    tol: float | None = None,
    max_iter: int = 1000,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
) -> BatchResult:
    """`fastica` for each of many problems, such as sliding windows, bootstrap samples or restarts.

    Parameters
    ----------
    X : array of shape (n_problems, n_samples, n_features), or list of 2-D arrays
        Those in a list may differ in length, but have the same columns. A view is not copied whole.
    n_components, n_pca, algorithm, fun, screen, sign, tol, max_iter : optional
        As for `fastica`, and the same for all problems. One whose rank is too low gets fewer components.
    w_init : optional
        A start for all, as for `fastica`; or one for each, as a `BatchResult` or an array of shape
        (n_problems, k, k).
    rng : int, Generator or None
        With a number, every problem gets the start that `fastica` draws from it. Otherwise each
        gets its own, as restarts need.
    workers, memory, progress : optional
        As for `fastica`. The results count towards `memory`.

    Returns
    -------
    BatchResult

    Warns
    -----
    ConvergenceWarning
        Once, with the problems that have not converged, and those whose components all look Gaussian.

    Examples
    --------
    >>> import numpy as np
    >>> recording = np.random.default_rng(0).laplace(size=(20_000, 3)) @ np.tri(3)
    >>> windows = np.lib.stride_tricks.sliding_window_view(recording, 2000, axis=0)[::100].mT
    >>> fastica_batch(windows)
    BatchResult(181 problems, 3 components of 3 columns, all converged)
    """
    problems = problems_of(X)
    runtime = Runtime(workers, memory, progress)
    runtime.progress.rows_per_pass = len(problems)
    runtime.progress.first_pass = f"of {len(problems):,} problems"
    new_plan = functools.partial(
        plan_fastica,
        n_components=n_components,
        n_pca=n_pca,
        algorithm=algorithm,
        fun=taking_numpy_too(fun, problems[0]),
        whiten=True,
        screen=screen,
        sign=sign,
        tol=Driver(tol, max_iter).tol,
        textbook=False,
        may_fall_short=True,
    )
    starts = BatchStarts(w_init, rng, len(problems))
    with opened(problems[0], runtime.inner(), "X[0]") as first, closing(runtime.progress):
        first.names, first.dimension = column_names(X) or first.names, column_dimension(X)
        n_axes = n_components if n_pca is None else checks.searched(n_pca, first.n_columns)
        _reserve_results(len(problems), n_axes, first, runtime.budget)
        batch = _Batch(problems, first, starts, new_plan, functools.partial(Driver, tol, max_iter), runtime)
        result = batch.fit()
    _warn_if_unreliable(result)
    return result


@dataclass(frozen=True)
class _Batch:
    problems: Any
    first: Recording
    starts: BatchStarts
    new_plan: Callable[..., Plan]
    new_driver: Callable[..., Driver]
    runtime: Runtime

    def fit(self) -> BatchResult:
        """The interpreter takes one problem after the other, since threads would only jostle in it."""
        plan = self._plan(0, self.first)
        chunks = self._fit_compiled(plan)
        results: dict[int, ICAResult] = {}
        is_left, is_finite = np.ones((2, len(self.problems)), bool)
        for chunk, fitted in chunks:
            is_left[chunk], is_finite[chunk] = ~fitted.is_done, fitted.is_finite
            for at in np.flatnonzero(fitted.is_done & ~fitted.is_ordinary).tolist():
                results[chunk.item(at)] = fitted.result(at, plan.method, self.first)
        left = sorted(np.flatnonzero(is_left).tolist(), key=is_finite.item)  # NaN is refused first
        for index in left:
            with self._opened(index):
                pass  # and so is a misfit, before any long fit
        results |= {index: self._interpret(index) for index in left}
        parts = [(chunk, fitted.with_histories()) for chunk, fitted in chunks]
        return joined(len(self.problems), parts, results, plan.method, self.first)

    def _plan(self, index: int, recording: Recording) -> Plan:
        return self.new_plan(recording, w_init=self.starts.w_init_of(index), rng=self.starts.seed_of(index))

    def _fit_compiled(self, plan: Plan) -> list[tuple[Array, Fitted]]:
        """Each chunk of small problems, with its fits."""
        kind, p, driver = plan.start.kind, self.first.n_columns, self.new_driver()
        pca = plan.pca
        if not pca or not can_compile(plan.solver, driver):
            return []
        if (rows := self.starts.rows(plan.start, pca.n_components or p, p)) is None:
            return []

        def work(chunk: Array) -> list[tuple[Array, Fitted]]:
            stack = stack_of(self.problems, chunk, self.runtime)
            fitted = fit_stack(stack, rows[chunk], kind, plan.solver, pca.screen, driver)
            (done,) = fitted.is_done.nonzero()
            if kind == NEARBY:
                for at in done.tolist():
                    follow(self.starts.unmixing_of(chunk[at]), fitted.fits, at)
            elif kind == GIVEN and len(done):  # the others hardly hold a mixing matrix if this one does not
                start = self._plan(chunk[done[0]], self.first).start
                start.on(whitening_at(fitted.fits, done[0]), rows.shape[1])
            if plan.method.sign == "skew":
                make_tails_positive(fitted.fits, done, stack.rows, stack.lengths)
            self.runtime.progress.count(len(done))
            return [(chunk, fitted)]

        chunks = chunks_of(self.problems, p, self.runtime)
        return self.runtime.fold(work, chunks, operator.iadd, SMALL_NUMBERS) if chunks else []

    def _interpret(self, index: int) -> ICAResult:
        with self._opened(index) as recording:
            plan = self._plan(index, recording)
            try:
                result = plan.solve(plan.prepare(recording), self.new_driver(), None).result
            except NoVariance:
                result = blank_result(recording, plan.method)
        self.runtime.progress.count(1)
        return result

    @contextmanager
    def _opened(self, index: int) -> Iterator[Recording]:
        with naming_problem(index), opened(self.problems[index], self.runtime.inner()) as recording:
            _check_columns(recording, self.first)
            if not isinstance(self.problems, list | tuple):
                recording.names, recording.dimension = self.first.names, self.first.dimension
            yield recording


def _reserve_results(count: int, n_components: Components, first: Recording, budget: Budget) -> None:
    """Five matrices, some vectors and a history for each: once as they are made, and once joined."""
    p, wanted = first.width, checks.components(n_components, first.n_columns)
    k = wanted if isinstance(wanted, int) else min(first.n_columns, first.n_rows)
    n_values = 5 * k * p + 8 * p + (MANY_STEPS if budget.limit else USUAL_STEPS)
    budget.reserve(2 * 8 * n_values * count, f"Holding the results of {count:,} problems", "result")


def _check_columns(recording: Recording, first: Recording) -> None:
    if recording.n_columns != first.n_columns:
        raise ValueError(
            f"X has {recording.n_columns:,} columns, but problem 0 has {first.n_columns:,}. "
            "Problems must have the same channels, with samples as rows."
        )
    if recording.names and first.names and recording.names != first.names:
        raise ValueError("X names or orders its columns differently from problem 0.")


def _warn_if_unreliable(batch: BatchResult) -> None:
    (missed,) = (~batch.converged).nonzero()
    counts = batch.unmixing.any(axis=2).sum(axis=1)
    (noise,) = (batch.converged & (counts > 1) & (batch.gaussian.sum(axis=1) == counts)).nonzero()
    sentences = []
    if len(missed):
        sentences.append(
            f"ICA did not converge in {len(missed):,} of {len(batch):,} problems: "
            f"{listed(missed, MOST_NAMED)}. Raise max_iter."
        )
    if len(noise):
        sentences.append(f"In problems {listed(noise, MOST_NAMED)}: {ALL_GAUSSIAN}")
    if sentences:
        warn(" ".join(sentences))
