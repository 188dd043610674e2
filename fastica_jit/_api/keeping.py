"""A fit that loses no work: Ctrl-C brings the estimate along, and a checkpoint outlives a kill."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .._core.recording import Recording
from .._prepare.prepared import Prepared
from .._result import ICAResult, archive
from .._result.report import INTERRUPT, Finished
from .._solvers.driver import Driver
from .._solvers.position import Position
from .checkpoint import Checkpoint

archive.storable(Position)


class Resumable(Protocol):
    """A fit. Its state is a record that the archive can store."""

    @property
    def prepare(self) -> Callable[[Recording], Prepared]: ...

    def solve(self, prepared: Prepared, driver: Driver, state: Any) -> Finished:
        """From that state, or from the start for None."""

    def state(self, driver: Driver) -> Any:
        """Where it stands now, or None if there is no estimate yet."""

    def estimate(self, prepared: Prepared, driver: Driver, state: Any) -> ICAResult:
        """Without a pass."""


def run_safely(
    fit: Resumable, recording: Recording, driver: Driver, checkpoint: Checkpoint | None
) -> Finished:
    keeper = _Keeper(fit, driver, checkpoint)
    try:
        return keeper.run(recording)
    except (KeyboardInterrupt, SystemExit) as interrupt:
        vars(interrupt)["result"] = keeper.keep_estimate()
        raise


@dataclass
class _Keeper:
    fit: Resumable
    driver: Driver
    checkpoint: Checkpoint | None
    prepared: Prepared | None = None
    earlier: ICAResult | None = None
    """The result of the call that this one goes on from."""

    def run(self, recording: Recording) -> Finished:
        driver, checkpoint, state = self.driver, self.checkpoint, None
        if checkpoint and checkpoint.saved:
            earlier, bookmark = checkpoint.saved
            self.prepared, self.earlier = checkpoint.prepare(recording, earlier, bookmark.data), earlier
            is_spent = earlier.stopped_by != INTERRUPT and earlier.n_iter >= driver.max_iter
            if bookmark.is_complete or is_spent:
                return Finished(earlier, bookmark.moving)
            driver.go_on_after(earlier.history, earlier.n_iter, bookmark.n_on_subsamples)
            state = bookmark.state
        else:
            self.prepared = self.fit.prepare(recording)
            if checkpoint:
                checkpoint.note_data(self.prepared)
        if checkpoint:
            driver.after_step = lambda: checkpoint.when_due(self.keep_estimate)
        try:
            reached = self.fit.solve(self.prepared, driver, state)
        finally:
            driver.after_step = None  # or a cycle of references would hold on to the samples
        return self._keep(reached, self.fit.state(driver) or state, is_complete=driver.may_go_on)

    def keep_estimate(self) -> ICAResult | None:
        if self.prepared is None or (state := self.fit.state(self.driver)) is None:
            return self.earlier
        try:
            result = self.fit.estimate(self.prepared, self.driver, state)
        except (FloatingPointError, np.linalg.LinAlgError):  # the iteration has overflowed
            return self.earlier
        return self._keep(Finished(result, np.arange(result.n_components)), state, is_complete=False).result

    def _keep(self, reached: Finished, state: Any, is_complete: bool) -> Finished:
        if self.earlier:
            n_passes = self.earlier.n_passes + reached.result.n_passes
            reached = reached._replace(result=replace(reached.result, n_passes=n_passes))
        if self.checkpoint:
            self.checkpoint.save(reached, state, self.driver.n_on_subsamples, is_complete)
        return reached
