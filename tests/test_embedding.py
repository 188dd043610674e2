"""Living inside other people's programs."""

import functools
import operator
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import fastica_jit
from fastica_jit import fastica
from fastica_jit._runtime import blas, machine, threads
from testbed.mixtures import mixture
from testbed.recordings import data_path

CACHE = {"NUMBA_CACHE_DIR": os.environ.get("NUMBA_CACHE_DIR", "")}
"""That of the tests themselves, which is warm."""

PRELUDE = """
import numpy as np, fastica_jit
X = np.random.default_rng(0).laplace(size=(60_000, 8))
def check():
    assert fastica_jit.amari_distance(fastica_jit.fastica(X, workers=2).unmixing, np.eye(8)) < 0.01
"""


def start(script, cwd=Path(fastica_jit.__file__).parent.parent, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return subprocess.Popen(command, cwd=cwd, env=inherited | environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.kill()  # or one that hangs would spin on after the tests
    assert process.returncode == 0
    return output


@pytest.fixture
def copied(tmp_path):
    source = Path(fastica_jit.__file__).parent
    shutil.copytree(source, tmp_path / "fastica_jit", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


@threadpool_limits.wrap(2)
def test_the_same_bits_for_any_workers_and_from_any_thread():
    X, before = mixture(n=200_000, k=9)[0], (threadpool_info(), np.geterr(), dict(os.environ))
    expected = fastica(X, workers=1).unmixing
    with ThreadPoolExecutor(4) as callers:
        for result in callers.map(lambda workers: fastica(X, workers=workers), [1, 2, 3, 7, None, 2, 2, 16]):
            assert_array_equal(result.unmixing, expected)
    assert (threadpool_info(), np.geterr(), dict(os.environ)) == before


def test_under_joblib():
    X = mixture(n=100_000)[0]
    for result in joblib.Parallel(2)(joblib.delayed(fastica)(X) for _ in range(2)):
        assert_array_equal(result.unmixing, fastica(X).unmixing)


def test_thread_limits_are_honoured():
    script = "from fastica_jit._runtime.machine import usable_cores; print(usable_cores())"
    assert finish(start(script, NUMBA_NUM_THREADS="1")) == "1\n"


@pytest.mark.skipif(not psutil.LINUX, reason="needs control groups")
@pytest.mark.parametrize(
    ("listing", "folder", "name"),
    [("0::/job/step", "job", "memory.max"), ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes")],
)
def test_a_container_bounds_the_memory(monkeypatch, tmp_path, listing, folder, name):
    limit = psutil.Process().memory_info().rss + 50_000_000
    group = f"sys/fs/cgroup/{folder}"
    for path, text in (
        ("proc/self/cgroup", listing),
        (f"{group}/{name}", limit),
        (f"{group}/step/{name}", "max"),
    ):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")
    limits = machine._container_limits(tmp_path)
    monkeypatch.setattr(machine, "_container_limits", lambda: limits)
    assert limits == [limit] and 40_000_000 < machine.free_memory() < limit


def test_free_memory_and_cores_come_from_the_libraries(monkeypatch):
    monkeypatch.setattr(psutil, "LINUX", False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * 2**30))
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    monkeypatch.setattr(machine, "_cores_during", machine._cores_during.__wrapped__)
    assert (machine.free_memory(), machine.usable_cores()) == (64 * 2**30, 1)


def test_overlapping_fits_hold_every_blas_and_then_give_it_back():
    script = """
        import threading, threadpoolctl
        def counts():
            pools = threadpoolctl.threadpool_info()
            return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}
        before, seen = counts(), []
        first_in, second_in, first_out = (threading.Event() for _ in range(3))
        def in_first(step):
            first_in.set()
            second_in.wait()
        def in_second(step):
            second_in.set()
            first_out.wait()
            import scipy.linalg
            seen.append(counts())
        def second():
            first_in.wait()
            fastica_jit.fastica(X, callback=in_second)
        other = threading.Thread(target=second)
        other.start()
        fastica_jit.fastica(X, callback=in_first)
        first_out.set()
        other.join()
        print(seen[0], counts() == before)
    """
    assert finish(start(script, OPENBLAS_NUM_THREADS="2")) == "{1} True\n"


def test_a_blas_that_counts_per_thread_is_held_in_every_thread(monkeypatch):
    class Library(threading.local):
        internal_api, num_threads = "mkl", 8

        def set_num_threads(self, count):
            self.num_threads = count

    library, seen = Library(), {}
    assert blas._counts_per_thread(library)
    monkeypatch.setattr(blas, "_libraries", lambda: blas._Libraries([library], []))
    monkeypatch.setattr(threads, "_pool", functools.cache(threads._pool.__wrapped__))

    def contrast(y):
        time.sleep(0.001)  # so that the other thread gets a task too
        seen[threading.get_ident()] = library.num_threads
        return np.tanh(y), 1 - np.tanh(y) ** 2

    fastica(mixture(n=100_000)[0], fun=contrast, workers=2)
    assert len(seen) > 1 and set(seen.values()) == {1} and library.num_threads == 8


def test_a_slow_task_does_not_let_answers_pile_up():
    started, seen = [], []

    def work(task):
        started.append(task)
        if task == 0:
            time.sleep(0.1)
            seen.extend(started)
        return [task]

    assert threads.fold(work, range(50), operator.add, workers=3, most_unmerged=4) == list(range(50))
    assert max(seen) < 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_does_not_wait_for_a_decomposition():
    script = """
        import signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        may_end, has_ended = threading.Event(), threading.Event()
        def eigh(matrix):  # like LAPACK, it hears no signal
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            may_end.wait(10)
            has_ended.set()
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        fastica_jit._core.lapack.eigh = eigh
        try:
            fastica_jit.fastica(np.random.default_rng(0).random((800, 700)))
        except KeyboardInterrupt:
            print(has_ended.is_set())
        may_end.set()
    """
    assert finish(start(script)) == "False\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork():
    script = """
        import multiprocessing
        check()
        child = multiprocessing.get_context("fork").Process(target=check)
        child.start(); child.join(120)
        print(child.exitcode)
    """
    assert finish(start(script)) == "0\n"


def test_a_fork_while_another_thread_fits_or_compiles(copied):
    script = """
        import os, signal, threading, time
        def spin():
            while True:
                check()
        threading.Thread(target=spin, daemon=True).start()
        for pause in [0.02, 0.1, 1.0] + [0.007] * 30:
            time.sleep(pause)
            if not (child := os.fork()):
                signal.alarm(60)
                check()
                os._exit(0)
            assert not os.waitpid(child, 0)[1]
        os._exit(0)
    """
    finish(start(script, copied))


def test_a_fit_in_a_thread_that_outlives_the_main_one():
    script = """
        import threading
        def work():
            threading.main_thread().join()
            print(fastica_jit.fastica(X).converged, fastica_jit.fastica([X, X], workers=2).converged)
        threading.Thread(target=work).start()
    """
    assert finish(start(script)) == "True True\n"


def test_an_emptied_cache_file_is_written_again(copied):
    finish(start("fastica_jit.covariance(X)", copied))
    for pattern in "*.nbc", "*.nbi":
        for path in copied.rglob(pattern):
            path.write_bytes(b"")
        finish(start("fastica_jit.covariance(X)", copied))
        log = finish(start("fastica_jit.covariance(X)", copied, NUMBA_DEBUG_CACHE="1"))
        assert "data loaded" in log and "saved" not in log


def test_an_upgrade_reaches_a_user_s_cached_function(copied):
    (copied / "mine.py").write_text(
        "import numba\nfrom fastica_jit import nopython\n"
        "@numba.njit(cache=True)\ndef orthogonal(W):\n    return nopython.orthogonalize(W)\n"
    )
    script = "import mine; print(mine.orthogonal(np.eye(2))[0, 0], len(mine.orthogonal.stats.cache_hits))"
    assert [finish(start(script, copied)) for _ in range(2)] == ["1.0 0\n", "1.0 1\n"]
    source = copied / "fastica_jit/_api/unchecked.py"
    source.write_text(source.read_text().replace("linalg.polar(_moderate(w))", "linalg.scaled(7.0, w)"))
    assert [finish(start(script, copied)) for _ in range(2)] == ["7.0 0\n", "7.0 1\n"]


def test_apple_s_processors_get_the_arm_layout():
    """llvmlite reports no features there."""
    script = """
        import importlib, platform
        from fastica_jit._compiler import target
        platform.machine = lambda: "arm64"
        print(importlib.reload(target).COLUMNS)
    """
    assert finish(start(script, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")) == "4\n"


def test_processes_share_a_cold_cache_and_an_edit_renews_it(copied):
    for process in [start("check()", copied) for _ in range(3)]:
        finish(process)
    assert "saved" not in finish(start("check()", copied, NUMBA_DEBUG_CACHE="1"))
    with (copied / "fastica_jit/_compiler/elementary.py").open("a") as callee:
        callee.write("# edited\n")
    assert "saved" in finish(start("fastica_jit.covariance(X)", copied, NUMBA_DEBUG_CACHE="1"))


def test_an_edited_constant_leaves_no_stale_kernel(copied):
    script = """
        from fastica_jit._backends.arrays import ArrayRecording
        from fastica_jit._core.block import Block
        from fastica_jit._core.component_requests import Histogram
        from fastica_jit._core.request import Projection
        from fastica_jit._runtime.runtime import Runtime
        request = Histogram(np.eye(8), 16)
        compiled = ArrayRecording(X, Runtime()).pack(Projection(np.zeros(8), np.eye(8))).reduce(request)
        assert np.array_equal(compiled, request.evaluate(Block(X, np.arange(len(X)))))
        print(compiled[0, 8])
    """
    before, grid = finish(start(script, copied)), copied / "fastica_jit/_core/grid.py"
    grid.write_text(grid.read_text().replace("GRID_KNEE = 2.0", "GRID_KNEE = 0.25"))
    assert finish(start(script, copied)) != before


def test_with_nowhere_to_write(copied):
    # Files where the folders would be stop even root, whom permissions do not.
    for blocked in copied / "home", *(path.with_name("__pycache__") for path in copied.rglob("__init__.py")):
        blocked.touch()
    finish(start("check()", copied, HOME=str(copied / "home"), XDG_CACHE_HOME=str(copied / "home")))
    assert not list(copied.rglob("*.nbi"))


def test_without_the_compiler():
    finish(start("check(); fastica_jit.fastica(X).transform(X)", NUMBA_DISABLE_JIT="1"))


def test_import_is_light():
    heavy = (
        "sklearn",
        "mne",
        "matplotlib",
        "dask",
        "pandas",
        "tqdm",
        "fastica_jit.methods",
        "fastica_jit.analysis",
    )
    assert finish(start(f"import sys; check(); print([m for m in {heavy} if m in sys.modules])")) == "[]\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_ends_the_fit_and_leaves_the_package_usable():
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            announce = lambda step: print(flush=True) if step.n_iter == 1 else None
            fastica_jit.fastica(X, tol=0, max_iter=10**9, textbook=True, callback=announce)
        except KeyboardInterrupt:
            check()
            print("interrupted")
    """
    process = start(script)
    process.stdout.readline()
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert finish(process) == "interrupted\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_is_not_lost_in_a_callback_of_the_compiler():
    script = """
        import signal
        from llvmlite.binding import ExecutionEngine
        signal.signal(signal.SIGINT, signal.default_int_handler)
        find = ExecutionEngine._find_module_ptr
        def interrupted(*arguments):
            ExecutionEngine._find_module_ptr = find
            signal.raise_signal(signal.SIGINT)
            return find(*arguments)
        fastica_jit.covariance(X)
        ExecutionEngine._find_module_ptr = interrupted
        try:
            check()
        except KeyboardInterrupt:
            check()
            print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    assert finish(start(script)) == "True\n"


READ_ONLY = """
import os, sys
def refuse_writing(event, arguments):  # permissions would not stop root
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and "cache" in str(arguments[0]):
        raise PermissionError(arguments[0])
sys.addaudithook(refuse_writing)
"""


@pytest.mark.parametrize("folder", ["", "cache"], ids=["in the package", "NUMBA_CACHE_DIR"])
def test_a_read_only_cache_is_read(copied, folder):
    places = {"NUMBA_CACHE_DIR": folder, "XDG_CACHE_HOME": str(copied / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    n_saved = finish(start("fastica_jit.covariance(X)", copied, **places)).count("data saved")
    log = finish(start(READ_ONLY + "fastica_jit.covariance(X); fastica_jit.whitening(X)", copied, **places))
    assert log.count("data loaded") == n_saved > 0 and "saved" not in log


def test_after_precompiling_real_fits_compile_nothing():
    """Builds are counted in one process, so that the test needs no empty cache."""
    script = """
        import warnings
        from numpy.lib.stride_tricks import sliding_window_view
        from fastica_jit import fastica, fastica_batch, methods, precompile
        from fastica_jit._compiler.linking import _UNITS
        from testbed import recordings
        builds = lambda: {(unit.name, kinds) for unit in _UNITS.values() for kinds in unit._builds}
        for name in precompile._JOBS:
            precompile._rehearse(name)
        before = builds()
        warnings.simplefilter("ignore")
        for X in recordings.eeglab(), recordings.eegbci()[:8000], recordings.foetal_ecg():
            for X in X, np.ascontiguousarray(X, np.float32):
                result = fastica(X)
                result.inverse_transform(result.transform(result.remove(X, 0)))
                fastica(X, algorithm="deflation"), methods.infomax(X), methods.amica(X, max_iter=12)
                fastica_batch(sliding_window_view(X[:, :5], 1000, axis=0)[::500].mT)
        print(builds() - before)
    """
    data_path("eeglab")
    assert finish(start(script, **CACHE)) == "set()\n"


def test_the_command_to_precompile():
    command = """
        from fastica_jit import precompile
        precompile._JOBS = dict.fromkeys(["symmetric batch", "reading and transforms"])
        precompile._main()
    """
    assert Path(finish(start(command, **CACHE)).partition(" is under ")[2].strip()).is_dir()


def test_precompiling_says_so_if_nothing_can_be_saved(copied):
    script = (
        READ_ONLY
        + """
from fastica_jit import precompile
precompile._JOBS, sys.argv = {"moments": lambda: fastica_jit.covariance(X)}, ["precompile"]
try:
    precompile._main()
except SystemExit as error:
    print(error)
"""
    )
    assert "cannot be saved" in finish(start(script, copied, XDG_CACHE_HOME=str(copied / "cache")))


def test_no_code_is_loaded_from_the_working_folder(copied):
    finish(start("fastica_jit.covariance(X)", copied, NUMBA_CACHE_DIR="."))
    assert "data loaded" not in finish(start("fastica_jit.covariance(X)", copied, NUMBA_DEBUG_CACHE="1"))
