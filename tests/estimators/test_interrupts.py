import joblib
import pytest

import qiskit_qrc as qrc
from qiskit_qrc.estimators.feature_map import FeatureMap
from tests.estimators.helpers import small, task

X, y = task(40)


@pytest.mark.parametrize(
    ("kind", "method", "arguments"),
    [
        (qrc.ReservoirTransformer, "fit", ()),
        (qrc.ReservoirForecaster, "fit", ()),
        (qrc.ReservoirRegressor, "fit", (y,)),
        (qrc.ReservoirRegressor, "partial_fit", (y,)),
        (qrc.ReservoirClassifier, "fit", (y > 0,)),
        (qrc.QuantumExtremeLearningMachine, "fit", (y,)),
    ],
)
def test_ctrl_c_leaves_a_fitted_estimator_as_it_was(kind, method, arguments, monkeypatch):
    def interrupt(self, *_):
        raise KeyboardInterrupt

    fit = getattr(model := kind(small(), "direct"), method)
    fit(X, *arguments)
    before = joblib.hash(model)
    monkeypatch.setattr(FeatureMap, "train", interrupt)
    monkeypatch.setattr(FeatureMap, "train_with_pause", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit(2 * X, *arguments)
    assert joblib.hash(model) == before
