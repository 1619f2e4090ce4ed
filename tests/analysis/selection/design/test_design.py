import io
import pickle
from unittest import mock

import numpy as np
import pytest
from qiskit import qpy
from qiskit.providers.fake_provider import GenericBackendV2
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import Ridge

import qiskit_qrc as qrc
from qiskit_qrc import analysis, plotting
from qiskit_qrc.analysis.selection.design import estimator, tasks
from qiskit_qrc.analysis.selection.design.parameters import FreeReservoir
from qiskit_qrc.reservoirs import DesignedReservoir
from tests.steps import A, U, random_step

pytest.importorskip("optax")

X, Y = qrc.datasets.delayed_memory(400, 1)
DEVICE = GenericBackendV2(3, ["cz", "rz", "sx", "x"], coupling_map=[[0, 1], [1, 2]], seed=0)


def line(**settings):
    return qrc.StreamingReservoir(2, 1, 3, **settings)


def regressor(reservoir=None, backend=None, **settings):
    backend = backend or qrc.DirectBackend(shots=1000, seed=0)
    return qrc.ReservoirRegressor(reservoir or line(observables="paulis_1"), backend, **settings)


def untrained(monkeypatch, move=0.0):
    """Replace the descent by a random move, and return a list that receives its task."""
    from qiskit_qrc.analysis.selection.design import training

    seen = []

    def train(reservoir, parts, backends, task, rng, **_):
        seen.append(task)
        start, units = np.hstack([[part.start, part.units] for part in parts])
        return training.History(start + move * units * rng.standard_normal(len(start)))

    monkeypatch.setattr(training, "train", train)
    return seen


@pytest.fixture(scope="module")
def result():
    return analysis.design(regressor(), X, Y, rounds=60, learning_rate=0.1, warmup=10)


def test_a_design_predicts_new_rows_far_better(result):
    new = qrc.datasets.delayed_memory(400, 1, seed=1)
    before, after = (
        1 - model.score(*new, history=[])
        for model in (regressor().fit(X, Y), result.best_estimator)
    )
    assert after < 0.5 * before
    assert result.best_score == pytest.approx(result.curve["validation"].min(), rel=0.3)
    assert result.start_score == pytest.approx(result.curve["validation"][0], rel=0.3)
    ax = plotting.plot_learning_curve(result.curve)
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), result.curve["validation"])


def test_the_reservoir_is_an_ordinary_one(result):
    expected = qrc.DirectBackend().run(result.reservoir, X[:9]).features
    file = io.BytesIO()
    qpy.dump(result.reservoir.step(), file)
    (step,) = qpy.load(io.BytesIO(file.getvalue()))
    loaded = qrc.StepReservoir(step, list(step.parameters), "paulis_1")
    for each in (loaded, clone(pickle.loads(pickle.dumps(result)).reservoir)):
        features = qrc.AerDensityBackend().run(each, X[:9]).features
        np.testing.assert_allclose(features, expected, atol=1e-10)
    assert b"jax" not in pickle.dumps(result)


def test_ctrl_c_keeps_the_best_of_the_same_seeded_rounds(result, monkeypatch):
    draw, rounds = tasks.SeriesTask.draw, iter(range(100))

    def interrupted(self, rng):
        if next(rounds) == 31:
            raise KeyboardInterrupt
        return draw(self, rng)

    monkeypatch.setattr(tasks.SeriesTask, "draw", interrupted)
    cut = analysis.design(regressor(), X, Y, rounds=60, learning_rate=0.1, warmup=10)
    assert cut.interrupted
    assert cut.curve.equals(result.curve[:11])
    assert cut.best_score < cut.start_score


def test_ctrl_c_in_the_final_scoring_keeps_the_design(monkeypatch):
    untrained(monkeypatch, move=0.1)
    scores = iter([1.0])

    def interrupted(self, model):
        if (score := next(scores, None)) is None:
            raise KeyboardInterrupt
        return score

    monkeypatch.setattr(tasks.SeriesTask, "score", interrupted)
    cut = analysis.design(regressor(), X, Y)
    assert cut.interrupted
    assert np.isnan(cut.best_score)
    assert cut.reservoir.step() != regressor().reservoir.step()


