from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal
from sklearn.decomposition._pca import _assess_dimension

from fastica_jit import ConvergenceWarning, fastica, methods
from fastica_jit.analysis import estimate_n_components, expected_error, stability, stability_profile
from fastica_jit.analysis._dimension import _laplace
from testbed import recordings
from testbed.mixtures import mixing, mixture, recovery, sources

pytestmark = pytest.mark.usefixtures("compiled_or_not")


@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "deflation"}, {"fun": "cube"}, {"fun": "exp"}, {"fun": "adaptive"}], ids=str
)
def test_expected_error_matches_monte_carlo(options):
    actual, predicted = [], []
    for seed in range(120):
        rng = np.random.default_rng(seed)
        S = np.column_stack([rng.laplace(size=5000), rng.beta(2, 2, 5000), rng.gamma(4, size=5000)])
        X = S / S.std(axis=0) * [3, 2, 1]  # which fixes the components' order
        result = fastica(X, **options)
        actual.append(result.unmixing * [3, 2, 1])
        predicted.append(expected_error(result, X))
    off_diagonal = ~np.eye(3, dtype=bool)
    actual, predicted = (
        np.sqrt(np.mean(np.square(each), axis=0))[off_diagonal] for each in (actual, predicted)
    )
    assert np.abs(np.log(predicted / actual)).max() < np.log(1.5)


def test_expected_error_allows_for_a_rescue():
    rng = np.random.default_rng(0)
    S = (rng.random((20_000, 3)) < 0.2113) + 0.15 * rng.standard_normal((20_000, 3))
    result = fastica(S)
    assert result.refinements == ("rescued",)
    by_logcosh = expected_error(replace(result, refinements=()), S)
    assert expected_error(result, S).max() < min(0.01, by_logcosh.max() / 2)


@pytest.mark.parametrize("n", [5000, 40_000])
def test_stability_tells_sources_from_noise(n):
    rng = np.random.default_rng(0)
    S = sources(rng, n, 4)
    X = np.hstack([S, rng.standard_normal((n, 5))]) @ mixing(rng, 9).T
    found = stability(X, runs=15)
    is_source = ~found.result.gaussian
    assert recovery(S, found.result.transform(X)[:, is_source]) > 0.98
    assert found.quality[is_source].min() > 0.9 > found.quality[~is_source].max()
    assert_array_equal(found.counts[is_source], [15] * 4)


def test_stability_out_of_core_has_restarts_only():
    X = mixture(n=300_000)[0]
    assert stability(X, runs=3, bootstrap=False, memory="6 MB").quality.min() > 0.999
    with pytest.raises(ValueError, match="bootstrap=False"):
        stability(X, runs=3, memory="6 MB")


@pytest.mark.parametrize(("n_gaussian", "noise"), [(0, 0.1), (3, 0.1), (0, 0)])
def test_eight_sources_in_32_channels(n_gaussian, noise):
    rng = np.random.default_rng(0)
    S = np.hstack([sources(rng, 10_000, 8 - n_gaussian), rng.standard_normal((10_000, n_gaussian))])
    found = estimate_n_components(S @ mixing(rng, 8, 32).T + noise * rng.standard_normal((10_000, 32)))
    assert (found.n_components, found.mdl, found.non_gaussian) == (8, 8, 8 - n_gaussian)


def test_noise_alone_has_no_components():
    assert estimate_n_components(np.random.default_rng(0).standard_normal((3000, 10))).n_components == 0


@pytest.mark.parametrize("shape", [(20, 500), (63, 2308), (120, 100)])
def test_wide_noise_has_no_components(shape):
    found = estimate_n_components(np.random.default_rng(0).standard_normal(shape))
    assert (found.n_components, found.mdl, found.non_gaussian) == (0, 0, 0)


@pytest.mark.parametrize("fit", [fastica, methods.infomax, methods.jade])
@pytest.mark.parametrize("poles", [[1, -0.99], [1, -1.9, 0.98]], ids=["slow", "narrow-band"])
@pytest.mark.parametrize("k", [1, 2, 5])
def test_coloured_noise_is_gaussian(fit, poles, k):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        noise = signal.lfilter([1], poles, rng.standard_normal((20_000, k)), axis=0)
        S = np.column_stack([noise / noise.std(), rng.laplace(size=20_000)])
        X = S @ mixing(rng, k + 1).T
        result = fit(X)
        assert (
            result.gaussian.sum() == k and recovery(S[:, k:], result.transform(X)[:, ~result.gaussian]) > 0.9
        )


@pytest.mark.parametrize("fit", [fastica, methods.jade, methods.cubica])
def test_slow_waves_are_not_gaussian(fit):
    t = np.arange(300) / 30
    assert not fit(
        np.column_stack([np.sin(3.1 * t), np.sign(np.sin(7.5 * t)), np.sin(12.9 * t)])
    ).gaussian.any()


def test_as_many_components_as_rows_show_nothing():
    with pytest.warns(ConvergenceWarning, match="enough samples"):
        fastica(np.random.default_rng(0).standard_normal((63, 60)))


def test_minka_s_evidence_equals_scikit_learn_s():
    spectrum = np.geomspace(9, 0.2, 12)
    assert_allclose(_laplace(spectrum, 500)[1:], [_assess_dimension(spectrum, k, 500) for k in range(1, 12)])


