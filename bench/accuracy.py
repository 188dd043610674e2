"""Measure the tables of docs/accuracy.md. Needs FASTICA_JIT_DATA."""

import warnings

import numpy as np

from fastica_jit import fastica, methods
from testbed import densities
from testbed.mixtures import mixing, mixture, recovery, sources

from . import report
from .cases import unmixing_by
from .report import table

SEED = 2026
"""The settings were tuned on other seeds."""
PROTOCOL = [
    (2, 250, 1800, 6.8),
    (2, 1000, 1800, 2.6),
    (4, 1000, 100, 6),
    (8, 4000, 50, 8),
    (16, 4000, 25, 15),
]
"""Sources, samples, runs, and RADICAL's published error."""
ESTIMATORS = {
    "scikit-learn": lambda X: unmixing_by("scikit-learn", X),
    '`"auto"`': lambda X: fastica(X).unmixing,
    '`"adaptive"`': lambda X: fastica(X, fun="adaptive").unmixing,
}


def mean_error(estimate, trials):
    errors = [densities.error(estimate(X), A) for X, A in trials]
    return f"{np.mean(errors):.2f} ± {np.std(errors) / len(errors) ** 0.5:.2f}"


def published_densities():
    fisher, rows = densities.fisher_information(), []
    # The mean size of a Gaussian error whose variance is at the Cramer-Rao bound, for each pair of densities.
    least = np.sqrt(2 / np.pi * fisher / (fisher * fisher[:, None] - 1))
    for k, n, runs, best in PROTOCOL:
        trials = list(densities.trials(k, n, runs, SEED))
        bound = 100 * (k - 1) * (least.diagonal() if k == 2 else least).mean() / n**0.5
        rows.append(
            [
                f"{k} x {n:,}",
                runs,
                *(mean_error(each, trials) for each in ESTIMATORS.values()),
                best,
                f"{bound:.1f}",
            ]
        )
    return table(["Sources x samples", "runs", *ESTIMATORS, "RADICAL, published", "Cramér-Rao bound"], rows)


def other_densities():
    rows = []
    for k, n, runs in (2, 1000, 400), (8, 4000, 25):
        trials = list(densities.trials(k, n, runs, SEED, densities.OTHERS))
        rows.append([f"{k} x {n:,}", runs, *(mean_error(each, trials) for each in ESTIMATORS.values())])
    return table(["Sources x samples", "runs", *ESTIMATORS], rows)


def false_solutions():
    def rate(name, algorithm, n):
        trials = (mixture((SEED, seed), n, 2 + seed % 3) for seed in range(2000))
        worst = [
            recovery(S, X @ unmixing_by(name, X, None, algorithm, seed).T)
            for seed, (X, S, _) in enumerate(trials)
        ]
        return " / ".join(f"{np.mean(np.less(worst, least)):.2%}" for least in (0.9, 0.95))

    names, settings = (
        ["fastica_jit", "scikit-learn"],
        [(n, mode) for n in (1000, 200) for mode in ("symmetric", "deflation")],
    )
    return table(
        ["Samples", "Mode", *names],
        [[f"{n:,}", mode, *(rate(name, mode, n) for name in names)] for n, mode in settings],
    )


def untidy_data():
    def spikes(rng, shape):
        return rng.standard_t(2, shape) * (rng.random(shape) < 0.02) + 0.01 * rng.standard_normal(shape)

    def on_off(rng, shape):
        return 1.0 * (rng.random(shape) < rng.uniform(0.1, 0.3))

    def glitches(count):
        def spoil(rng, X):
            X[rng.choice(len(X), count), rng.integers(X.shape[1], size=count)] += 1000 * X.std()

        return spoil

    def stuck(rng, X):
        X[1000 : 1000 + rng.integers(16, 1500), 0] = -9999

    def filled(rng, X):
        X[rng.random(X.shape) < 0.01] = -9999

    def settling(rng, X):
        X[:30] += 1000 * np.exp(-np.arange(30) / 3)[:, None] * rng.normal(size=X.shape[1])

    def rate(estimate, draw, shape, spoil, runs):
        rng, failures = np.random.default_rng(SEED), 0
        for _ in range(runs):
            S = draw(rng, shape)
            X = S @ mixing(rng, shape[1]).T
            spoilt = X.copy()
            spoil(rng, spoilt)
            clean = (spoilt == X).all(axis=1)
            failures += recovery(S[clean], X[clean] @ estimate(spoilt).T) < 0.95
        return f"{failures / runs:.2%}"

    cauchy, rows = np.random.Generator.standard_cauchy, []
    for name, draw, n, k, spoil, runs in [
        ("Cauchy", cauchy, 4000, 6, glitches(0), 2000),
        ("Cauchy", cauchy, 500, 4, glitches(0), 2000),
        ("spikes", spikes, 4000, 6, glitches(0), 2000),
        ("spikes, and a glitch", spikes, 4000, 6, glitches(1), 2000),
        ("Laplace and uniform, with 100 glitches", _ordinary, 4000, 6, glitches(100), 500),
        ("Laplace and uniform, with 16 to 1,500 stuck rows", _ordinary, 4000, 6, stuck, 500),
        ("Laplace and uniform, with -9999 in 1% of the cells", _ordinary, 4000, 6, filled, 500),
        ("Laplace and uniform, with an amplifier that settles", _ordinary, 4000, 6, settling, 500),
        ("Poisson counts of mean 0.05", _counts(0.05), 1000, 3, glitches(0), 2000),
        ("on for 10 to 30% of the time", on_off, 4000, 6, glitches(0), 500),
        ("Poisson counts of mean 2", _counts(2), 4000, 6, glitches(0), 500),
    ]:
        rates = [rate(ESTIMATORS[each], draw, (n, k), spoil, runs) for each in ('`"auto"`', "scikit-learn")]
        rows.append([name, f"{k} x {n:,}", f"{runs:,}", *rates])
    return table(["Sources", "Sources x samples", "runs", "fastica_jit", "scikit-learn"], rows)


def _counts(mean):
    return lambda rng, shape: 1.0 * rng.poisson(mean, shape)


def _ordinary(rng, shape):
    return sources(rng, *shape)


def pairwise_methods():
    trials, rows = list(densities.trials(2, 1000, 1800, SEED)), []
    for method, published in (methods.radical, 2.6), (methods.kernel_ica, 3.3):
        rows.append(
            [f"`{method.__name__}`", mean_error(lambda X, fit=method: fit(X).unmixing, trials), published]
        )
    return table(["2 x 1,000", "ours", "published"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report.main(
        [published_densities, other_densities, false_solutions, untidy_data, pairwise_methods], __doc__
    )
