"""The benchmark of Bach and Jordan (2002), as run by Learned-Miller and Fisher (2003)."""

import functools
import json
import os
from pathlib import Path

import numpy as np
from scipy import stats

from fastica_jit import amari_distance

OTHERS = {
    "log-normal": lambda rng, n: rng.lognormal(0, 0.6, n),
    "triangular": lambda rng, n: rng.triangular(0, 0.2, 1, n),
    "beta(2, 5)": lambda rng, n: rng.beta(2, 5, n),
    "arcsine": lambda rng, n: np.sin(rng.uniform(0, 2 * np.pi, n)),
    "logistic": lambda rng, n: rng.logistic(size=n),
    "Gumbel": lambda rng, n: rng.gumbel(size=n),
    "Rayleigh": lambda rng, n: rng.rayleigh(size=n),
    "noisy Poisson": lambda rng, n: rng.poisson(2, n) + 0.2 * rng.standard_normal(n),
}
"""Densities outside the 18, on which nothing was tuned."""


def _descriptions():
    return json.loads((Path(os.environ["FASTICA_JIT_DATA"]) / "bach_jordan" / "densities.json").read_text())


def fisher_information():
    """Of each of the 18 at unit variance. A density with a jump has no limit, and gets a large number."""
    x, found = np.linspace(-40, 40, 400_001), []
    for density in _descriptions().values():
        match density["family"]:
            case "uniform" | "exponential":
                found.append(1e9)
                continue
            case "student_t":
                p = stats.t.pdf(x, density["df"])
            case "laplace":
                p = stats.laplace.pdf(x, 0, density["scale"])
            case family:
                part = stats.laplace(scale=0.5**0.5) if family == "laplace_mixture" else stats.norm()
                parts = zip(density["weights"], density["component_means"], density["component_stds"])
                p = sum(weight * part.pdf((x - mean) / std) / std for weight, mean, std in parts)
        found.append((np.gradient(p, x) ** 2 / (p + 1e-300)).sum() / p.sum() * density["std"] ** 2)
    return np.array(found)


@functools.cache
def published():
    """The 18 densities, each as a function of (rng, n)."""
    return {name: functools.partial(_draw, density) for name, density in _descriptions().items()}


def _draw(density, rng, n):
    match density["family"]:
        case "student_t":
            x = rng.standard_t(density["df"], n)
        case "laplace":
            x = rng.laplace(0, density["scale"], n)
        case "uniform":
            x = rng.uniform(density["low"], density["high"], n)
        case "exponential":
            x = rng.exponential(1 / density["rate"], n) + density["shift"]
        case family:
            weights = np.array(density["weights"])
            part = rng.choice(len(weights), n, p=weights / weights.sum())
            noise = rng.laplace(0, 0.5**0.5, n) if family == "laplace_mixture" else rng.standard_normal(n)
            x = np.take(density["component_means"], part) + np.take(density["component_stds"], part) * noise
    return (x - density["mean"]) / density["std"]


def trials(k, n, runs, seed, densities=None):
    """(X, A) for each run. Two sources share a density, each in turn; more draw theirs at random."""
    rng, draws = np.random.default_rng([seed, k, n]), list((densities or published()).values())
    for run in range(runs):
        chosen = [run % len(draws)] * 2 if k == 2 else rng.integers(len(draws), size=k)
        S, A = (
            np.column_stack([draws[i](rng, n) for i in chosen]),
            np.linalg.qr(rng.standard_normal((k, k)))[0],
        )
        yield (S / S.std(axis=0) if densities else S) @ A.T, A


def error(unmixing, A):
    """On the papers' scale: 100 times the Amari index over 2 k."""
    return 100 * (len(A) - 1) * amari_distance(unmixing, A)
