"""The models beyond the square, noiseless mixture, each on a truth that plain FastICA misses."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import check_grad, linear_sum_assignment
from scipy.stats import entropy

from fastica_jit import amari_distance, fastica, methods
from fastica_jit._contrasts import LogCosh
from fastica_jit.methods import _binary, _overcomplete, _post_nonlinear
from fastica_jit.methods._bits.words import bits_of
from testbed.mixtures import mixing, mixture, or_mixture, recovery, sources

pytestmark = pytest.mark.filterwarnings("ignore:No component can be told")


def at_5_db(seed, n, p):
    rng = np.random.default_rng(seed)
    A, S = mixing(rng, 3, p, condition=3), sources(rng, n, 3)
    noise = (A**2).sum(axis=1).mean() / 10**0.5 * np.linspace(0.5, 1.5, p)
    return S @ A.T + np.sqrt(noise) * rng.standard_normal((n, p)), S, A, noise


@pytest.mark.parametrize(("p", "is_known"), [(3, True), (4, False), (8, False)])
def test_noisy_error_keeps_falling(p, is_known):
    def errors(n):
        for seed in range(3):
            X, _, A, noise = at_5_db(seed, n, p)
            fits = methods.noisy_ica(X, 3, noise if is_known else None), fastica(X, 3)
            yield [amari_distance(np.linalg.pinv(fit.mixing), A) for fit in fits]

    (short, _), (long, plain) = (np.mean(list(errors(n)), axis=0) for n in (30_000, 1_000_000))
    assert long < short / 2.5 and long < plain / 3


def test_noisy_sources_are_least_mean_square():
    X, S, _, noise = at_5_db(0, 200_000, 8)
    result = methods.noisy_ica(X, 3)
    assert_allclose(result.noise_cov, np.diag(noise), rtol=0.15)
    found, best = result.transform(X), X @ np.linalg.lstsq(X, S)[0]
    assert recovery(best, found) > 0.999
    assert_allclose(np.sort(found.std(axis=0)), np.sort(best.std(axis=0)), rtol=0.02)
    for noise_cov, message in (
        (100, "too large"),
        (-1, "positive"),
        (np.eye(3), "shape"),
        (None, "Pass noise_cov"),
    ):
        with pytest.raises(ValueError, match=message):
            methods.noisy_ica(X, 8, noise_cov)


def spread_columns(rng, p, k):
    while True:
        A = rng.standard_normal((p, k))
        A /= np.linalg.norm(A, axis=0)
        if np.abs(A.T @ A - np.eye(k)).max() < 0.9:
            return A


@pytest.mark.parametrize(("p", "k"), [(2, 3), (4, 6)])
@pytest.mark.parametrize("activity", [0.1, 0.3, "Laplace"])
def test_overcomplete(p, k, activity):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        A, S = spread_columns(rng, p, k), rng.laplace(size=(20_000 if activity == "Laplace" else 5000, k))
        S = S if activity == "Laplace" else S * (rng.random(S.shape) < activity)
        X = S @ A.T + 7
        result = methods.overcomplete_ica(X, k)
        cosines = np.abs(A.T @ result.mixing) / np.linalg.norm(result.mixing, axis=0)
        assert cosines[linear_sum_assignment(-cosines)].min() > 0.99
        assert_allclose(result.inverse_transform(result.transform(X)), X, atol=1e-8)
        if activity == 0.1:
            assert recovery(S, result.transform(X)) > 0.9 > recovery(S, X @ np.linalg.lstsq(X - 7, S)[0])


DISTORTIONS = {"tanh": np.tanh, "cubic": lambda u: u**3, "exponential": np.exp}


@pytest.mark.parametrize(
    "kinds", [*([kind] * 3 for kind in DISTORTIONS), list(DISTORTIONS), ["tanh", "cubic"]], ids="-".join
)
def test_post_nonlinear_on_new_data(kinds):
    for seed in range(3):
        U, S, _ = mixture(seed, 8000, len(kinds), condition=3)
        X = np.column_stack([DISTORTIONS[kind](1.5 * u / u.std()) for kind, u in zip(kinds, U.T)])
        result = methods.post_nonlinear_ica(X[:5000])
        found = result.transform(X[5000:])
        assert recovery(S[5000:], found) > 0.95 > recovery(S, fastica(X, fun="logcosh").transform(X))
        assert_allclose(result.inverse_transform(found), X[5000:], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("kind", ["tanh", "exponential"])
def test_post_nonlinear_with_a_weak_source(kind):
    U, S, _ = mixture(n=5000, k=3, condition=50)
    X = DISTORTIONS[kind](U / U.std(axis=0))
    assert recovery(S, methods.post_nonlinear_ica(X).transform(X)) > 0.95


def test_hand_written_gradients():
    rng = np.random.default_rng(0)
    z, share = rng.standard_normal((200, 2)), rng.dirichlet(np.ones(16))
    likelihood = _post_nonlinear._Likelihood(z)
    likelihood.frame = rng.standard_normal((2, 2))

    def binary(x):
        value, by_rates, by_flips = _binary._loss(share, x[:-1], x[-1])
        return value, np.r_[by_rates, by_flips]

    for loss, size in (
        (lambda x: _overcomplete._loss(x, z), 12),
        (lambda x: likelihood.loss(x, LogCosh()), 48),
        (binary, 17),
    ):
        x = rng.uniform(0.01, 0.2, size)
        assert check_grad(lambda x, f=loss: f(x)[0], lambda x, f=loss: f(x)[1], x) < 1e-4 * np.linalg.norm(
            loss(x)[1]
        )


@pytest.mark.parametrize("flips", [0, 0.02])
@pytest.mark.parametrize("n_components", [10, None])
def test_binary_ica(flips, n_components):
    rounded = []
    for seed in range(4):
        X, S, A, probabilities = or_mixture(seed, flips)
        result = methods.binary_ica(X, n_components)
        order = linear_sum_assignment((A.T[:, None] != result.mixing.T).sum(axis=2))[1]
        assert_array_equal(result.mixing[:, order], A)
        assert result.mixing.shape == (10, 10) and result.flip_probability == pytest.approx(flips, abs=0.003)
        assert_allclose(result.probabilities[order], probabilities, atol=0.025)
        assert (result.transform(X)[:, order] == S).mean() > 0.9
        assert flips or np.array_equal(result.inverse_transform(result.transform(X)), X)
        plain = fastica(X).mixing
        rounded += [(column == (plain > plain.max(axis=0) / 2).T).all(axis=1).any() for column in A.T]
    assert np.mean(rounded) < 0.9


def test_generalized_binary_matches_exhaustive_search():
    codes = bits_of(np.array(list(itertools.permutations(range(8)))), 3)
    for seed in range(40):
        rng = np.random.default_rng(seed)
        counts = rng.multinomial(500, rng.dirichlet(np.full(8, 0.3 + seed % 3)))
        X = bits_of(np.repeat(np.arange(8), counts), 3)
        means, result = np.minimum(counts @ codes / 500, 1), methods.generalized_binary_ica(X)
        least = entropy([means, 1 - means], base=2).sum(axis=1).min()
        achieved = result.transform(X).mean(axis=0)
        assert (
            result.marginal_entropy == pytest.approx(least) == entropy([achieved, 1 - achieved], base=2).sum()
        )


@pytest.mark.parametrize(("p", "n"), [(4, 200_000), (10, 1_000_000)])
def test_generalized_binary_undoes_a_scrambling(p, n):
    rng = np.random.default_rng(0)
    probabilities = np.linspace(0.4, 0.07, p)
    S = rng.random((n, p)) < probabilities
    X = bits_of(rng.permutation(2**p)[S @ (1 << np.arange(p))], p)
    result = methods.generalized_binary_ica(X)
    assert result.total_correlation < 1e-3
    assert_allclose(result.probabilities, probabilities, atol=0.01)
    assert p > 4 or np.array_equal(result.transform(X), S)
    every_word = bits_of(np.arange(2**p), p)
    assert_array_equal(result.inverse_transform(result.transform(every_word)), every_word)


def test_group_ica_holds_one_subject_at_a_time():
    rng, voxels = np.random.default_rng(0), 5000
    maps, baseline = rng.exponential(size=(voxels, 5)) ** 2, 100 * rng.random((voxels, 1))
    courses = [
        rng.standard_normal((100 + subject, 5)) * (np.arange(5) != subject % 5) for subject in range(20)
    ]

    def subject(number):
        noise = np.random.default_rng(number).standard_normal((voxels, len(courses[number])))
        return (baseline + maps @ courses[number].T + 5 * noise) * 10.0 ** (number % 3)

    loaders = [lambda number=number: subject(number) for number in range(20)]
    methods.group_ica(loaders[:2], 5)
    tracemalloc.start()
    result = methods.group_ica(loaders, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * subject(0).nbytes
    assert (
        recovery(maps, result.maps)
        > 0.99
        > 0.5
        > recovery(maps, fastica(subject(0), 5).transform(subject(0)))
    )
    order = np.corrcoef(maps.T, result.maps.T)[:5, 5:].argmax(axis=1)
    for number in 0, 7:
        present = np.arange(5) != number % 5
        assert recovery(courses[number][:, present], result.time_courses[number][:, order[present]]) > 0.99
        assert recovery(maps[:, present], result.transform(loaders[number])[:, order[present]]) > 0.95


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: methods.noisy_ica(np.zeros((5, 1001)), 2), "at most 1,000 columns"),
        (lambda: methods.overcomplete_ica(np.eye(3), 11), "at most 10 sources"),
        (lambda: methods.overcomplete_ica(mixture()[0], 4), "use fastica"),
        (lambda: methods.post_nonlinear_ica(np.eye(17)), "at most 16 columns"),
        (lambda: methods.binary_ica(np.eye(17), 2), "at most 16 columns"),
        (lambda: methods.binary_ica(2 * np.eye(3), 2), "row 0, column 0 is 2"),
        (lambda: methods.generalized_binary_ica(np.eye(17)), "at most 16 columns"),
        (lambda: methods.group_ica([np.eye(9), np.eye(8)], 2), r"subjects\[1\] has 8 rows"),
        (lambda: methods.group_ica(iter([]), 2), "one-shot"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_overcomplete_sources_can_have_their_long_tails_positive():
    rng = np.random.default_rng(0)
    S = rng.exponential(size=(5000, 3)) * (rng.random((5000, 3)) < 0.1)
    X = S @ [[-3, 0], [1.5, 1.5], [0, -1]]
    result = methods.overcomplete_ica(X, 3, sign="skew")
    sources = result.transform(X)
    assert ((sources**3).mean(axis=0) > 1).all()
    np.testing.assert_allclose(result.inverse_transform(sources), X, atol=1e-8)
