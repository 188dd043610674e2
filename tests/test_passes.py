"""The pass contract: every request gives its own definition's answer on every kind of data."""

from dataclasses import replace

import array_api_strict
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from fastica_jit import LogCosh
from fastica_jit._backends.arrays import ArrayRecording
from fastica_jit._backends.cluster import DaskRecording
from fastica_jit._backends.device import DeviceRecording
from fastica_jit._backends.kinds import is_tensor
from fastica_jit._backends.sparse import SparseRecording
from fastica_jit._backends.storage import StoredRecording
from fastica_jit._backends.streamed import StreamedSamples
from fastica_jit._contrasts import Custom
from fastica_jit._core.block import Block
from fastica_jit._core.component_requests import (
    CoarseScore,
    ComplexScore,
    Curvature,
    Histogram,
    Score,
    Slopes,
)
from fastica_jit._core.grid import Table, pieces_through
from fastica_jit._core.model_requests import Posterior
from fastica_jit._core.moment_requests import ColumnSurvey, Fourth, Mean, Moments, Power, Survey, Weighted
from fastica_jit._core.request import Projected, Projection, Request
from fastica_jit._core.row_requests import AllRows, Extremes, FirstNonFinite
from fastica_jit._core.samples import Recombined
from fastica_jit._prepare.tails import _LengthCounts
from fastica_jit._runtime.runtime import Runtime
from fastica_jit._solvers.few import LongRows
from fastica_jit.methods._rotations.sobi import Lagged

N, WIDTH = 5000, 4
RNG = np.random.default_rng(0)
X = RNG.laplace(size=(N, WIDTH)) * (RNG.random((N, WIDTH)) < 0.9)
OMITTED = np.r_[3, 510:515, 1024:1700, N - 1]
KEPT = np.setdiff1d(np.arange(N), OMITTED)
W, BASIS = RNG.standard_normal((2, WIDTH, WIDTH)) / 2
PROJECTION = Projection(RNG.standard_normal(WIDTH) / 4, RNG.standard_normal((WIDTH, WIDTH)) / 2)
TABLE = Table(pieces_through(np.tanh(RNG.random((6, 1)) * np.linspace(-3, 3, 15))))
POSTERIOR = Posterior(np.vstack([W[:3], BASIS[:3]]), RNG.standard_normal(6), TABLE, W[3, :2])


class Numbered(Request):
    """One that no back end has heard of, and that needs the row numbers."""

    def evaluate(self, block):
        return block.answer(block.put(np.cos(block.index)[None]) @ block.rows**3)


class Doubled(Score):
    """A subclass must not get the kernel, or the short cuts, of its base."""

    def evaluate(self, block):
        return super().evaluate(block.holding(2 * block.rows))

    in_basis = Request.in_basis


class Streaming(ArrayRecording):
    def pack(self, projection):
        return StreamedSamples.of(self, projection)


REQUESTS = {
    "Moments": Moments(),
    "Survey": Survey(W[0], W[1], picks=np.arange(0, N, 7)),
    "ColumnSurvey": ColumnSurvey(W[0], W[1]),
    "Mean": Mean(),
    "Power": Power(W[0], W[1], BASIS[:, :2]),
    "Weighted": Weighted(W[0], W[1], X[:, :2]),
    "LongRows": LongRows(),
    "Fourth": Fourth(WIDTH),
    "Score": Score(W[:3], LogCosh()),
    "CoarseScore": CoarseScore(W[:3], LogCosh()),
    "Score, tabulated": Score(
        W[:3], Table(pieces_through(np.tanh(RNG.random((3, 1)) * np.linspace(-3, 3, 63))))
    ),
    "Score, own contrast": Score(W[:3], Custom(lambda y: (y**3, 3 * y**2, y**4))),
    "ComplexScore": ComplexScore(W, LogCosh()),
    "Curvature": Curvature(W[:3], LogCosh()),
    "Slopes": Slopes(W[:3], LogCosh()),
    "Histogram": Histogram(W[:3], 16),
    "Posterior": POSTERIOR,
    "Posterior, histograms": replace(POSTERIOR, wants_histograms=True),
    "FirstNonFinite": FirstNonFinite(),
    "AllRows": AllRows(),
    "LengthCounts": _LengthCounts(W[0], BASIS),
    "Extremes": Extremes(7),
    "Projected": Projected(Projection(W[0], BASIS[:3]), Score(W[:2, :3], LogCosh())),
    "Lagged": Lagged((1, 5), np.array([2000])),
    "Numbered": Numbered(),
    "Doubled": Doubled(W[:3], LogCosh()),
}
RECORDINGS = {
    "array": lambda: ArrayRecording(X, Runtime()),
    "streamed": lambda: Streaming(X, Runtime()),
    "stores": lambda: StoredRecording([X[:777], X[777:]], Runtime()),
    "sparse": lambda: SparseRecording(scipy.sparse.csr_array(X), Runtime()),
    "dask": lambda: DaskRecording(da.from_array(X, (1300, 3)), Runtime()),
    "device": lambda: DeviceRecording(array_api_strict.asarray(X), Runtime()),
}
VIEWS = {
    "all": lambda samples: samples,
    "thinned": lambda samples: samples.thin(4),
    "scattered": lambda samples: samples.scatter(8),
    "recombined": lambda samples: Recombined(samples, BASIS),
    "recombined twice, thinned": lambda samples: Recombined(
        Recombined(samples, W), BASIS @ np.linalg.inv(W)
    ).thin(4),
}


