import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import fastica
from fastica_jit.analysis import correlate, match
from testbed.mixtures import mixture
from testbed.recordings import eeglab

pytestmark = pytest.mark.usefixtures("compiled_or_not")


@pytest.mark.parametrize("k", [2, 3, 20])
def test_one_stands_out_among_few_or_many(k):
    X, S, A = mixture(n=20_000, k=k)
    result, noise = fastica(X), np.random.default_rng(1).standard_normal(len(X))
    reference = S[:, 0] + 2 * noise
    found = correlate(result, X, reference * 1e-200)
    assert_allclose(found.scores, np.corrcoef(reference, result.transform(X).T)[0, 1:], atol=1e-12)
    assert_array_equal(found.components, match(result, A[:, 0]).first)
    assert not len(correlate(result, X, noise).components)
    assert not len(correlate(result, X, reference, threshold=0.6).components)
    assert len(correlate(result, X, S[:, :2]).components) == 2


def test_a_column_as_the_reference():
    frame = pd.DataFrame(mixture(k=3)[0], columns=["a", "EOG", "c"])
    result = fastica(frame)
    for reference in "EOG", 1:
        assert_allclose(
            correlate(result, frame, reference).scores, correlate(result, frame, frame["EOG"]).scores
        )
    for reference, message in ("ECG", "not a column"), (np.full(4000, 0.1), "constant"), ([1, 2], "one row"):
        with pytest.raises(ValueError, match=message):
            correlate(result, frame, reference)


def test_blinks_are_found_and_gone_after_removal():
    X = eeglab()
    result, reference = fastica(X), X[:, 0] - X[:, 1]
    blinks = correlate(result, X, reference).components
    assert len(blinks) == 1
    blink, cleaned = result.transform(X)[:, blinks[0]], result.remove(X, blinks)
    during = blink > 4
    assert np.abs(X[during, 0]).mean() > 100e-6 and np.abs(cleaned[during, 0]).mean() < 25e-6
    assert np.corrcoef(X[:, -1], cleaned[:, -1])[0, 1] > 0.99  # the back of the head is left as it was
    assert not len(correlate(result, cleaned, blink).components)


def test_match_finds_order_and_sign():
    X = mixture()[0]
    result, order, signs = fastica(X), np.array([3, 0, 5, 1]), np.array([1, -1, -1, 1])
    pairs = match(result, result.mixing[:, order] * signs * 7)
    assert_array_equal(order[pairs.second], pairs.first)
    assert_array_equal(signs[pairs.second], pairs.sign)
    assert match(fastica(X[:2000]), fastica(X[2000:])).similarity.min() > 0.98
