"""Time small fits beside a loop over scikit-learn, and write those tables of docs/small-fits.md."""

import functools
import math
import tempfile
import warnings

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastica_jit import amari_distance, fastica, fastica_batch, nopython
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from fastica_jit.sklearn import FastICA
from testbed import recordings
from testbed.mixtures import mixture

from . import report
from .cases import Case, unmixing_by
from .real_data import quality
from .report import in_fresh_process, table

SIZES = [Case(300, 3), Case(1000, 6), Case(4000, 10)]
N_PROBLEMS, N_WINDOWS = 1000, 200
SEED = 2027


@numba.njit
def _compiled_loop(stack):
    return [nopython.fastica(X).unmixing for X in stack]


WAYS = {
    "scikit-learn": lambda stack: [unmixing_by("scikit-learn", X) for X in stack],
    "`fastica_batch`": lambda stack: fastica_batch(stack).unmixing,
    'the same, `fun="logcosh"`': lambda stack: fastica_batch(stack, fun="logcosh").unmixing,
    "`nopython.fastica`, one thread": _compiled_loop,
    "`fastica`": lambda stack: [fastica(X).unmixing for X in stack],
    "our scikit-learn class": lambda stack: [FastICA(random_state=0).fit(X).components_ for X in stack],
}
"""From a stack of problems to their unmixing matrices."""


def _race(stack, score):
    """For each way, its seconds for one problem and its mean score."""
    found = []
    for way in WAYS.values():
        way(stack)  # compiles
        took, unmixings = seconds(functools.partial(way, stack))
        found.append((took / len(stack), np.mean([score(*each) for each in enumerate(unmixings)])))
    return found


def _tabulate(first_column, races):
    rows, ratios = [], []
    for label, ((theirs, their_score), *ours) in races.items():
        ratios.append([theirs / took for took, _ in ours])
        cells = [f"{ratio(theirs / took)} ({score / their_score:.2f})" for took, score in ours]
        rows.append([label, duration(theirs), *cells])
    means = np.exp(np.log(ratios).mean(axis=0))
    rows.append(["**geometric mean**", "", *(f"**{mean:.1f}x**" for mean in means)])
    return table([first_column, *WAYS], rows)


def small_mixtures():
    races = {}
    for case in SIZES:
        stack, _, mixings = zip(*(mixture((SEED, seed), case.n, case.k) for seed in range(N_PROBLEMS)))
        races[case] = _race(np.array(stack), lambda i, found, A=mixings: amari_distance(found, A[i]))
    return _tabulate("Mixtures", races)


def small_windows():
    races = {}
    for name, recording, n in [
        ("EEG", recordings.eeglab()[:, 1::11], 300),
        ("EEG", recordings.eeglab()[:, 1::6], 1000),
        ("EEG", recordings.eegbci()[:, 1::7], 4000),
        ("foetal ECG", recordings.foetal_ecg()[:, :5], 1000),
        ("image patches", recordings.image_patches()[:, [0, 1, 8, 9]], 2000),
    ]:
        hop = (len(recording) - n) // N_WINDOWS
        stack = np.ascontiguousarray(sliding_window_view(recording, n, axis=0)[::hop][:N_WINDOWS].mT, float)
        label = f"{name}, {n:,} x {stack.shape[2]}"
        races[label] = _race(stack, lambda i, found, X=stack: quality(X[i], found))
    return _tabulate("Windows", races)


def first_calls():
    """Whole processes on real data, over the time of one that fits the EEG with scikit-learn."""
    eeg = recordings.eeglab()
    windows = sliding_window_view(eeg[:, 1::6], 1000, axis=0)[::148].mT
    jobs = {
        "`fastica`, EEG, 30,504 x 32": (eeg, "fastica_jit.fastica(X)"),
        "`fastica`, foetal ECG, 2,500 x 8": (recordings.foetal_ecg(), "fastica_jit.fastica(X)"),
        "`fastica_batch`, 200 EEG windows": (windows, "fastica_jit.fastica_batch(X)"),
        "`infomax`, the same EEG": (eeg, "import fastica_jit.methods; fastica_jit.methods.infomax(X)"),
    }
    theirs = "from sklearn.decomposition import FastICA; FastICA(random_state=0).fit(X)"
    rows = []
    for label, (X, call) in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            unit = _whole_process(eeg, theirs, folder, calls=3)
            first = _whole_process(X, f"import fastica_jit; {call}", folder, calls=1)
            later = _whole_process(X, f"import fastica_jit; {call}", folder, calls=3)
        rows.append(
            [label, duration(unit), *(f"{duration(took)} ({took / unit:.1f})" for took in (first, later))]
        )
    return table(["Call", "scikit-learn on the EEG", "ours, on an empty cache", "ours, after that"], rows)


def _whole_process(X, call, folder, calls):
    np.save(f"{folder}/X.npy", X)
    quietly = "import warnings; warnings.simplefilter('ignore')"
    script = f"{quietly}; import numpy; X = numpy.load({folder!r} + '/X.npy'); {call}"
    return seconds(functools.partial(in_fresh_process, script, NUMBA_CACHE_DIR=folder), math.inf, calls)[0]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report.main([small_mixtures, small_windows, first_calls], __doc__)
