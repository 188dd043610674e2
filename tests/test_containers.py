"""Other libraries' containers give the answer of a plain array."""

import types

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_allclose

from fastica_jit import fastica
from fastica_jit._backends.out import _zarr_identity
from testbed.mixtures import assert_same_fit, mixture

X = mixture(k=4)[0]


def test_a_list_of_masked_dask_arrays():
    masked = np.ma.masked_array(X.copy())
    masked[::5, 1] = -9999
    masked[::5, 1] = np.ma.masked
    lazy = da.from_array(masked, chunks=(700, 4), asarray=False)
    assert_same_fit(fastica([lazy[:1500], lazy[1500:]]), fastica([masked[:1500], masked[1500:]]), 1e-6)


@pytest.mark.parametrize("kind", ["dok_array", "dok_matrix", "lil_array", "bsr_array", "coo_matrix"])
def test_every_sparse_format(kind):
    sparse = getattr(scipy.sparse, kind)(X[:1000])
    assert_same_fit(fastica(sparse), fastica(X[:1000]))
    assert_same_fit(fastica([sparse, sparse]), fastica(X[:1000]))


@pytest.mark.parametrize("kind", ["csr_matrix", "coo_array"])
def test_sparse_dask_chunks(kind):
    lazy = da.from_array(X, (900, 3)).map_blocks(getattr(scipy.sparse, kind))
    result = fastica(lazy)
    assert_same_fit(result, fastica(X))
    assert_allclose(result.transform(lazy).compute(), result.transform(X), atol=1e-12)
    assert fastica([lazy[:1800], lazy[1800:]]).rank == 4


def test_a_dask_frame_gives_a_dask_frame():
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X)) * 3).astype({"b": "float32"})
    lazy = dd.from_pandas(frame, npartitions=3)
    result = fastica(lazy)
    assert_same_fit(result, fastica(frame))
    pd.testing.assert_frame_equal(
        result.transform(lazy).compute(), result.transform(frame), check_column_type=False
    )
    with pytest.raises(ValueError, match="another order"):
        result.transform(lazy[list("dcba")])
    with pytest.raises(TypeError, match='Column "label"'):
        fastica(lazy.assign(label="x"))


def test_dask_does_not_overwrite_the_store_that_it_reads(tmp_path):
    store = zarr.create_array(tmp_path / "z", data=X, chunks=(1000, 4))
    with pytest.raises(ValueError, match="corrupt"):
        fastica(X).remove(da.roll(da.from_zarr(str(tmp_path / "z")), 5, 0), [0], out=store)


def test_zarr_2_arrays_are_told_apart_by_their_store_s_path(tmp_path):
    def array(folder):
        return types.SimpleNamespace(store=types.SimpleNamespace(path=folder and str(folder)), path="x")

    assert _zarr_identity(array(tmp_path)) == _zarr_identity(array(tmp_path / "a" / ".."))
    assert _zarr_identity(array(tmp_path)) != _zarr_identity(array(tmp_path / "a"))
    in_memory = array(None), array(None)
    assert _zarr_identity(in_memory[0]) != _zarr_identity(in_memory[1])


def test_an_out_that_cannot_hold_the_result():
    large = X * 1e60
    result = fastica(large)
    with pytest.raises(TypeError, match="float32 or wider"):
        result.remove(large, 0, np.zeros(X.shape, np.float16))
    for data in large, [large], da.from_array(large):
        with pytest.raises(ValueError, match="overflows float32"):
            result.remove(data, 0, np.zeros(X.shape, np.float32))
    assert_allclose(
        result.transform(large, np.zeros(X.shape, np.float32)), result.transform(large), atol=1e-5
    )
