"""Labels in the forms that people have, against what timestamps give."""

import numpy as np
import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar

import qiskit_qrc as qrc
from tests.estimators.helpers import assert_close, forecaster, regressor, task, transformer

X, y = task(300)
MONTHS = pd.date_range("2001-05-01", periods=60, freq="MS")
DAYS = pd.date_range("2001-01-20", periods=60)
QUARTERS = pd.date_range("2001-04-01", periods=60, freq="QS")
FORMS = {
    "Jan 2001": (MONTHS, MONTHS.strftime("%b %Y")),
    "2001-01": (MONTHS, MONTHS.strftime("%Y-%m")),
    "200101": (MONTHS, MONTHS.year * 100 + MONTHS.month),
    "20010131 as text": (DAYS, DAYS.strftime("%Y%m%d")),
    "20010131": (DAYS, DAYS.strftime("%Y%m%d").astype(int)),
    "31 January 2001": (DAYS, DAYS.strftime("%d %B %Y")),
    "2001/01/31": (DAYS, DAYS.strftime("%Y/%m/%d")),
    "categories": (DAYS, pd.CategoricalIndex(DAYS.astype(str))),
    "2001Q1": (QUARTERS, QUARTERS.to_period().astype(str)),
    "(year, month)": (MONTHS, pd.MultiIndex.from_arrays([MONTHS.year, MONTHS.month])),
    "(year, Jan)": (MONTHS, pd.MultiIndex.from_arrays([MONTHS.year, MONTHS.strftime("%b")])),
    "(year, quarter)": (
        QUARTERS,
        pd.MultiIndex.from_arrays([QUARTERS.year, QUARTERS.quarter], names=["year", "quarter"]),
    ),
    "(year, month, day)": (DAYS, pd.MultiIndex.from_arrays([DAYS.year, DAYS.month, DAYS.day])),
    "(id, date)": (DAYS, pd.MultiIndex.from_product([["a"], DAYS.astype(str)])),
}


@pytest.mark.parametrize(("dates", "index"), FORMS.values(), ids=FORMS)
def test_dates_in_any_form_give_what_timestamps_give(dates, index):
    series, expected = pd.Series(y[:60], index), forecaster().fit(y[:49]).update(y[49]).forecast(3)
    model = forecaster(season=None).fit(series.iloc[:49]).update(series.iloc[49:50])
    assert model.forecast(3).to_dict() == pytest.approx(
        dict(zip(dates[50:], expected, strict=False))
    )
    with pytest.raises(ValueError, match="out of order"):
        forecaster().fit(series.iloc[::-1])
    with pytest.raises(ValueError, match="unevenly"):
        forecaster().fit(series.iloc[np.arange(60) != 20])


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m.%d.%y", "%b-%y", "%b %y", "%YM%m", "%Y-W%W", "Q1 %Y"]
)
def test_dates_that_cannot_be_read_safely_are_refused(form):
    with pytest.raises(ValueError, match="to_datetime"):
        forecaster().fit(pd.Series(y[:60], MONTHS.strftime(form)))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"sample {k:02}" for k in range(60)]),
        pd.MultiIndex.from_product([[2001, 2002], range(20, 50)]),
        pd.Index(np.tile(np.arange(30), 2)),
    ],
    ids=["names", "(year, week)", "concatenated"],
)
def test_other_labels_are_taken_as_they_stand_unless_they_fall(index):
    series = pd.Series(y[:60], index)
    assert_close(forecaster().fit(series).forecast(2), forecaster().fit(y[:60]).forecast(2))
    with pytest.raises(ValueError, match="out of order"):
        forecaster().fit(series.iloc[::-1])


@pytest.mark.parametrize("time", [DAYS, DAYS.astype(str), DAYS.date, range(60)], ids=type)
def test_a_long_table_of_several_ids_is_not_one_series(time):
    panel = pd.DataFrame(X[:120], pd.MultiIndex.from_product([["a", "b"], time]))
    for call in forecaster().fit, transformer().fit:
        with pytest.raises(ValueError, match="unstack"):
            call(panel)


