"""Mixtures with known sources, and how well a fit recovers them."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def sources(rng, n=4000, k=6):
    """Laplace and uniform columns in turn, of unit variance."""
    peaked, flat = rng.laplace(scale=0.5**0.5, size=(n, k)), rng.uniform(-(3**0.5), 3**0.5, (n, k))
    return np.where(np.arange(k) % 2, flat, peaked)


def orthonormal(rng, rows, columns=None):
    return np.linalg.qr(rng.standard_normal((rows, columns or rows)))[0]


def mixing(rng, k, p=None, condition=5.0):
    return orthonormal(rng, p or k, k) * np.geomspace(1, 1 / condition, k) @ orthonormal(rng, k)


def mixture(seed=0, n=4000, k=6, p=None, condition=5.0):
    """X, S and A, with X = S A'."""
    rng = np.random.default_rng(seed)
    S, A = sources(rng, n, k), mixing(rng, k, p, condition)
    return S @ A.T, S, A


def drifting(seed, n, k, angle=np.pi / 2):
    """X, and its mixing as a function of the row. The plane that turns fastest does so by `angle` in all."""
    rng = np.random.default_rng(seed)
    S, A, square = sources(rng, n, k), mixing(rng, k), rng.standard_normal((k, k))
    speeds, planes = np.linalg.eigh(1j * (square - square.T))

    def phases(rows):
        return np.exp(1j * np.multiply.outer(rows, angle / n * speeds / speeds.max()))

    X = ((S @ A.T @ planes.conj() * phases(np.arange(n))) @ planes.T).real
    return X, lambda row: (planes * phases(row) @ planes.conj().T).real @ A


def alternating(seed, k, n=40_000, stretch=2500):
    """X, two mixings of the same sources, and which of them each row has."""
    rng = np.random.default_rng(seed)
    S, mixings = sources(rng, n, k), np.array([mixing(rng, k), mixing(rng, k)])
    states = np.arange(n) // stretch % 2
    return np.matvec(mixings[states], S), mixings, states


def or_mixture(seed, flips, n=20_000):
    """X, S, A and the sources' probabilities, for 10 monitors of 10 binary sources with distinct columns."""
    rng, A = np.random.default_rng(seed), np.zeros((10, 10), bool)
    while len(np.unique(A.T, axis=0)) < 10 or not A.any(axis=0).all():
        A = rng.random((10, 10)) < 0.3
    S = rng.random((n, 10)) < (probabilities := rng.uniform(0.05, 0.3, 10))
    return (S @ A.T) ^ (rng.random((n, 10)) < flips), S, A, probabilities


def white(seed=0, n=4000, k=6):
    X = mixture(seed, n, k)[0]
    return np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0] * n**0.5


def recovery(S, estimate):
    """The lowest correlation of a true source with the component paired to it."""
    k = S.shape[1]
    correlation = np.abs(np.corrcoef(S.T, np.asarray(estimate).T)[:k, k:])
    return correlation[linear_sum_assignment(-correlation)].min()


def assert_same_fit(result, expected, atol=1e-4):
    """The same components in the same order and sign."""
    np.testing.assert_allclose(result.unmixing @ expected.mixing, np.eye(len(expected.unmixing)), atol=atol)
