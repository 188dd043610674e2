import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import ConvergenceWarning, ICAResult, fastica, fastica_batch, load
from testbed.mixtures import assert_same_fit, mixture, recovery
from testbed.recordings import foetal_ecg

X, S, A = map(np.array, zip(*(mixture(seed, 1000, 4) for seed in range(12))))

each_algorithm = pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])


def assert_as_single(batch, problems, *arguments, **options):
    assert len(batch) == len(problems)
    for index, (result, data) in enumerate(zip(batch, problems)):
        expected = fastica(data, *arguments, **options)
        k = expected.n_components
        assert isinstance(result, ICAResult) and repr(result) == repr(expected)
        for name in "unmixing", "mixing", "mean", "w", "gaussian", "outliers", "history", "extraction_order":
            assert_array_equal(getattr(result, name), getattr(expected, name))
        assert_array_equal(batch.unmixing[index, :k], expected.unmixing)
        assert_array_equal(batch.mixing[index, :, :k], expected.mixing)
        assert_array_equal(batch.gaussian[index, :k], expected.gaussian)
        assert not batch.unmixing[index, k:].any() and not batch.mixing[index, :, k:].any()
        for name in "mean", "rank", "converged", "n_iter":
            assert_array_equal(getattr(batch, name)[index], getattr(expected, name))


def untidy():
    stack = X.copy()
    stack[1] -= stack[1].mean(axis=1, keepdims=True)
    stack[3, 77, 2] = 1e4
    stack[5] = (np.random.default_rng(0).random((1000, 4)) < 0.2113) @ A[5].T
    stack[6, :, 0] = 0
    stack[8] *= [1e-200, 1e-190, 1, 1e100]
    return stack


@each_algorithm
@pytest.mark.parametrize(
    "fun", ["auto", "logcosh", "exp", "cube", "skew", "adaptive", lambda y: (y**3, 3 * y**2)]
)
def test_each_problem_gets_the_answer_of_fastica(fun, algorithm):
    stack = np.random.default_rng(0).exponential(size=(3, 1500, 4)) @ A[:3]
    assert_as_single(fastica_batch(stack, algorithm=algorithm, fun=fun), stack, algorithm=algorithm, fun=fun)


def test_hard_problems_are_as_safe_and_leave_their_neighbours_alone():
    batch = fastica_batch(stack := untidy())
    assert_as_single(batch, stack)
    assert (batch.rank[1], batch[3].outliers.tolist(), batch[5].refinements) == (3, [77], ("rescued",))
    assert batch.general_at.tolist() == [1, 3, 5, 6, 8]


FORMS = {
    "float32": X.astype(np.float32),
    "int16": (1000 * X).astype(">i2"),
    "problems last": np.asfortranarray(X),
    "masked": np.ma.masked_greater(X, 1.5),
    "complex": X + 1j * X[:, ::-1] / 3,
    "ragged": [mixture(n, n, 4)[0] for n in (900, 700, 240, 250, 1000, 1024, 1025, 20_000)],
    "mixed": (X[0], X[1].astype(np.float32), X[2].tolist(), pd.DataFrame(X[3], columns=list("abcd"))),
    "too wide to be small": np.array([mixture(seed, 3000, 3, 30)[0] for seed in range(2)]),
}


