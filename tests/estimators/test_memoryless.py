import numpy as np
from sklearn.datasets import make_circles, make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qiskit_qrc as qrc
from qiskit_qrc.estimators import MemorylessTransformer
from tests.estimators.helpers import Metered, assert_close, dated, small
from tests.reference import circuit_features


def test_each_row_is_one_step_of_a_fresh_circuit_whatever_its_date():
    reservoir, rows = small(input_qubits=2), np.random.default_rng(0).random((5, 2))
    expected = np.vstack([circuit_features(reservoir, row[None]) for row in rows])
    for backend in "aer", qrc.DirectBackend(window=3):
        model = MemorylessTransformer(reservoir, backend, None)
        assert_close(model.fit_transform(dated(rows)[::-1]), expected[::-1])
        assert_close(model.transform(rows[2:]), expected[2:])


def test_the_default_learns_a_nonlinear_table():
    X, y = make_friedman1(600, 5, noise=0.5, random_state=0)
    model = qrc.QuantumExtremeLearningMachine(backend="direct").fit(X[:400], y[:400])
    line = LinearRegression().fit(X[:400], y[:400])
    assert 1 - model.score(X[400:], y[400:]) < (1 - line.score(X[400:], y[400:])) / 4


def test_features_make_circles_separable():
    features = MemorylessTransformer(small(input_qubits=3), "direct", (0, 1))
    model = make_pipeline(features, StandardScaler(), LogisticRegression())
    data = make_circles(120, noise=0.05, factor=0.5, random_state=0)
    assert cross_val_score(model, *data, cv=3).mean() > 0.9


def test_measured_rows_run_once():
    rows, Metered.rows = np.random.default_rng(0).random((20, 2)), 0
    qrc.QuantumExtremeLearningMachine(small(), Metered()).fit(rows, rows[:, 0]).predict(rows)
    assert Metered.rows == 20
