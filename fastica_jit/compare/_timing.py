"""The best of a few calls: here, or in a process of its own that can be stopped."""

import functools
import time
import warnings
from collections.abc import Callable

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

from ._programs import Fit, Job

BUDGET, MOST_CALLS = 2.0, 200
"""Calls are repeated for so many seconds."""
FEWEST_CALLS, LONG_CALL = 3, 3.0
"""Calls of under so many seconds are noisy, and get about three tries whatever the budget."""
WORTH_WARMING = 30.0
"""A new process's first fit can lose seconds to fetching its memory. It counts only if it takes so many."""
SETTLING = 0.2
"""Seconds for the BLAS threads of the program before to stop spinning."""
REHEARSAL_SHAPE = 500, 2

_job: Job
"""In a process of its own: what it is to fit."""


def seconds[Answer](
    call: Callable[[], Answer], budget: float = BUDGET, most: int = MOST_CALLS
) -> tuple[float, Answer]:
    """The best time of as many calls as fit the budget, and the last answer."""
    return _best_of(functools.partial(_timed, call), budget, most)


def seconds_apart(fit: Callable[[Job], Fit], job: Job, time_limit: float | None) -> tuple[float, Fit]:
    """The same in a new process. It raises TimeoutError as soon as one call takes longer than the limit."""
    process = ProcessPoolExecutor(max_workers=1)
    try:
        process.submit(_rehearse, fit, job).result()

        def timed_call() -> tuple[float, Fit]:
            return process.submit(_fit_the_job, fit).result(time_limit)

        first = timed_call()
        return first if first[0] > WORTH_WARMING else _best_of(timed_call, BUDGET, MOST_CALLS)
    finally:
        process.shutdown(kill_workers=True)


def _best_of[Answer](
    timed_call: Callable[[], tuple[float, Answer]], budget: float, most: int
) -> tuple[float, Answer]:
    time.sleep(SETTLING)
    times = []
    while True:
        took, answer = timed_call()
        times.append(took)
        best = min(times)
        enough = max(budget, FEWEST_CALLS * best) if best < LONG_CALL else budget
        if len(times) >= most or sum(times) >= enough:
            return best, answer


def _timed[Answer](call: Callable[[], Answer]) -> tuple[float, Answer]:
    start = time.perf_counter()
    answer = call()
    return time.perf_counter() - start, answer


def _rehearse(fit: Callable[[Job], Fit], job: Job) -> None:
    """Keep the job, and fit a toy, so that neither copying nor importing is timed."""
    global _job
    _job = job._replace(X=job.X.copy(order="K"))  # as unpickled, it may be read-only and lack huge pages
    warnings.simplefilter("ignore")
    fit(Job(np.random.default_rng(0).laplace(size=REHEARSAL_SHAPE), algorithm=job.algorithm))


def _fit_the_job(fit: Callable[[Job], Fit]) -> tuple[float, Fit]:
    return _timed(functools.partial(fit, _job))
