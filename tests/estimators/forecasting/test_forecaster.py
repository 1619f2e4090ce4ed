import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit_aer import AerSimulator
from reservoirpy.datasets import santafe_laser
from scipy.signal import lfilter
from scipy.stats import norm
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import qiskit_qrc as qrc
from benchmarks.forecasting import LORENZ_DT, valid_times
from qiskit_qrc.estimators.forecasting.fitting import choose_lags
from tests.estimators.helpers import (
    BACKENDS,
    INDEXES,
    assert_close,
    forecaster,
    regressor,
    small,
)

pytestmark = pytest.mark.filterwarnings("ignore:.* left the training range|The forecast fell below")


def process(steps, *weights, seed=0):
    """Return an autoregressive series with unit noise."""
    return lfilter([1], [1, *-np.array(weights)], np.random.default_rng(seed).normal(size=steps))


SERIES = process(150, 1.2, -0.6)
PAIR = np.column_stack([SERIES, np.arange(150) / 5 + process(150, 0.5, seed=1)])
EXOG = process(150, 0.3, seed=2)


@pytest.mark.parametrize("name", ["exact", "window"])
def test_a_closed_loop_is_the_regressor_fed_its_own_predictions(name):
    options = {"ridge": 1e-4, "washout": 5}
    model = regressor(BACKENDS[name], **options).fit(SERIES[:-1, None], SERIES[1:])
    stream, expected = model.stream(), [SERIES[-1]]
    for _ in range(8):
        expected.append(stream.step(expected[-1]))
    model = forecaster(BACKENDS[name], lags=1, pure=True, **options).fit(SERIES)
    assert_close(model.forecast(8), expected[1:])


def test_with_the_reservoir_shut_off_it_is_least_squares_on_lags():
    windows = np.lib.stride_tricks.sliding_window_view(SERIES, 4)
    line, values = LinearRegression().fit(windows[:, :3], windows[:, 3]), list(SERIES)
    for _ in range(6):
        values.append(line.predict([values[-3:]])[0])
    model = forecaster(lags=3, ridge=1e12, washout=0, pure=True).fit(SERIES)
    assert_close(model.forecast(6), values[-6:])
    mixed = forecaster(lags=3, washout=0).fit(SERIES)
    mixed.weights_[:] = [0, 1, 0]
    assert_close(mixed.forecast(6), values[-6:])
    windows = np.lib.stride_tricks.sliding_window_view(SERIES, 9)
    expected = LinearRegression().fit(windows[:, :3], windows[:, 3:]).predict([SERIES[-3:]])[0]
    assert_close(model.set_params(strategy="direct", horizon=6).fit(SERIES).forecast(6), expected)


@settings(max_examples=8)
@given(
    direct=st.booleans(),
    exog=st.booleans(),
    window=st.sampled_from([None, 3]),
    lags=st.sampled_from([0, 3, "auto"]),
)
def test_backtest_history_and_update_all_forecast_from_the_same_past(direct, exog, window, lags):
    def extra(begin, end):
        return EXOG[begin:end] if exog else None

    options = {"strategy": "direct", "horizon": 4} if direct else {"horizon": 1}
    reservoirs = [small(input_qubits=2), small(seed=1)]
    model = forecaster(qrc.DirectBackend(window=window), reservoir=reservoirs, lags=lags, **options)
    model.set_params(ridge=1e-4).fit(PAIR[:130], extra(0, 130)).weights_[:] = [0.2, 0.3, 0.5]
    assert list(model.differenced_) == [False, True]
    table = model.backtest(PAIR[130:], 3, extra(130, 150), stride=7)
    assert_close(model.backtest(PAIR, 3, extra(0, 150), stride=7), table)
    assert_close(table["observed"], PAIR[table["time"], table["channel"]])
    for end in 130, 137, 144:
        expected = table.loc[table["origin"] == end - 1, "forecast"].to_numpy().reshape(3, 2)
        future = extra(end, end + 3)
        assert_close(model.forecast(3, future), expected)
        past = {"history": PAIR[:end], "history_exog": extra(0, end)}
        assert_close(model.forecast(3, future, **past), expected)
        model.update(PAIR[end : end + 7], extra(end, end + 7))