@pytest.mark.parametrize(
    "index",
    [
        np.tile(np.arange(1900, 1920), 3),
        np.repeat(np.arange(1900, 1920), 3),
        pd.MultiIndex.from_product([[1001, 1002], range(30)]),
    ],
)
def test_years_or_steps_that_repeat_are_not_one_series(index):
    with pytest.raises(ValueError, match=r"out of order|duplicate|unstack"):
        forecaster().fit(pd.Series(y[:60], index))


def test_dates_and_numbers_are_not_taken_for_each_other():
    dates, years = pd.Series(y[:60], MONTHS), pd.Series(y[:60], range(1900, 1960))
    for known, other in (dates, years), (years, dates):
        for call in (
            lambda k=known, o=other: forecaster().fit(k.iloc[:40]).backtest(o.iloc[50:]),
            lambda k=known, o=other: transformer().fit(k.to_frame()).transform(o.to_frame()),
        ):
            with pytest.raises(ValueError, match="is labelled"):
                call()


def test_numbers_must_rise_evenly():
    years = pd.Series(y[:60], range(1900, 1960))
    with pytest.raises(ValueError, match="out of order"):
        forecaster().fit(years[::-1])
    with pytest.raises(ValueError, match=r"differs at row 10 .*reset_index"):
        forecaster().fit(years.drop(1910))
    decimal = pd.Series(y[:60], (MONTHS.year + MONTHS.dayofyear / 365).to_numpy().round(3))
    forecast = forecaster().fit(decimal.iloc[:50]).update(decimal.iloc[50:58]).forecast(2)
    assert_close(forecast.index, decimal.index[58:], 0.01)


def local_days(hour, first):
    return pd.date_range(f"{first} {hour}:00", periods=300, freq="D", tz="Europe/Paris")


OPEN_DAYS = {
    "trading": pd.date_range(
        "2020-03-02", periods=300, freq=pd.offsets.CDay(calendar=USFederalHolidayCalendar())
    ),
    "six days": pd.bdate_range("2020-03-02", periods=300, freq="C", weekmask="1111110"),
    "Sunday to Thursday": pd.bdate_range("2020-03-01", periods=300, freq="C", weekmask="1111001"),
    "midnights as text": local_days(0, "2021-02-01").astype(str),
    "mornings as text": local_days(9, "2021-02-01").astype(str),
    "midnights in UTC": local_days(0, "2021-02-01").tz_convert("UTC"),
    "hours as text": pd.date_range("2021-03-20", periods=300, freq="h", tz="CET").astype(str),
}


@pytest.mark.parametrize("index", OPEN_DAYS.values(), ids=OPEN_DAYS)
def test_open_days_and_clock_changes_are_consecutive(index):
    table, instants = pd.DataFrame(X, pd.Index(list(index))), pd.to_datetime(index, utc=True)
    model = regressor().fit(table[:200], y[:200])
    assert_close(model.predict(table[200:]), regressor().fit(X[:200], y[:200]).predict(X[200:]))
    with pytest.warns(UserWarning, match="does not follow"):
        model.predict(table[224:])
    with pytest.raises(ValueError, match="unevenly"):
        regressor().fit(table.drop(table.index[100:110]), y[:290])
    model = forecaster().fit(table[:30])
    assert pd.to_datetime(model.backtest(table)["time"], utc=True).tolist() == list(instants[30:])
    for row in range(30, 290):
        model.update(table[row : row + 1])
    forecast = model.forecast(10)
    assert_close(forecast, forecaster().fit(X[:30]).update(X[30:290]).forecast(10))
    assert pd.to_datetime(forecast.index, utc=True).tolist() == list(instants[290:])


def test_future_holidays_come_from_the_labels_of_exog():
    days = pd.Index(list(OPEN_DAYS["trading"]))
    series, exog = pd.Series(y, days), pd.DataFrame(X, days)
    model = forecaster().fit(series[:"2020-12-22"], exog[:"2020-12-22"])
    future = exog["2020-12-23":][:8]
    assert model.forecast(8, future).index.tolist() == future.index.tolist()


def test_days_that_were_dropped_are_not_taken_for_holidays():
    weekdays = pd.Series(y, pd.bdate_range("2020-01-01", periods=300))
    daily = qrc.datasets.load_co2().set_axis(pd.date_range("2000-01-01", periods=526))
    for series in weekdays.sample(200, random_state=0).sort_index(), daily.drop("2000-03-04"):
        with pytest.raises(ValueError, match="unevenly"):
            forecaster().fit(series)