@pytest.mark.parametrize("stage", ["training", "scoring"])
def test_ctrl_c_stops_a_sweep_and_stores_no_partial_design(stage, monkeypatch, tmp_path):
    from qiskit_qrc.analysis.selection.design import training

    def train(*_, start, **__):
        monkeypatch.setattr(tasks.SeriesTask, "score", mock.Mock(side_effect=KeyboardInterrupt))
        return training.History(start + 0.1, interrupted=stage == "training")

    monkeypatch.setattr(training, "train", train)
    with pytest.raises(KeyboardInterrupt):
        analysis.sweep(lambda: analysis.design(regressor(), X, Y).best_score, {}, folder=tmp_path)
    assert not list(tmp_path.iterdir())


def test_parameters_rebuild_a_design_without_jax(result, monkeypatch):
    monkeypatch.setattr(estimator, "find_spec", lambda name: None)
    again = analysis.design(regressor(), X, Y, initial=result.parameters, rounds=0)
    assert (again.best_score, again.start_score) == (result.best_score, result.start_score)
    np.testing.assert_array_equal(again.best_estimator.predict(X), result.best_estimator.predict(X))
    assert "0 rounds" in repr(again)


def test_training_continues_from_initial_parameters(result):
    more = analysis.design(regressor(), X, Y, initial=result.parameters, rounds=1, warmup=10)
    assert more.curve["validation"][0] == pytest.approx(result.curve["validation"].min(), rel=0.05)


def test_the_reported_score_is_the_estimators_own(result):
    cut = len(X) - round(len(X) / 4)
    model = clone(result.best_estimator).fit(X[:cut], Y[:cut])
    assert 1 - model.score(X[cut:], Y[cut:]) == pytest.approx(result.best_score)
    assert "seed" not in result.reservoir.get_params()  # so tune makes no other draws of it


def test_a_worse_design_is_not_returned(result, monkeypatch):
    untrained(monkeypatch, move=1.0)
    again = analysis.design(result.best_estimator, X, Y)
    assert again.best_score == again.start_score == result.best_score
    assert again.reservoir.step() == result.reservoir.step()
    rebuilt = analysis.design(result.best_estimator, X, Y, initial=again.parameters, rounds=0)
    assert rebuilt.reservoir.step() == result.reservoir.step()


def test_a_classifier_is_designed():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 30)
    draws = [rng.standard_normal(rng.integers(8, 12)) for _ in labels]
    sequences = [u[1:] + (-1) ** label * u[:-1] for u, label in zip(draws, labels, strict=True)]
    model = qrc.ReservoirClassifier(line(), qrc.DirectBackend(shots=1000), delays=2, scales=[1, 4])
    found = analysis.design(model, sequences, labels, rounds=40, learning_rate=0.1, warmup=4)
    assert found.best_score < found.start_score
    assert found.best_estimator.score(sequences, labels) > 0.75


def test_sequences_are_pooled_as_the_classifier_pools_them(monkeypatch):
    seen, rng = untrained(monkeypatch), np.random.default_rng(0)
    sequences, labels = [rng.random(n) for n in range(8, 24)], np.arange(16) % 2
    model = qrc.ReservoirClassifier(line(), "direct", pooling="both", delays=2, standardize=False)
    analysis.design(model.set_params(linear=False), sequences, labels, warmup=200)
    batch, inputs = next(seen[0].batches(held_out=False)), seen[0].inputs
    features = qrc.DirectBackend().run(line(), inputs[batch.rows[:, 3]]).features[200:]
    expected = model._train(model._read(sequences, first=True))[3]
    np.testing.assert_allclose(
        np.sort(batch.pooling[..., 3] @ features[:, 0]), np.sort(expected), atol=1e-4
    )


def test_a_forecaster_trains_on_what_its_lags_leave(monkeypatch):
    seen, series = untrained(monkeypatch), qrc.datasets.henon(200)
    model = qrc.ReservoirForecaster(line(), "direct", lags=2, difference=False)
    assert analysis.design(model, series).best_estimator.forecast(2).shape == (2,)
    batch = next(seen[0].batches(held_out=True))
    rows, used = batch.rows[-64:].ravel(), batch.used > 0
    lags, wanted = series[rows[used, None] - [0, 1]], series[rows[used] + 1]
    both = np.column_stack([lags, wanted, np.ones(len(lags))])
    weights, left = np.linalg.lstsq(both, batch.targets[used, 0])[:2]
    assert left < 1e-20 < weights[2]
    assert rows[used].min() >= 149


