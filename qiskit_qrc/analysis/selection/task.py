"""A regression or a forecast, as checked rows of inputs and of targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone

from ..._checks import check_integer
from ..._typing import Mask, RealArray
from ...estimators import ReservoirForecaster
from ...estimators.base import ReservoirEstimator
from ...series.labels import Calendar
from ...series.ranges import LEFT_OUT, SeenValues, shadow_of
from ...series.tables import Rows, as_pandas, is_several, paired, read_rows
from .splits import held_out

#: How many rows after a missing-value code (such as -999) are not scored: a baseline's longest lag.
_ROWS_AFTER_MISSING = 64
#: The most categories of a text column that is one-hot encoded. More suggest ids or dates.
_MOST_CATEGORIES = 32


@dataclass(frozen=True, eq=False)
class Task:
    """Row ``k`` of ``targets`` is predicted from ``inputs`` up to row ``k``.

    Attributes:
        inputs: Shape ``(steps, channels)``. For a forecast: the series, then the exogenous
            channels ``horizon`` rows on.
        targets: Shape ``(steps, targets)``. For a forecast: the next ``horizon`` rows of the
            series, one after another.
        used: The rows that do not depend on a code for a missing value. Codes are interpolated.
        horizon: The steps of a forecast; 0 for a regression.
        arguments: What the model's ``fit`` takes, for all the rows.
        bridged: The same with the codes interpolated, for predictions that are not scored.
    """

    inputs: RealArray
    targets: RealArray
    used: Mask
    horizon: int
    arguments: tuple[Any, Any]
    bridged: tuple[Any, Any]

    @classmethod
    def read(cls, model: Any, X: Any, y: Any, exog: Any, horizon: int) -> "Task":
        """Return the task of a regressor with ``(X, y)``, or of a forecaster with a series."""
        horizon = check_integer("horizon", horizon)
        forecast = isinstance(model, ReservoirForecaster)
        if isinstance(X, Mapping) or is_several(X):
            is_rows = not isinstance(X, Mapping) and all(np.ndim(part) == 1 for part in X)
            raise ValueError(
                "X holds several series, and this function takes one. Call it for each series."
                + is_rows * " If these are the rows of one series, pass np.array(X)."
                + forecast * " To score one forecaster on all of them, use its fit and backtest."
            )
        if forecast and y is not None:
            raise ValueError("A forecaster takes a series and no y. Pass other channels as exog=.")
        if not forecast and (y is None or horizon != 1 or exog is not None):
            raise ValueError(
                f"{type(model).__name__} needs targets y, and takes neither horizon nor exog. "
                "To forecast a series from its own past, use ReservoirForecaster."
            )
        X, other = as_pandas(X), as_pandas(exog if forecast else y)
        name = "exog" if forecast else "y"
        # A pipeline may encode text itself. It gets X as it is, and the baselines get it encoded.
        text = [] if isinstance(model, ReservoirEstimator) else _text_columns(X)
        rows = _read(model, "X", _one_hot(X, text) if text else X)
        beside = Rows.of(rows.values[:, :0]) if other is None else _read(model, name, other)
        if len(beside) != len(rows):
            raise ValueError(
                f"{name} needs a row for each of the {len(rows)} of X, and has {len(beside)}."
            )
        paired(rows, name, beside.labels, may_lead=not forecast)
        if not forecast:
            table = (
                pd.DataFrame(X)
                if isinstance(X, pd.DataFrame | pd.Series)
                else read_rows("X", X).values
            )
            used = ~(shadow_of(rows.coded, _ROWS_AFTER_MISSING) | beside.coded)
            bridged = _with_values(table, rows, text), None
            return cls(rows.values, beside.values, used, 0, (table, other), bridged)
        if len(rows) <= horizon:
            raise ValueError(f"horizon={horizon} needs more than the series' {len(rows)} rows.")
        ahead, coded = (
            sliding_window_view(rows.values[1:], horizon, axis=0).mT,
            rows.coded | beside.coded,
        )
        return cls(
            np.hstack([rows.values[:-horizon], beside.values[horizon:]]),
            ahead.reshape(len(ahead), -1),
            ~(
                shadow_of(coded, _ROWS_AFTER_MISSING)[:-horizon]
                | sliding_window_view(coded[1:], horizon).any(1)
            ),
            horizon,
            (X, other),
            (_with_values(X, rows), _with_values(other, beside)),
        )

    def split(self, name: str, size: Any) -> tuple[int, int]:
        """Hold out the data's last rows. Return the rows to fit on, and the first to predict."""
        cut = held_out(name, size, len(self.inputs) + self.horizon)
        fitted, first = cut - self.horizon, cut - min(1, self.horizon)
        if fitted < 2 or len(self.inputs) - first < 2:
            raise ValueError(
                f"horizon={self.horizon} needs more rows than that on either side of the split. "
                f"Change {name}, or shorten the horizon."
            )
        return fitted, first

    def fit_predict(self, model: Any, fitted: int) -> tuple[Any, RealArray]:
        """Fit a copy of ``model`` on the first rows. Return it, and its output after the split."""
        cut = fitted + self.horizon
        model = clone(model).fit(*(_rows(part, slice(cut)) for part in self.arguments))
        X, other = (_rows(part, slice(cut, None)) for part in self.bridged)
        if not self.horizon:
            return model, np.asarray(model.predict(X), dtype=float).reshape(len(X), -1)
        table = model.backtest(X, self.horizon, other)
        whole = table["origin"].nunique() - self.horizon + 1  # later forecasts are cut short
        values = table["forecast"].to_numpy()[: whole * self.targets.shape[1]]
        return model, values.reshape(whole, -1)

    def errors(self, predictions: RealArray) -> dict[str, float]:
        """Return the ``nmse``, averaged over the targets, and the ``rmse`` on the last rows."""
        used = self.used[-len(predictions) :]
        observed = self.targets[-len(predictions) :][used]
        squares = (predictions[used] - observed) ** 2
        return {
            "nmse": float(np.mean(squares / observed.var(axis=0))),
            "rmse": float(np.sqrt(squares.mean())),
        }


