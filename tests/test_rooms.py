"""Sound as people record it: measured rooms, silence, dropouts, bursts and unlike microphones."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal

from fastica_jit._runtime.runtime import Runtime
from fastica_jit.audio import separate as separate_at
from fastica_jit.audio._loudness import usual, weights_of
from fastica_jit.audio._order import put_in_one_order
from fastica_jit.methods._sets.stack import Stack
from fastica_jit.methods._sets.weights import draw
from testbed import rooms
from testbed.mixtures import recovery
from testbed.rooms import LENGTH, RATE

separate = functools.partial(separate_at, n_sources=2, rate=RATE)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@functools.cache
def room(n_microphones=2, seed=300):
    return rooms.record(rooms.voices(2), n_microphones, 0.25, seed)


def seconds(start, length):
    return slice(round(start * RATE), round((start + length) * RATE))


def away_from(fault):
    return np.r_[: max(0, fault.start - 4200), fault.stop + 4200 : LENGTH]


def mild_room(S, rng, echo=0.04):
    """The recording, and each source at the first microphone."""
    responses = echo * rng.standard_normal((2, 1000, 2)) * np.exp(-np.arange(1000) / 200)[:, None]
    responses[0, 20] = responses[1, 23, 0] = responses[1, 17, 1] = 1
    heard = signal.fftconvolve(S[None], responses, axes=1)[:, : len(S)]
    X = heard.sum(axis=2).T
    return X + 0.002 * X.std() * rng.standard_normal(X.shape), heard[0]


def test_each_band_stays_with_its_source(rng):
    for _ in range(25):
        loudness = signal.resample_poly(rng.exponential(size=(LENGTH // 2000, 2)) ** 1.5, 2000, 1)
        X, alone = mild_room(
            signal.lfilter([1], [1, -0.8], rng.standard_normal((LENGTH, 2)) * loudness, 0), rng
        )
        assert recovery(alone, separate(X)) > 0.95


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(2, 4), st.integers(1, 250), st.integers(1, 256))
def test_a_swapped_range_and_stray_bins_are_put_back(seed, k, low, length):
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((257, 200, k, 2)).view(complex)[..., 0] * rng.exponential(size=(200, k))
    stack = Stack(Z.shape, True, Runtime())
    stack.fill(Z)
    stack.set_floor(np.zeros((257, k, k)))
    W = np.tile(np.eye(k, dtype=complex), (257, 1, 1))
    W[low : low + length] = np.eye(k)[rng.permutation(k)]
    W[rng.choice(257, 10)] = np.eye(k)[::-1]
    w = stack.spread(W)
    put_in_one_order(stack, w, 8000 / 256)
    assert (stack.gather(w) == stack.gather(w)[0]).all()


@pytest.mark.parametrize("bearings", [(0, 30), (-25, 0), (-60, -20), (45, 90), (-70, 55)], ids=str)
def test_a_measured_office(bearings):
    X, alone = rooms.office(rooms.voices(2), bearings)
    assert rooms.gain(X, alone, separate(X)) > 8


@pytest.mark.parametrize(
    ("length", "decibels", "wobble"), [(10, -30, 0), (200, -30, 0), (30, -25, 2), (5, -60, 0)]
)
def test_room_tone(length, decibels, wobble, rng):
    (X, alone), n = room(), length * RATE
    levels = decibels + wobble * signal.resample_poly(rng.standard_normal(((n + LENGTH) // 4000, 1)), 4000, 1)
    X = np.pad(X, ((n, 0), (0, 0))) + X.std() * 10 ** (levels / 20) * rng.standard_normal((n + LENGTH, 2))
    assert recovery(alone, separate(X)[n:]) > 0.95


@pytest.mark.parametrize("hiss", [0, 0.03])
@pytest.mark.parametrize(("start", "length", "column"), [(0, 1, 1), (3, 0.5, 0), (4.1, 1.3, 1)])
def test_a_dropout(start, length, column, hiss, rng):
    (X, alone), gap = room(), seconds(start, length)
    X = X.copy()
    X[gap, column] = hiss * X.std() * rng.standard_normal(gap.stop - gap.start)
    assert recovery(alone[away_from(gap)], separate(X)[away_from(gap)]) > 0.94


def test_lost_packets():
    X, alone = room()
    is_lost = np.arange(LENGTH) % RATE < 0.1 * RATE
    is_far = np.abs(np.arange(LENGTH) % RATE / RATE - 0.55) < 0.35
    assert recovery(alone[is_far], separate(X * ~(is_lost[:, None] & [False, True]))[is_far]) > 0.94


@pytest.mark.parametrize("size", [30, 300, 1e5])
@pytest.mark.parametrize(("start", "length", "columns"), [(0, 0.05, [0, 1]), (3, 0.001, [0]), (5, 0.4, [1])])
def test_a_burst(start, length, columns, size, rng):
    (X, alone), burst = room(), seconds(start, length)
    X = X.copy()
    X[burst, columns] += size * X.std() * rng.standard_normal((burst.stop - burst.start, 1))
    assert recovery(alone[away_from(burst)], separate(X)[away_from(burst)]) > 0.94


def test_claps_are_sound_where_there_is_no_other(rng):
    onsets = rng.exponential(size=(LENGTH, 2)) * (rng.random((LENGTH, 2)) < 2 / RATE)
    X, alone = mild_room(
        signal.lfilter([1], [1, -0.99], onsets, 0) * rng.standard_normal((LENGTH, 2)), rng, 0.002
    )
    assert recovery(alone, separate(X)) > 0.98


@pytest.mark.parametrize("crosstalk", [(0.03, 0.3), (0.01, 0.01)], ids=str)
def test_speakers_who_take_turns_at_their_own_microphones_are_no_dropouts(crosstalk, rng):
    turn = np.arange(LENGTH) // 24_000 % 2
    S = np.column_stack(rooms.voices(2)) * np.column_stack([turn, 1 - turn])
    leaks = np.roll(S[:, ::-1], 40, axis=0) * crosstalk
    Y = separate(S + leaks + 1e-4 * S.std() * rng.standard_normal(S.shape))
    assert np.std(Y[:, 0] - S[:, 0]) < 0.2 * leaks[:, 0].std()


def test_a_loud_phrase_is_no_burst():
    talker, other = rooms.voices(2)
    phrase = seconds(20, 2)
    S = np.column_stack([np.tile(talker, 4), np.zeros(4 * LENGTH)])
    S[phrase, 1] = 30 * other[8000 : 8000 + 2 * RATE]
    X, alone = mild_room(S, np.random.default_rng(0), 0.01)
    assert recovery(alone, separate(X)) > 0.9


def test_a_quiet_speaker_is_no_silence():
    X, alone = rooms.office(rooms.voices(2), (-40, 40))
    quiet = rooms.office(rooms.voices(2)[1:], (40,))[0]
    X, alone = X - 0.8 * quiet, alone * [1, 0.2]
    assert rooms.gain(X, alone, separate(X)) > 9


@pytest.mark.parametrize("kind", ["hiss", "hum", "crackle"])
def test_dead_microphones_in_front(kind, rng):
    X = room()[0]
    dead = rng.standard_normal((LENGTH, 2))
    dead += (kind == "hum") * 100 * np.sin(0.02 * np.arange(LENGTH)[:, None] + [0, 1])
    dead *= 1 + (kind == "crackle") * 300 * (rng.random(dead.shape) < 3e-4)
    assert recovery(separate(X), separate(np.hstack([dead, X]))) > 0.999
    assert recovery(separate(X), separate(np.hstack([dead, X]), n_sources=None)[:, :2]) > 0.98
    only_one = separate(np.column_stack([dead[:, 0], X[:, 0]]))
    assert kind == "crackle" or np.corrcoef(only_one[:, 0], X[:, 0])[0, 1] > 0.98


def test_a_spare_microphone_that_drops_out_is_done_without():
    X, alone = room(3)
    assert (
        recovery(alone, separate(X * ~((np.arange(LENGTH) > 50_000)[:, None] & [False, True, False]))) > 0.96
    )


@pytest.mark.parametrize("lags", [(0, 0.02, 0), (0, 0.1, 0.3), (0.5, 0, 0.1), (0, 1.9, 0)], ids=str)
def test_channels_that_start_apart(lags):
    X, alone = room(3)
    shifts = [round(lag * RATE) for lag in lags]
    X = np.column_stack([np.pad(channel, (shift, 2 * RATE - shift)) for channel, shift in zip(X.T, shifts)])
    assert recovery(alone, separate(X)[shifts[0] :][:LENGTH]) > 0.96


@pytest.mark.parametrize("seed", [300, 301])
def test_spare_microphones_do_no_harm(seed, rng):
    X, alone = room(8, seed)
    X = X + 0.01 * X.std() * rng.standard_normal(X.shape)
    assert recovery(alone, separate(X)) > recovery(alone, separate(X[:, :2])) - 0.01


def test_a_spare_microphone_takes_out_a_fan(rng):
    fan = signal.lfilter([1], [1, -0.9], rng.standard_normal(LENGTH))
    X, alone = rooms.record([*rooms.voices(2), fan], 4, 0.25, 300)
    assert rooms.gain(X, alone[:, :2], separate(X)) > 10


def test_one_source_is_the_loudest_of_two():
    X = room()[0]
    assert_allclose(separate(X, n_sources=1)[:, 0], separate(X)[:, 0], atol=1e-3 * X.std())


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 300), st.sampled_from([1, 8]), st.integers(1, 4))
def test_weights_are_bounded_and_ignore_the_units(seed, n, n_ticks, p):
    rng = np.random.default_rng(seed)
    ticks = rng.lognormal(sigma=4, size=(n, n_ticks, p)) * (rng.random((n, 1, p)) < 0.9)
    weights, scaled = weights_of(ticks / usual(ticks)), ticks * rng.lognormal(sigma=3, size=p)
    for own, other in zip(weights, weights_of(scaled / usual(scaled))):
        assert (own >= 0).all() and (own <= 1).all()
        assert not ticks.any(axis=(0, 1)).all() or np.allclose(own, other, atol=1e-6)
    drawn = draw(weights.shares, 10, 50)
    assert min(10, n) <= len(drawn) <= 50 and (np.diff(drawn) > 0).all()
