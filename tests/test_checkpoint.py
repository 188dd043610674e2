"""Ctrl-C and checkpoints."""

import functools
import signal
import subprocess
import sys
import time

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import ConvergenceWarning, amari_distance, fastica, fastica_batch, load, methods
from fastica_jit._api import checkpoint
from fastica_jit._result import archive
from testbed import recordings
from testbed.mixtures import mixture
from testbed.records import assert_equal_records

RNG = np.random.default_rng(0)
LOUD_TOGETHER = RNG.laplace(size=(20_000, 5)) * RNG.uniform(0.3, 2, (20_000, 1))
X = np.c_[LOUD_TOGETHER, RNG.poisson(2, (20_000, 3))] @ RNG.normal(size=(8, 8))
"""Its counts need the second look."""
FITS = {
    "symmetric": fastica,
    "deflation": functools.partial(fastica, algorithm="deflation"),
    "adaptive": functools.partial(fastica, fun="adaptive"),
    "textbook": functools.partial(fastica, n_components=5, textbook=True),
    "textbook deflation": functools.partial(fastica, n_components=5, textbook=True, algorithm="deflation"),
    "few": functools.partial(fastica, n_components=5, n_pca="all", fun="adaptive"),
    "infomax": methods.infomax,
    "amica": functools.partial(methods.amica, n_rejections=1),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.npz"


def interrupted(fit, step, *arguments, **options):
    """The estimate that Ctrl-C brings after that step."""

    def press(iteration):
        if iteration.n_iter >= step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        fit(*arguments, callback=press, **options)
    return caught.value.result


def distance(result, other):
    return amari_distance(result.unmixing, other.mixing)


@pytest.mark.parametrize("name", FITS)
def test_a_fit_goes_on_from_any_step(name, path):
    fit, whole = FITS[name], FITS[name](X)
    n_steps = len(whole.history)
    for step in np.unique(np.linspace(1, n_steps, 6).astype(int)):
        path.unlink(missing_ok=True)
        estimate = interrupted(fit, step, X, checkpoint=path)
        assert_equal_records(load(path), estimate)
        assert (type(estimate), estimate.stopped_by, estimate.converged) == (type(whole), "interrupt", False)
        assert_allclose(estimate.transform(X).std(axis=0), 1, atol=1e-6)
        resumed = fit(X, checkpoint=path)
        assert resumed.converged and resumed.refinements == whole.refinements
        assert distance(resumed, whole) < 0.01
        assert_array_equal(resumed.history[:step], whole.history[:step])
        assert resumed.n_passes > estimate.n_passes
    assert len(resumed.history) - n_steps <= 10 and distance(estimate, whole) < 0.005


@pytest.mark.parametrize("name", FITS)
def test_a_checkpoint_changes_nothing_and_a_finished_one_is_returned(name, path, monkeypatch):
    monkeypatch.setattr(checkpoint, "WORK_PER_SAVE", 0)
    result = FITS[name](X, checkpoint=path)
    assert_array_equal(result.unmixing, FITS[name](X).unmixing)
    assert_equal_records(load(path), result)
    assert_equal_records(FITS[name](X, checkpoint=path, callback=pytest.fail), result)


@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
def test_real_data_gets_there_in_many_short_jobs(algorithm, path):
    eeg, steps = recordings.eeglab(), []
    whole = fastica(eeg, algorithm=algorithm)
    for _ in range(20):
        first = len(steps)
        until_the_limit = lambda step: steps.append(1) or len(steps) >= first + 20  # noqa: B023, E731
        result = fastica(eeg, algorithm=algorithm, checkpoint=path, callback=until_the_limit)
        if result.converged:
            break
    assert result.converged and 20 < len(result.history) < 2 * len(whole.history)


@pytest.mark.parametrize("fit", [fastica, methods.infomax, methods.amica])
def test_it_goes_on_with_another_back_end(fit, path):
    interrupted(fit, 4, dask.array.from_array(X, (7000, 8)), checkpoint=path)
    interrupted(fit, 8, np.asfortranarray(X), checkpoint=path, workers=1)
    assert distance(fit(pd.DataFrame(X), checkpoint=path), fit(X)) < 0.01


def test_outliers_and_complex_values_are_kept(path):
    Z = LOUD_TOGETHER + 1j * LOUD_TOGETHER[::-1]
    Z[100] = 1e5
    interrupted(fastica, 2, Z, checkpoint=path)
    result = fastica(Z, checkpoint=path)
    assert result.outliers.tolist() == [100] and distance(result, fastica(Z)) < 1e-3


def test_the_budget_covers_all_calls_and_can_be_raised(path):
    for _ in range(2):
        with pytest.warns(ConvergenceWarning, match="in 3 steps"):
            fastica(X, max_iter=3, checkpoint=path)
    assert distance(fastica(X, checkpoint=path), fastica(X)) < 0.01


def test_a_stop_in_an_earlier_call_does_not_silence_the_warning(path):
    fastica(X, checkpoint=path, callback=lambda step: step.n_iter >= 2)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        fastica(X, checkpoint=path, max_iter=2)


def test_ctrl_c_needs_no_checkpoint():
    assert interrupted(fastica, 3, X).n_iter == 3
    assert interrupted(methods.jade, 1, X) is None

    def pressed(y):
        if y.shape[1] > 1:
            raise KeyboardInterrupt
        return y**3, 3 * y**2

    for fit, data in (fastica, X), (fastica_batch, X[None]):
        with pytest.raises(KeyboardInterrupt) as caught:
            fit(data, fun=pressed)
        assert caught.value.result is None


FRAME = pd.DataFrame(X, columns=list("abcdefgh"))
EDITED = FRAME.mask((np.arange(len(X)) // 500 == 7)[:, None] & (FRAME.columns == "c"), 0)


@pytest.mark.parametrize(
    ("fit", "data", "options", "cause"),
    [
        (fastica, FRAME.rename(columns={"c": "z"}), {}, 'other columns.*"z", not "c"'),
        (fastica, X[:, :7], {}, "other columns.*7 columns"),
        (fastica, X[1:], {}, "20,000 rows, but X has 19,999"),
        (fastica, EDITED, {}, "other values"),
        (fastica, X * np.nan, {}, "other values"),
        (fastica, X + 0j, {}, "complex"),
        (fastica, X, {"n_components": 3}, "n_components=None, not 3"),
        (fastica, X, {"algorithm": "deflation"}, "algorithm='symmetric', not 'deflation'"),
        (fastica, X, {"fun": lambda y: (y**3, 3 * y**2)}, "fun='auto', not <function"),
        (fastica, X, {"w_init": np.eye(8)}, "w_init=None, not <values"),
        (fastica, X, {"rng": np.random.default_rng(0)}, "rng=0, not <Generator>"),
        (fastica, X, {"tol": 1e-4}, "tol=None, not 0.0001"),
        (methods.infomax, X, {}, "method='fastica', not 'infomax'"),
    ],
)
def test_the_file_of_another_call_is_refused_and_left_alone(path, fit, data, options, cause):
    interrupted(fastica, 2, FRAME, checkpoint=path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=f"fit.npz is from .*{cause}"):
        fit(data, checkpoint=path, **options)
    assert path.read_bytes() == content


def test_white_data_is_told_from_other_white_data(path):
    one, other = (fastica(mixture(seed)[0]).transform(mixture(seed)[0]) for seed in (0, 1))
    fastica(one, whiten=False, checkpoint=path)
    with pytest.raises(ValueError, match="other values"):
        fastica(other, whiten=False, checkpoint=path)


def test_other_files_and_bad_paths_are_refused_before_any_step(path):
    fastica(X).save(path)
    (notes := path.with_name("notes.txt")).write_text("mine")
    for place, error, cause in [
        (path, ValueError, "not a checkpoint"),
        (notes, ValueError, "not a fastica_jit file"),
        (path / "fit.npz", FileNotFoundError, "folder does not exist"),
        (path.parent, IsADirectoryError, "not a regular file"),
        (True, TypeError, "must be the path"),
    ]:
        with pytest.raises(error, match=cause):
            fastica(X, checkpoint=place, callback=pytest.fail)
    assert notes.read_text() == "mine"


def test_a_full_disk_does_not_cost_the_fit(path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(archive.os, "fsync", fail)
    with pytest.warns(UserWarning, match="could not be saved.*No space"):
        assert fastica(X, checkpoint=path).converged
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("seconds_to_save", [0.002, 0.5, 5])
def test_saving_takes_under_a_fiftieth_of_the_time(path, monkeypatch, seconds_to_save):
    """On a clock of its own, where each step takes a second."""
    clock = {"steps": 0, "saves": 0}
    monkeypatch.setattr(time, "monotonic", lambda: clock["steps"] + seconds_to_save * clock["saves"])
    file = checkpoint.Checkpoint(path, {})
    for clock["steps"] in range(2000):
        file.when_due(lambda: clock.update(saves=clock["saves"] + 1))
    assert clock["saves"] >= 4 and seconds_to_save * clock["saves"] < 0.02 * clock["steps"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_kill_at_any_moment_leaves_a_whole_file(path):
    """The children do little but save."""
    np.save(data := path.with_name("X.npy"), LOUD_TOGETHER[:2000])
    script = f"""
import numpy, fastica_jit._api.checkpoint
fastica_jit._api.checkpoint.WORK_PER_SAVE = 0
first = [None]
announce = lambda step: first and print(first.pop(), flush=True)
X, options = numpy.load({str(data)!r}), dict(textbook=True, tol=0, checkpoint={str(path)!r})
fastica_jit.fastica(X, max_iter=10**9, callback=announce, **options)
"""
    n_iters = [0]
    for delay in 0.0, 0.013, 0.05, 0.1:
        with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            time.sleep(delay)
            child.send_signal(signal.SIGKILL)
        n_iters.append(load(path).n_iter)
    assert np.all(np.diff(n_iters) > 0)
    with pytest.warns(ConvergenceWarning):
        result = fastica(np.load(data), textbook=True, tol=0, max_iter=n_iters[-1] + 30, checkpoint=path)
    assert distance(result, fastica(np.load(data), fun="logcosh")) < 1e-3