@pytest.mark.filterwarnings("ignore::fastica_jit.ConvergenceWarning")
@pytest.mark.parametrize("problems", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("n_components", [None, 2, 0.9])
def test_any_form(problems, n_components):
    batch = fastica_batch(problems, n_components)
    assert_as_single(batch, problems, n_components)
    for sources, result, data in zip(batch.transform(problems), batch, problems, strict=True):
        expected = result.transform(data)
        assert type(sources) is type(expected) and np.asarray(sources).dtype == np.asarray(expected).dtype
        own = np.asanyarray(sources)[:, : result.n_components]
        assert_allclose(own, expected, atol=1e-4)
        assert_array_equal(np.ma.getmaskarray(own), np.ma.getmaskarray(np.asanyarray(expected)))


@pytest.mark.filterwarnings("ignore::fastica_jit.ConvergenceWarning")
def test_real_windows_with_any_workers():
    windows = sliding_window_view(foetal_ecg(), 600, axis=0)[::12].mT
    one, three = (fastica_batch(windows, workers=workers) for workers in (1, 3))
    assert_array_equal(one.unmixing, three.unmixing)
    assert one.converged.all()
    assert_array_equal(one.unmixing[::10], [fastica(window).unmixing for window in windows[::10]])


def test_a_view_is_not_copied_whole():
    recording = mixture(n=12_000, k=4)[0].astype(np.float32)
    windows = sliding_window_view(recording, 8000, axis=0).mT
    fastica_batch(windows[:1])
    tracemalloc.start()
    fastica_batch(windows, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < windows.nbytes / 20


@each_algorithm
def test_no_false_solution_in_2000(algorithm):
    for k in 2, 3, 4, 6:
        stack, _, mixings = map(np.array, zip(*(mixture((k, seed), 1000, k) for seed in range(500))))
        gains = np.abs(
            fastica_batch(stack, algorithm=algorithm, rng=np.random.default_rng(k)).unmixing @ mixings
        )
        assert (gains.max(axis=2) / np.linalg.norm(gains, axis=2)).min() > 0.9


def test_restarts_need_a_generator():
    same = np.broadcast_to(X[0], (8, *X[0].shape))
    first_turns = [{each.history[0] for each in fastica_batch(same, rng=rng)} for rng in (5, None)]
    assert list(map(len, first_turns)) == [1, 8]
    once, again = (fastica_batch(untidy(), rng=np.random.default_rng(1)) for _ in range(2))
    assert_array_equal(once.unmixing, again.unmixing)


@each_algorithm
def test_one_start_for_all(algorithm):
    stack = S @ A[0].T
    stack[3, 77, 2] = 1e4
    for start in np.tri(4), fastica(stack[0], textbook=True):
        batch = fastica_batch(stack, algorithm=algorithm, w_init=start)
        assert_as_single(batch, stack, algorithm=algorithm, w_init=start)
    assert np.diagonal(start.unmixing @ batch.mixing, axis1=1, axis2=2).min() > 0.8


def test_a_start_for_each():
    earlier = fastica_batch(X[:, :700])
    batch = fastica_batch(X, w_init=earlier)
    assert np.diagonal(earlier.unmixing @ batch.mixing, axis1=1, axis2=2).min() > 0.8
    assert batch.n_iter.mean() < fastica_batch(X).n_iter.mean() - 2
    starts = np.random.default_rng(0).normal(size=(12, 4, 4))
    for result, data, start in zip(fastica_batch(X, w_init=starts), X, starts):
        assert_array_equal(result.history, fastica(data, w_init=start).history)


def test_one_warning_names_the_problems():
    stack = X.copy()
    start = fastica_batch(stack)
    stack[[2, 9]] = stack[[9, 2]]
    with pytest.warns(ConvergenceWarning, match=r"2 of 12 problems: \[2, 9\]") as caught:
        batch = fastica_batch(stack, w_init=start, max_iter=3)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert np.flatnonzero(~batch.converged).tolist() == [2, 9] and "NOT converged: [2, 9]" in repr(batch)
    stack[4] = np.random.default_rng(0).normal(size=(1000, 4))
    with pytest.warns(ConvergenceWarning, match=r"problems \[4\]: No component can be told"):
        fastica_batch(stack)


def changed(place, value):
    stack = X.copy()
    stack[place] = value
    return stack


@pytest.mark.parametrize(
    ("problems", "options", "words"),
    [
        (changed((7, 704, 2), np.nan), {}, "Problem 7: X holds NaN at row 704, column 2"),
        (list(changed((7, 704, 2), np.inf)), {}, "Problem 7: X holds infinity at row 704, column 2"),
        (np.tile(changed((7, 704, 2), np.nan), (30, 1, 1)), {}, "Problem 7: X holds NaN"),
        (X[0], {}, r"\(problems, samples, channels\), but its shape is \(1000, 4\)"),
        (iter(X), {}, "but it is a"),
        ([], {}, "no problems"),
        (X[:, :0], {}, "empty"),
        (X.mT, {}, "Problem 0: .*Rows must be samples"),
        ([X[0], X[1, :, :3]], {}, "Problem 1: X has 3 columns, but problem 0 has 4"),
        ([X[0], X[1, 0]], {}, "Problem 1: X must be 2-D"),
        ([pd.DataFrame(X[0], columns=list(names)) for names in ("abcd", "abdc")], {}, "Problem 1: X names"),
        (X, {"w_init": np.ones((3, 4, 4))}, "3 starts"),
        (X, {"w_init": np.eye(3)}, "w_init must have shape"),
        (X, {"w_init": np.concatenate([np.tile(np.eye(4), (11, 1, 1)), np.zeros((1, 4, 4))])}, "Problem 11"),
        (X, {"w_init": A}, "looks like a mixing matrix"),
        (X, {"fun": "tanh"}, "fun='tanh'"),
        (X, {"rng": -1}, "rng=-1"),
    ],
)
def test_bad_input_is_named(problems, options, words):
    with pytest.raises(ValueError, match=words):
        fastica_batch(problems, **options)


BLANKS = {"constant": 7.0, "masked": np.ma.masked}


@pytest.mark.parametrize("options", [{}, {"n_components": 3, "sign": "skew"}, {"w_init": np.eye(4)}], ids=str)
@pytest.mark.parametrize("hold", [lambda stack: stack, list], ids=["stack", "list"])
@pytest.mark.parametrize("index", [0, 5])
@pytest.mark.parametrize("blank", BLANKS)
def test_a_blank_problem_has_rank_0(blank, index, hold, options, tmp_path):
    stack = np.ma.array(X, copy=True) if blank == "masked" else X.copy()
    stack[index] = BLANKS[blank]
    fastica_batch(hold(stack), **options).save(tmp_path / "batch.npz")
    batch, whole = load(tmp_path / "batch.npz"), fastica_batch(X, **options)
    assert (batch.rank[index], batch[index].n_components, batch.converged.all()) == (0, 0, True)
    assert_allclose(np.delete(batch.unmixing, index, 0), np.delete(whole.unmixing, index, 0), atol=1e-9)
    assert not batch.transform(X)[index].any() and batch.transform(list(X))[index].shape == (1000, 0)
    assert "0 components" in repr(batch[index])
    assert_array_equal(batch[index].remove(X[0], []), X[0])


def test_a_batch_of_nothing_but_blanks():
    batch = fastica_batch(np.ones((3, 100, 2)))
    assert batch.unmixing.shape == (3, 0, 2) and not batch.rank.any()


@pytest.mark.parametrize("start", ["none", "matrix", "result", "batch", "batch of lower ranks"])
@pytest.mark.parametrize("n_components", [None, 4])
def test_a_problem_of_lower_rank_gets_fewer_components(start, n_components):
    stack, earlier = changed((2, slice(None), 0), 255.0), changed(0, 1.0)
    earlier[4, :, 1] = 0
    w_init = {
        "matrix": lambda: np.eye(4),
        "result": lambda: fastica(X[0]),
        "batch": lambda: fastica_batch(X),
        "batch of lower ranks": lambda: fastica_batch(earlier),
    }.get(start, lambda: None)()
    batch = fastica_batch(stack, n_components, w_init=w_init)
    assert batch.rank.tolist() == [4, 4, 3, *[4] * 9] and batch[2].n_components == 3
    assert min(map(recovery, np.delete(S, 2, 0), np.delete(batch.transform(stack), 2, 0))) > 0.98


def test_screen_can_be_switched_off():
    assert_as_single(fastica_batch(stack := untidy(), screen=False), stack, screen=False)


def test_memory_covers_the_results():
    with pytest.raises(MemoryError, match="results of 10,000,000 problems needs about"):
        fastica_batch(np.broadcast_to(X[0], (10**7, 1000, 4)), memory="1 GB")
    assert_as_single(fastica_batch(X, memory="20 MB"), X)


def test_transform():
    batch = fastica_batch(X)
    assert min(map(recovery, S, batch.transform(X))) > 0.98
    with pytest.raises(ValueError, match="Problem 7: X holds NaN at row 704, column 2"):
        batch.transform(changed((7, 704, 2), np.nan))
    with pytest.raises(ValueError, match="3 problems, but the batch has 12"):
        batch.transform(X[:3])


def test_indexing():
    batch = fastica_batch(untidy())
    assert batch[-9] is batch[3] and len(batch[2:8:2]) == 3
    batch[0].unmixing[:] = 0
    assert batch.unmixing[0].all()
    with pytest.raises(IndexError, match="no problem 12"):
        batch[12]


def test_saving(tmp_path):
    batch = fastica_batch(stack := untidy())
    batch.save(tmp_path / "batch.npz")
    for copy in load(tmp_path / "batch.npz"), pickle.loads(pickle.dumps(batch)):
        assert_as_single(copy, stack)


def test_progress(capsys):
    fastica_batch(untidy(), progress=True)
    assert f"of {len(untidy())} problems: " in capsys.readouterr().err


@pytest.mark.parametrize("from_earlier", [False, True])
def test_skew_gives_each_problem_the_signs_that_fastica_gives(from_earlier):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((3, 3))
    problems = [rng.exponential(size=(n, 3)) ** 2 @ A + 50 for n in (900, 1000, 1000, 700, 20_000)]
    w_init = fastica(problems[-1]) if from_earlier else None
    batch = fastica_batch(problems, sign="skew", w_init=w_init)
    assert 0 < len(batch.general) < len(problems)
    for X, result, sources in zip(problems, batch, batch.transform(problems)):
        assert ((sources**3).mean(axis=0) > 1).all()
        assert_same_fit(result, fastica(X, sign="skew", w_init=w_init))
        np.testing.assert_allclose(result.w @ result.whitening.matrix, result.unmixing, atol=1e-9)
