from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from qiskit_qrc.plotting import plot_forecast
from tests.estimators.helpers import assert_close, forecaster

SERIES = pd.Series(
    np.random.default_rng(0).normal(size=100), pd.period_range("2001-01", periods=100, freq="M")
)


def test_intervals_and_backtests_are_drawn_as_bands_and_names_stay_text():
    model = forecaster().fit(SERIES[:90])
    interval, table = model.forecast_interval(3), model.backtest(SERIES, level=0.8)
    forecasts = {r"$\bad{$": interval, "backtest": table, "plain": [1, 2]}
    ax = plot_forecast(SERIES, forecasts, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    shown = [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]
    assert shown == ["observed", *forecasts]
    for band, ends in zip(ax.collections, (interval, table), strict=True):
        heights = band.get_paths()[0].vertices[:, 1]
        assert_close([heights.min(), heights.max()], [ends.lower.min(), ends.upper.max()])
    assert_close(ax.lines[3].get_xydata()[:, 0], ax.lines[0].get_xydata()[-2:, 0])


def test_what_is_not_one_curve_is_refused():
    table = forecaster().fit(SERIES[:90]).backtest(SERIES, 2)
    for values, message in (table, "Select one step"), (np.ones((5, 2)), "one channel"):
        with pytest.raises(ValueError, match=message):
            plot_forecast(SERIES, {"model": values})
    with pytest.raises(ValueError, match="Only one of observed and model has dates"):
        plot_forecast(SERIES.to_numpy(), {"model": SERIES[-3:]})
    with pytest.raises(ValueError, match="ax must be one matplotlib Axes"):
        plot_forecast(SERIES, [1, 2], ax=Figure().subplots(2))


def test_text_dates_and_an_unnamed_forecast_share_an_axis_whose_labels_do_not_overlap():
    series = SERIES.set_axis(pd.date_range("2020-05-10", periods=100).strftime("%Y-%m-%d"))
    forecast = forecaster().fit(series).forecast(3)
    ax = plot_forecast(series, forecast, ax=Figure((5, 3)).subplots())
    ax.figure.draw_without_rendering()
    assert ax.lines[1].get_xydata()[0, 0] == ax.lines[0].get_xydata()[-1, 0] + 1
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert not any(left.overlaps(right) for left, right in pairwise(boxes))
