"""The classic methods, and complex FastICA."""

import functools

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

from fastica_jit import (
    ConvergenceWarning,
    amari_distance,
    analysis,
    covariance,
    fastica,
    load,
    methods,
    whitening,
)
from fastica_jit._backends.storage import StoredRecording
from fastica_jit._runtime.runtime import Runtime
from fastica_jit.methods._rotations.kernel_ica import gram_factor
from fastica_jit.methods._rotations.sobi import Lagged
from testbed import densities, likelihood, recordings
from testbed.mixtures import assert_same_fit, mixing, mixture, recovery
from testbed.records import assert_equal_records

STREAMING = ["infomax", "amica", "jade", "cubica", "sobi", "projection_pursuit"]
LINEAR = [*STREAMING, "radical", "kernel_ica"]


def coloured(n, k=4):
    """Non-Gaussian sources with different spectra, which every method can separate."""
    _, S, A = mixture(n=n, k=k)
    S = np.column_stack(
        [signal.lfilter([1], [1, -pole], s) for s, pole in zip(S.T, np.linspace(-0.5, 0.5, k))]
    )
    return S @ A.T, S


@pytest.mark.parametrize("name", LINEAR)
def test_each_separates_untidy_data_and_can_be_saved(name, tmp_path):
    X, S = coloured(5000)
    X = np.column_stack([X, np.ones(5000)]) * [1, 1e-9, 1, 1e4, 3] + [1e4, 0, 0, 0, 0]
    X[17, 0] += 1e4
    result = getattr(methods, name)(X)
    assert result.converged and result.outliers.tolist() == [17] and not result.gaussian.any()
    found = result.transform(X[18:])
    assert recovery(S[18:], found) > 0.98
    assert_allclose(found.std(axis=0), 1, atol=0.01)
    assert_allclose(result.unmixing @ result.mixing, np.eye(4), atol=1e-8)
    result.save(tmp_path / "fit.npz")
    assert_equal_records(load(tmp_path / "fit.npz"), result)


SIGNED = {
    "fastica": fastica,
    "general": functools.partial(fastica, callback=lambda step: False),
    "noisy": functools.partial(methods.noisy_ica, noise_cov=1e-6),
    "stability": lambda X, **options: analysis.stability(X, runs=2, **options).result,
    **{name: getattr(methods, name) for name in LINEAR},
}


@pytest.mark.parametrize("name", SIGNED)
def test_sign_by_skew_changes_only_the_signs(name):
    rng = np.random.default_rng(0)
    S = np.column_stack([signal.lfilter([1], [1, -pole], rng.gamma(1, size=3000)) for pole in (0, 0.3, 0.6)])
    X = S @ [[-3, 1, 0], [1, 2, 0], [0, 0.5, -1]]
    X[17] = 1e4 * X[17]  # a glitch, which has no say
    plain, skewed = SIGNED[name](X), SIGNED[name](X, sign="skew")
    signs = np.sign(stats.skew(plain.transform(X[18:])))
    assert set(signs) == {-1, 1} and (stats.skew(skewed.transform(X[18:])) > 0).all()
    assert_allclose(skewed.mixing, plain.mixing * signs)
    assert_allclose(skewed.w @ skewed.whitening.matrix, skewed.unmixing)
    if name == "amica":
        assert_allclose(skewed.log_likelihood(X), plain.log_likelihood(X))
    with pytest.raises(ValueError, match="sign='tail' is unknown"):
        SIGNED[name](X, sign="tail")


def test_sign_by_skew_of_a_list_ignores_its_offsets_and_refuses_complex_data():
    X = np.random.default_rng(0).exponential(size=(6000, 2)) @ [[1, 0.5], [-0.2, -1]]
    assert_same_fit(fastica([X[:5500], X[5500:] - 30], sign="skew"), fastica(X, sign="skew"), 0.01)
    with pytest.raises(ValueError, match="for real data"):
        fastica(X + 1j * X[::-1], sign="skew")


@pytest.mark.parametrize("name", STREAMING)
def test_disk_and_dask_give_the_same(name, tmp_path):
    X, fit = coloured(200_000)[0], getattr(methods, name)
    np.save(tmp_path / "x.npy", X)
    atol = 5e-3 if name == "amica" else 1e-3  # its densities start from another subsample
    assert_same_fit(fit(np.load(tmp_path / "x.npy", mmap_mode="r"), memory="4 MB"), fit(X), atol)
    assert_same_fit(fit(da.from_array(X, (30_001, 2))), fit(X), atol)


