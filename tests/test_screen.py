"""Rows that a fit leaves out: glitches and gaps."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from fastica_jit import amari_distance, analysis, fastica, methods
from fastica_jit._prepare import fills
from fastica_jit.sklearn import FastICA
from testbed import recordings
from testbed.mixtures import assert_same_fit, mixing, mixture, recovery

pytestmark = pytest.mark.usefixtures("compiled_or_not")


@pytest.mark.parametrize("fun", ["auto", "cube"])
@pytest.mark.parametrize(
    "glitches",
    [
        {(9, 2): 500},
        {(0, ...): 1e12},
        {(5, 0): 1e7, (700, 3): -2e3, (3999, 3): 300},
        {(row, 4): -9999 for row in range(100, 3100, 100)},
    ],
    ids=["one", "all channels", "of many sizes", "dropouts"],
)
def test_glitches_are_left_out(glitches, fun):
    X = mixture()[0]
    rows = [row for row, _ in glitches]
    for place, value in glitches.items():
        X[place] = value
    result = fastica(X, 6, fun=fun)
    assert_array_equal(result.outliers, rows)
    assert_same_fit(result, fastica(np.delete(X, rows, axis=0), fun=fun))


SPARSE = {
    "spikes": lambda rng: rng.standard_normal((4000, 6)) * (rng.random((4000, 6)) < 0.01),
    "counts": lambda rng: rng.poisson(0.02, (4000, 6)),
    "counts in noise": lambda rng: SPARSE["counts"](rng) + 0.01 * rng.standard_normal((4000, 6)),
    "bursts": lambda rng: (
        rng.standard_normal((4000, 6)) * ((rng.random((100, 6)) < 0.05).repeat(40, 0) + 0.01)
    ),
}


@pytest.mark.parametrize("kind", SPARSE)
def test_a_glitch_among_sparse_sources(kind):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        S = SPARSE[kind](rng)
        X = S @ mixing(rng, 6).T
        X[0, 3] = 1000 * X.std()
        result = fastica(X)
        assert 0 in result.outliers and recovery(S[1:], result.transform(X[1:])) > 0.95, seed


def test_dropouts_among_faint_sources_are_glitches():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.logistic(size=(4000, 6)) @ mixing(rng, 6).T
        X[::200, 2] = -9999
        assert_array_equal(fastica(X).outliers, np.arange(0, 4000, 200))


@pytest.mark.parametrize("size", [100, 1e8])
@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize("count", [7, 700, 2000])
def test_many_glitches_that_hide_each_other(count, channels, size):
    X, S, _ = mixture(n=50_000, k=16)
    rng, spoilt = np.random.default_rng(count), X.copy()
    rows = np.sort(rng.choice(len(X), count, replace=False))
    spoilt[rows, rng.integers(channels, size=count)] += size
    result = fastica(spoilt)
    assert_array_equal(result.outliers, rows)
    assert recovery(S, result.transform(X)) > 0.99


def test_many_glitches_in_a_long_recording():
    X = mixture(n=200_000, k=4)[0]
    X[::100, 1] = -9999
    assert_array_equal(fastica(X).outliers, np.arange(0, len(X), 100))


def test_scattered_rows_of_a_fill_value_are_no_sparse_source():
    X = mixture()[0] + 200
    X[::100] = 0
    assert_array_equal(fastica(X).outliers, np.arange(0, len(X), 100))


@pytest.mark.filterwarnings("ignore:No component can be told")
def test_sources_too_short_to_prove_themselves_are_not_noise():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.laplace(size=(120, 3)) @ mixing(rng, 3).T
        X[0] = 1e6 * rng.standard_normal(3)
        assert fastica(X).outliers.tolist() == [0], seed


def test_garbage_of_any_size_with_stragglers():
    for seed in range(5):
        X, S, _ = mixture(seed, 20_000)
        rng, spoilt = np.random.default_rng(seed), X.copy()
        spoilt[rng.choice(len(X), 100), rng.integers(6, size=100)] = rng.uniform(-300, 300, 100)
        assert recovery(S, fastica(spoilt).transform(X)) > 0.98, seed


@pytest.mark.parametrize(("n", "k"), [(300, 2), (1000, 4)])
def test_a_glitch_in_little_data(n, k):
    for seed in range(30):
        X, S, _ = mixture(seed, n, k)
        X[0, 1] = 1e6
        assert recovery(S[1:], fastica(X).transform(X[1:])) > 0.95, seed


@pytest.mark.parametrize("tail", [1, 3], ids=["Cauchy", "t3"])
def test_a_glitch_among_heavy_tails(tail):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        S = rng.standard_t(tail, (4000, 6))
        X = S @ mixing(rng, 6).T
        X[0, 2] = 1000 * X.std()
        assert recovery(S[1:], fastica(X).transform(X[1:])) > 0.95, seed


def test_a_glitch_in_real_eeg():
    X = recordings.eeglab().copy()
    X[9000, 20] += 300 * X.std()
    assert_array_equal(fastica(X).outliers, [9000])


def test_a_glitch_stays_if_it_has_a_component_to_spare():
    X, S, _ = mixture(k=4, p=6)
    X[500, 0] += 1000
    spare, cut = fastica(X), fastica(X, 4)
    assert (spare.n_components, spare.outliers.tolist(), cut.outliers.tolist()) == (5, [], [500])
    for result in spare, cut:
        assert recovery(S[501:], result.transform(X[501:])) > 0.99


@pytest.mark.parametrize("tail", [3, 6])
def test_a_glitch_that_would_displace_an_axis_of_wide_data(tail):
    rng = np.random.default_rng(0)
    S, A = rng.standard_t(tail, (1000, 3)), mixing(rng, 4, 1500, condition=2)
    X = S @ A[:, :3].T + 0.003 * rng.standard_normal((1000, 1500))
    X[0] += 5000 * np.linalg.qr(A)[0][:, 3]  # nothing of it shows in the other rows' axes
    result = fastica(X, 3)
    assert result.outliers.tolist() == [0] and recovery(S[1:], result.transform(X[1:])) > 0.95


def test_a_glitch_that_only_fourth_moments_feel():
    X, S, _ = mixture(n=400_000, k=4)
    X[5, 1] += 60
    result = methods.jade(X)
    assert result.outliers.tolist() == [5] and recovery(S, result.transform(X)) > 0.99
    assert recovery(S, methods.jade(X, screen=False).transform(X)) < 0.95


@pytest.mark.parametrize("rows", [np.s_[99:100], np.s_[99:400], np.s_[::500]], ids=str)
def test_gaussian_sources_with_spectra_are_not_noise(rows):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        S = np.column_stack([signal.lfilter([1], [1, -a], rng.normal(size=20_000)) for a in (0.9, 0.6, -0.2)])
        X = S @ mixing(rng, 3).T
        spoilt = X.copy()
        spoilt[rows, 1] = -9999
        assert recovery(S, methods.sobi(spoilt).transform(X)) > 0.99


def test_complex_data():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((3, 3)) + 1j * rng.standard_normal((3, 3))
    X = 1j ** rng.integers(4, size=(5000, 3)) @ A.T + 50
    X[77, 1], X[1000:1500] = 1e5, 0
    result = fastica(X)
    assert_array_equal(result.outliers, [77, *range(1000, 1500)])
    assert amari_distance(result.unmixing, A) < 0.02


@pytest.mark.parametrize("value", [0, -9999, 1e30])
@pytest.mark.parametrize("channels", [2, slice(None)], ids=["one channel", "all"])
@pytest.mark.parametrize("rows", [range(16), range(5003, 5113), range(12_000, 20_000)], ids=str)
def test_gaps(rows, channels, value):
    X = mixture(n=20_000)[0] + 200
    X[rows, channels] = value
    result = fastica(X)
    assert_array_equal(result.outliers, rows)
    assert_same_fit(result, fastica(np.delete(X, rows, axis=0)))


@pytest.mark.parametrize("value", [-9999, 3.0])
@pytest.mark.parametrize("share", [0.003, 0.01, 0.1])
def test_a_fill_value_in_scattered_cells(share, value):
    X, S, _ = mixture(n=20_000)
    spoilt = np.where(np.random.default_rng(1).random(X.shape) < share, value, X)
    result = fastica(spoilt)
    assert recovery(S, result.transform(X)) > 0.98
    assert (spoilt[result.outliers] == value).any(axis=1).all()


@pytest.mark.parametrize("n", [1000, 20_000])
@pytest.mark.parametrize("offset", [1, 10])
@pytest.mark.parametrize("length", [1, 4, 15, 16])
def test_lost_packets(length, offset, n):
    X = mixture(n=n)[0] + offset
    is_lost = np.resize(np.arange(12 * length) < length, n)
    X[is_lost] = 0
    assert_array_equal(fastica(X).outliers, np.flatnonzero(is_lost))


@pytest.mark.parametrize("length", [10, 15, 200])
def test_a_channel_that_freezes_at_its_last_value(length):
    X, S, _ = mixture(n=20_000, condition=30)
    spoilt = X.copy()
    for start in range(7, len(X), 8 * length):
        spoilt[start : start + length, 2] = X[start, 2]
    assert recovery(S, fastica(spoilt).transform(X)) > 0.99


SURROUNDINGS = {
    "two triggers": lambda X: np.c_[X, (np.random.default_rng(1).random((200, 2)) < 0.3).repeat(50, axis=0)],
    "each sample twice": lambda X: X.repeat(2, axis=0),
    "whole numbers": lambda X: np.round(100 * X),
}


@pytest.mark.parametrize("name", SURROUNDINGS)
def test_a_gap_is_found_among_other_repeats(name):
    X = SURROUNDINGS[name](mixture(n=10_000)[0])
    X[5000:7000, 0] = -9999
    assert_array_equal(fastica(X).outliers, np.arange(5000, 7000))


def test_every_channel_drops_out_in_turn():
    X = mixture(n=20_000)[0]
    for channel in range(6):
        X[3300 * channel :][:1800, channel] = -9999
    assert_array_equal(fastica(X).outliers, np.flatnonzero((X == -9999).any(axis=1)))


@pytest.mark.parametrize("ringing", [0, 0.7])
@pytest.mark.parametrize("decay", [1, 3, 50])
@pytest.mark.parametrize("size", [100, 1e3, 1e6])
def test_an_amplifier_that_settles(size, decay, ringing):
    X, S, _ = mixture(n=20_000)
    t = np.arange(len(X))[:, None]
    transient = size * np.exp(-t / decay) * np.cos(ringing * t) * np.random.default_rng(1).normal(size=6)
    result = fastica(X + transient)
    assert recovery(S, result.transform(X)) > 0.98 and result.outliers.max() < 20 * decay


def test_wild_rows_among_many_components_cost_few_passes():
    """As the first token of each text is in a language model."""
    X = mixture(n=40_000, k=80)[0]
    X[::128, :3] += [300, 60, 20]
    result = fastica(X, tol=1e-4)
    assert_array_equal(result.outliers, np.arange(0, len(X), 128))
    assert result.n_passes < fastica(np.delete(X, result.outliers, axis=0), tol=1e-4).n_passes + 45


@given(st.integers(64, 600), st.integers(0, 60), st.integers(0, 2**32))
def test_fill_values_are_those_that_stand_out(n, count, seed):
    columns = np.random.default_rng(seed).uniform(size=(3, n))
    columns[1, :count] = 0.5
    columns[2] = np.round(3 * columns[2])
    found = {column: values.tolist() for column, values in fills.fill_values(columns).items()}
    is_inside = columns[1].min() < 0.5 < columns[1].max()
    assert not is_inside or found == ({1: [0.5]} if count >= fills.FREQUENT else {})


@pytest.mark.parametrize("padding", [4000, 6000, 10_000, 50_000])
def test_padding_at_the_mean_of_flat_sources(padding):
    rng = np.random.default_rng(0)
    S = rng.uniform(-1, 1, (14_000, 6))
    X = S @ mixing(rng, 6).T
    assert recovery(S, fastica(np.pad(X, ((0, padding), (0, 0)))).transform(X)) > 0.99


@pytest.mark.parametrize("length", [40, 3000])
def test_a_gap_that_costs_nothing_stays(length):
    X = np.random.default_rng(0).laplace(size=(20_000, 4)) @ mixing(np.random.default_rng(1), 4)
    X[:length] = 0
    assert not len(fastica(X).outliers)


def test_a_negligible_gap_needs_no_trial():
    X = recordings.eeglab().copy()
    X[:40] = 0
    result = fastica(X)
    assert not len(result.outliers) and result.n_passes < fastica(X, screen=False).n_passes + 15


def test_pauses_between_bursts_are_no_gaps():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        S = rng.normal(1, 0.2, (20_000, 3)) * (rng.random((500, 3)) < 0.1).repeat(40, axis=0)
        X = S @ mixing(rng, 3).T
        result = fastica(X)
        assert not len(result.outliers) and recovery(S, result.transform(X)) > 0.99


def test_a_channel_that_mostly_stands_still_has_no_gaps():
    X = mixture(n=20_000)[0]
    X[:15_000, 2] = 0
    assert not len(fastica(X).outliers)


@pytest.mark.filterwarnings("ignore:No component can be told")
def test_data_on_a_floor_has_no_gaps():
    X = np.log(np.load(recordings.data_path("genes/golub.npz"))["X"].clip(20))
    assert not len(fastica(X, 10).outliers)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.integers(2, 20))
def test_runs_are_found_exactly(lengths, shortest):
    values = np.repeat(np.arange(len(lengths)), lengths)[:, None]
    expected = np.repeat(np.array(lengths) >= shortest, lengths)
    assert_array_equal(fills._in_runs(values[1:] == values[:-1], shortest)[:, 0], expected)


@pytest.fixture(scope="module")
def untidy():
    """Data with a glitch and a gap, its sources, and those rows."""
    X, S, _ = mixture(n=5000, k=3)
    X[17, 0], X[2000:2400, 1] = 1e5, -9999
    return X, S, np.r_[17, 2000:2400]


@pytest.mark.parametrize(
    "hold", [lambda X: da.from_array(X, (1500, 3)), lambda X: [X[:3000] + 40, X[3000:]]], ids=["Dask", "list"]
)
def test_back_ends_agree(untidy, hold):
    X, S, rows = untidy
    result = fastica(hold(X))
    assert_array_equal(result.outliers, rows)
    assert recovery(S[2400:], result.transform(X[2400:])) > 0.99


@pytest.mark.parametrize("rows", [range(100, 101), range(100, 1000)], ids=str)
def test_a_huge_fill_value_does_not_spoil_a_session_s_mean(rows):
    X, S, _ = mixture(n=6000)
    first = X[:3000] + 40
    first[rows, 2] = 1e36
    result = fastica([first, X[3000:]])
    assert_array_equal(result.outliers, rows)
    assert recovery(S, result.transform(X)) > 0.99


LINEAR = ["infomax", "amica", "jade", "cubica", "sobi", "projection_pursuit", "radical", "kernel_ica"]
OUTLIERS_OF = {
    "fastica": lambda X, **options: fastica(X, **options).outliers,
    **{
        name: lambda X, name=name, **options: getattr(methods, name)(X, **options).outliers for name in LINEAR
    },
    "noisy": lambda X, **options: methods.noisy_ica(X, 3, 1e-6, **options).outliers,
    "overcomplete": lambda X, **options: methods.overcomplete_ica(X, 3, **options).outliers,
    "post-nonlinear": lambda X, **options: methods.post_nonlinear_ica(X, **options).linear.outliers,
    "stability": lambda X, **options: analysis.stability(X, runs=2, **options).result.outliers,
    "scikit-learn": lambda X, **options: FastICA(random_state=0, **options).fit(X).outliers_,
}


@pytest.mark.filterwarnings("ignore:No component can be told")
@pytest.mark.parametrize("name", OUTLIERS_OF)
def test_every_method_agrees_and_can_keep_all_rows(untidy, name):
    X, _, rows = untidy
    assert_array_equal(OUTLIERS_OF[name](X), rows)
    assert not len(OUTLIERS_OF[name](X, screen=False))


def test_analyses_leave_out_the_same_rows(untidy):
    X, S, rows = untidy
    result, kept = fastica(X), np.delete(np.arange(len(X)), rows)
    expected = np.corrcoef(S[kept, 0], result.transform(X[kept]).T)[0, 1:]
    assert_allclose(analysis.correlate(result, X, S[:, 0]).scores, expected, atol=1e-9)
    assert not len(analysis.correlate(result, X, S[:, 0], screen=False).components)
    assert analysis.estimate_n_components(X) == analysis.estimate_n_components(X[kept])


def test_overcomplete_directions_survive_a_glitch():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        angles = np.radians([0, 60, 120]) + seed / 8
        A = np.array([np.cos(angles), np.sin(angles)])
        X = (rng.laplace(size=(4000, 3)) * (rng.random((4000, 3)) < 0.15)) @ A.T
        X[9, 0] += 1000
        found = methods.overcomplete_ica(X + 0.003 * rng.standard_normal(X.shape), 3).mixing
        assert (np.abs(A.T @ found) / np.linalg.norm(found, axis=0)).max(axis=1).min() > 0.99, seed


def test_group_maps_and_time_courses_survive_a_glitch():
    rng = np.random.default_rng(0)
    maps, courses = rng.exponential(size=(5000, 4)) ** 2, rng.standard_normal((3, 30, 4))
    subjects = list(maps @ courses.swapaxes(1, 2) + rng.standard_normal((3, 5000, 30)))
    subjects[1][0, 7] += 1e5
    result = methods.group_ica(subjects, 4)
    assert result.ica.outliers.tolist() == [0] and recovery(maps[1:], result.maps[1:]) > 0.99
    assert recovery(courses[1], result.time_courses[1]) > 0.99
    assert_allclose(result.time_courses_of(subjects[1]), result.time_courses[1])
    assert not len(methods.group_ica(subjects, 4, screen=False).ica.outliers)


@pytest.mark.parametrize("value", [1e160, -1e299])
def test_a_glitch_whose_square_overflows(value):
    X, _, A = mixture(k=5)
    X[3000, 1] = value
    result = fastica(X)
    assert result.outliers.tolist() == [3000] and amari_distance(result.unmixing, A) < 0.02
