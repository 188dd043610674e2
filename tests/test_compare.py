import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import amari_distance, fastica
from fastica_jit.compare import _timing, compare
from fastica_jit.compare.__main__ import main
from fastica_jit.compare._measures import agreement, quality, standardised_sources
from fastica_jit.compare._programs import PEERS, Fit, Program
from testbed.mixtures import mixture

X, S, A = mixture(n=3000, k=4)


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(_timing, "BUDGET", 0)
    monkeypatch.setattr(_timing, "SETTLING", 0)


@pytest.fixture
def peer(monkeypatch):
    """Registers a peer that gets through its rehearsal, and then calls the given function."""

    def register(name, fit):
        def after_rehearsal(job):
            return fit(job) if job.n_components else None

        monkeypatch.setitem(PEERS, name, Program("numpy", "numpy", after_rehearsal))
        return name

    return register


def test_the_installed_peers_find_the_same_sources(capsys):
    before = X.copy()
    found = compare(X)
    assert list(found.rows) == ["fastica_jit", *(name for name, each in PEERS.items() if each.is_installed)]
    ours = found.rows["fastica_jit"]
    for row in found.rows.values():
        assert row.converged and row.agreement == 1 and amari_distance(row.unmixing, A) < 0.03
        assert row.quality == pytest.approx(ours.quality, rel=1e-3)
        assert row.ratio == row.seconds / ours.seconds
    assert capsys.readouterr().out == f"{found}\n"
    assert_array_equal(X, before)


def test_a_slow_or_broken_peer_costs_only_its_own_row(peer, capsys):
    names = [
        peer("slow", lambda job: time.sleep(600)),
        peer("raises", lambda job: 1 / 0),
        peer("crashes", lambda job: os._exit(1)),
        peer("nan", lambda job: Fit(np.full((4, 4), np.nan), True)),
        peer("idle", lambda job: Fit(np.eye(4), False)),
    ]
    found = compare(X, peers=names, time_limit=2)
    slow, raises, crashes, nan, idle = map(found.rows.get, names)
    assert slow.failure == "stopped after 2 s" and np.isnan(slow.ratio)
    assert "ZeroDivisionError" in raises.failure and "Terminated" in crashes.failure
    assert "not finite" in nan.failure
    assert not idle.converged and idle.agreement < 0.5 and idle.quality < found.rows["fastica_jit"].quality
    assert not [child for child in psutil.Process().children() if "LokyProcess" in " ".join(child.cmdline())]
    captions = [text.get_text() for text in found.plot().axes[0].texts]
    assert captions[1:3] == ["stopped after 2 s", "failed"] and "not converged" in captions[-1]


def test_a_row_is_printed_before_the_next_peer_starts(monkeypatch, capsys):
    def look(*_):
        raise RuntimeError(capsys.readouterr().out.splitlines()[-1])

    monkeypatch.setattr("fastica_jit.compare.seconds_apart", look)
    assert "RuntimeError: fastica_jit " in compare(X, peers="scikit-learn").rows["scikit-learn"].failure


def test_peers_get_plain_floats_and_the_rank():
    counts = np.round(1000 * X).astype(">i4")
    masked = np.ma.array(np.column_stack([counts, counts[:, 0]]))
    masked[5], masked.data[5] = np.ma.masked, 10**9
    found = compare(masked, peers="scikit-learn", verbose=False)
    assert found.title == "2,999 x 5, 4 components" and found.rows["scikit-learn"].agreement == 1
    (row,) = compare(pd.DataFrame(X), 0.9, peers=[], seed=3, verbose=False).rows.values()
    assert_allclose(row.unmixing, fastica(X, 0.9, rng=3).unmixing, atol=1e-3)


def test_it_says_when_rows_are_left_out(capsys):
    spoilt = X.copy()
    spoilt[100, 2] = 1e4
    compare(spoilt, peers=[])
    assert "leaves out 1 of the rows" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("data", "options", "error", "words"),
    [
        (X, {"peers": "sklearn"}, ValueError, "'sklearn' is unknown"),
        (X, {"peers": "picard", "algorithm": "deflation"}, ValueError, "no deflation"),
        (X, {"peers": "absent"}, ModuleNotFoundError, "pip install its-package"),
        (X, {"time_limit": 0}, ValueError, "time_limit"),
        (X, {"seed": None}, ValueError, "seed"),
        (X.T, {}, ValueError, "Rows must be samples"),
        (X * 1j, {}, TypeError, "complex"),
        (np.broadcast_to(1.0, (10**11, 4)), {}, MemoryError, "all of X in memory"),
    ],
)
def test_bad_input_is_named(monkeypatch, data, options, error, words):
    monkeypatch.setitem(PEERS, "absent", Program("no_such_module", "its-package", None))
    with pytest.raises(error, match=words):
        compare(data, **options)


def test_the_measures_follow_their_definitions():
    sources = standardised_sources(X + 100, 7 * np.linalg.inv(A))
    assert_allclose(sources, (S - S.mean(axis=0)) / S.std(axis=0), atol=1e-9)
    points, weights = np.polynomial.hermite_e.hermegauss(99)
    gaussian = np.average(np.log(np.cosh(points)), weights=weights)
    expected = np.abs(np.log(np.cosh(sources)).mean(axis=0) - gaussian).sum()
    assert quality(sources) == pytest.approx(expected, abs=1e-5)
    assert agreement(sources, -sources[:, ::-1]) == 1
    assert agreement(sources, sources[:, [0, 0, 0, 1]]) == 0.5


def test_ctrl_c_keeps_the_chart_of_the_rows_so_far(tmp_path, monkeypatch):
    def pressed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("fastica_jit.compare.seconds_apart", pressed)
    monkeypatch.setattr("fastica_jit.compare.seconds", lambda call: (0.5, call()))
    np.save(tmp_path / "mine.npy", X)
    with pytest.raises(SystemExit, match="130"):
        main([str(tmp_path / "mine.npy"), "--chart", str(tmp_path / "times.svg")])
    chart = (tmp_path / "times.svg").read_text("utf-8")
    assert "500 ms (1.0x), converged" in chart and "agreement 100%" in chart


def test_the_command_prints_a_table_and_writes_a_chart(tmp_path):
    np.save(tmp_path / "mine.npy", X.astype(np.float32))
    options = "--n-components", "3", "--peers", "scikit-learn", "--chart", tmp_path / "times.png"
    command = [sys.executable, "-m", "fastica_jit.compare", tmp_path / "mine.npy", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    title, _, ours, theirs = done.stdout.splitlines()
    assert title == "3,000 x 4, 3 components" and ours.startswith("fastica_jit") and theirs.endswith("%")
    assert (tmp_path / "times.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.npy"], "absent.npy"),
        (["table.csv"], "numpy.save"),
        (["objects.npy"], "numpy.save"),
        (["mine.npy", "--n-components", "9"], "only 4 columns"),
        (["mine.npy", "--chart", "mine.npy"], ".png"),
        (["mine.npy", "--chart", "nowhere/times.png"], "no folder"),
    ],
)
def test_the_command_names_its_trouble(tmp_path, monkeypatch, capsys, arguments, words):
    monkeypatch.chdir(tmp_path)
    np.save("mine.npy", X)
    np.save("objects.npy", X.astype(object))
    np.savetxt("table.csv", X)
    with pytest.raises(SystemExit, match="1"):
        main(arguments)
    assert words in capsys.readouterr().err
