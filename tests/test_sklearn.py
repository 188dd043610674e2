import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastica_jit import fastica
from fastica_jit.sklearn import FastICA
from testbed import causal
from testbed.mixtures import mixture, recovery, white

pytestmark = pytest.mark.usefixtures("compiled_or_not")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([FastICA(), FastICA(2, algorithm="deflation", whiten="arbitrary-variance")])
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("whiten", ["unit-variance", "arbitrary-variance", False])
def test_attributes_equal_scikit_learn_s_up_to_order_and_sign(whiten):
    X = mixture()[0] + 2 if whiten else white()
    options = {
        "whiten": whiten,
        "fun": "logcosh",
        "fun_args": {"alpha": 1.5},
        "tol": 1e-14,
        "random_state": 0,
    }
    ours, theirs = FastICA(**options).fit(X), decomposition.FastICA(**options).fit(X)
    assert {name for name in vars(theirs) if name.endswith("_")} | {"converged_", "outliers_"} == {
        name for name in vars(ours) if name.endswith("_")
    }
    gain = ours.components_ @ theirs.mixing_
    assert_allclose(gain @ gain.T, np.eye(6), atol=1e-6)
    assert_allclose(gain, np.rint(gain), atol=1e-6)
    if whiten:
        assert_allclose(np.abs(ours.whitening_), np.abs(theirs.whitening_), atol=1e-10)


def test_pipeline_with_frames_and_pickle():
    X, S, _ = mixture()
    frame = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(4000) + 5)
    pipeline = make_pipeline(StandardScaler(), FastICA()).set_output(transform="pandas").fit(frame)
    sources = pickle.loads(pickle.dumps(pipeline)).transform(frame)
    assert sources.index.equals(frame.index) and sources.columns[0] == "fastica0"
    assert recovery(S, sources) > 0.99


def test_rank_is_respected():
    X = mixture(p=9)[0]
    assert FastICA().fit(X).components_.shape == (6, 9)
    with pytest.warns(UserWarning, match="set to 6"):
        FastICA(8).fit(X)


def test_reduction_is_ordinary_pca_whatever_the_units():
    X = mixture(k=4)[0] * [1, 1, 1e4, 1e4]
    ours, theirs = FastICA(2, random_state=0).fit(X), decomposition.PCA(2).fit(X)
    assert_allclose(
        ours.inverse_transform(ours.transform(X)), theirs.inverse_transform(theirs.transform(X)), atol=1e-10
    )


def test_sources_are_white_even_if_they_peak_together():
    S = np.random.default_rng(0).standard_cauchy((4000, 4)).clip(-1000, 1000)
    S[77, :2] = 100_000, 3000
    assert "oblique" in fastica(S).method
    assert_allclose(np.cov(FastICA(random_state=0).fit_transform(S).T, bias=True), np.eye(4), atol=1e-9)


@pytest.mark.parametrize("start", [np.eye(6)[::-1], np.random.default_rng(0).standard_normal((6, 6))])
def test_a_full_start_on_rank_deficient_data(start):
    X, S, _ = mixture(k=4, p=6)
    assert recovery(S, FastICA(w_init=start).fit_transform(X)) > 0.99


def test_white_data_of_any_scale_and_a_start_in_its_coordinates():
    Z = white()
    model = FastICA(whiten=False, random_state=0).fit(Z / 63)
    assert recovery(mixture()[1], model.transform(Z)) > 0.99
    assert FastICA(whiten=False, w_init=model.components_).fit(Z).n_iter_ == 1


def test_lingam_runs_on_it():
    lingam = pytest.importorskip("lingam")
    weights = np.array([[0, 0, 0], [2.0, 0, 0], [0, -1.5, 0]])
    X = np.random.default_rng(0).uniform(-1, 1, (5000, 3)) @ np.linalg.inv(np.eye(3) - weights).T
    with mock.patch("lingam.ica_lingam.FastICA", side_effect=FastICA) as ours:
        model = lingam.ICALiNGAM(random_state=0).fit(X)
    ours.assert_called_once()
    assert_array_equal(model.causal_order_, [0, 1, 2])
    assert_allclose(model.adjacency_matrix_, weights, atol=0.05)


@pytest.mark.parametrize("disturbance", causal.DISTURBANCES)
def test_lingam_finds_the_graph_whatever_the_disturbances(disturbance):
    lingam = pytest.importorskip("lingam")
    X, weights = causal.graph(1, disturbance)
    with mock.patch("lingam.ica_lingam.FastICA", FastICA):
        model = lingam.ICALiNGAM(random_state=0).fit(X)
    assert causal.wrong_edges(model.adjacency_matrix_, weights) <= 1
