"""Measure the serial share of real fits on one thread, and estimate from it what more cores would gain."""

import math
import threading
import time
from contextlib import nullcontext
from unittest import mock

import numba
import numpy as np

from fastica_jit import fastica
from fastica_jit._backends import opening
from fastica_jit._compiler import jit, sharing
from fastica_jit._runtime import threads
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds

from . import report
from .real_data import TUNED_ON
from .report import table

CORES = 4, 16, 64
FEWEST_VALUES = 900_000
IS_OVER, POOL_TASKS = range(2)
MOST_TASKS = 4096

_sleep = numba.types.ExternalFunction("usleep", numba.types.intc(numba.types.uintc))


@numba.njit(nogil=True)
def _sample(board, state, seen):
    """Count the moments at which the work is cut into each number of tasks."""
    while not state[IS_OVER]:
        seen[min(max(board[sharing.COUNT], state[POOL_TASKS], 1), MOST_TASKS)] += 1
        _sleep(20)


class Watch:
    """Only compiled code in tasks counts as shared. All else is serial, since Python holds its lock."""

    def __init__(self):
        self.state, self._n_tasks = np.zeros(2, np.int64), 0
        self._entry, self._fold = jit._entry, threads.fold
        jit._entry, threads.fold = self.entry, self.fold

    def entry(self, *arguments):
        compiled = self._entry(*arguments)

        def watched(*given):
            self.state[POOL_TASKS] = self._n_tasks
            answer = compiled(*given)
            self.state[POOL_TASKS] = 0
            return answer

        return lambda *given: watched(*given) if self._n_tasks else compiled(*given)

    def fold(self, work, tasks, *arguments, **options):
        self._n_tasks = len(tasks)
        answer = self._fold(work, tasks, *arguments, **options)
        self._n_tasks = 0
        return answer

    def shares(self, fit):
        """Of its time, by the number of tasks. It posts them on a board that no helper reads."""
        board, seen = np.zeros(sharing.SEATS + 2, np.int64), np.zeros(MOST_TASKS + 1)
        board[sharing.MEMBERS], self.state[IS_OVER] = 1, False
        sampler = threading.Thread(target=_sample, args=(board, self.state, seen))
        with mock.patch.object(opening, "crew_of", nullcontext), threads.leading(board.ctypes.data):
            sampler.start()
            started = time.perf_counter()
            while time.perf_counter() - started < 1:
                fit()
        self.state[IS_OVER] = True
        sampler.join()
        return seen / seen.sum()


def scaling():
    watch = Watch()
    _sample(np.zeros(sharing.SEATS, np.int64), np.ones(2, np.int64), np.zeros(1))  # compiles
    rows = []
    for real in TUNED_ON:
        if (X := real.load()).size < FEWEST_VALUES:
            continue

        def fit(workers=1, X=X, real=real):
            return fastica(X, real.n_components, workers=workers)

        fastica(X, real.n_components, max_iter=30, callback=lambda step: step.n_iter == 29)  # compiles
        alone, in_two = (seconds(lambda workers=workers: fit(workers), 1)[0] for workers in (1, 2))
        shares = watch.shares(fit)
        estimates = [
            sum(share * math.ceil(n_tasks / cores) / n_tasks for n_tasks, share in enumerate(shares) if share)
            for cores in CORES
        ]
        gains = [ratio(1 / estimate) for estimate in estimates]
        rows.append([real.label(X), duration(alone), ratio(alone / in_two), f"{shares[1]:.0%}", *gains])
    header = [
        "Data",
        "one thread",
        "two, measured",
        "serial",
        *(f"{cores} cores, estimated" for cores in CORES),
    ]
    return table(header, rows)


if __name__ == "__main__":
    report.main([scaling], __doc__)