@pytest.fixture(params=RECORDINGS)
def recording(request, monkeypatch):
    monkeypatch.setattr("fastica_jit._backends.device.SUM_ROWS", 900)
    monkeypatch.setattr(Runtime, "task_numbers", 5000)
    return RECORDINGS[request.param]().without(OMITTED)


def leaves(answer):
    """Its arrays, with lists of blocks joined."""
    if isinstance(answer, list):
        return [np.concatenate(parts) for parts in zip(*map(leaves, answer))]
    return [leaf for field in answer for leaf in leaves(field)] if isinstance(answer, tuple) else [answer]


def assert_contract(data, rows, numbers):
    for name, request in REQUESTS.items():
        actual, expected = data.reduce(request), request.evaluate(Block(rows, numbers))
        if isinstance(request, Survey):  # level groups are counted within blocks
            actual, expected = actual._replace(level=0), expected._replace(level=0)
        for found, wanted in zip(leaves(actual), leaves(expected), strict=True):
            assert not is_tensor(found), name
            assert_allclose(found, wanted, rtol=1e-9, atol=1e-7, err_msg=name)


def test_every_request_is_listed():
    def kinds(base):
        return {kind for child in base.__subclasses__() for kind in (child, *kinds(child))}

    public = {kind for kind in kinds(Request) if not kind.__name__.startswith("_")}
    assert public == {type(request) for request in REQUESTS.values()} - {_LengthCounts}


def test_on_a_recording(recording):
    assert_contract(recording, X[KEPT], KEPT)


@pytest.mark.parametrize("view", VIEWS)
def test_on_samples(recording, view):
    samples = VIEWS[view](recording.pack(PROJECTION))
    numbers, _ = leaves(samples.reduce(AllRows()))
    assert len(numbers) == samples.n > 400 and (np.diff(numbers) > 0).all() and np.isin(numbers, KEPT).all()
    assert (len(numbers) == len(KEPT)) == (view in ("all", "recombined"))
    rows = (X[numbers] - PROJECTION.mean) @ PROJECTION.matrix.T
    if "recombined" in view:
        rows = rows @ BASIS.T
    assert_contract(samples, rows, numbers)
    assert samples.largest_square >= (1 - 1e-12) * (rows**2).sum(axis=1).max()


@pytest.mark.parametrize("n", [3000, 30_000])
def test_resampled_rows_keep_their_numbers(n):
    rows = np.ma.masked_greater(np.random.default_rng(0).standard_normal((n, WIDTH)), 2)
    samples = Recombined(ArrayRecording(rows, Runtime()).pack(PROJECTION), BASIS)
    numbers, drawn = leaves(samples.resample(np.random.default_rng(0)).reduce(AllRows()))
    assert len(np.unique(numbers)) < 0.8 * len(numbers)
    assert_allclose(drawn, (rows.data[numbers] - PROJECTION.mean) @ (BASIS @ PROJECTION.matrix).T, atol=1e-12)
