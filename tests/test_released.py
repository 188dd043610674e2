"""What earlier releases stored opens, and gives the same output."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from fastica_jit import Exp, load
from fastica_jit.analysis import expected_error

STORED = Path(__file__).parent / "fixtures" / "0.1.0"
FORMAT_2 = STORED.with_name("format_2")
INPUTS, OUTPUTS = (dict(np.load(STORED / f"{name}.npz")) for name in ("inputs", "outputs"))

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def stored(name, folder=STORED):
    pickled = folder / f"{name}.pickle"
    return pickle.loads(pickled.read_bytes()) if pickled.exists() else load(folder / f"{name}.npz")


@pytest.mark.parametrize("name", INPUTS)
def test_the_same_output(name):
    assert_allclose(stored(name).transform(INPUTS[name]), OUTPUTS[name], atol=1e-9)


def both_ways(batch, X):
    return [batch.transform(X), [result.transform(rows) for result, rows in zip(batch, X)]]


ANSWERS = {
    "amica": lambda result, X: np.c_[result.transform(X), result.log_likelihood(X)],
    "batch": both_ways,
    "batch_as_pickle": both_ways,
    "stability": lambda found, X: found.result.transform(X) * found.quality,
    "profile": lambda found, X: [found.n_components],
}


@pytest.mark.parametrize("name", list(np.load(FORMAT_2 / "inputs.npz")))
def test_the_same_output_from_format_2(name):
    X, expected = (np.load(FORMAT_2 / f"{each}.npz")[name] for each in ("inputs", "outputs"))
    answer = ANSWERS.get(name, lambda result, X: result.transform(X))
    assert_allclose(answer(stored(name, FORMAT_2), X), expected, atol=1e-9)


def test_newer_fields_have_their_defaults():
    assert stored("overcomplete").outliers.tolist() == []
    assert stored("group").screen is True
    assert clone(stored("estimator")).screen is True


def test_pickles_that_hold_a_contrast():
    kept, X = stored("own_contrasts"), INPUTS["group"]
    assert kept["estimator"].fun == Exp(0.5)
    assert_allclose(kept["estimator"].transform(X[:50]), kept["sources"], atol=1e-9)
    assert_allclose(expected_error(kept["result"], X), kept["expected_error"], rtol=1e-4)


def test_what_the_method_s_name_held_is_now_in_fields():
    result = stored("deflation")
    assert (result.algorithm, result.fun, result.stopped_by) == ("deflation", Exp(1), "tolerance")
    assert stored("pursuit").algorithm is None
    assert stored("post_nonlinear").linear.refinements == ("adaptive",)


@pytest.mark.parametrize("name", [name for name in INPUTS if name != "estimator"])
def test_each_can_be_saved_anew(name, tmp_path):
    stored(name).save(tmp_path / "again")
    assert_allclose(load(tmp_path / "again").transform(INPUTS[name]), OUTPUTS[name], atol=1e-9)
