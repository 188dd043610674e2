"""Time small fits beside a loop over scikit-learn, and write those tables of docs/small-fits.md."""

import functools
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
        share = len(fastica_batch(stack).general) / len(stack)
        label = f"{name}, {n:,} x {stack.shape[2]} ({share:.0%} handed over)"
        races[label] = _race(stack, lambda i, found, X=stack: quality(X[i], found))
    return _tabulate("Windows", races)


def first_calls():
    data = "import numpy as np; X = np.random.default_rng(0).laplace(size=({:_}, {})) @ np.tri({})\n"
    ours = "import fastica_jit; fastica_jit.fastica(X)"
    theirs = "from sklearn.decomposition import FastICA; FastICA().fit(X)"
    timed = "import time, fastica_jit; t = time.time(); fastica_jit.fastica(X); print(time.time() - t)"
    rows = []
    for case in Case(1000, 6), Case(200_000, 16):
        made = data.format(case.n, case.k, case.k)
        with tempfile.TemporaryDirectory() as cache:
            first = float(in_fresh_process(made + timed, NUMBA_CACHE_DIR=cache))
        warm = [
            seconds(functools.partial(in_fresh_process, made + fit), budget=5)[0] for fit in (ours, theirs)
        ]
        rows.append([case, duration(first), *map(duration, warm)])
    return table(["Data", "the first call ever", "a whole process after that", "one with scikit-learn"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report.main([small_mixtures, small_windows, first_calls], __doc__)
