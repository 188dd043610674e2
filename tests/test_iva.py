"""Independent vector analysis: its kernels against plain NumPy, and `methods.iva`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import ConvergenceWarning, load
from fastica_jit._kernels.sets.numbers import LANES
from fastica_jit._kernels.sets.wiener import SLOTS
from fastica_jit._runtime.runtime import Runtime
from fastica_jit.audio._images import _corrections
from fastica_jit.audio._low_rank import LowRank
from fastica_jit.methods import iva
from fastica_jit.methods._sets.auxiliary import DENSITIES, SharedLoudness, auxiliary_steps
from fastica_jit.methods._sets.stack import LEAST_POWER, Stack
from testbed.records import assert_equal_records

# sets, samples, channels, sources
SIZES = [(1, 131, 1, 1), (2, 701, 3, 3), (5, 67, 4, 2), (16, 64, 2, 2), (17, 129, 6, 5), (70, 33, 7, 7)]
each_kind = pytest.mark.parametrize("is_complex", [False, True])


def normal(rng, is_complex, *shape):
    return (
        rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
        if is_complex
        else rng.standard_normal(shape)
    )


def adjoint(matrices):
    return matrices.mT.conj()


def related(d, n, k, is_complex=False, p=None, seed=0):
    """X and its mixing, from sources that are correlated across the sets, and loud together."""
    rng = np.random.default_rng(seed)
    S = normal(rng, is_complex, d, n, k) + 0.6 * normal(rng, is_complex, 1, n, k)
    A = normal(rng, is_complex, d, p or k, k)
    return (S * np.sqrt(rng.exponential(size=(n, k)))) @ A.mT, A


def stacked(Z):
    stack = Stack(Z.shape, np.iscomplexobj(Z), Runtime())
    stack.fill(Z[:3, :5])
    stack.fill(Z[3:, :5], first_set=3)
    stack.fill(Z[:, 5:], first_sample=5)
    return stack


def whitened(Z, noise_share=1e-3):
    """A stack, and its samples and floor as NumPy sees them."""
    stack, matrices, *_ = stacked(Z).whitened(noise_share, Z.shape[2], Z.shape[2])
    return stack, Z @ matrices.mT, stack.gather(stack.floor)


def powers_of(Z, floor, W):
    return np.abs(Z @ W.mT) ** 2 + np.vecdot(W, W @ floor).real[:, None]


def log_volume(W):
    return np.linalg.slogdet(W @ adjoint(W))[1].sum()


@each_kind
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_whitening_and_the_pseudo_inverse(size, is_complex):
    d, n, m, k = size
    rng = np.random.default_rng(d)
    stack, Z, floor = whitened(normal(rng, is_complex, d, n, m) @ normal(rng, is_complex, d, m, m))
    assert_allclose(Z.mT @ Z.conj() / n + floor, np.tile((1 + LEAST_POWER) * np.eye(m), (d, 1, 1)), atol=1e-4)
    W = normal(rng, is_complex, d, k, m)
    assert_allclose(
        stack.gather(stack.pseudo_inverse(stack.spread(W))), np.linalg.pinv(W), rtol=1e-6, atol=1e-8
    )


@each_kind
@pytest.mark.parametrize("size", SIZES[2:], ids=str)
def test_whitening_on_the_principal_axes_of_some_channels(size, is_complex):
    d, n, _, k = size
    rng = np.random.default_rng(d)
    patterns = np.eye(k, k + 3) + 0.1 * normal(rng, is_complex, d, k, k + 3)
    X = normal(rng, is_complex, d, n, k) @ patterns + 1e-3 * normal(rng, is_complex, d, n, k + 3)
    stack, matrices, inverse, _ = stacked(X).whitened(1e-9, k, k + 2)
    axes = np.linalg.svd(X[..., :-1], full_matrices=False)[2][:, :k].conj()
    assert not matrices[..., -1].any()
    assert_allclose(matrices[..., :-1] @ adjoint(axes) @ axes, matrices[..., :-1], atol=1e-5)
    assert_allclose(X @ matrices.mT @ inverse.mT, X, atol=0.02)
    powers = stack.powers(stack.spread(np.tile(np.eye(k), (d, 1, 1))), np.zeros(stack.n_blocks, int))
    assert_allclose(powers.of_samples.sum(axis=(0, 1, 3)), d * n, rtol=1e-4)


@pytest.mark.parametrize("size", [(9, 5, 1, 1), (17, 33, 3, 2), (70, 12, 4, 4)], ids=str)
@pytest.mark.parametrize("rest_say", [0.0, 1.0])
def test_the_corrections_by_masks(size, rest_say):
    d, n, m, k = size
    rng = np.random.default_rng(d)
    Z, W = normal(rng, True, d, n, m), normal(rng, True, d, k + 1, m)
    Y = np.pad(Z @ W.mT, ((0, -d % SLOTS), (0, 0), (0, 0)))
    slots = np.fft.ifft(Y.reshape(-1, SLOTS, n, k + 1), axis=1)
    claims = np.abs(slots) ** 4 * np.r_[np.ones(k), rest_say]
    masked = claims / claims.sum(axis=3, keepdims=True) * slots.sum(axis=3, keepdims=True)
    errors = (np.fft.fft(masked, axis=1).reshape(Y.shape) - Y)[:d, :, :k]
    assert_allclose(_corrections(stacked(Z), W, rest_say), errors.mT @ Z.conj() / n, atol=1e-4)


@each_kind
@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize(("numbers_per_task", "relaxation"), [(100, 1.0), (10**6, 1.0), (10**6, 1.6)])
def test_a_step_is_the_published_one(size, is_complex, numbers_per_task, relaxation, monkeypatch):
    monkeypatch.setattr("fastica_jit.methods._sets.auxiliary.PLAIN_STEPS", 0)
    monkeypatch.setattr("fastica_jit.methods._sets.auxiliary.RELAXATION", relaxation)
    monkeypatch.setattr("fastica_jit.methods._sets.stack.NUMBERS_PER_TASK", numbers_per_task)
    d, n, m, k = size
    rng = np.random.default_rng(d)
    stack, Z, floor = whitened(normal(rng, is_complex, d, n, m))
    before = np.eye(k, m) + 0.2 * normal(rng, is_complex, d, k, m)
    model = SharedLoudness(stack, DENSITIES["laplace"], edges=[2])
    step = next(auxiliary_steps(stack, model, stack.spread(before), is_watched=True))

    W = before.copy()
    for band in np.split(np.arange(d), [2 * LANES][: d > 2 * LANES]):
        weights = powers_of(Z, floor, before)[band].mean(axis=0) ** -0.5
        for i in band:
            for j, weight in enumerate(weights.T):
                V = (Z[i].T * weight) @ Z[i].conj() / n + weight.mean() * floor[i]
                pattern, earlier = np.linalg.pinv(W[i])[:, j], W[i, j].conj()
                best = np.linalg.solve(V, pattern)
                column = earlier + relaxation * (best / np.vdot(pattern, best) - earlier)
                W[i, j] = column.conj() / np.sqrt(np.vdot(column, V @ column).real)
    assert_allclose(step.w, W, atol=2e-5 * np.abs(W).max())
    cosines = np.abs(np.vecdot(W, before)) / np.linalg.norm(W, axis=2) / np.linalg.norm(before, axis=2)
    assert_allclose(step.turns * relaxation**2, (1 - cosines**2).mean(axis=0) / 2, atol=1e-5)


@pytest.mark.parametrize("size", [(32, 19, 2, 1), (48, 70, 3, 3)], ids=str)
def test_the_low_rank_update_is_the_published_one(size):
    d, n, m, k = size
    rng = np.random.default_rng(0)
    stack, Z, floor = whitened(normal(rng, True, d, n, m))
    w = stack.spread(W := normal(rng, True, d, k, m))
    model = LowRank(stack, w, edges=[1, 2])
    bases, activations = model.factors.bases.mT.astype(float), model.factors.activations.astype(float)
    weights = model.weigh(stack.powers(w, model.groups))

    P = powers_of(Z, floor, W).transpose(2, 0, 1)
    R = bases @ activations
    bases *= (P / R**2) @ activations.mT / ((1 / R) @ activations.mT)
    R = bases @ activations
    activations *= bases.mT @ (P / R**2) / (bases.mT @ (1 / R))
    assert_allclose(weights.transpose(2, 0, 3, 1).reshape(k, d, n), 1 / (n * bases @ activations), rtol=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.sampled_from([3, 16, 48]),
    st.sampled_from(["laplace", "gauss", "low rank"]),
    st.integers(1, 3),
)
def test_the_loss_never_rises(seed, d, name, k):
    d = max(d, LANES) if name == "low rank" else d
    X = related(d, 200, 3, is_complex=True, seed=seed)[0]
    X[:, :30] = 0
    stack, Z, floor = whitened(X, 1e-6)
    w = stack.spread(np.tile(np.eye(k, 3, dtype=complex), (d, 1, 1)))
    model = LowRank(stack, w, [1]) if name == "low rank" else SharedLoudness(stack, DENSITIES[name])
    losses = []
    for step, _ in zip(auxiliary_steps(stack, model, w, is_watched=True), range(25)):
        P = powers_of(Z, floor, step.w)
        if name == "low rank":
            R = (model.factors.bases.mT @ model.factors.activations).transpose(1, 2, 0)
            energy = (P / R + np.log(R)).sum()
        else:
            energy = d * DENSITIES[name].energy(P.mean(axis=0)).sum()
        losses.append((energy / 200 - log_volume(step.w)) / d)
    assert np.diff(losses).max() < 1e-5 and losses[-1] < losses[0] - 1e-3


def assert_separated(result, A, least=0.98):
    """Each component is one source, and the same one in all sets."""
    gains = np.abs(result.unmixing @ A)
    assert result.converged and (gains.argmax(axis=2) == gains[0].argmax(axis=1)).all()
    assert (gains.max(axis=2) / np.linalg.norm(gains, axis=2)).min() > least


@each_kind
@pytest.mark.parametrize("model", DENSITIES)
@pytest.mark.parametrize("shape", [(2, 5000, 3), (5, 5000, 5), (129, 400, 3)], ids=str)
def test_it_separates_and_gives_one_order(shape, model, is_complex):
    for seed in range(4):
        X, A = related(*shape, is_complex, seed=seed)
        assert_separated(iva(X, model=model), A)


@pytest.mark.parametrize(("k", "p", "wanted", "noise"), [(5, 5, 2, 0), (3, 6, None, 0), (3, 20, 3, 0.05)])
def test_fewer_sources_than_channels(k, p, wanted, noise):
    for seed in range(4):
        X, A = related(4, 5000, k, p=p, seed=seed)
        result = iva(X + noise * np.random.default_rng(0).standard_normal(X.shape), wanted)
        assert result.unmixing.shape == (4, wanted or k, p)
        assert_separated(result, A)


def with_fault(fault, X, rng):
    X = X.copy()
    match fault:
        case "silence":
            return np.concatenate(
                [0.03 * rng.standard_normal((len(X), 10 * X.shape[1], X.shape[2])), X], axis=1
            )
        case "dropout":
            X[:, 1000:2000, 1] = 0
        case "burst":
            X[:, 1000:1040] += 1000 * rng.standard_normal(X[:, :40].shape)
        case "glitch in one set":
            X[1, 1000] += 1e6 * rng.standard_normal(X.shape[2])
    return X


@each_kind
@pytest.mark.parametrize("model", DENSITIES)
@pytest.mark.parametrize("fault", ["silence", "dropout", "burst", "glitch in one set"])
def test_silences_dropouts_and_bursts_do_not_decide(fault, model, is_complex):
    for seed in range(3):
        X, A = related(6, 5000, 3, is_complex, seed=seed)
        X = with_fault(fault, X, np.random.default_rng(seed))
        result = iva(X, model=model)
        assert_separated(result, A)
        sources = result.transform(X)
        assert_allclose([sources.mean(axis=1) + 1, sources.std(axis=1)], 1, atol=1e-6)


def test_a_rare_and_loud_source_is_no_burst():
    X, A = related(4, 20_000, 3)
    S = X @ np.linalg.inv(A).mT
    S[..., 0] *= np.where(np.arange(20_000) % 2000 < 50, 50, 0.02)
    assert_separated(iva(S @ A.mT), A)


def test_most_steps_on_long_sets_are_made_on_subsamples():
    X, A = related(3, 300_000, 5)
    steps = []
    assert_separated(iva(X, callback=steps.append), A, 0.999)
    assert steps[-1].n_passes < 30


@each_kind
def test_the_result(is_complex, tmp_path):
    X = related(4, 3000, 3, is_complex)[0] + 7
    X.flags.writeable = False
    result = iva(X)
    S = result.transform(X)
    assert_allclose(S.std(axis=1), 1)
    assert_allclose(result.inverse_transform(S), X, atol=1e-9)
    assert is_complex or (np.vecdot(S, S[0], axis=-2) > 0).all()
    assert len(result.history) == result.n_iter and result.history[-1] <= 1e-8
    result.save(tmp_path / "fit.npz")
    assert_equal_records(load(tmp_path / "fit.npz"), result)
    with pytest.raises(ValueError, match=r"\(4, samples, 3\)"):
        result.transform(X[1:])


def test_units_types_lists_and_workers_do_not_matter(monkeypatch):
    monkeypatch.setattr("fastica_jit.methods._sets.stack.NUMBERS_PER_TASK", 1000)
    X = related(3, 3000, 3)[0]
    expected = iva(X, workers=1).transform(X)
    assert_array_equal(iva(X, workers=3).transform(X), expected)
    for other in (
        X * [1e-200, 1, 1e200] + [0, 1e6, 0],
        list(X.astype(np.float32)),
        (X * 1000).astype(np.int32),
    ):
        assert_allclose(np.abs(iva(other).transform(other)), np.abs(expected), atol=0.02)


def test_empty_and_deficient_sets_leave_the_others_alone():
    X, A = related(20, 2000, 3, is_complex=True)
    X[0], X[1, :, 2] = 0, X[1, :, 0]
    result = iva(X)
    assert np.isfinite(result.transform(X)).all() and not result.transform(X)[0].any()
    assert_separated(type(result)(**vars(result) | {"unmixing": result.unmixing[2:]}), A[2:])


@pytest.mark.parametrize("draw", ["random", "standard_normal"])
def test_sources_of_steady_loudness_draw_a_warning(draw):
    rng = np.random.default_rng(0)
    with pytest.warns(ConvergenceWarning, match="loudness"):
        iva(getattr(rng, draw)((3, 3000, 2)) @ rng.standard_normal((3, 2, 2)), tol=1e-5)


def test_the_ways_to_end():
    X = related(3, 1000, 3)[0]
    with pytest.warns(ConvergenceWarning, match="in 2 steps"):
        assert not iva(X, max_iter=2).converged
    seen = []
    assert iva(X, callback=lambda step: seen.append(step) or step.n_iter == 3).n_iter == 3
    assert seen[0].w.shape == (3, 3, 3)


GOOD = related(2, 100, 3)[0]


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (GOOD[0], {}, ValueError, "shape is"),
        (GOOD.mT, {}, ValueError, "3 samples of 100 channels"),
        ([GOOD[0], GOOD[1, 1:]], {}, ValueError, "one shape"),
        (np.where(GOOD > 3, np.nan, GOOD), {}, ValueError, "NaN or infinity at row"),
        (np.ma.masked_greater(GOOD, -1), {}, ValueError, "masked in no set"),
        (
            np.broadcast_to(GOOD[0, 0], (10**4, 10**5, 3)),
            {"memory": "1 GB"},
            MemoryError,
            "Holding the samples",
        ),
        (GOOD.astype(str), {}, TypeError, "numbers"),
        (0 * GOOD, {}, ValueError, "constant"),
        (GOOD, {"n_components": 4}, ValueError, "rank 3"),
        (GOOD, {"n_components": 65}, ValueError, "at most 64"),
        (GOOD, {"model": "cauchy"}, ValueError, "unknown"),
        (GOOD, {"memory": 1000}, MemoryError, "needs about"),
    ],
)
def test_refusals(X, options, error, message):
    with pytest.raises(error, match=message):
        iva(X, **options)


def test_skew_makes_every_long_tail_positive():
    rng = np.random.default_rng(0)
    S = (rng.exponential(size=(5, 4000, 3)) - 1) * rng.exponential(size=(4000, 3))
    X = S @ rng.standard_normal((5, 3, 3))
    result = iva(X, sign="skew")
    sources = result.transform(X)
    assert ((sources**3).mean(axis=1) > 1).all()
    np.testing.assert_allclose(result.inverse_transform(sources), X, atol=1e-8)
    with pytest.raises(ValueError, match="for real data"):
        iva(X * 1j, sign="skew")