def test_a_target_gets_inputs_from_its_law(monkeypatch):
    seen, model = untrained(monkeypatch), regressor(input_range=None)
    monkeypatch.setattr(estimator, "_DRAWN_ROWS", 2000)
    analysis.design(model, qrc.targets.delay(1), distribution=stats.beta(2, 5))
    inputs, targets = seen[0].arguments
    assert stats.kstest(inputs[:, 0], stats.beta(2, 5).cdf).pvalue > 0.01
    np.testing.assert_array_equal(targets[1:], inputs[:-1, 0])


def test_a_device_is_rehearsed_and_nothing_is_spent(monkeypatch, tmp_path):
    untrained(monkeypatch)
    monkeypatch.setattr(qrc.HardwareBackend, "_run", None)
    hardware = qrc.HardwareBackend(DEVICE, shots=50, store=tmp_path)
    found = analysis.design(regressor(line(), hardware), X[:100], Y[:100])
    assert list(found.robustness) == [0.5, 1, 1.5]
    assert found.best_estimator.backend.qubits == list(
        hardware.rehearsal().divide(line())[0][0].qubits
    )
    assert not hasattr(found.best_estimator, "feature_map_")
    assert not hardware.jobs()


def test_a_designed_line_gives_on_the_device_the_features_of_its_rehearsal():
    part = FreeReservoir(line(), ["angles", "encoding"], X)
    designed = part.bound(part.start + part.units)
    hardware = qrc.HardwareBackend(DEVICE, shots=4000, seed=0)
    rehearsal = hardware.rehearsal(reservoir=designed).set_params(shots=None)
    measured, expected = (each.run(designed, X[:6]).features for each in (hardware, rehearsal))
    np.testing.assert_allclose(measured, expected, atol=4 / 4000**0.5)


def test_errors_are_scaled_on_the_same_qubits():
    backend = qrc.DirectBackend.from_device(DEVICE)
    ideal = qrc.DirectBackend().run(line(), X[:5]).features
    small, plain, large = (
        estimator._with_errors(backend, line(), factor).run(line(), X[:5]).features - ideal
        for factor in (0.5, 1, 1.5)
    )
    np.testing.assert_allclose(plain, backend.run(line(), X[:5]).features - ideal, atol=1e-12)
    np.testing.assert_allclose([small, large], [plain / 2, 1.5 * plain], atol=abs(plain).max() / 20)


def test_only_what_is_named_moves_and_the_structure_stays():
    def moved(reservoir, *free):
        part = FreeReservoir(reservoir, free, reservoir.check_inputs(X))
        return part.bound(part.start + part.units)

    pairs = zip(line().step(), moved(line(), "rzz").step(), strict=True)
    changed = {old.name for old, new in pairs if old.params != new.params}
    assert changed == {"rzz", "angle"}  # the encoding is written out as RY(πu)
    syk = qrc.SYKReservoir(3, np.inf)
    for free, kind in (("hamiltonian", qrc.HamiltonianReservoir), ("encoding", DesignedReservoir)):
        assert type(new := moved(syk, "hamiltonian", free)) is kind
        assert new.hamiltonian_operator().paulis == syk.hamiltonian_operator().paulis


FEEDBACK = qrc.StepReservoir(random_step(2, 0, (U, A), ["reset"]), [U], feedback={A: "Z0"})


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (Ridge(), {}, "takes a ReservoirRegressor"),
        (regressor(), {"free": "rxx"}, "Choose from .*'rzz'"),
        (regressor(), {"free": "hamiltonian"}, "does not have"),
        (regressor(), {"free": []}, "free must be"),
        (regressor(), {"rounds": 0}, "rounds"),
        (regressor(), {"initial": [0.1, 0.2]}, "parameters of a design of the same model"),
        (regressor(), {"learning_rate": 0}, "above 0"),
        (regressor(), {"validation": 399}, "Hold out fewer"),
        (regressor(), {"distribution": [0, 1]}, "for a Target"),
        (regressor(FEEDBACK), {}, "with feedback"),
        (
            regressor(qrc.GUEReservoir(2), qrc.DirectBackend.from_device(DEVICE, window=2)),
            {},
            "free='encoding'",
        ),
    ],
)
def test_bad_arguments_name_a_remedy(model, settings, message):
    with pytest.raises(ValueError, match=message):
        analysis.design(model, X, Y, **settings)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(estimator, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"\[design\]"):
        analysis.design(regressor(), X, Y)
