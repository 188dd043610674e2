import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from fastica_jit import analysis, fastica, plot
from testbed.mixtures import mixture

PLOTS = {
    "sources": lambda result, X, ax: plot.sources(result, X, sfreq=100, ax=ax),
    "bars": lambda result, X, ax: plot.components(result, ax=ax),
    "images": lambda result, X, ax: plot.components(result, [1, 2], shape=(2, 2), ax=ax),
    "overlay": lambda result, X, ax: plot.overlay(result, X, [0], channels=[r"$\oops$", "b"], ax=ax),
    "scores": lambda result, X, ax: plot.scores(analysis.correlate(result, X, 0), ax=ax),
    "properties": lambda result, X, ax: plot.properties(result, X, 1, ax=ax),
    "convergence": lambda result, X, ax: plot.convergence(result, ax=ax),
    "profile": lambda result, X, ax: plot.stability_profile(
        analysis.stability_profile(X, [3, 4], runs=3), ax=ax
    ),
    "stability": lambda result, X, ax: plot.stability(analysis.stability(X, runs=3), ax=ax),
}


@pytest.mark.parametrize("name", PLOTS)
def test_each_draws_in_the_given_axes_and_keeps_labels_plain(name):
    X = pd.DataFrame(mixture(k=4)[0], columns=[r"$\oops$", "b", "_c", "<d>"])  # the first is broken TeX
    result, (figure, ax) = fastica(X), plt.subplots()
    assert PLOTS[name](result, X, ax) is figure
    assert ax.has_data() or ax.child_axes
    figure.canvas.draw()
    PLOTS[name](result, X, None).canvas.draw()


def test_a_million_samples_become_few_points_and_keep_their_spike():
    X = mixture(n=1_000_000, k=2)[0]
    result = fastica(X)
    X[777_777] += 50 * result.mixing[:, 0]
    line = plot.sources(result, X).axes[0].collections[0].get_segments()[0]
    assert len(line) <= 3000 and abs(line[np.argmax(line[:, 1]), 0] - 777_777) < 1000


@pytest.mark.parametrize("n", [900, 30_504, 790_000])
def test_the_tick_labels_of_properties_do_not_overlap(n):
    rows = np.resize(mixture(k=2)[0], (n, 2))
    figure = plot.properties(fastica(rows[:4000]), rows, 0)
    figure.draw_without_rendering()
    for ax in figure.axes:
        boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
        assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))


def texts(figure):
    figure.draw_without_rendering()
    return {text.get_text() for text in figure.findobj(Text)}


def test_patterns_show_the_names_of_many_channels():
    X = pd.DataFrame(mixture(k=40)[0], columns=[f"E{number}" for number in range(40)])
    result = fastica(X)
    assert set(X.columns) <= texts(plot.components(result, range(8)))
    strongest = result.patterns(X)["ic0"].idxmax()
    assert any(text.endswith(f"at {strongest}") for text in texts(plot.components(result)))


def test_grey_traces_have_a_legend():
    X = np.c_[mixture(k=2)[0], np.random.default_rng(1).normal(size=(4000, 2))]
    result = fastica(X)
    assert "looks like Gaussian noise" in texts(plot.sources(result, X))
    assert not plot.sources(result, X, np.flatnonzero(~result.gaussian)).axes[0].get_legend()


@pytest.mark.parametrize(
    ("index", "label", "limits"),
    [
        (pd.date_range("1970-01-03", periods=4000, freq="D"), "time", (2, 4001)),
        (pd.date_range("1970-01-03", periods=4000, freq="D", tz="Asia/Tokyo"), "time", (1.625, 4000.625)),
        (pd.period_range("1970-01-03", periods=4000, freq="D"), "time", (2, 4001)),
        (pd.timedelta_range(0, periods=4000, freq="10ms"), "time (s)", (0, 39.99)),
        (pd.Index(np.arange(4000) / 2 + 7, name=r"$\oops$"), r"$\oops$", (7, 2006.5)),
        (pd.Index(np.arange(4000)[::-1]), "sample", (0, 3999)),
        (pd.Index([f"row {number}" for number in range(4000)]), "sample", (0, 3999)),
    ],
)
def test_time_comes_from_the_index(index, label, limits):
    X = pd.DataFrame(mixture(k=2)[0], index)
    result = fastica(X)
    for figure in plot.sources(result, X), plot.overlay(result, X, 0), plot.properties(result, X, 0):
        assert label in texts(figure) and figure.axes[-1].get_xlim() == pytest.approx(limits)
    assert plot.sources(result, X, sfreq=1000).axes[0].get_xlim() == (0, 3.999)
