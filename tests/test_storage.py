"""Data on disk."""

import tracemalloc

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import fastica, transposed
from testbed.mixtures import assert_same_fit, mixture


@pytest.fixture(scope="module")
def X():
    return mixture(n=400_003, k=8)[0].astype(np.float32)


class Watched:
    """Sliceable and nothing more. It keeps the slices asked of it."""

    def __init__(self, array, chunks=None, fails_from=np.inf):
        self._array, self._fails_from, self.reads = array, fails_from, []
        self.shape, self.dtype, self.chunks = array.shape, array.dtype, chunks

    def __getitem__(self, rows):
        if rows.stop > self._fails_from:
            raise RuntimeError("bad sector")
        self.reads.append(rows)
        return self._array[rows].copy()


def store(kind, folder, X, name="x"):
    if kind == "channels first":
        return transposed(store("hdf5", folder, X.T, name))
    if kind == "memmap":
        stored = np.lib.format.open_memmap(folder / f"{name}.npy", "w+", X.dtype, X.shape)
    elif kind == "hdf5":
        stored = h5py.File(folder / f"{name}.h5", "w").create_dataset("x", X.shape, X.dtype, chunks=True)
    else:
        stored = zarr.create_array(folder / name, shape=X.shape, dtype=X.dtype, chunks=(30_000, 5))
    stored[:] = X
    return stored


@pytest.mark.parametrize("memory", [None, "8 MB"])
@pytest.mark.parametrize("kind", ["memmap", "hdf5", "zarr", "channels first"])
def test_stores_give_the_answer_of_memory(X, kind, memory, tmp_path):
    stored, out = store(kind, tmp_path, X), store(kind, tmp_path, np.zeros_like(X), "out")
    result = fastica(stored, memory=memory)
    assert_same_fit(result, fastica(X), 2e-5)
    assert result.transform(stored, out, memory=memory) is out
    assert_allclose(out[: len(X)], result.transform(X), atol=1e-6)
    result.remove(X, [2], out, memory=memory)
    assert_allclose(out[: len(X)], result.remove(X, [2]), atol=1e-6)


@pytest.mark.parametrize("memory", [None, "8 MB"])
def test_a_list_of_recordings(X, memory):
    parts = [X[:1001], Watched(X[1001:200_000]), X[:0], np.asfortranarray(X[200_000:])]
    result = fastica(parts, memory=memory)
    centred = [part - part.mean(axis=0, dtype=float) for part in np.split(X, [1001, 200_000])]
    assert_same_fit(result, fastica(np.vstack(centred)), 2e-5)
    sources = result.transform(parts)
    assert [len(part) for part in sources] == [part.shape[0] for part in parts]
    assert_allclose(np.vstack(sources), result.transform(X), atol=1e-6)


def test_the_budget_holds_and_reads_are_few_and_follow_the_chunks():
    X = mixture(n=1_500_000, k=8)[0]
    fastica(Watched(X), memory="16 MB")  # compiling is not part of the budget
    watched = Watched(X, chunks=(3000, 8))
    tracemalloc.start()
    fastica(watched, memory="16 MB", workers=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6
    assert sum(rows.stop - rows.start for rows in watched.reads) <= 6 * len(X)
    assert all(rows.start % 3000 == 0 for rows in watched.reads)


def test_in_memory_a_fit_adds_little_more_than_half_the_input():
    X = mixture(n=1_000_000, k=9)[0]
    fastica(X)
    tracemalloc.start()
    fastica(X, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * X.nbytes


def test_glitches_and_masks_on_disk(X):
    X = np.ma.array(X, copy=True)
    X[300_000, 1], X[5::1000, 2] = 1e6, np.ma.masked
    result = fastica(Watched(X), memory="8 MB")
    assert_array_equal(result.outliers, [300_000])
    assert_same_fit(result, fastica(X), 2e-5)


def test_errors_say_where(X):
    with pytest.raises(OSError, match=r"rows [\d,]+ to [\d,]+ of X\[1\]: bad sector"):
        fastica([X, Watched(X, fails_from=300_000)], memory="8 MB")
    X = X.copy()
    X[399_999, 7] = np.nan
    with pytest.raises(ValueError, match="row 399,999, column 7"):
        fastica(Watched(X), memory="8 MB")
    channels_first = Watched(X.T)
    with pytest.raises(ValueError, match=r"transposed\(X\)"):
        fastica(channels_first)
    assert not channels_first.reads


def test_work_beyond_the_budget_is_refused_before_reading(X):
    wide = Watched(np.zeros((2000, 1000)))
    with pytest.raises(MemoryError, match=r"needs about \d+ MB, but memory= allows 10 MB"):
        fastica(wide, memory="10 MB")
    assert not wide.reads
    with pytest.raises(MemoryError, match="pass out="):
        fastica(X).transform(X, memory="8 MB")


def test_out_must_not_corrupt_the_input(X, tmp_path):
    X = X[:5000].copy()
    result = fastica(X)
    mapped, dataset, array = (store(kind, tmp_path, X) for kind in ("memmap", "hdf5", "zarr"))
    for source, out in [
        (X, X),
        (X, X[::-1]),
        ([X[:9], X[9:]], X),
        (mapped, np.load(tmp_path / "x.npy", mmap_mode="r+")),
        (dataset, dataset.file["x"]),
        (array, zarr.open_array(tmp_path / "x")),
    ]:
        with pytest.raises(ValueError, match="corrupt"):
            result.remove(source, [0], out)
    frozen = np.zeros_like(X, order="F")
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        result.transform(X, frozen)
    with pytest.raises(TypeError, match="int16"):
        result.transform(X, np.empty(X.shape, np.int16))
    with pytest.raises(ValueError, match=r"shape \(5000, 8\)"):
        result.transform(X, np.empty((5000, 7)))
