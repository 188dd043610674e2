"""polars, Arrow, xarray and AnnData, beside pandas."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import analysis, fastica, fastica_batch, methods, plot
from fastica_jit._backends.labelled import column_names
from testbed.mixtures import assert_same_fit, mixture

X, NAMES = mixture(k=4)[0], ["a", "^b.*$", "*", "é"]


def data_array(values, names):
    coords = {
        "time": np.arange(len(values)) / 10,
        "sensor": names,
        "side": ("sensor", list("LLRR")),
        "run": 3,
    }
    return xr.DataArray(values, coords, ("time", "sensor"), "eeg", {"unit": "V"})


KINDS = {
    "pandas": lambda values, names: pd.DataFrame(values, columns=names),
    "polars": lambda values, names: pl.DataFrame(dict(zip(names, values.T))),
    "arrow": lambda values, names: pa.table(dict(zip(names, values.T))),
    "xarray": data_array,
    "lazy xarray": lambda values, names: data_array(values, names).chunk(time=1500),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@each_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_comes_back_as_its_own_kind(make, dtype):
    data = make(X.astype(dtype), NAMES)
    result = fastica(data)
    assert_same_fit(result, fastica(X), 1e-3)
    sources = result.transform(data)
    assert type(sources) is type(data) and column_names(sources) == ("ic0", "ic1", "ic2", "ic3")
    assert np.asarray(sources).dtype == dtype
    assert_allclose(np.asarray(sources), result.transform(X), atol=1e-4)
    for same in result.inverse_transform(sources), result.remove(data, []):
        assert type(same) is type(data) and column_names(same) == tuple(NAMES)
        assert_allclose(np.asarray(same), X, atol=1e-4)


@each_kind
def test_another_order_is_refused_everywhere(make):
    data, turned = make(X, NAMES), make(X[:, ::-1], NAMES[::-1])
    result = fastica(data)
    for use in (
        result.transform,
        result.patterns,
        lambda other: result.transform([X, other]),
        lambda other: fastica([X, data, other]),
        lambda other: fastica_batch([data, other]),
        lambda other: analysis.mutual_information_reduction(result, other),
    ):
        with pytest.raises(ValueError, match="order"):
            use(turned)


@each_kind
def test_the_functions_around_a_fit(make):
    data = make(X, NAMES)
    result = methods.amica(data, n_mixtures=1)
    assert_allclose(np.asarray(result.log_likelihood(data)), result.log_likelihood(X))
    assert_allclose(
        analysis.correlate(result, data, "*").scores, analysis.correlate(result, X, X[:, 2]).scores
    )
    assert plot.sources(result, data).axes and plot.overlay(result, data, [0]).axes
    assert plot.properties(result, data, 0).axes


def test_patterns_have_the_channels_names():
    result = fastica(X)
    frame, polars, arrow, array, _ = (result.patterns(make(X, NAMES)) for make in KINDS.values())
    expected = result.mixing[3, 1]
    assert frame.loc["é", "ic1"] == array.sel(sensor="é", component="ic1") == expected
    assert polars.filter(channel="é")["ic1"].item() == arrow["ic1"][3].as_py() == expected
    assert arrow["channel"].to_pylist() == NAMES and "time" not in array.coords and "side" in array.coords
    assert_array_equal(result.patterns(X), result.mixing)


def test_xarray_keeps_its_coordinates_and_stays_lazy():
    array = data_array(X, NAMES)
    result = fastica(array)
    xr.testing.assert_allclose(cleaned := result.remove(array, []), array)
    assert (cleaned.name, cleaned.attrs) == ("eeg", {"unit": "V"})
    sources = result.transform(array.chunk(time=1000))
    assert sources.chunks and sources.dims == ("time", "component") and sources.time.equals(array.time)
    assert result.inverse_transform(sources).dims == ("time", "sensor")
    assert_allclose(result.transform(xr.DataArray(X)), sources)
    with pytest.raises(ValueError, match="shares its storage"):
        result.transform(array, out=array.values)


def test_an_xarray_in_a_file_is_not_loaded(tmp_path):
    data_array(X, list("abcd")).to_netcdf(tmp_path / "x.nc", engine="scipy")
    with xr.open_dataarray(tmp_path / "x.nc", engine="scipy") as array:
        assert_same_fit(fastica(array), fastica(X), 1e-3)
        assert not array.variable._in_memory


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.DataFrame.to_arrow], ids=["polars", "arrow"])
def test_mixed_types_nulls_and_dates(convert):
    frame = pl.DataFrame(X, list("abcd")).with_columns(pl.col("a").mul(1e4).cast(pl.Int32), e=pl.col("b") > 0)
    assert_same_fit(fastica(convert(frame), 3), fastica(frame.to_numpy().astype(float), 3))
    with pytest.raises(TypeError, match='"day"'):
        fastica(convert(frame.with_columns(day=pl.int_range(len(X)).cast(pl.Date))))
    with pytest.raises(ValueError, match=r'NaN at row 0, column 0 \("a"\)'):
        fastica(convert(frame.with_columns(pl.col("a").shift(1))))


def test_arrow_batches_and_lazy_frames():
    assert fastica(KINDS["arrow"](X, NAMES).to_batches()[0]).whitening.columns == tuple(NAMES)
    with pytest.raises(TypeError, match="Collect it first"):
        fastica(pl.DataFrame(X).lazy())


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_anndata_on_disk(store, tmp_path):
    anndata.AnnData(store(X)).write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert not isinstance(cells.X, np.ndarray)
    result = fastica(cells.X)
    assert_same_fit(result, fastica(X), 1e-3)
    assert_allclose(result.transform(cells.X), result.transform(X), atol=1e-9)
    with pytest.raises(TypeError, match=r"its \.X"):
        fastica(cells)
    cells.file.close()


@pytest.mark.parametrize("chunks", [{}, None])
@pytest.mark.parametrize("view", [lambda array: array, lambda array: array[::-1]], ids=["whole", "reversed"])
def test_out_may_not_be_the_store_behind_an_xarray(view, chunks, tmp_path):
    for name in "in", "other":
        xr.Dataset({"v": (("time", "sensor"), X)}).to_zarr(tmp_path / name, consolidated=False)
    data = view(xr.open_zarr(tmp_path / "in", consolidated=False, chunks=chunks).v)
    same, other = (zarr.open(tmp_path / name, mode="r+")["v"] for name in ("in", "other"))
    result = fastica(X)
    with pytest.raises(ValueError, match="shares its storage"):
        result.transform(data, out=same)
    assert_allclose(result.transform(data, out=other)[:], result.transform(view(X)), atol=1e-12)


@pytest.mark.parametrize("kind", ["pandas", "polars"])
def test_a_frame_is_no_out(kind):
    with pytest.raises(TypeError, match="out cannot be a DataFrame"):
        fastica(X).transform(X, out=KINDS[kind](X.copy(), NAMES))


def test_a_fit_to_our_own_sources_has_two_dimensions_of_components():
    data = data_array(X, NAMES)
    sources = fastica(data).transform(data)
    again = fastica(sources)
    assert again.patterns(sources).dims == ("component", "component_")
    assert again.inverse_transform(again.transform(sources)).dims == sources.dims


def test_polars_float16_has_its_own_rounding():
    assert fastica(pl.DataFrame(mixture(k=3, p=4)[0]).cast(pl.Float16)).n_components == 3
