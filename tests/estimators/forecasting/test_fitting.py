"""The pause in the forecaster's training run, and the shrinkage of its drift."""

import numpy as np
import pytest

import qiskit_qrc as qrc
from qiskit_qrc.estimators.forecasting import fitting
from tests.estimators.helpers import assert_close, forecaster

pytestmark = pytest.mark.filterwarnings("ignore:.* left the training range|The forecast fell below")


class Unpaused(qrc.DirectBackend):
    """A paid backend's training run is never paused."""

    costs_money = True


@pytest.mark.parametrize("delays", [1, 3])
def test_the_pause_changes_no_forecast_or_interval(delays):
    series = qrc.datasets.henon(80)
    paused, whole = (
        forecaster(backend, delays=delays, ridge=1e-4, pure=True).fit(series).forecast_interval(3)
        for backend in (qrc.DirectBackend(), Unpaused())
    )
    assert_close(paused, whole, 1e-8)


@pytest.mark.parametrize("drift", [0, 1])
def test_the_drift_is_shrunk_at_zero_change_and_only_where_changes_are_modelled(drift, monkeypatch):
    noise = np.random.default_rng(0).normal(size=(200, 2))
    changes = drift + noise[:, 0] + 0.5 * np.roll(noise[:, 0], 1)
    series = np.c_[changes.cumsum(), noise[:, 1] + 0.1]

    def constants():
        """Return the linear term's output where no change occurs."""
        loop = forecaster(lags=1, season=None).fit(series)._loop
        assert loop.differenced.tolist() == [True, False]
        still = loop.feature_map.span.centred(np.array([[0, loop.mean[1]]]))
        return loop.readouts[-1].linear.predict(still, still[:, :0])[0]

    shrunk = constants()
    monkeypatch.setattr(fitting, "_shrink_drift", lambda loop, readout, sums: readout)
    plain = constants()
    assert shrunk[1] == plain[1]
    if drift:
        assert 0.9 * plain[0] < shrunk[0] < plain[0]
    else:
        assert abs(plain[0]) > 0.01
        assert shrunk[0] == pytest.approx(0, abs=1e-3)
