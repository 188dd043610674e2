"""Measure the serial share of real fits on one thread, and estimate from it what more cores would gain."""

import math
import time

from fastica_jit import fastica
from fastica_jit._kernels import jit
from fastica_jit._runtime import threads
from fastica_jit.compare._table import duration, ratio

from . import report
from .real_data import TUNED_ON
from .report import table

CORES = 2, 4, 16, 64
FEWEST_VALUES = 900_000


class Stopwatch:
    """Times the compiled code that runs in tasks. All else counts as serial, since Python holds its lock."""

    def __init__(self):
        self.shared_out = []
        """The seconds and the number of tasks, for each piece of work that threads could share."""
        self._compiled = 0.0
        self._compile, self._fold = jit._compile, threads.fold
        jit._compile, threads.fold = self.compile, self.fold

    def compile(self, *signature):
        kernel = self._compile(*signature)

        def timed(*arguments):
            start = time.perf_counter()
            answer = kernel(*arguments)
            self._compiled += time.perf_counter() - start
            return answer

        return timed

    def fold(self, work, tasks, *arguments, **options):
        before = self._compiled
        answer = self._fold(work, tasks, *arguments, **options)
        self.shared_out.append((self._compiled - before, len(tasks)))
        return answer


def scaling():
    stopwatch = Stopwatch()
    rows = []
    for real in TUNED_ON:
        if (X := real.load()).size < FEWEST_VALUES:
            continue
        fastica(X, real.n_components)  # compiles
        stopwatch.shared_out.clear()
        start = time.perf_counter()
        fastica(X, real.n_components, workers=1)
        total = time.perf_counter() - start
        serial = total - sum(took for took, _ in stopwatch.shared_out)
        estimates = [
            serial
            + sum(took * math.ceil(n_tasks / cores) / n_tasks for took, n_tasks in stopwatch.shared_out)
            for cores in CORES
        ]
        gains = [ratio(total / estimate) for estimate in estimates]
        rows.append([real.label(X), duration(total), f"{serial / total:.0%}", *gains])
    return table(["Data", "one thread", "serial", *(f"{cores} cores, estimated" for cores in CORES)], rows)


if __name__ == "__main__":
    report.main([scaling], __doc__)