@pytest.mark.parametrize("options", [{}, {"strategy": "direct", "horizon": 5}])
def test_exogenous_inputs_act_on_their_own_row(options):
    series = lfilter([2], [1, -0.5], EXOG)
    model = forecaster(**options).fit(series[:140], EXOG[:140])
    assert_close(model.forecast(5, EXOG[140:145]), series[140:145], 1e-6)


def test_a_direct_step_is_least_squares_on_the_exog_up_to_its_row():
    exog = np.c_[EXOG, np.arange(150) % 2]  # the later rows of the second repeat the earlier ones
    model = forecaster(strategy="direct", horizon=4, lags=1, ridge=1e12, washout=0, pure=True)
    forecast = model.fit(SERIES[:140], exog[:140]).forecast(4, exog[140:144])
    for step, value in enumerate(forecast, 1):
        rows = np.array([[SERIES[k], *exog[k + 1 : k + step + 1].ravel()] for k in range(140)])
        line = LinearRegression().fit(rows[:136], SERIES[step : 136 + step])
        assert value == pytest.approx(line.predict(rows[-1:])[0], abs=1e-6)


def test_a_direct_fit_factorises_as_often_whatever_its_horizon(monkeypatch):
    sizes, counts = [], []
    for name in "eigh", "cholesky":
        real = getattr(np.linalg, name)
        monkeypatch.setattr(np.linalg, name, lambda a, f=real: sizes.append(len(a)) or f(a))
    for horizon in 2, 24, 240:
        sizes.clear()
        forecaster(strategy="direct", horizon=horizon, lags=2).fit(process(700, 0.5), process(700))
        counts.append(len(sizes))
    assert counts[2] <= counts[1] <= counts[0]


def test_trends_are_found_and_continued():
    steps = np.arange(200.0)
    rising = 100 + steps / 4 + 3 * np.sin(steps * np.pi / 6)
    table = np.column_stack([rising, process(200, 0.7), np.ones(200), np.sin(steps)])
    assert list(forecaster().fit(table).differenced_) == [True, False, False, False]
    assert_close(forecaster().fit(rising[:150]).forecast(50), rising[150:], 1e-3)
    assert_close(forecaster().fit([1, 2, 3, 4, 5]).forecast(3), [6, 7, 8], 0.3)
    assert_close(forecaster().fit([7] * 60).forecast_interval(2), np.full((3, 2), 7))


@pytest.mark.parametrize("steps", [12, 15, 30])
def test_many_channels_and_few_rows_do_not_blow_up(steps):
    noise = np.random.default_rng(0).normal(size=(steps, 12))
    assert np.abs(forecaster(difference=False).fit(noise).forecast(12)).max() < 5


def test_one_new_observation_may_be_a_number():
    model = forecaster().fit(SERIES[:-1])
    expected = model.forecast(2, history=SERIES)
    assert_close(model.update(SERIES[-1]).forecast(2), expected)


def test_the_order_of_a_known_process_is_found():
    series = process(3000, 0.5, 0, 0, -0.4)[:, None]
    assert choose_lags([series], 1) == 4


@pytest.mark.parametrize("name", [*INDEXES, "years", "seconds"])
def test_the_index_is_continued(name):
    index = {**INDEXES, "years": pd.Index(range(1900, 2100, 5)), "seconds": np.arange(40) / 4}[name]
    series = pd.Series(SERIES[:40], pd.Index(list(index), name="when"), name="load")
    model = forecaster(horizon=1).fit(series.iloc[:30])
    expected = series.index[35:]
    if name in ("text", "date objects"):
        expected = pd.to_datetime(expected)
    assert list(model.backtest(series)["time"][5:]) == list(expected)
    forecast = model.update(series.iloc[30:34]).update(series.iloc[34:35]).forecast(5)
    assert list(forecast.index) == list(expected)
    assert (forecast.name, forecast.index.name) == ("load", "when")


