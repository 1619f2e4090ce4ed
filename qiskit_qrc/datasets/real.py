"""Real series that ship with the package. All are in the public domain, taken from statsmodels."""

from importlib import resources

import pandas as pd


def load_sunspots() -> "pd.Series[float]":
    """Return the yearly sunspot numbers, 1700 to 2008, dated 1 January.

    Credit: US National Geophysical Data Center.

    Examples:
        >>> from qiskit_qrc import datasets
        >>> len(datasets.load_sunspots())
        309
    """
    table = _read("sunspots.csv")
    dates = pd.DatetimeIndex(
        pd.to_datetime(table["YEAR"].astype(str), format="%Y"), freq="YS", name="year"
    )
    return pd.Series(table["SUNACTIVITY"].to_numpy(float), dates, name="sunspots")


def load_co2(*, monthly: bool = True) -> "pd.Series[float]":
    """Return CO2 at Mauna Loa in ppm, 1958 to 2001.

    Credit: Keeling and Whorf (2004).

    Args:
        monthly: Average by month and interpolate the five empty months. Otherwise return the 2284
            weeks as they were measured, 59 of them NaN.

    Examples:
        >>> from qiskit_qrc import datasets
        >>> len(datasets.load_co2())
        526
    """
    if monthly not in (True, False):
        raise ValueError(f"monthly must be True or False, got {monthly!r:.80}.")
    table = _read("co2.csv")
    dates = pd.DatetimeIndex(
        pd.to_datetime(table["date"].astype(str), format="%Y%m%d"), freq="W-SAT"
    )
    weeks = pd.Series(table["co2"].to_numpy(float), dates, name="co2")
    return weeks.resample("MS").mean().interpolate() if monthly else weeks


def load_macro() -> pd.DataFrame:
    """Return twelve US economic series for 203 quarters, 1959 to 2009.

    The first quarter has no inflation figure: its ``infl`` and ``realint`` are 0.

    Credit: FRED and the Bureau of Labor Statistics, compiled by Skipper Seabold.

    Examples:
        >>> from qiskit_qrc import datasets
        >>> datasets.load_macro().shape
        (203, 12)
    """
    table = _read("macrodata.csv")
    dates = pd.date_range(str(table["year"].iloc[0]), periods=len(table), freq="QS", name="quarter")
    return table.drop(columns=["year", "quarter"]).set_index(dates)


def _read(name: str) -> pd.DataFrame:
    with (resources.files("qiskit_qrc.datasets") / "data" / name).open("rb") as file:
        return pd.read_csv(file)
