import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import fastica, load
from testbed.mixtures import mixture


@pytest.fixture
def frame():
    return pd.DataFrame(
        mixture(k=3)[0], columns=["Fz", 7, ("é", 1)], index=pd.date_range("2020", periods=4000, freq="s")
    )


def test_frames_in_give_frames_out(frame):
    result = fastica(frame)
    sources = result.transform(frame)
    assert list(sources) == ["ic0", "ic1", "ic2"] and sources.index.equals(frame.index)
    pd.testing.assert_frame_equal(result.inverse_transform(sources), frame)
    pd.testing.assert_frame_equal(result.remove(frame, []), frame)
    assert_allclose(result.transform(frame.to_numpy()), sources)


@pytest.mark.parametrize("columns", [list("abc"), [0, 1, 2], [2, 0, 1]])
def test_columns_in_another_order_are_caught(frame, columns):
    frame.columns = columns
    result, turned = fastica(frame), frame.iloc[:, [1, 2, 0]]
    for use in (
        result.transform,
        result.whitening.transform,
        lambda X: result.remove(X, 0),
        lambda X: fastica(X, whiten=result.whitening),
        lambda X: fastica(X, w_init=result),
        lambda X: result.inverse_transform(result.transform(frame).iloc[:, ::-1]),
    ):
        with pytest.raises(ValueError, match="another order"):
            use(turned)


def assert_equal_records(loaded, saved):
    assert type(loaded) is type(saved)
    for field in dataclasses.fields(saved):
        value, expected = getattr(loaded, field.name), getattr(saved, field.name)
        if dataclasses.is_dataclass(expected):
            assert_equal_records(value, expected)
        elif isinstance(expected, np.ndarray):
            assert_array_equal(value, expected, strict=True)
        else:
            assert value == expected


def test_round_trip(frame, tmp_path):
    for X in frame, frame.to_numpy(), frame.set_axis(pd.date_range("2020", periods=3), axis=1):
        result = fastica(X)
        result.save(tmp_path / "fit")
        loaded = load(tmp_path / "fit")
        assert_array_equal(loaded.transform(X), result.transform(X))
        if not isinstance(getattr(X, "columns", None), pd.DatetimeIndex):
            assert_equal_records(loaded, result)
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]


def test_a_failed_save_leaves_the_old_file(frame, tmp_path, monkeypatch):
    def fill_the_disk(file, **entries):
        file.write(b"half")
        raise OSError("No space left")

    fastica(frame).save(tmp_path / "fit.npz")
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fastica(frame, 2).save(tmp_path / "fit.npz")
    assert load(tmp_path / "fit.npz").n_components == 3 and len(list(tmp_path.iterdir())) == 1


def test_damaged_foreign_and_newer_files(frame, tmp_path):
    path = tmp_path / "fit.npz"
    result = fastica(frame)
    result.save(path)
    whole, entries = path.read_bytes(), dict(np.load(path))
    for damaged in b"", b"text", whole[:-200], whole.replace(result.mixing.tobytes("A")[:8], bytes(8)):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            load(path)
    for changed, message in [
        ({"a": np.eye(2)}, "not a fastica_jit file"),
        (entries | {"mean": np.zeros(9)}, "damaged"),
        (entries | {"w": np.array([print], object)}, "damaged"),
        (entries | {"version": 3}, "newer"),
        (entries | {"class": "LaterResult"}, "Upgrade"),
        (entries | {"class": "LogCosh"}, "do not make a result"),
    ]:
        np.savez(path, **changed)
        with pytest.raises(ValueError, match=message):
            load(path)


def test_a_version_1_file_opens():
    result = load(Path(__file__).parent / "fixtures" / "version_1.npz")
    assert result.whitening.columns == ("left", "right") and result.converged
    assert_allclose(result.mixing, [[2, 0], [1, 1]], atol=0.02)
    assert_allclose(result.transform([[12, 21]]), [[1, 0]], atol=0.02)
