"""What a forecaster runs on a backend that costs money."""

import numpy as np
import pytest

import qiskit_qrc as qrc
from qiskit_qrc.backends.stream import Stream
from tests.estimators.helpers import Metered, forecaster

pytestmark = pytest.mark.filterwarnings("ignore:.* left the training range|The forecast fell below")

#: The rows of each call.
CALLS = []


class Batching(Metered):
    """Takes a batch, or a step of many series, in one call, as a device does."""

    def _together(self, reservoir, series, states):
        CALLS.append(sum(map(len, series)))
        return [Metered._run(self, reservoir, *each) for each in zip(series, states, strict=True)]

    def _run(self, reservoir, inputs, state):
        return self._together(reservoir, [inputs], [state])[0]

    def _run_batch(self, reservoir, series, state):
        return self._together(reservoir, series, [state] * len(series))

    def _stream(self, reservoir, states):
        def advance(rows):
            results = self._together(reservoir, rows[:, None], stream._states)
            stream._states = [result.state for result in results]
            return np.vstack([result.features for result in results])

        stream = Stream(None, reservoir, states)
        stream.advance = advance
        return stream


def calls(action):
    CALLS.clear()
    action()
    return list(CALLS)


NOISE = np.random.default_rng(0).normal(size=60)
SERIES = {"noise": NOISE, "walk": NOISE.cumsum(), "chaos": qrc.datasets.henon(60)}


@pytest.mark.parametrize("series", SERIES.values(), ids=SERIES)
def test_the_calls_follow_from_lengths_and_settings_alone(series):
    model = forecaster(Batching())
    assert calls(lambda: model.fit(series[:43])) == [42]
    assert calls(lambda: model.forecast(3)) == [1, 1, 1]
    assert calls(lambda: model.forecast_interval(1)) == [1]
    # 45% of the 40 rows after the washout are held out, and their first step is known.
    assert calls(lambda: model.forecast_interval(3)) == [1, 19, 19]
    assert calls(lambda: model.update(series[43:48])) == []
    assert calls(lambda: model.backtest(series[48:], 2, stride=5)) == [3, 3]
    assert calls(lambda: model.set_params(horizon=3).fit(series[:43])) == [42, 18, 18]
    assert calls(lambda: model.set_params(strategy="direct").fit(series[:43])) == [42]
    assert calls(lambda: model.forecast_interval(3)) == [1]


def test_many_series_share_their_calls():
    model = forecaster(Batching())
    assert calls(lambda: model.fit({key: each[:20] for key, each in SERIES.items()})) == [57]
    assert calls(lambda: model.forecast(2)) == [3, 3]
    later = {key: each[20:24] for key, each in SERIES.items()}
    assert calls(lambda: model.backtest(later, 2)) == [12, 12]
    assert calls(lambda: model.update(later)) == []


@pytest.mark.parametrize("series", [NOISE, [NOISE[:30], NOISE[30:]]], ids=["one", "two"])
def test_delays_add_no_rows_to_a_fit(series):
    assert calls(lambda: forecaster(Batching(), delays=3).fit(series)) == [60 - np.ndim(series)]


@pytest.mark.parametrize(("steps", "level"), [(25, 0.9), (5000, 0.5), (1, 0.99)])
def test_an_interval_that_the_series_is_too_short_for_is_refused_before_any_run(steps, level):
    model = forecaster(Batching()).fit(NOISE)
    CALLS.clear()
    with pytest.raises(ValueError, match=f"held-out forecasts of step {steps}, .* Fit more rows"):
        model.forecast_interval(steps, level=level)
    assert CALLS == []
