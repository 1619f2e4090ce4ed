import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import qiskit_qrc as qrc
from qiskit_qrc import analysis, plotting

#: Matplotlib would hide this from a legend, and fail to parse it as a formula.
AWKWARD = r"_cost $\nonsense{$"


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


def legend(ax):
    return [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]


def test_capacity_is_stacked_by_degree(ax):
    table = analysis.capacity(qrc.SYKReservoir(3), max_degree=2, max_lag=[5, 3])
    assert plotting.plot_capacity(table, ax=ax) is ax
    tops = [bar.get_y() + bar.get_height() for bar in ax.containers[-1]]
    np.testing.assert_allclose(tops, table.groupby("lag")["capacity"].sum())
    assert len(legend(ax)) == 2


def test_forgetting_has_a_curve_for_each_table(ax):
    table = analysis.lag_influence(qrc.SYKReservoir(3), 5)
    plotting.plot_forgetting({AWKWARD: table, 0.5: table.assign(influence=0.0)}, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), table["influence"])
    assert ax.get_yscale() == "log"
    assert legend(ax) == [AWKWARD, "0.5"]


def test_a_figure_is_made_if_none_is_given():
    ax = plotting.plot_forgetting(pd.DataFrame({"lag": [1, 2], "influence": [0.0, 0.0]}))
    assert len(ax.lines) == 1
    pyplot.close(ax.figure)


def test_a_sweep_shows_means_and_standard_errors(ax):
    grid = {"g": [10, 0, 0.1], "kind": [AWKWARD, None]}
    table = analysis.sweep(lambda g, kind, seed: g + 2 * seed, grid, draws=2)
    plotting.plot_sweep(table, "g", by="kind", ax=ax)
    line, _, (bars,) = ax.containers[0]
    np.testing.assert_allclose(line.get_xydata(), [[0, 1], [0.1, 1.1], [10, 11]])
    np.testing.assert_allclose(bars.get_segments()[0], [[0, 0], [0, 2]])
    assert ax.get_xscale() == "symlog"
    assert legend(ax)[0] == AWKWARD
    assert len(ax.containers) == 2


@pytest.mark.parametrize("values", [[0.2, np.inf], [(0, 1), (0.2, 0.8)], ["angle", AWKWARD]])
def test_values_that_are_not_finite_numbers_are_spaced_evenly(ax, values):
    table = pd.DataFrame({AWKWARD: values * 2, "nmse": [3.0, 4, 1, 2]})
    plotting.plot_sweep(table, AWKWARD, "nmse", statistic="min", ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[0, 1], [1, 2]])
    assert len(ax.get_xticklabels()) == 2


@pytest.mark.parametrize(("best", "scale"), [(0.001, "log"), (0.5, "linear"), (0, "linear")])
def test_a_comparison_marks_the_baselines(ax, best, scale):
    table = pd.DataFrame({"nmse": [best, 1], "baseline": [False, True]}, [AWKWARD, "persistence"])
    (points,) = plotting.plot_comparison(table, ax=ax).collections
    np.testing.assert_array_equal(points.get_offsets(), [[best, 0], [1, 1]])
    assert len(np.unique(points.get_facecolors(), axis=0)) == 2
    assert ax.get_xscale() == scale


@pytest.mark.parametrize(
    "plot",
    [
        plotting.plot_capacity,
        plotting.plot_forgetting,
        plotting.plot_comparison,
        lambda table: plotting.plot_sweep(table, "g"),
    ],
)
def test_the_wrong_table_is_refused(plot):
    with pytest.raises(ValueError, match=r"has no column .* it has \['other'\]"):
        plot(pd.DataFrame({"other": [1]}))
    with pytest.raises(ValueError, match="Pass a table"):
        plot([1, 2])