@pytest.mark.parametrize("extended", [True, False])
@pytest.mark.parametrize("textbook", [False, True])
def test_infomax_solves_its_likelihood_equations(extended, textbook):
    rng = np.random.default_rng(0)
    S = mixture(k=4)[1] if extended else rng.laplace(size=(4000, 4))
    X = S @ mixing(rng, 4).T
    y = methods.infomax(X, extended=extended, textbook=textbook).transform(X)
    assert recovery(S, y) > 0.99

    def score(y):
        return y + np.sign(stats.kurtosis(y)) * np.tanh(y) if extended else np.tanh(y / 2)

    for _ in range(200):  # back from unit variance to the density's own scale
        y = y / (score(y) * y).mean(axis=0) ** 0.3
    assert_allclose(score(y).T @ y / len(y), np.eye(4), atol=5e-4)


def test_infomax_beside_eeglab_s_stored_decomposition():
    X, stored = likelihood.eeglab_decomposition(recordings.data_path("eeglab"))
    ours = methods.infomax(X, extended=False).unmixing
    # Plain whitening beats the stored one too. So the real test is that no other method's answer is likelier.
    rivals = stored, fastica(X).unmixing, methods.infomax(X).unmixing, methods.jade(X).unmixing
    assert likelihood.logistic(X, ours) > max(likelihood.logistic(X, rival) for rival in rivals) + 0.01
    assert np.abs(np.corrcoef(stored @ X.T, ours @ X.T)[:32, 32:]).max() > 0.95


def test_jade_diagonalises_the_cumulants():
    X = mixture(k=3)[0]
    y, eye = methods.jade(X, tol=1e-14).transform(X), np.eye(3)
    T = np.einsum("ti,tj,tk,tl->ijkl", y, y, y, y) / len(y)
    T -= sum(np.einsum(f"{pairing}->ijkl", eye, eye) for pairing in ("ij,kl", "ik,jl", "il,jk"))
    slope = np.einsum("iikl,ijkl->ij", T, T)
    assert_allclose(slope, slope.T, atol=1e-5)


def test_cubica_needs_no_kurtosis():
    rng = np.random.default_rng(0)
    S = (rng.random((5000, 5)) < 0.2113) + 0.15 * rng.standard_normal((5000, 5))
    X = S @ mixing(rng, 5).T
    assert recovery(S, methods.cubica(X).transform(X)) > 0.99


@pytest.mark.parametrize(
    ("name", "shape", "error", "message"),
    [
        ("jade", (2000, 500), MemoryError, "jade with 500 components"),
        ("cubica", (2000, 500), MemoryError, "cubica with 500 components"),
        ("radical", (200_001, 2), ValueError, "at most 200,000 rows"),
        ("kernel_ica", (2000, 17), ValueError, "at most 16 components"),
    ],
)
def test_limits(name, shape, error, message):
    with pytest.raises(error, match=message):
        getattr(methods, name)(np.random.default_rng(0).random(shape), memory="8 GB")


@pytest.mark.parametrize("lags", [12, 1, [2, 5]])
def test_sobi_separates_gaussian_sources(lags):
    rng = np.random.default_rng(0)
    S = np.column_stack(
        [signal.lfilter([1], [1, -pole], rng.standard_normal(20_000)) for pole in (0.9, 0.6, -0.2)]
    )
    X = S @ mixing(rng, 3).T
    assert recovery(S, methods.sobi(X, lags=lags).transform(X)) > 0.99


def test_lags_cross_blocks_but_not_recordings_or_gaps(monkeypatch):
    rng, lags = np.random.default_rng(0), (1, 3, 700)
    parts = [np.ma.array(rng.standard_normal((n, 3))) for n in (2, 9000, 701, 4000)]
    parts[1][[5, 511, 512, 4000], 1] = parts[3][1000:2500] = np.ma.masked
    monkeypatch.setattr(Runtime, "task_numbers", 1000)
    source = StoredRecording(parts, Runtime())
    sums = source.reduce(Lagged(lags, source.seams))
    present = [~np.ma.getmaskarray(part).any(axis=1) for part in parts]
    filled = [part.data * mask[:, None] for part, mask in zip(parts, present)]
    assert_allclose(sums.products, [sum(z[:-lag].T @ z[lag:] for z in filled) for lag in lags], atol=1e-9)
    assert_allclose(sums.counts, [sum((mask[:-lag] & mask[lag:]).sum() for mask in present) for lag in lags])


@pytest.mark.parametrize("index", ["logcosh", "exp", "moments", "kurtosis"])
def test_projection_pursuit_finds_what_pca_loses(index):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        hidden = rng.choice([-1, 1], (5000, 1)) + 0.3 * rng.standard_normal((5000, 1))
        X = np.hstack([0.05 * hidden, rng.standard_normal((5000, 30))]) @ mixing(rng, 31, condition=1)
        result = methods.projection_pursuit(X, 3, index=index)
        y = result.transform(X)
        assert recovery(hidden, y[:, :1]) > 0.98 > 0.2 > recovery(hidden, whitening(X, 30).transform(X))
        assert (np.diff(result.index) <= 0).all() and not result.gaussian[0]
        assert_allclose(y.T @ y / len(y), np.eye(3), atol=1e-8)
    by_definition = {
        "kurtosis": np.abs(stats.kurtosis(y)),
        "moments": stats.skew(y) ** 2 / 12 + stats.kurtosis(y) ** 2 / 48,
    }
    if index in by_definition:
        assert_allclose(result.index, by_definition[index], rtol=1e-4)


