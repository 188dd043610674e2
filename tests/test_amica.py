"""AMICA, and the measure by which it is judged."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastica_jit import amari_distance, fastica, methods
from fastica_jit.analysis import mutual_information_reduction
from fastica_jit.methods import _mixtures
from testbed import likelihood, recordings
from testbed.mixtures import assert_same_fit, mixing, mixture, recovery

SHAPES = {
    "skewed": lambda rng, n: rng.gamma(2, size=n),
    "bimodal": lambda rng, n: rng.choice([-1, 2], n, p=[0.7, 0.3]) + 0.4 * rng.standard_normal(n),
    "flat": lambda rng, n: rng.random(n),
    "peaked": lambda rng, n: rng.laplace(size=n),
    "counts": lambda rng, n: rng.poisson(1, n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
}


def mixed(shapes, seed=0, n=10_000, p=None):
    rng = np.random.default_rng(seed)
    S = np.column_stack([SHAPES[shape](rng, n) for shape in shapes])
    A = mixing(rng, len(shapes), p)
    return S @ A.T, S, A


@pytest.mark.parametrize("shapes", [*([shape] * 4 for shape in SHAPES), list(SHAPES)], ids="-".join)
def test_it_recovers_sources_of_any_shape(shapes):
    for seed in range(3):
        X, S, _ = mixed(shapes, seed)
        result = methods.amica(X, rng=seed)
        assert result.n_passes < 700
        assert result.stopped_by == "tolerance" and recovery(S, result.transform(X)) > 0.998


def test_it_beats_a_fixed_density_on_skewed_sources():
    X, _, A = mixed(["skewed"] * 6)
    assert amari_distance(methods.amica(X).unmixing, A) < amari_distance(methods.infomax(X).unmixing, A) / 2


def test_the_densities_are_those_of_the_sources_and_make_them_stationary():
    X = mixed(["skewed", "bimodal", "flat", "peaked"])[0]
    result = methods.amica(X)
    y, densities = result.transform(X), result.densities
    grid = np.linspace(-15, 15, 30_001)[:, None]
    cumulative = np.cumsum(np.exp(densities.log_pdf(grid)), axis=0) * 1e-3
    assert_allclose(cumulative[-1], 1, atol=1e-4)
    for source, cdf in zip(y.T, cumulative.T):
        is_flat = np.abs(source).max() < 1.8  # no mixture of bells has a uniform density's corners
        distance = stats.kstest(np.interp(source, grid[:, 0], cdf), "uniform").statistic
        assert distance < (0.018 if is_flat else 0.015)
    score = (densities.log_pdf(y - 1e-4) - densities.log_pdf(y + 1e-4)) / 2e-4
    assert_allclose((score.T @ y / len(y))[~np.eye(4, dtype=bool)], 0, atol=5e-3)


def test_log_likelihood_by_scipy_in_any_unit_and_container():
    X = mixed(["skewed", "bimodal", "peaked"])[0] * [1e-12, 1, 1e5] + [0, 50, 0]
    result = methods.amica(X, n_mixtures=2)
    densities = result.densities
    parts = stats.gennorm.pdf(
        result.transform(X)[..., None], densities.shapes, densities.locations, densities.scales
    )
    expected = np.log(np.vecdot(parts, densities.weights)).sum(axis=1) + np.linalg.slogdet(result.unmixing)[1]
    assert_allclose(result.log_likelihood(X), expected)
    assert_allclose(result.log_likelihood(da.from_array(X, 3000)).compute(), expected)
    assert_allclose(np.concatenate(result.log_likelihood([X[:9], X[9:]])), expected)
    series = result.log_likelihood(pd.DataFrame(X, index=np.arange(len(X)) + 5))
    assert series.loc[5] == pytest.approx(expected[0])


def test_rank_deficient_data_has_the_likelihood_of_its_own_space():
    X, S, _ = mixed(["skewed", "bimodal", "flat"])
    embedded = X @ mixing(np.random.default_rng(1), 3, 5, condition=1).T
    result = methods.amica(embedded)
    assert result.n_components == 3 and recovery(S, result.transform(embedded)) > 0.999
    expected = methods.amica(X).log_likelihood(X).mean()
    assert result.log_likelihood(embedded).mean() == pytest.approx(expected, abs=0.01)


def test_rejection_removes_what_the_model_does_not_explain(tmp_path):
    X, _, A = mixed(["flat", "bimodal", "flat", "bimodal"], n=60_000)
    rng, spoilt = np.random.default_rng(1), np.arange(0, 60_000, 50)
    X[spoilt] += 2 * rng.standard_normal((len(spoilt), 4))
    result = methods.amica(X, n_rejections=3, screen=False)
    assert np.isin(spoilt, result.rejected).mean() > 0.85 and len(result.rejected) < 3 * len(spoilt)
    assert amari_distance(result.unmixing, A) < 0.004 and not len(methods.amica(X, screen=False).rejected)
    assert_allclose(result.transform(X).std(axis=0), 1, atol=1e-4)
    np.save(tmp_path / "x.npy", X)
    on_disk = methods.amica(
        np.load(tmp_path / "x.npy", mmap_mode="r"), n_rejections=3, screen=False, memory="6 MB"
    )
    for other in on_disk, methods.amica(da.from_array(X, 7001), n_rejections=3, screen=False):
        assert_same_fit(other, result, 1e-2)
        assert len(np.setxor1d(other.rejected, result.rejected)) < 0.2 * len(result.rejected)


def test_workers_change_no_bit():
    X = mixed(list(SHAPES)[:4], n=100_000)[0]
    assert_array_equal(methods.amica(X, workers=1).unmixing, methods.amica(X, workers=3).unmixing)


@pytest.mark.parametrize(
    "options", [{"n_mixtures": 0}, {"n_mixtures": 17}, {"n_rejections": -1}, {"rejection_sd": 0.1}]
)
def test_refusals(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        methods.amica(mixture()[0], **options)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 4))
def test_the_mixture_s_gradient_is_that_of_its_likelihood(seed, n_parts):
    rng = np.random.default_rng(seed)
    parameters = rng.uniform(-1, 1, (3, 4, n_parts)) + np.c_[[0, 0, 0, 2.3]]
    shares, y = rng.dirichlet(np.ones(37), 3), rng.normal(size=37)
    step = 1e-6 * rng.standard_normal(parameters.shape)
    ahead, behind = (_mixtures._expand(parameters + side * step, shares, y).likelihood for side in (1, -1))
    gradient = _mixtures._expand(parameters, shares, y).gradient
    assert_allclose((ahead - behind) / 2, (gradient * step).sum(axis=(1, 2)), rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize(("name", "most_passes"), [("eeglab", 600), ("eegbci", 900)])
def test_on_eeg_it_gains_what_jamica_gains(name, most_passes):
    X = getattr(recordings, name)()
    result = methods.amica(X)
    stored = np.load(recordings.data_path(f"amica/jamica_{name}.npy"))
    ours, theirs, infomax = (
        likelihood.information_reduction(X, W) for W in (result.unmixing, stored, methods.infomax(X).unmixing)
    )
    # Rounding decides among optima that differ by a quarter of this gain on 32 channels.
    assert ours - infomax > {"eeglab": 0.7, "eegbci": 0.9}[name] * (theirs - infomax) > 0
    assert result.converged and result.n_passes < most_passes
    assert mutual_information_reduction(result, X) == pytest.approx(ours, abs=0.05)


def test_information_reduction_has_its_known_values():
    rng = np.random.default_rng(0)
    # The sum and the difference of two uniform variables are triangular: 1/2 nat each, less log 2 in common.
    X = rng.random((200_000, 2)) @ [[1, 1], [1, -1]]
    assert mutual_information_reduction(fastica(X), X) == pytest.approx(np.log2(np.e / 2), abs=0.01)
    root = np.array([[1, 0], [0.8, 0.6]])
    gaussian = rng.standard_normal((200_000, 2)) @ root.T
    for X in gaussian, np.round(20 * gaussian).astype(np.int16):
        assert mutual_information_reduction(np.linalg.inv(root), X) == pytest.approx(-np.log2(0.6), abs=0.01)
    assert mutual_information_reduction([[0, -3], [2, 0]], gaussian) == pytest.approx(0, abs=0.002)


def test_information_reduction_ignores_units_containers_and_redundant_channels():
    X = mixture(n=30_000, k=4)[0]
    result = fastica(X)
    expected = mutual_information_reduction(result, X)
    assert expected == pytest.approx(likelihood.information_reduction(X, result.unmixing), abs=0.04)
    assert expected == pytest.approx(mutual_information_reduction(result.unmixing, da.from_array(X, 7001)))
    untidy = np.column_stack([np.ones(len(X)), X * [1e-13, 1, 1e6, 1] + [0, 1e5, 0, 0], -3 * X[:, 1]])
    assert mutual_information_reduction(fastica(untidy), untidy) == pytest.approx(expected, abs=0.005)


def test_information_reduction_compares_reduced_fits():
    X, S, A = mixed(["flat", "peaked", "bimodal"], p=7)
    X += 1e-3 * np.random.default_rng(1).standard_normal(X.shape)
    result = fastica(X, 3)
    channels = result.whitening.spanning_columns()
    expected = likelihood.information_reduction(S @ A[channels].T, np.linalg.inv(A[channels]))
    assert mutual_information_reduction(result, X) == pytest.approx(expected, abs=0.03)
    with pytest.warns(match="converge"):
        unfinished = fastica(X, 3, textbook=True, max_iter=1)
    assert mutual_information_reduction(unfinished, X) < expected - 0.05


def test_information_reduction_refusals():
    X = mixture(k=3)[0]
    for unmixing, data, message in [
        (np.ones((2, 3)), X, "square"),
        (np.ones((3, 3)), X, "singular"),
        (np.eye(2), X, "3 columns, but 2"),
        (np.eye(3), X * [1, 1, 0], "no density"),
        (np.eye(3), np.where(X > 2, np.nan, X), "NaN at row"),
    ]:
        with pytest.raises(ValueError, match=message):
            mutual_information_reduction(unmixing, data)
