"""Measure the tables of docs/streams.md, beside the ORICA of mne-rt. Needs FASTICA_JIT_DATA."""

import functools
import importlib.metadata
import itertools
import runpy
import time
import warnings

import numpy as np

from fastica_jit import Stream, amari_distance, fastica
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from testbed import likelihood, recordings
from testbed.mixtures import drifting

from . import report
from .report import table

WINDOW_SECONDS, JUDGED_SECONDS, RATE = 60, 20, 250
DRIFT_SECONDS = 600
ORICA_SETTINGS = list(itertools.product((0.003, 0.03, 0.1, 0.5), (0.9, 0.98, 1.0)))
"""Learning rates and forgetting factors, with its defaults among them. The best counts."""


def _ours(rate, n_channels):
    stream = Stream(window=WINDOW_SECONDS * rate)
    return lambda block: getattr(stream.update(block), "unmixing", None)


@functools.cache
def _orica_class():
    """From its own file, since importing the package needs Qt."""
    return runpy.run_path(importlib.metadata.distribution("mne-rt").locate_file("mne_rt/tools/orica.py"))[
        "ORICA"
    ]


def _orica(learning_rate, forgetting, rate, n_channels):
    model = _orica_class()(n_channels, learning_rate, forgetfac=forgetting, random_state=0)
    return lambda block: model.partial_fit(block.T).W @ model.whitening_


def _follow(start, X, rate, error):
    """The mean time for a second's rows, and the mean error at the ends, once the first window is full."""
    update, times, errors = start(rate, X.shape[1]), [], []
    for end in range(rate, len(X) + 1, rate):
        before = time.perf_counter()
        unmixing = update(X[end - rate : end])
        times.append(time.perf_counter() - before)
        if end in _ends(X, rate):
            errors.append(error(unmixing, end))
    return np.mean(times[WINDOW_SECONDS:]), np.mean(errors)


def _ends(X, rate):
    return range(2 * WINDOW_SECONDS * rate, len(X) - JUDGED_SECONDS * rate, 2 * JUDGED_SECONDS * rate)


def _race(label, X, rate, error, show):
    _follow(_ours, X[: 150 * rate], rate, error)  # compiles
    our_time, ours = _follow(_ours, X, rate, error)
    runs = [_follow(functools.partial(_orica, *settings), X, rate, error) for settings in ORICA_SETTINGS]
    their_time, theirs = min(runs, key=lambda run: run[1])
    windows = {end: X[end - WINDOW_SECONDS * rate : end] for end in _ends(X, rate)}
    times, fits = zip(*(seconds(functools.partial(fastica, rows), most=1) for rows in windows.values()))
    cold = np.mean([error(fit.unmixing, end) for end, fit in zip(windows, fits)])
    cold_time = f"{duration(np.median(times))} ({ratio(np.median(times) / our_time)})"
    return [label, show(ours), duration(our_time), show(cold), cold_time, show(theirs), duration(their_time)]


def _header(first, measure):
    return [first, f"`Stream`: {measure}", "time", "`fastica` on the window", "time", "ORICA", "time"]


def stream_drift():
    rows = []
    for k in 4, 16, 64:
        X, mixing_at = drifting(2027, DRIFT_SECONDS * RATE, k)

        def error(unmixing, end, mixing_at=mixing_at):
            return amari_distance(unmixing, mixing_at(end))

        rows.append(_race(k, X, RATE, error, "{:.3f}".format))
    return table(_header("Channels", "error"), rows)


def stream_eeg():
    rows = []
    for X, rate in (1e6 * recordings.eeglab(), 128), (1e6 * recordings.eegbci(), 160):

        def error(unmixing, end, X=X, rate=rate):
            return -likelihood.information_reduction(X[end : end + JUDGED_SECONDS * rate], unmixing)

        rows.append(_race(X.shape[1], X, rate, error, lambda loss: f"{-loss:.1f}"))
    return table(_header("Channels", "bits"), rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report.main([stream_drift, stream_eeg], __doc__)