@pytest.mark.parametrize(("name", "published"), [("radical", 2.6), ("kernel_ica", 3.3)])
@pytest.mark.filterwarnings("ignore:No component can be told")
def test_published_accuracy(name, published):
    recordings.data_path("bach_jordan")
    trials = densities.trials(2, 1000, 360, 2)
    assert (
        np.mean([densities.error(getattr(methods, name)(X).unmixing, A) for X, A in trials])
        < 1.15 * published
    )


def test_gram_factor():
    y = np.random.default_rng(0).laplace(size=300) / 2
    assert_allclose(
        gram_factor(y, 0.5).T @ gram_factor(y, 0.5), np.exp(-2 * (y - y[:, None]) ** 2), atol=2e-4
    )


SYMBOLS = {
    "BPSK": np.array([-1, 1]),
    "QPSK": 1j ** np.arange(4),
    "QAM": (np.arange(-3, 4, 2) + 1j * np.arange(-3, 4, 2)[:, None]).ravel() / 10**0.5,
}


def complex_mixture(seed, kinds, n=3000):
    rng, k = np.random.default_rng(seed), len(kinds)
    S = np.column_stack([rng.choice(SYMBOLS[kind], n) for kind in kinds])
    A = rng.standard_normal((k, k)) + 1j * rng.standard_normal((k, k))
    return S @ A.T + (3 - 2j), A


@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
@pytest.mark.parametrize("fun", ["auto", "cube", "exp"])
@pytest.mark.parametrize(
    "kinds", [["BPSK"] * 4, ["QPSK"] * 3, ["QAM"] * 3, ["BPSK", "QPSK", "QAM"] * 2], ids="-".join
)
def test_complex_fastica(kinds, fun, algorithm):
    for seed in range(10):
        X, A = complex_mixture(seed, kinds)
        result = fastica(X, algorithm=algorithm, fun=fun, rng=seed)
        assert amari_distance(result.unmixing, A) < 0.03 and not result.gaussian.any()


def test_complex_noise_whose_kurtosis_changes_sign():
    for seed in range(10):
        S = np.random.default_rng(seed).standard_normal((5000, 24)).view(complex)
        S[:, :2] **= 3
        assert fastica(S).gaussian.sum() == 10


def test_complex_steps_and_results(tmp_path):
    X = complex_mixture(0, ["BPSK", "QPSK", "QAM"])[0]
    assert_allclose(covariance(X)[1], np.cov(X.T, bias=True), atol=1e-12)
    X = np.asfortranarray(np.column_stack([X, 1j * X[:, 0]]))
    result = fastica(X)
    for Z in whitening(X).transform(X), result.transform(X):
        assert_allclose(np.cov(Z.T, bias=True), np.eye(3), atol=1e-9)
    assert_allclose(result.transform(X), (X - result.mean) @ result.unmixing.T, atol=1e-10)
    assert_allclose(result.inverse_transform(result.transform(X)), X, atol=1e-10)
    assert_allclose(result.transform(result.remove(X, 1))[:, 1], 0, atol=1e-10)
    assert result.transform(X.astype(np.complex64)).dtype == np.complex64
    assert_same_fit(fastica(da.from_array(X, (700, 2))), result, 1e-3)
    result.save(tmp_path / "fit.npz")
    assert_equal_records(load(tmp_path / "fit.npz"), result)
    with pytest.raises(TypeError, match="complex"):
        methods.jade(X)


@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
def test_long_complex_data_is_solved_on_subsamples(algorithm):
    X, A = complex_mixture(0, ["BPSK", "QPSK", "QAM"] * 3, n=200_000)
    result = fastica(X, algorithm=algorithm)
    assert amari_distance(result.unmixing, A) < 0.003 and result.n_passes < 8


@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
@pytest.mark.parametrize("is_circular", [True, False])
def test_complex_eeg_ends_at_a_fixed_point_of_the_published_step(algorithm, is_circular):
    eeg = recordings.eeglab()
    X = signal.hilbert(eeg[:, :20], axis=0) if is_circular else eeg[:, :10] + 0.3j * eeg[:, 10:20]
    result = fastica(X, algorithm=algorithm)
    assert result.converged and result.n_iter < 200
    with pytest.warns(ConvergenceWarning):
        stepped = fastica(X, algorithm=algorithm, w_init=result, textbook=True, tol=0, max_iter=1)
    overlap = np.abs(stepped.unmixing @ result.mixing)[:, result.extraction_order].diagonal()
    assert overlap[~result.gaussian[result.extraction_order]].min() > 1 - 1e-6