def test_every_container_gives_the_same_numbers():
    whole = np.round(10 * SERIES)
    expected = forecaster().fit(whole).forecast(4)
    for form in whole.tolist(), whole.astype(int), pd.Series(whole, dtype="Int64"):
        assert_close(forecaster().fit(form).forecast(4), expected)
    assert_close(forecaster().fit(whole[:, None]).forecast(4), expected[:, None])
    model = pickle.loads(pickle.dumps(forecaster().fit(pd.DataFrame({"load": whole}))))
    pd.testing.assert_frame_equal(
        model.forecast(4), pd.DataFrame({"load": expected}, range(150, 154))
    )


def test_dated_history_is_joined_to_the_training_rows_before_it():
    series = pd.Series(SERIES, pd.date_range("2001", periods=150))
    model = forecaster(season=7).fit((series := series + 9 * series.index.weekday)[:100])
    expected = model.forecast(3, history=series[:104])
    for begin in 98, 100:
        pd.testing.assert_series_equal(model.forecast(3, history=series[begin:104]), expected)


@pytest.mark.parametrize("options", [{}, {"strategy": "direct", "horizon": 4}])
def test_intervals_have_the_width_and_the_coverage_of_a_known_process(options):
    series = process(4000, 0.8)
    model = forecaster(**options).fit(series[:3000])
    table = model.backtest(series, 4, stride=3, level=0.8)
    widths = (table["upper"] - table["forecast"]).groupby(table["step"]).mean()
    exact = norm.ppf(0.9) * np.sqrt(np.cumsum(0.64 ** np.arange(4)))
    np.testing.assert_allclose(widths, exact, rtol=0.2)
    assert table["observed"].between(table["lower"], table["upper"]).mean() == pytest.approx(
        0.8, 0.07
    )
    first = table.loc[:3, ["forecast", "lower", "upper"]].T
    assert_close(model.forecast_interval(4, level=0.8), first)


def test_intervals_cover_random_walks_of_100_rows():
    # The chance that a walk ends inside an interval is known exactly.
    model, chances = forecaster(reservoir=small(num_qubits=2)), []
    for seed in range(30):
        walk = process(100, 1, seed=seed)
        _, *ends = model.fit(walk).forecast_interval(24)
        lower, upper = norm.cdf(ends, walk[-1], np.sqrt(np.arange(1, 25)))
        chances.append(upper - lower)
    assert_close(np.mean(chances, axis=0), np.full(24, 0.9), 0.05)


@pytest.mark.parametrize("name", ["sunspots", "laser"])
def test_default_intervals_cover_real_series(name):
    series, split = qrc.datasets.load_sunspots(), 221
    if name == "laser":
        series, split = santafe_laser()[:5101], 4101
    table = (
        qrc.ReservoirForecaster(backend="direct").fit(series[:split]).backtest(series, level=0.9)
    )
    assert 0.85 <= table["observed"].between(table["lower"], table["upper"]).mean() <= 0.95


def test_default_co2_forecasts_beat_last_year_plus_the_drift():
    co2 = qrc.datasets.load_co2()
    table = qrc.ReservoirForecaster(backend="direct").fit(co2[:-120]).backtest(co2, 12, stride=3)
    naive = (co2.shift(12) + co2[:-120].diff(12).mean())[table["time"]].to_numpy()
    errors = [np.mean((values - table["observed"]) ** 2) for values in (table["forecast"], naive)]
    assert errors[0] < 0.75 * errors[1]


