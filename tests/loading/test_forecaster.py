"""Forecasters of format 0, each kept beside its forecast and the upper end of its first step."""

from pathlib import Path

import numpy as np
import pytest

import qiskit_qrc as qrc

PATH = Path(__file__).parent / "format_0" / "forecasters" / "with_answers.joblib.xz"


@pytest.mark.filterwarnings("ignore:.* left the training range")
@pytest.mark.parametrize(
    "name",
    [
        "direct",  # of a differenced channel beside another
        "held",  # a growing sine, held a quarter of its range beyond it
        "negative",  # a falling line, which crosses zero
    ],
)
def test_all_the_weight_is_on_the_readout_and_it_forecasts_as_it_did(name):
    model, forecast, upper = qrc.load(PATH)[name]
    assert (model.weights_["reservoir"] == 1).all()
    np.testing.assert_allclose(model.forecast(len(forecast)), forecast, atol=1e-7)
    np.testing.assert_allclose(model.forecast_interval(1).upper, upper, atol=1e-7)
