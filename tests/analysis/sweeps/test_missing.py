"""Points that have no answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import qiskit_qrc as qrc
from qiskit_qrc import analysis
from qiskit_qrc.analysis import mean_interval, read_sweep, sweep
from qiskit_qrc.backends import ConvergenceError, NoStationaryStateError


def memory(time):
    print(time)
    return qrc.ExactMoments(qrc.SYKReservoir(2, time=time)).performance(qrc.targets.delay(1))


def by_lag(g, seed):
    if seed < g:
        raise ConvergenceError("stalled")
    return [{"lag": lag, "influence": seed**lag, "retention": 0.5} for lag in (1, 2)]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_point_with_no_answer_is_recorded(n_jobs):
    table = sweep(memory, {"time": [0, 1]}, allow_missing=True, n_jobs=n_jobs)
    assert list(table) == ["time", "failure", "value"]
    np.testing.assert_allclose(table["value"], [np.nan, memory(1)])
    assert table["failure"][0].startswith("NoStationaryStateError: The reservoir has no")
    assert pd.isna(table["failure"][1])


def test_a_failure_is_resumed_only_by_a_sweep_that_allows_it(tmp_path, capsys):
    def start(**options):
        return sweep(memory, {"time": [1, 0]}, folder=tmp_path, **options)

    with pytest.raises(NoStationaryStateError):
        start()
    table = start(allow_missing=True)
    assert_frame_equal(start(allow_missing=NoStationaryStateError), table)
    assert_frame_equal(read_sweep(tmp_path).reset_index(drop=True), table)
    assert capsys.readouterr().out.split() == ["1", "0", "0"]
    for allowed in (False, [ConvergenceError]):
        with pytest.raises(NoStationaryStateError, match="'time': 0"):
            start(allow_missing=allowed)


def test_format_3_opens():
    """The folder was written by the first code with this format. Never write it again."""
    table = read_sweep(Path(__file__).parent / "sweep_format_3").reset_index(drop=True)
    expected = {"x": [2, 3], "failure": [None, "ConvergenceError: stalled"], "square": [4, np.nan]}
    assert_frame_equal(table, pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("function", "name", "allowed", "message"),
    [
        (memory, "time", True, "time"),
        (lambda x: "text", "x", ValueError, "must return a number"),
        (lambda x: {"failure": 1}, "x", True, "Rename it in the result"),
        (lambda failure: 1, "failure", True, "Rename it in the grid"),
        (memory, "time", Exception, "would hide bugs"),
        (memory, "time", [KeyboardInterrupt], "classes of error"),
    ],
)
def test_mistakes_still_stop_the_sweep(function, name, allowed, message):
    with pytest.raises(ValueError, match=message):
        sweep(function, {name: ["abc"]}, allow_missing=allowed)


def test_a_mean_counts_the_missing_draws_at_every_lag():
    table = sweep(by_lag, {"g": [0, 1, 4]}, draws=4, allow_missing=True)
    means = mean_interval(table, ["g", "lag"], "influence").set_index(["g", "lag"])
    assert means["draws"].tolist() == [4, 4, 3, 3, 0, 0]
    assert means["missing"].tolist() == [0, 0, 1, 1, 4, 4]
    expected = stats.ttest_1samp([1, 4, 9], 0).confidence_interval()
    np.testing.assert_allclose(means.loc[(1, 2), ["low", "high"]], expected)
    assert means.loc[4, "mean"].isna().all()


def test_a_grid_value_of_none_keeps_its_own_failures():
    table = sweep(lambda w: memory(w or 0), {"w": [None, 1]}, allow_missing=True)
    assert mean_interval(table, "w")["missing"].tolist() == [1, 0]


def test_a_sweep_with_no_answer_at_all_has_a_value_column():
    means = mean_interval(sweep(memory, {"time": [0]}, allow_missing=True), "time")
    assert means[["draws", "missing"]].to_numpy().tolist() == [[0, 1]]


def test_a_bootstrap_refuses_missing_draws_with_their_count():
    with pytest.raises(ValueError, match="2 of 5 draws have no answer"):
        analysis.retention_ratios(sweep(by_lag, {"g": [2]}, draws=5, allow_missing=True))
    with pytest.raises(ValueError, match="1 of 3 draws have missing values"):
        analysis.bootstrap_interval([1, np.nan, 2])


def test_several_value_columns_are_not_reported_as_absent():
    table = pd.DataFrame({"x": [1, 1], "a": [1.0, 2.0], "b": [3.0, 4.0]})
    with pytest.raises(ValueError, match="value must name one column"):
        mean_interval(table, "x", ["a", "b"])
