"""The screen's first promise: wherever keeping every row finds the sources, so does the default."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fastica_jit import fastica
from testbed import recordings
from testbed.mixtures import mixing, recovery, sources

pytestmark = [
    pytest.mark.usefixtures("compiled_or_not"),
    pytest.mark.filterwarnings("ignore::fastica_jit.ConvergenceWarning"),
]

SOURCES = {
    "counts": lambda rng, shape, rate: rng.poisson(rate, shape),
    "on and off": lambda rng, shape, rate: rng.random(shape) < rate,
    "three states": lambda rng, shape, rate: (rng.random(shape) < rate) * rng.choice([-1, 1], shape),
    "spikes": lambda rng, shape, rate: (rng.random(shape) < rate) * rng.standard_t(3, shape),
    "Cauchy": lambda rng, shape, rate: rng.standard_cauchy(shape),
    "lognormal": lambda rng, shape, rate: rng.lognormal(sigma=2, size=shape),
    "one sparse": lambda rng, shape, rate: np.c_[rng.poisson(rate, shape[0]), sources(rng, *shape)[:, 1:]],
}
NOISE = {
    "none": lambda rng, X: X,
    "Gaussian": lambda rng, X: X + 0.002 * rng.standard_normal(X.shape),
    "uniform": lambda rng, X: X + rng.uniform(-0.002, 0.002, X.shape),
    "rounding": lambda rng, X: X.round(3),
}


@pytest.mark.parametrize("kind", SOURCES)
@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([150, 400, 1000, 4000]),
    k=st.integers(2, 8),
    rate=st.sampled_from([0.01, 0.02, 0.05, 0.1, 0.3]),
    noise=st.sampled_from(list(NOISE)),
    is_mixed=st.sampled_from([True, True, False]),
)
def test_the_default_separates_wherever_all_rows_do(kind, seed, n, k, rate, noise, is_mixed):
    rng = np.random.default_rng(seed)
    S = SOURCES[kind](rng, (n, k), rate).astype(float)
    assume(np.linalg.matrix_rank(S - S[0]) == k)
    X = NOISE[noise](rng, S @ mixing(rng, k).T if is_mixed else S)
    assume(recovery(S, fastica(X, screen=False).transform(X)) > 0.97)
    assert recovery(S, fastica(X).transform(X)) > 0.95


def test_rare_counts_keep_every_row():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        assert not len(fastica(rng.poisson(0.05, (1000, 3)) @ mixing(rng, 3).T).outliers), seed


def test_counts_on_more_channels_than_sources_over_uniform_noise():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.poisson(0.02, (4000, 4)) @ mixing(rng, 4, 8).T + rng.uniform(-0.002, 0.002, (4000, 8))
        assert not len(fastica(X, 4).outliers), seed


def test_spikes_of_more_sources_than_a_trial_seeks():
    rng = np.random.default_rng(0)
    S = rng.standard_normal((20_000, 80)) * (rng.random((20_000, 80)) < 0.002)
    X = (S + 0.002 * rng.laplace(size=S.shape)) @ mixing(rng, 80).T
    assert not len(fastica(X, tol=1e-4).outliers)


@pytest.mark.parametrize(("start", "length", "channels"), [(3329, 4000, 9), (4892, 1000, 6), (455, 300, 3)])
def test_the_only_blink_in_a_window_is_a_source(start, length, channels):
    assert not len(fastica(recordings.eeglab()[start : start + length, :channels]).outliers)


def test_a_clipped_channel_has_no_fill_value():
    X = sources(np.random.default_rng(0), 20_000) @ mixing(np.random.default_rng(1), 6)
    X[:, 2] = X[:, 2].clip(*np.quantile(X[:, 2], [0.2, 0.9]))
    assert not len(fastica(X).outliers)
