"""Linear causal graphs with known edges, for LiNGAM."""

import numpy as np

N_VARIABLES, N_ROWS, EDGE_CHANCE = 10, 2000, 0.3
DISTURBANCES = {
    "uniform": lambda rng, shape: rng.uniform(size=shape),
    "Laplace": lambda rng, shape: rng.laplace(size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "mildly skewed: gamma(8)": lambda rng, shape: rng.gamma(8, size=shape),
    "counts: Poisson(3)": lambda rng, shape: rng.poisson(3, shape),
    "yes or no: 20% yes": lambda rng, shape: rng.binomial(1, 0.2, shape),
}


def graph(seed, disturbance):
    """Rows, and the weights: entry (i, j) is the effect of variable j on variable i."""
    rng, shape = np.random.default_rng(seed), (N_VARIABLES, N_VARIABLES)
    is_edge = np.tril(rng.random(shape) < EDGE_CHANCE, -1)
    weights = is_edge * rng.uniform(0.3, 1, shape) * rng.choice([-1, 1], shape)
    order = rng.permutation(N_VARIABLES)
    weights = weights[np.ix_(order, order)]
    noise = DISTURBANCES[disturbance](rng, (N_ROWS, N_VARIABLES))
    return noise / noise.std(axis=0) @ np.linalg.inv(np.eye(N_VARIABLES) - weights).T, weights


def wrong_edges(found, weights):
    """Missing or invented. A reversed edge is both."""
    return np.count_nonzero((found != 0) != (weights != 0))