@pytest.mark.parametrize("seed", range(3))
def test_the_profile_counts_sources_under_unequal_noise(seed):
    rng = np.random.default_rng(seed)
    S, noise = rng.laplace(size=(5000, 7)), rng.standard_normal((5000, 30)) * rng.uniform(0.1, 1.5, 30)
    X = S @ rng.standard_normal((7, 30)) + noise
    profile = stability_profile(X, [12, *range(4, 10)], runs=10)
    assert profile.n_components == 7 and profile.n_reliable[-1] == 7 and profile.counts[-1] == 12
    assert recovery(S, profile.best.result.transform(X)) > 0.9


def test_the_profile_gives_a_usable_count_for_genes():
    for X in recordings.gene_sets().values():
        assert 5 <= stability_profile(X, [5, 10, 20, 40], runs=10).n_components <= 20


def test_the_profile_of_noise_warns_and_bad_counts_are_refused():
    X = np.random.default_rng(0).standard_normal((2000, 5))
    with pytest.warns(ConvergenceWarning, match="No component is reliable"):
        stability_profile(X, [3, 4], runs=5)
    for counts, message in (
        (3, "such as range"),
        ([], "such as range"),
        ([0], "Each count"),
        ([2, 6], "only 5"),
    ):
        with pytest.raises(ValueError, match=message):
            stability_profile(X, counts)


@pytest.mark.parametrize("k", [4, 26])
def test_stability_does_not_depend_on_the_threads(k):
    X = mixture(n=3000, k=k)[0]
    alone, shared = (stability(X, runs=12, workers=workers) for workers in (1, 3))
    np.testing.assert_array_equal(alone.quality, shared.quality)
    np.testing.assert_array_equal(alone.result.unmixing, shared.result.unmixing)
    assert alone.reliable.all() and alone.result.n_passes == shared.result.n_passes > 12


def test_a_siren_is_not_gaussian():
    """It is a narrow band at any one time, and its log cosh is close to a Gaussian's."""
    t = np.arange(48_000) / 16_000
    siren = np.sin(2 * np.pi * 700 * t + 150 * np.sin(2 * np.pi * t)) * (1.2 + np.sin(2 * np.pi * t / 1.5))
    rng = np.random.default_rng(0)
    assert not fastica(np.c_[siren, rng.laplace(size=(len(t), 2))] @ mixing(rng, 3).T).gaussian.any()


UNSEEN_BY_LOGCOSH = {
    "skewness": lambda rng, n: rng.gamma(30, size=n),
    "a peak": lambda rng, n: np.r_[rng.standard_normal(n - 1), 8.5],
    "a histogram": lambda rng, n: rng.choice([-1.0, 0, 1], n, p=[0.225, 0.55, 0.225]),
}


@pytest.mark.filterwarnings("ignore:No component can be told")
@pytest.mark.parametrize("name", UNSEEN_BY_LOGCOSH)
def test_what_the_contrast_misses_still_counts(name):
    rng, n = np.random.default_rng(0), 4000
    X = np.c_[UNSEEN_BY_LOGCOSH[name](rng, n), rng.uniform(size=n)]
    assert not fastica(X, fun="logcosh", screen=False).gaussian.any()
    X[:, 0] = rng.standard_normal(n)
    assert fastica(X, fun="logcosh").gaussian.sum() == 1


def test_noise_that_swings_only_a_few_times_is_gaussian():
    for seed in range(5):
        X = signal.lfilter([1], [1, -0.99], np.random.default_rng(seed).standard_normal((1000, 4)), axis=0)
        with pytest.warns(ConvergenceWarning, match="No component"):
            fastica(X)


def test_real_eeg_is_told_from_noise_of_its_own_spectrum():
    X = recordings.eegbci()[:20_000]
    result = fastica(X)
    assert np.abs(result.transform(X)[:, result.gaussian]).max(initial=0) < 8.7
    spectrum = np.fft.rfft(X[:, ::4], axis=0)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random((len(spectrum), 1)))
    with pytest.warns(ConvergenceWarning, match="No component"):
        fastica(np.fft.irfft(spectrum * phases, axis=0))


def test_correlated_sources_that_keep_everything_have_all_the_variance():
    result = methods.infomax(recordings.eeglab()[:10_000, ::4])
    assert abs(result.explained_variance_ratio.sum() - 1) > 0.001
    assert " 100.0% of the variance" in repr(result)


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("smoothing", [0, 0.7, 1.3])
def test_smoothed_voxels_count_as_fewer(smoothing, is_masked):
    rng, shape = np.random.default_rng(1), (24, 24, 20)
    voxels = np.indices(shape).reshape(3, -1).T
    maps = np.exp(-((voxels[:, None] - rng.uniform(3, 18, (5, 3))) ** 2).sum(axis=2) / 8)
    noise = ndimage.gaussian_filter(rng.normal(size=(*shape, 40)), smoothing, mode="wrap", axes=(0, 1, 2))
    X = maps / maps.std(axis=0) @ rng.normal(size=(5, 40)) / 2 + noise.reshape(-1, 40) / noise.std()
    in_brain = ((voxels - 11) ** 2).sum(axis=1) < (150 if is_masked else np.inf)
    assert 5 <= estimate_n_components(X[in_brain]).n_components <= 6
