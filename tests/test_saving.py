import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import Exp, analysis, fastica, load, methods, whitening
from testbed.mixtures import mixture, or_mixture
from testbed.records import assert_equal_records

RNG = np.random.default_rng(0)
X = mixture(n=2000, k=3)[0]
SPARSE = (RNG.laplace(size=(2000, 3)) * (RNG.random((2000, 3)) < 0.2)) @ [[1, 0], [0.5, 0.9], [-0.5, 0.9]]
BITS = or_mixture(0, 0, n=2000)[0][:, :4]
KINDS = {
    "own contrast": lambda: fastica(X, fun=lambda y: (y**3, 3 * y**2)),
    "refined": lambda: fastica(X, fun="adaptive", algorithm="deflation"),
    "exp": lambda: fastica(X, fun=Exp(0.5)),
    "cube": lambda: fastica(X, fun="cube"),
    "whitening": lambda: whitening(X, 2, method="zca"),
    "noisy": lambda: methods.noisy_ica(X, 3, 1e-4),
    "pursuit": lambda: methods.projection_pursuit(X, 2),
    "overcomplete": lambda: methods.overcomplete_ica(SPARSE, 3),
    "post-nonlinear": lambda: methods.post_nonlinear_ica(pd.DataFrame(np.tanh(X), columns=list("abc"))),
    "binary": lambda: methods.binary_ica(BITS),
    "recoding": lambda: methods.generalized_binary_ica(BITS),
    "group": lambda: methods.group_ica([X @ RNG.normal(size=(3, times)) for times in (8, 9)], 3),
    "stability": lambda: analysis.stability(X, runs=2),
    "profile": lambda: analysis.stability_profile(X, [2, 3], runs=2),
    "densities": lambda: methods.amica(X).densities,
    "scores": lambda: analysis.correlate(fastica(X), X, 0),
    "match": lambda: analysis.match(fastica(X), X[0]),
    "dimension": lambda: analysis.estimate_n_components(X),
}


@pytest.fixture
def frame():
    return pd.DataFrame(
        mixture(k=3)[0], columns=["Fz", 7, ("é", 1)], index=pd.date_range("2020", periods=4000, freq="s")
    )


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_result_comes_back_whole(kind, tmp_path):
    result = KINDS[kind]()
    result.save(tmp_path / "saved")
    assert_equal_records(load(tmp_path / "saved"), result)


def test_no_public_result_lacks_save():
    classes = [getattr(module, name) for module in (methods, analysis) for name in module.__all__]
    assert all(hasattr(each, "save") for each in classes if isinstance(each, type))


def test_a_fresh_process_loads_what_it_has_not_imported(tmp_path):
    KINDS["stability"]().save(tmp_path / "saved")
    script = "import fastica_jit, sys; assert fastica_jit.load(sys.argv[1]).counts.sum() == 6"
    subprocess.run([sys.executable, "-c", script, tmp_path / "saved"], check=True)


@pytest.mark.parametrize(
    "columns",
    [
        pd.MultiIndex.from_product([["a"], pd.date_range("2020", periods=3)]),
        pd.interval_range(0, 3),
        pd.Index([0.1, 0.2, np.nan], dtype="float32"),
        pd.to_timedelta([1, 2, 3], "s"),
    ],
)
def test_a_loaded_result_takes_its_own_frame_and_no_other(columns, tmp_path):
    frame = pd.DataFrame(X, columns=columns)
    result = fastica(frame)
    result.save(tmp_path / "saved")
    loaded = load(tmp_path / "saved")
    assert loaded.transform(frame).equals(result.transform(frame))
    analysis.match(loaded, result)
    with pytest.raises(ValueError, match="another order"):
        loaded.transform(frame.iloc[:, ::-1])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs pipes")
def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for target in tmp_path / "pipe", tmp_path:
        with pytest.raises(OSError, match="not a regular file"):
            fastica(X).save(target)
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)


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


def test_a_version_2_file_opens():
    group = load(Path(__file__).parent / "fixtures" / "version_2.npz")
    assert [courses.shape for courses in group.time_courses] == [(4, 2), (5, 2)]
    assert (group.ica.algorithm, group.ica.fun, group.ica.refinements) == ("symmetric", Exp(0.5), ())
    assert_allclose(group.maps.T @ group.maps / 300, np.eye(2), atol=1e-9)
