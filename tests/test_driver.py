"""The one loop, on solvers that only count."""

import functools

import numpy as np
import pytest

from fastica_jit import ConvergenceWarning, fastica, methods
from fastica_jit._solvers.driver import Driver, Step
from fastica_jit._solvers.objective import Point


def steps(*turns, **options):
    return (Step(np.eye(2), np.array([turn, 0]), **options) for turn in turns)


def test_it_stops_at_the_tolerance_and_asks_for_no_further_step():
    driver, proposed = Driver(0.1, 10), steps(1, 0.1, 0.01)
    assert not driver.run(proposed).unsettled.any()
    assert driver.course.history.tolist() == [1, 0.1] and len(list(proposed)) == 1


def test_solvers_share_the_budget():
    driver = Driver(0.1, 5)
    assert driver.run(steps(1, 1)).unsettled.tolist() == [True, False]  # it has run out of steps
    driver.run(steps(1, 1, 1), most_steps=1)
    assert driver.n_iter == 3 and driver.may_go_on
    driver.run(steps(*[1] * 9))
    assert driver.n_iter == 5 and not driver.may_go_on


def test_components_found_one_by_one_each_get_the_whole_budget():
    driver = Driver(0.1, 4)
    for turns in [1, 0], [1, 1, 1, 0], [0]:
        assert not driver.run(steps(*turns), counted_from=0).unsettled.any()
    assert driver.n_iter == 4 and len(driver.course.history) == 7


@pytest.mark.parametrize(
    ("turn", "options", "is_settled"),
    [
        (np.nan, {}, False),
        (np.nan, {"forecast": 0, "resolution": 1}, False),
        (2e-7, {"forecast": 1e-10}, True),
        (2e-7, {"forecast": 1e-9}, False),
        (1e-6, {"forecast": 1e-12}, False),
        (0.3, {"resolution": 0.4}, True),
    ],
)
def test_what_counts_as_settled(turn, options, is_settled):
    assert Driver(1e-8, 9).run(steps(turn, **options)).unsettled[0] != is_settled


@pytest.mark.parametrize(
    ("tol", "n_on_subsample", "gains", "n_iter", "gains_noise"),
    [
        (None, 0, [0.006] * 400, 200, True),
        (None, 50, [0.006] * 400, 250, True),
        (None, 0, [1] * 130 + [0.006] * 270, 280, True),
        (None, 0, [0.007] * 400, 300, False),
        (None, 0, [np.nan] * 400, 300, False),
        (1e-8, 0, [0.006] * 400, 300, False),
    ],
)
def test_a_long_fit_ends_when_it_gains_only_noise(tol, n_on_subsample, gains, n_iter, gains_noise):
    driver = Driver(tol, 300)
    if n_on_subsample:
        driver.run(steps(*[1] * n_on_subsample, gain=0), on_subsample=True)
    solution = driver.run(Step(np.eye(2), np.ones(2), gain=gain) for gain in gains)
    assert (driver.n_iter, solution.gains_noise) == (n_iter, gains_noise)
    assert solution.unsettled.any() != gains_noise


def test_a_coarse_pass_settles_only_a_subsample():
    point = Point(*[np.zeros(2)] * 6, is_coarse=True)
    assert Driver(0.1, 9).run(steps(0, point=point)).unsettled.all()
    assert not Driver(0.1, 9).run(steps(0, point=point), on_subsample=True).unsettled.any()


def test_a_predicted_point_ends_no_fit_but_calls_for_a_true_one():
    driver, point = Driver(0.1, 9), Point(*[np.zeros(2)] * 6, is_predicted=True)
    assert driver.run(steps(0, point=point)).unsettled.all() and driver.may_end_next


X = np.random.default_rng(0).gamma(3, size=(1500, 4))
FITS = {
    "symmetric": functools.partial(fastica, X),
    "deflation": functools.partial(fastica, X, algorithm="deflation"),
    "textbook": functools.partial(fastica, X, textbook=True),
    "textbook deflation": functools.partial(fastica, X, textbook=True, algorithm="deflation"),
    "adaptive": functools.partial(fastica, X, fun="adaptive"),
    "complex": functools.partial(fastica, X + 1j * X[::-1]),
    "natural gradient": functools.partial(methods.infomax, X, textbook=True),
    "pursuit": functools.partial(methods.projection_pursuit, X, tol=1e-13),
    "noisy": functools.partial(methods.noisy_ica, X, 4, 0.01),
    **{
        name: functools.partial(getattr(methods, name), X)
        for name in ("infomax", "amica", "jade", "cubica", "sobi", "radical", "kernel_ica")
    },
}


@pytest.mark.parametrize("name", FITS)
@pytest.mark.filterwarnings("ignore:No component can be told")
def test_every_method_ends_in_the_same_three_ways(name):
    seen = []
    whole = FITS[name](callback=seen.append)
    assert whole.stopped_by == "tolerance" and whole.history.tolist() == [step.turn for step in seen]
    assert whole.n_iter > 1
    stopped = FITS[name](callback=lambda step: True)
    assert (stopped.stopped_by, stopped.n_iter, len(stopped.history)) == ("callback", 1, 1)
    with pytest.warns(ConvergenceWarning, match="in 1 steps"):
        assert FITS[name](max_iter=1).stopped_by == "max_iter"


def test_the_published_iteration_with_no_tolerance_makes_every_step():
    with pytest.warns(ConvergenceWarning):
        assert fastica(X[:, :1], textbook=True, tol=0, max_iter=7).n_iter == 7
