"""Every entry point against the rules of docs/input.md. A new one must be listed here."""

import functools
import inspect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fastica_jit
from fastica_jit import analysis, audio, fastica, load, methods
from testbed.mixtures import mixing, white

pytestmark = pytest.mark.filterwarnings("ignore::fastica_jit.ConvergenceWarning")

N, NAMES = 1500, ["c", "a", "b"]
RNG = np.random.default_rng(0)
REAL = np.round(300 * RNG.laplace(size=(N, 3)) @ mixing(RNG, 3).T)
BITS = ((RNG.random((N, 3)) < [0.1, 0.2, 0.3]) @ np.tri(3) > 0).astype(float)
FIT = fastica(REAL)


class Entry(NamedTuple):
    call: Callable
    answer: Callable = lambda found: found.unmixing
    """What must not depend on how the data is held."""
    X: np.ndarray = REAL
    is_stack: bool = False
    """Whether it takes several data sets. It is then given the same one twice."""

    def hold(self, X):
        if not self.is_stack:
            return X
        if isinstance(X, xr.DataArray):
            return xr.concat([X, X], "set")
        return np.ma.stack([X, X]) if np.ma.isMA(X) else [X, X]

    def __call__(self, X):
        return self.call(self.hold(X))


def itself(found):
    return found


LINEAR = "infomax", "amica", "jade", "cubica", "sobi", "projection_pursuit", "radical", "kernel_ica"
ENTRIES = {
    "fastica": Entry(fastica),
    "fastica_batch": Entry(fastica_jit.fastica_batch, is_stack=True),
    "covariance": Entry(fastica_jit.covariance, lambda found: found[1]),
    "whitening": Entry(fastica_jit.whitening, lambda found: found.matrix),
    "fixed_point_update": Entry(
        lambda Z: fastica_jit.fixed_point_update(Z, np.eye(3)), itself, np.round(white(0, N, 3))
    ),
    **{name: Entry(getattr(methods, name)) for name in LINEAR},
    "amica_mixture": Entry(
        lambda X: methods.amica_mixture(X, 1, max_iter=9), lambda found: found.models[0].unmixing
    ),
    "noisy_ica": Entry(lambda X: methods.noisy_ica(X, 3, 1.0)),
    "overcomplete_ica": Entry(
        lambda X: methods.overcomplete_ica(X, 3, max_iter=5), lambda found: found.mixing
    ),
    "post_nonlinear_ica": Entry(methods.post_nonlinear_ica, lambda found: found.linear.unmixing),
    "binary_ica": Entry(methods.binary_ica, lambda found: found.probabilities, BITS),
    "generalized_binary_ica": Entry(methods.generalized_binary_ica, lambda found: found.probabilities, BITS),
    "iva": Entry(methods.iva, is_stack=True),
    "correlate": Entry(lambda X: analysis.correlate(FIT, X, REAL[: len(X), 0]), lambda found: found.scores),
    "expected_error": Entry(lambda X: analysis.expected_error(FIT, X), itself),
    "mutual_information_reduction": Entry(lambda X: analysis.mutual_information_reduction(FIT, X), itself),
    "estimate_n_components": Entry(analysis.estimate_n_components, lambda found: found.rank),
    "stability": Entry(
        lambda X: analysis.stability(X, runs=2, bootstrap=False), lambda found: found.result.unmixing
    ),
    "stability_profile": Entry(
        lambda X: analysis.stability_profile(X, [2], runs=2), lambda found: found.n_components
    ),
}
OWN_RULES = {
    "group_ica": "its rows are voxels, which all subjects must have, and its columns are times",
    "separate": "it takes sound, and docs/audio.md has its rules",
}
MAPS = [name for name in ENTRIES if name in (*LINEAR, "fastica", "fastica_batch", "whitening", "iva")]
MAPS += ["noisy_ica", "overcomplete_ica", "post_nonlinear_ica", "binary_ica", "generalized_binary_ica"]
each_entry = pytest.mark.parametrize("name", ENTRIES)
each_map = pytest.mark.parametrize("name", MAPS)


def frame(X):
    return pd.DataFrame(X, columns=NAMES)


def data_array(X):
    return xr.DataArray(X, {"time": np.arange(len(X)) / 10, "sensor": NAMES}, ("time", "sensor"))


@functools.cache
def labelled_fit(name):
    return ENTRIES[name](data_array(ENTRIES[name].X))


def maps_of(name):
    """Each way to map rows, with rows that it takes."""
    entry, fit = ENTRIES[name], labelled_fit(name)
    yield fit.transform, data_array(entry.X)
    if hasattr(fit, "inverse_transform"):
        sources = fit.transform(entry.hold(data_array(entry.X)))
        yield fit.inverse_transform, sources[0] if entry.is_stack else sources


