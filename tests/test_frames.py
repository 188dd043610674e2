import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastica_jit import fastica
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
