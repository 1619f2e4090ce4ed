"""One model for many series."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter

import qiskit_qrc as qrc
from tests.estimators.helpers import BACKENDS, assert_close, forecaster, small

pytestmark = pytest.mark.filterwarnings("ignore:.* left the training range|The forecast fell below")

RNG = np.random.default_rng(0)
LENGTHS = {"north": 50, "east": 42, "south": 61}
PRICE = {key: RNG.normal(size=steps + 9) for key, steps in LENGTHS.items()}
WHOLE = {key: lfilter([1], [1, -1.2, 0.6], RNG.normal(size=len(x))) for key, x in PRICE.items()}
KNOWN = {key: series[:-9] for key, series in WHOLE.items()}


def long_table(parts, name="sales", first=None):
    """Return the series day by day, so that their rows are interleaved."""
    tables = []
    for key, values in parts.items():
        days = pd.date_range("2020", periods=99)[first[key] if first else 0 :][: len(values)]
        tables.append(pd.DataFrame({"shop": key, "day": days, name: values}))
    return pd.concat(tables).sort_values("day", kind="stable", ignore_index=True)


def test_every_form_gives_the_same_numbers_in_its_own_form():
    model, table = forecaster(season=None, horizon=1), long_table(KNOWN)
    expected = model.fit(KNOWN).forecast(3)
    assert list(expected) == list(KNOWN)
    assert_close(model.fit(list(KNOWN.values())).forecast(3), list(expected.values()))
    wanted = long_table(expected, first=LENGTHS).set_index(["shop", "day"]).loc[list(KNOWN)]
    for form, keys, result in (
        (table, {"time": "day"}, wanted.reset_index()),
        (table.astype({"shop": "category"}), {"time": "day"}, wanted.reset_index()),
        (
            pl.DataFrame({k: v.to_numpy() for k, v in table.items()}),
            {"time": "day"},
            wanted.reset_index(),
        ),
        (table.set_index("day"), {}, wanted.reset_index("shop")),
        (table.set_index(["shop", "day"]), {}, wanted),
    ):
        pd.testing.assert_frame_equal(model.fit(form, by="shop", **keys).forecast(3), result)
    column = table.set_index(["shop", "day"])["sales"]
    pd.testing.assert_series_equal(model.fit(column, by="shop").forecast(3), wanted["sales"])
    undated = model.fit(table.drop(columns="day"), by="shop").forecast(3)
    assert_close(undated["sales"], wanted["sales"])


def test_each_series_is_on_its_own_scale():
    units = {"north": (1e6, 5), "east": (1e-3, -1), "south": (1, 0)}
    model = forecaster(allow_negative=True, ridge=1e-4)
    expected = model.fit(KNOWN).forecast_interval(3)
    scaled = model.fit({key: a * KNOWN[key] + b for key, (a, b) in units.items()})
    for part, wanted in zip(scaled.forecast_interval(3), expected, strict=True):
        assert_close([(part[k] - b) / a for k, (a, b) in units.items()], [*wanted.values()], 1e-4)


@pytest.mark.parametrize("name", ["exact", "window"])
@pytest.mark.parametrize("options", [{"delays": 2}, {"strategy": "direct", "horizon": 3}])
def test_backtest_history_and_update_agree_for_each_series(name, options):
    def part(data, begin, end):
        return {
            key: data[key][begin and steps + begin - 9 : steps + end]
            for key, steps in LENGTHS.items()
        }

    model = forecaster(BACKENDS[name], ridge=1e-4, **options).fit(KNOWN, part(PRICE, 0, 0))
    model.weights_[:] = [0.2, 0.3, 0.5]
    table, future = model.backtest(WHOLE, 3, PRICE, stride=4), part(PRICE, 13, 7)
    after = model.forecast(3, future, history=part(WHOLE, 0, 4), history_exog=part(PRICE, 0, 4))
    updated = model.update(part(WHOLE, 9, 4), part(PRICE, 9, 4)).forecast(3, future)
    for key, rows in table.groupby("series"):
        assert_close(rows["observed"], WHOLE[key][rows["time"]])
        expected = rows.loc[rows["origin"] == LENGTHS[key] + 3, "forecast"]
        assert_close([after[key], updated[key]], [expected, expected])


def test_some_series_may_be_updated_and_new_ones_forecast():
    model = forecaster(season=None).fit(long_table(KNOWN), by="shop", time="day")
    before = model.forecast(2).set_index("shop")
    after = model.update(long_table({"east": WHOLE["east"][42:45]}, first=LENGTHS)).forecast(2)
    assert list(after["day"] - before["day"].to_numpy()) == list(
        pd.to_timedelta([0, 0, 3, 3, 0, 0], "D")
    )
    new = model.forecast(2, history=long_table({"west": 1000 * KNOWN["north"]}))
    assert_close(new["sales"] / 1000, before.loc["north", "sales"], 1e-4)


def test_a_constant_among_the_series_stays_constant_until_it_moves():
    model = forecaster(difference=True).fit(KNOWN | {"shut": np.zeros(30), "flat": [0.1] * 30})
    model.weights_[:] = [0.4, 0.3, 0.3]
    for part in model.forecast_interval(2):
        assert_close([part["shut"], part["flat"]], [[0, 0], [0.1, 0.1]])
    assert_close(model.update({"shut": [5, 6, 5]}).forecast(2)["shut"], [5, 5], 1)


def test_short_series_together_teach_a_reservoir_what_none_does_alone():
    whole = [(1 + k) * part for k, part in enumerate(np.split(qrc.datasets.mackey_glass(1240), 40))]
    model = forecaster(reservoir=small(num_qubits=4))
    alone = np.mean([model.fit(each[:25]).score(each) for each in whole[:8]])
    model.fit([each[:25] for each in whole])
    assert 1 - model.score(dict(enumerate(whole[:8]))) < (1 - alone) / 3


TABLE = long_table(KNOWN)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(KNOWN | {"west": [1, 2]}), "Series west: .* at least 3"),
        (lambda m: m.fit(KNOWN | {"west": [1, np.nan, 2, 3]}), "Series west: .*NaN .* row 1"),
        (lambda m: m.fit([KNOWN["east"], np.ones((9, 2))]), "Series 1: .* 2 channels"),
        (lambda m: m.fit(KNOWN, {"north": PRICE["north"][:50]}), "Series east: exog needs"),
        (lambda m: m.fit({}), "must hold each series"),
        (lambda m: m.fit(TABLE, by="store"), r"\['store'\] as columns"),
        (lambda m: m.fit(TABLE, by=["shop", "day"]), "each name one column"),
        (lambda m: m.fit(TABLE, by="shop", time="shop"), "are both 'shop'"),
        (lambda m: m.fit(TABLE, by="shop"), "not numeric: 'day'"),
        (lambda m: m.fit(TABLE.set_index(["shop", "day"])), "Select one .* forecaster's by="),
        (lambda m: m.fit(TABLE.mask(TABLE == "east"), by="shop", time="day"), "each with an id"),
        (lambda m: m.fit(TABLE.drop(30), by="shop", time="day"), "Series north: .*unevenly"),
        (lambda m: m.update([np.ones(1)] * 2), "as in fit, or some in a dict"),
        (lambda m: m.update({0: [1.0], 7: [1.0]}), "Series 7: This series was not in fit"),
        (lambda m: m.forecast(history=KNOWN["east"]), "as in fit"),
    ],
)
def test_bad_input_names_the_series_and_keeps_the_fit(call, message):
    model = forecaster(horizon=1).fit(list(KNOWN.values()))
    before = model.forecast(2)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert_close(model.forecast(2), before, 0)


def test_constants_do_not_narrow_the_intervals_of_the_other_series():
    def width(series):
        model = forecaster(horizon=1).fit(series)
        model.weights_[:] = [1, 0, 0]
        forecast, _, upper = model.forecast_interval(1)
        return upper["north"] - forecast["north"]

    assert width(KNOWN | {k: np.zeros(60) for k in range(9)}) == pytest.approx(width(KNOWN), 0.2)


@pytest.mark.parametrize("others", [{}, KNOWN], ids=["alone", "among others"])
@pytest.mark.parametrize("level", [0, 100])
def test_a_constant_that_moves_is_followed_with_an_interval_of_its_size(level, others):
    model = forecaster(difference=bool(others) or "auto").fit(others | {"shut": np.full(50, level)})
    later = level + 50 + np.resize([3, -2, 1, -4, 0], 30)
    forecast, _, upper = (
        part["shut"] for part in model.update({"shut": later}).forecast_interval(2)
    )
    assert_close(forecast, [level + 50] * 2, 4)
    assert ((upper - forecast > 2) & (upper - forecast < 40)).all()


def test_each_series_keeps_its_own_name_and_kind_of_index():
    indexes = {
        "days": pd.period_range("2020", periods=44, freq="D"),
        "months": pd.period_range("2020", periods=44, freq="M"),
        "dates": pd.date_range("2020", periods=44),
        "durations": pd.timedelta_range("0s", periods=44, freq="s"),
    }
    whole = {key: pd.Series(WHOLE["north"][:44], index, name=key) for key, index in indexes.items()}
    known = {key: series.iloc[:42] for key, series in whole.items()}
    model = forecaster(horizon=1).fit(known | {"bare": KNOWN["east"]})
    new = model.forecast(2, history={key.upper(): series for key, series in known.items()})
    table, forecasts = model.backtest(whole), model.forecast(2)
    assert isinstance(forecasts["bare"], np.ndarray)
    for key, index in indexes.items():
        assert list(table.loc[table["series"] == key, "time"]) == list(index[42:])
        for forecast in forecasts[key], new[key.upper()]:
            assert (forecast.name, list(forecast.index)) == (key, list(index[42:]))


def test_a_table_has_its_time_column_where_the_times_show_no_spacing():
    model = forecaster(horizon=1, season=None).fit(TABLE, by="shop", time="day")
    forecast = model.forecast(2, history=long_table({"west": [1.0]}))
    assert list(forecast["day"]) == list(pd.date_range("2020-01-02", periods=2))
    named = TABLE.assign(day=TABLE["day"].dt.dayofyear.map("day {:02}".format))
    assert list(model.fit(named, by="shop", time="day").forecast()["day"]) == [*LENGTHS.values()]
