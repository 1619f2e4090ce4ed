"""The readout for unordered rows, against ridge fits that each leave out one row."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from qiskit_qrc.readout.ridge import PENALTIES, fit_unordered


@pytest.mark.parametrize("standardized", [False, True])
@pytest.mark.parametrize("width", [1, 2])
def test_the_left_out_predictions_are_those_of_the_chosen_penalty(width, standardized):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(12, 4))
    targets = 5 + features[:, :width] + 0.5 * rng.normal(size=(12, width))
    readout, left_out = fit_unordered(features, targets, None, standardized=standardized)
    assert 1e-4 < readout.ridge[0] < PENALTIES[-1]
    expected = cross_val_predict(Ridge(12 * readout.ridge[0]), features, targets, cv=LeaveOneOut())
    np.testing.assert_allclose(left_out, expected.reshape(12, width), atol=1e-10, rtol=0)