def test_every_entry_point_is_listed():
    public = {
        name: getattr(module, name)
        for module in (fastica_jit, methods, analysis, audio)
        for name in module.__all__
    }
    functions = {name: each for name, each in public.items() if inspect.isfunction(each)}
    take_data = {
        name
        for name, each in functions.items()
        if {"X", "Z", "subjects"} & {*inspect.signature(each).parameters}
    }
    assert take_data == ENTRIES.keys() | OWN_RULES.keys()
    assert {name for name in ENTRIES if hasattr(labelled_fit(name), "transform")} == set(MAPS)


HOLDINGS = {
    "big-endian integers": lambda X: X.astype(">i2"),
    "strided": lambda X: np.asfortranarray(X.repeat(2, axis=1))[:, ::2],
    "nullable frame": lambda X: frame(X).astype("Int64"),
}


@each_entry
@pytest.mark.parametrize("holding", HOLDINGS)
def test_any_holding_gives_the_same_and_is_left_alone(name, holding):
    entry = ENTRIES[name]
    held = HOLDINGS[holding](entry.X)
    expected = entry.answer(labelled_fit(name))
    assert_allclose(entry.answer(entry(held)), expected, atol=1e-3 * np.abs(expected).max())
    assert_array_equal(np.asarray(held, float), entry.X)


@each_entry
def test_masked_rows_are_left_out(name):
    entry = ENTRIES[name]
    masked = np.ma.array(entry.X, copy=True)
    masked[-100:, 1] = np.nan
    masked[-100:, 1] = np.ma.masked
    expected = entry.answer(entry(entry.X[:-100]))
    assert_allclose(entry.answer(entry(masked)), expected, atol=1e-3 * np.abs(expected).max())


def with_nan(X):
    X = X.astype(float)
    X[704, 2] = np.nan
    return X


@each_entry
def test_nan_and_text_are_refused_by_place(name):
    entry = ENTRIES[name]
    with pytest.raises(ValueError, match="row 704, column 2"):
        entry(with_nan(entry.X))
    with pytest.raises(TypeError, match='Column "b"'):
        entry(frame(entry.X).assign(b="text"))


@each_map
def test_maps_refuse_other_columns_and_nan(name):
    hold = ENTRIES[name].hold
    for use, rows in maps_of(name):
        for reordered in rows[:, ::-1], rows.to_pandas().iloc[:, ::-1]:
            with pytest.raises(ValueError, match="another order"):
                use(hold(reordered))
        with pytest.raises(ValueError, match="row 704, column 2"):
            use(hold(with_nan(rows.values)))


@each_map
def test_maps_keep_masks(name):
    hold = ENTRIES[name].hold
    for use, rows in maps_of(name):
        mapped = use(hold(np.ma.masked_invalid(with_nan(rows.values))))
        is_masked = np.ma.getmaskarray(mapped).reshape(-1, N, 3)[0]
        assert is_masked[704].all() and is_masked.sum() == 3


@each_map
def test_an_xarray_comes_back_on_its_own_dimensions_after_saving(name, tmp_path):
    data = ENTRIES[name].hold(data_array(ENTRIES[name].X))
    labelled_fit(name).save(tmp_path / "fit.npz")
    fit = load(tmp_path / "fit.npz")
    sources = fit.transform(data)
    assert sources.dims == (*data.dims[:-1], "component") and sources.time.equals(data.time)
    if hasattr(fit, "inverse_transform"):
        back = fit.inverse_transform(sources)
        assert back.dims == data.dims and back.sensor.equals(data.sensor)


@pytest.mark.parametrize("name", [name for name in MAPS if not ENTRIES[name].is_stack])
def test_maps_take_one_sample_as_a_vector(name):
    for call, rows in maps_of(name):
        expected, table = call(rows[:20]), rows.to_pandas()
        xr.testing.assert_allclose(call(rows[7]), expected[7])
        pd.testing.assert_series_equal(call(table.iloc[7]), call(table[:20]).iloc[7])
        for sample in rows.values[7], rows.values[7].tolist():
            assert_allclose(call(sample), expected.values[7], atol=1e-9, strict=True)
        with pytest.raises(ValueError, match="It has 1,500 values, but 3"):
            call(rows.values[:, 0])
        with pytest.raises(ValueError, match="another order"):
            call(table.iloc[7, ::-1])


def test_one_sample_is_cleaned_judged_and_written_to_out():
    out, amica = np.empty(3), labelled_fit("amica")
    assert FIT.remove(REAL[7], 0, out) is out
    assert_allclose(out, FIT.remove(REAL, 0)[7])
    assert amica.log_likelihood(REAL[7]) == pytest.approx(amica.log_likelihood(REAL)[7])
