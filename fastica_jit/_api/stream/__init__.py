"""FastICA on the latest rows of a recording that is still being made."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._backends.kinds import is_one_sample
from ..._backends.labelled import as_one_row
from ..._backends.mapping import Columns, check_columns
from ..._backends.opening import opened_real
from ..._contrasts import BUILT_IN, Fun
from ..._core import checks
from ..._core.contrast import Contrast
from ..._core.recording import Recording
from ..._core.types import Algorithm, Array, Data, Seed
from ..._prepare.spread import NoVariance
from ..._result import ICAResult
from ..._result.archive import Saveable
from ..._runtime.runtime import Runtime
from ..._solvers.objective import Objective
from ..._solvers.skew_objective import SkewAwareObjective
from ..plan import checked_contrast, method_for
from .recent import RecentRows
from .tracking import Track, Tracker

ROWS_PER_COMPONENT = 10
"""There is no fit on fewer."""
FITS_PER_WINDOW = 128
"""At most. Rows wait until they make that share of the window, which bounds the cost of each."""
BYTES_PER_VALUE = 96
"""Of the window, at the peak of a review: copies of the rows in float64, and the runs of a long block."""


@dataclass(init=False, eq=False, repr=False)
class Stream(Saveable):
    """ICA of a recording that arrives in blocks, and whose mixing may drift.

    Each update takes a few steps on the latest rows, from the result before. Components keep their numbers
    and signs. One that is lost, as when a channel dies, leaves zeros in its place until a new one takes it.

    Parameters
    ----------
    n_components : int, optional
        PCA reduces the window to so many. None keeps its rank.
    window : int
        The rows that count. A longer window is more precise, and follows changes more slowly.
    algorithm : {"symmetric", "deflation"}
    fun : {"auto", "logcosh", "exp", "cube", "skew"}, LogCosh or Exp
        "auto" is logcosh, and "skew" for each component of which that tells more.
    screen : bool
        Leave out glitches that would cost a source, and take a channel that is stuck for dead.
    rng, workers : optional
        As for `fastica`.

    Attributes
    ----------
    result : ICAResult or None
        None until there are ten usable rows for each component. Its `outliers` are the rows of the window
        that were left out, numbered from the start of the stream. Its `n_iter`, `history` and `converged`
        are those of the last fit alone.

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> stream = Stream(window=5000)
    >>> for block in np.random.default_rng(0).laplace(size=(100, 250, 3)):
    ...     sources = stream.update(block).transform(block)
    >>> fastica_jit.amari_distance(stream.result.unmixing, np.eye(3)) < 0.04
    True
    """

    n_components: int | None
    window: int
    algorithm: Algorithm
    fun: Contrast
    is_auto: bool
    screen: bool
    seed: int
    workers: int | None
    columns: tuple[Any, ...] | None
    dimension: str | None
    recent: RecentRows | None
    waiting: Array
    """Rows that no fit has seen."""
    track: Track | None

    def __init__(
        self,
        n_components: int | None = None,
        *,
        window: int,
        algorithm: Algorithm = "symmetric",
        fun: Fun = "auto",
        screen: bool = True,
        rng: Seed = 0,
        workers: int | None = None,
    ) -> None:
        self.n_components = None if n_components is None else checks.count("n_components", n_components)
        self.window, self.screen = checks.count("window", window), checks.flag("screen", screen)
        self.algorithm, self.fun = algorithm, checked_contrast(algorithm, fun)
        self.is_auto = fun == "auto"
        if type(self.fun) not in BUILT_IN or fun == "adaptive":
            raise ValueError("A stream's fun must be a built-in contrast, and cannot be 'adaptive'.")
        Runtime(workers)  # checks it
        self.seed, self.workers = int(checks.generator(rng).random() * 2**32), workers
        self.track = self.columns = self.dimension = self.recent = None
        self.waiting = np.empty((0, 0))

    @property
    def result(self) -> ICAResult | None:
        return self.track.result if self.track else None

    def update(self, block: Data) -> ICAResult | None:
        """Take the next rows. If that fails or is interrupted, the stream stays as it was.

        Parameters
        ----------
        block : real data of shape (n, p), or one sample of shape (p,)
            It is copied. Values that are masked, NaN or infinite count as missing.

        Returns
        -------
        ICAResult or None
            `result`. It changes once the new rows make 1/128 of the window.

        Examples
        --------
        >>> stream = Stream(window=1000)
        >>> print(stream.update([0.3, -1.2]))
        None
        """
        if getattr(block, "shape", (1,))[:1] == (0,) or (isinstance(block, list | tuple) and not block):
            return self.result
        later = self._restored(vars(self))
        rows = later._accept(as_one_row(block) if is_one_sample(block) else block)
        while FITS_PER_WINDOW * len(rows) >= self.window:
            later._advance(rows[: self.window])
            rows = rows[self.window :]
        later.waiting = rows.copy()
        self.__dict__ = vars(later)
        return self.result

    def __repr__(self) -> str:
        n_seen = len(self.waiting) + (self.recent.n_seen if self.recent else 0)
        return f"Stream({n_seen:,} rows so far, a window of {self.window:,}, {self.result})"

    @classmethod
    def _restored(cls, state: dict[str, Any]) -> Self:
        stream = cls.__new__(cls)
        vars(stream).update(state)
        return stream

    def _accept(self, block: Data) -> Array:
        """The rows that wait, and then its own."""
        if np.ma.isMA(block) and block.dtype.kind in "biuf":
            block = np.ma.filled(block.astype(np.result_type(block, np.float32)), np.nan)
        with opened_real(block, Runtime(workers=1), "block") as recording:
            if self.recent is None:
                self._begin(recording)
            check_columns(recording, Columns(self.waiting.shape[1], self.columns), "block")
            self.columns = self.columns or recording.names
            self.dimension = self.dimension or recording.dimension
            return np.concatenate([self.waiting, recording.take_all()])

    def _begin(self, first: Recording) -> None:
        p = first.n_columns
        k = checks.components(self.n_components, p) or p
        if self.window < ROWS_PER_COMPONENT * k:
            raise ValueError(
                f"window={self.window:,} is too short for {k:,} components, which need {ROWS_PER_COMPONENT} "
                "rows each. Lengthen it, or lower n_components. Rows must be samples."
            )
        first.runtime.budget.require(BYTES_PER_VALUE * self.window * p, f"A window of {self.window:,} rows")
        self.recent = RecentRows.empty(p)
        self.waiting = self.recent.rows

    def _advance(self, block: Array) -> None:
        """Where there is nothing to fit, the result stays."""
        assert self.recent
        self.recent = self.recent.extended(block, self.window, self.screen)
        usable = self.recent.usable(self.window)
        objective = functools.partial(SkewAwareObjective if self.is_auto else Objective, contrast=self.fun)
        method = method_for(self.algorithm, self.fun)
        tracker = Tracker(objective, self.algorithm, method, self._opened, usable, len(block), self.screen)
        n_sought = self.n_components or np.count_nonzero(~usable.is_dead)
        if np.count_nonzero(~usable.has_gaps) >= ROWS_PER_COMPONENT * n_sought:
            with suppress(NoVariance):
                following = tracker.go_on(self.track)
                self.track = following or tracker.review(self.track, self.n_components, self.seed)

    @contextmanager
    def _opened(self, rows: Array) -> Iterator[Recording]:
        with opened_real(rows, Runtime(self.workers)) as recording:
            recording.names, recording.dimension = self.columns, self.dimension
            yield recording
