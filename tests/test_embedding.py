"""Living inside other people's programs."""

import io
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import fastica_jit
from fastica_jit import _monitor, fastica
from fastica_jit._backends import machine

from .mixtures import mixture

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
    output = process.communicate(timeout=300)[0]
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
    script = "from fastica_jit._backends.machine import usable_cores; print(usable_cores())"
    assert finish(start(script, NUMBA_NUM_THREADS="1")) == "1\n"


def test_a_container_bounds_the_memory(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("5000000\n")
    (tmp_path / "memory.stat").write_text("anon 1000000\nfile 3000000\n")
    monkeypatch.setattr(machine, "_control_groups", lambda: [str(tmp_path)])
    assert machine.free_memory() == 4_000_000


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


def test_processes_share_a_cold_cache_and_an_edit_renews_it(copied):
    for process in [start("check()", copied) for _ in range(3)]:
        finish(process)
    assert "saved" not in finish(start("check()", copied, NUMBA_DEBUG_CACHE="1"))
    with (copied / "fastica_jit/_kernels/elementary.py").open("a") as callee:
        callee.write("# edited\n")
    assert "saved" in finish(start("fastica_jit.covariance(X)", copied, NUMBA_DEBUG_CACHE="1"))


def test_with_nowhere_to_write(copied):
    # Files where the folders would be stop even root, whom permissions do not.
    for blocked in "home", "fastica_jit/_kernels/__pycache__":
        (copied / blocked).touch()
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


@pytest.mark.parametrize(
    ("is_terminal", "quiet_seconds", "progress", "is_shown"),
    [
        (True, 0, None, True),
        (True, 1e6, None, False),
        (False, 0, None, False),
        (True, 0, False, False),
        (False, 1e6, True, True),
    ],
)
def test_progress(monkeypatch, is_terminal, quiet_seconds, progress, is_shown):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(_monitor, "QUIET_SECONDS", quiet_seconds)
    fastica(mixture()[0], progress=progress)
    assert ("passes" in screen.getvalue()) == is_shown
