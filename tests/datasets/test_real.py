import pandas as pd
import pytest

from qiskit_qrc import datasets


@pytest.mark.parametrize(
    ("load", "rows", "first", "last"),
    [
        (datasets.load_sunspots, 309, "1700-01-01", "2008-01-01"),
        (datasets.load_co2, 526, "1958-03-01", "2001-12-01"),
        (datasets.load_macro, 203, "1959-01-01", "2009-07-01"),
    ],
)
def test_series_are_whole_dated_and_credited(load, rows, first, last):
    data = load()
    assert len(data) == rows
    assert list(data.index[[0, -1]]) == [pd.Timestamp(first), pd.Timestamp(last)]
    assert data.index.freq is not None
    assert data.notna().to_numpy().all()
    assert "Credit:" in load.__doc__


def test_values_sit_on_their_dates():
    assert datasets.load_sunspots().idxmax().year == 1957
    macro = datasets.load_macro()
    assert macro.shape[1] == 12
    assert macro["unemp"].idxmax() == pd.Timestamp("1982-10-01")


def test_monthly_co2_averages_the_weeks_and_fills_five_months():
    weeks, months = datasets.load_co2(monthly=False), datasets.load_co2()
    assert (len(weeks), weeks.isna().sum()) == (2284, 59)
    assert len(months) - weeks.dropna().index.to_period("M").nunique() == 5
    assert months["1990-05-01"] == pytest.approx(weeks["1990-05"].mean())
    assert months["1958-06-01"] == pytest.approx(months[["1958-05-01", "1958-07-01"]].mean())
