"""scikit-learn's own installed tests of FastICA, run on ours."""

import numpy as np
import pytest
from sklearn.decomposition.tests import test_fastica as suite

import fastica_jit.sklearn

NOT_APPLICABLE = {
    "test_gs",  # of a private helper, which we do not have
    "test_fastica_eigh_low_rank_warning",  # expects a warning, where we drop the null directions
}
globals().update(
    {
        name: test
        for name, test in vars(suite).items()
        if name.startswith("test_") and name not in NOT_APPLICABLE
    }
)

pytestmark = pytest.mark.filterwarnings("ignore:No component can be told")


@pytest.fixture(autouse=True)
def swap_in_ours(monkeypatch):
    monkeypatch.setattr(suite, "FastICA", fastica_jit.sklearn.FastICA)
    monkeypatch.setattr(suite, "fastica", fastica_jit.sklearn.fastica)


@pytest.fixture(params=[42, 0])
def global_random_seed(request):
    return request.param


@pytest.fixture(params=[np.float64, np.float32])
def global_dtype(request):
    return request.param
