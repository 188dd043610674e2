"""What version 0.1.0 stored opens, and gives the same output."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from fastica_jit import load

STORED = Path(__file__).parent / "fixtures" / "0.1.0"
INPUTS, OUTPUTS = (dict(np.load(STORED / f"{name}.npz")) for name in ("inputs", "outputs"))

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def stored(name):
    pickled = STORED / f"{name}.pickle"
    return pickle.loads(pickled.read_bytes()) if pickled.exists() else load(STORED / f"{name}.npz")


@pytest.mark.parametrize("name", INPUTS)
def test_the_same_output(name):
    assert_allclose(stored(name).transform(INPUTS[name]), OUTPUTS[name], atol=1e-9)


def test_newer_fields_have_their_defaults():
    assert stored("overcomplete").outliers.tolist() == []
    assert stored("group").screen is True
    assert clone(stored("estimator")).screen is True
