import io
import re
import sys

import numpy as np
import pytest

from fastica_jit import fastica
from fastica_jit._runtime.progress import Progress
from testbed.mixtures import mixture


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
def test_when_it_is_shown(monkeypatch, is_terminal, quiet_seconds, progress, is_shown):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr("fastica_jit._runtime.progress.QUIET_SECONDS", quiet_seconds)
    fastica(mixture()[0], progress=progress)
    assert ("ICA" in screen.getvalue()) == is_shown


@pytest.fixture
def lines(monkeypatch):
    """Every one, however short the time for which it would stand."""
    seen, describe = [], Progress._describe
    monkeypatch.setattr(Progress, "_describe", lambda self: describe(self) or seen.append(str(self._line)))
    return seen


def test_it_names_each_phase_and_gives_a_share_only_of_the_first_pass(lines):
    X = np.random.default_rng(0).poisson(3, size=(200_000, 6)) @ np.tri(6)
    result = fastica(X, progress=True)
    phases = [re.match(r"ICA ([a-z ]+)", line)[1] for line in lines]
    assert list(dict.fromkeys(phases)) == ["reading", "screening", "solving", "second look"]
    assert [phase == "reading" for phase in phases] == ["%" in line for line in lines]
    assert any("step 1 on a subsample" in line for line in lines)
    assert f"step {len(result.history)}, change {result.history[-1]:.1e}, needs 1.0e-08 [00:" in lines[-1]


def test_deflation_counts_its_components(lines):
    S = np.random.default_rng(0).laplace(size=(5000, 6))
    X = S * np.abs(S[:, :1] + 1)
    fastica(X, algorithm="deflation", progress=True, callback=lambda _: None)  # not compiled
    assert any("3 of 6 found, step" in line for line in lines)