def _rows(data: Any, rows: slice) -> Any:
    return None if data is None else getattr(data, "iloc", data)[rows]


def _read(model: Any, name: str, data: Any) -> Rows:
    rows = read_rows(name, data)
    Calendar.of(name, rows.labels)
    codes = getattr(model, "missing_values", "auto")
    return SeenValues.none(rows.values.shape[1]).screen(name, [rows], codes, LEFT_OUT)[0]


def _text_columns(X: Any) -> list[Any]:
    """Return the names of the columns that hold a few categories of text."""
    if not isinstance(X, pd.DataFrame) or not X.columns.is_unique:
        return []
    return [
        name
        for name, column in X.items()
        if column.dtype.kind == "O"
        and len(values := column.dropna().astype(object).unique()) <= _MOST_CATEGORIES
        and all(isinstance(value, str) for value in values)
        and pd.isna(pd.to_numeric(values, errors="coerce")).any()
    ]


def _one_hot(X: pd.DataFrame, text: list[Any]) -> pd.DataFrame:
    """Return the other columns, then an indicator of each category except the most frequent."""
    parts = [X.drop(columns=text)]
    for name in text:
        indicators = pd.get_dummies(X[name], dtype=float)
        parts.append(indicators.drop(columns=indicators.sum().idxmax()))
    return pd.concat(parts, axis=1)


def _with_values(data: Any, rows: Rows, text: Sequence[Any] = ()) -> Any:
    """Return ``data`` with the values of ``rows``, if any code was replaced. ``text`` is kept."""
    if not rows.coded.any():
        return data
    if text:
        numbers, data = data.columns.drop(text), data.copy()
        data[numbers] = rows.values[:, : len(numbers)]
        return data
    if isinstance(data, pd.DataFrame | pd.Series):
        return pd.DataFrame(rows.values, data.index, pd.DataFrame(data).columns)
    return rows.values