def test_the_default_closed_loop_follows_lorenz_for_six_lyapunov_times():
    series = qrc.datasets.lorenz(3000 + 3 * 800, LORENZ_DT)
    model = qrc.ReservoirForecaster(backend="direct").fit(series[:3000])
    assert np.median(valid_times(model, series[3000:], 3)) >= 6
    assert (model.weights_["reservoir"] == 1).all()
    assert (model.reservoir_gain_ > 0.99).all()


def test_grid_search_scores_one_step_forecasts():
    search = GridSearchCV(forecaster(ridge=1e6), {"lags": [1, 2]}, cv=TimeSeriesSplit(2))
    assert search.fit(SERIES).best_params_ == {"lags": 2}


DATED = pd.Series(SERIES, pd.date_range("2001", periods=150))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(DATED.mask(DATED.index.day == 9)), "NaN or infinity in rows 8, 39"),
        (lambda m: m.fit(DATED[::-1]), "out of order"),
        (lambda m: m.fit(DATED.iloc[[0, 1, 1, 2]]), "duplicate dates in row 2"),
        (lambda m: m.fit(DATED.drop(DATED.index[70])), "unevenly .* row 70"),
        (lambda m: m.fit(DATED.reset_index()), "not numeric: 'index'"),
        (lambda m: m.fit([1.0, 2.0]), "at least 3"),
        (lambda m: m.update([PAIR, PAIR]), "one series"),
        (lambda m: m.fit(None), "series"),
        (lambda m: m.fit(DATED, time="day"), "belongs to a table with by="),
        (lambda m: forecaster(season="monthly").fit(DATED), "season, unless it is 'auto'"),
        (lambda m: forecaster(season=[7, 0]).fit(DATED), "season, .* at least 1"),
        (lambda m: forecaster(pure="yes").fit(DATED), "pure must be True or False"),
        (lambda m: m.fit(DATED, DATED.shift(freq="D")), "exog begins at 2001-01-02"),
        (lambda m: m.fit(DATED, EXOG[1:]), "a row for each row of series"),
        (lambda m: forecaster(washout=200).fit(DATED), "leaves none"),
        (lambda m: forecaster(strategy="direct").fit(DATED), "horizon"),
        (lambda m: forecaster(strategy="direct", horizon=2).fit(DATED).forecast(3), "beyond"),
        (lambda m: forecaster().fit(DATED, EXOG).forecast(3), "a row for each step"),
        (lambda m: forecaster().fit(DATED, EXOG).update([1.0]), "exog .* none was passed"),
        (lambda m: m.forecast(3, EXOG[:3]), "without exog"),
        (lambda m: m.forecast(0), "steps"),
        (lambda m: m.forecast(10**13), "would need"),
        (lambda m: m.forecast(history=PAIR), "2 channels"),
        (lambda m: m.forecast_interval(level=90), "between 0 and 1"),
        (lambda m: m.forecast_interval(level=0.999), "needs 999"),
        (lambda m: m.update(DATED[105:]), "directly follow"),
        (lambda m: m.backtest(DATED[90:]), "directly follow"),
        (lambda m: m.backtest(DATED[:100]), "no rows after"),
    ],
)
def test_bad_input_keeps_the_fit(call, message):
    model = forecaster(horizon=1).fit(DATED[:100])
    before = model.forecast(3)
    with pytest.raises((ValueError, MemoryError), match=message):
        call(model)
    pd.testing.assert_series_equal(model.forecast(3), before, check_exact=True)


def test_a_hardware_backend_is_asked_again_for_nothing_that_it_has_measured(tmp_path):
    backend = qrc.HardwareBackend(AerSimulator(), window=2, shots=64, store=tmp_path, seed=0)
    model = forecaster(backend, reservoir=qrc.BrickworkReservoir(2, observables="z"))
    table = model.fit(SERIES[:12]).backtest(SERIES[12:16], 2)
    jobs = len(backend.jobs())
    forecast = model.fit(SERIES[:12]).update(SERIES[12:14]).forecast(2)
    assert_close(forecast, table.loc[table["origin"] == 13, "forecast"])
    assert len(backend.jobs()) == jobs == 3
