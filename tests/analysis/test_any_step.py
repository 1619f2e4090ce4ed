"""The analysis of reservoirs that are not the paper's, and of noisy ones."""

import math
from functools import partial

import array_api_strict
import numpy as np
import pytest
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.noise import NoiseModel, amplitude_damping_error, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from scipy import stats

import qiskit_qrc as qrc
from qiskit_qrc import analysis, targets
from qiskit_qrc.analysis.diagnosis import measure
from tests.backends.moments.test_general import lossy, measuring
from tests.steps import A, U

diagnose = partial(analysis.diagnose, steps=400)
LAW = stats.uniform(0.25, 0.5)
X = np.random.default_rng(0).random((150, 1))
Y = X[:, 0] * np.roll(X[:, 0], 1)
FREE = qrc.SYKReservoir(3, g=0)


def as_step(reservoir, **options):
    step = reservoir.step()
    return qrc.StepReservoir(step, list(step.parameters), reservoir.observables, **options)


def looped(gain):
    """z_k = cos(u_k / 1000 + π/2 - gain z_(k-1)), whose slope at its fixed point is the gain."""
    step = QuantumCircuit(1)
    step.reset(0), step.ry(U / 1000 + np.pi / 2 - gain * A, 0)
    return qrc.StepReservoir(step, [U], "z", feedback={A: "Z0"})


def test_the_papers_step_as_a_circuit_forgets_as_the_papers_does():
    paper = qrc.SYKReservoir(3, g=1)
    own = as_step(paper)
    assert analysis.echo_state(own).rate == pytest.approx(analysis.echo_state(paper).rate)
    assert analysis.retention(own, "XZ") == pytest.approx(analysis.retention(paper, "XZ"))
    runs = [analysis.paired_runs(each, 3, histories=8, washout=5) for each in (own, paper)]
    np.testing.assert_allclose(*runs, atol=1e-10)
    strict = analysis.paired_runs(own, 3, histories=8, washout=5, device=array_api_strict)
    np.testing.assert_allclose(strict, runs[0], atol=1e-10)


def test_paired_runs_of_a_lossy_step_estimate_its_exact_influence():
    runs, exact = analysis.paired_runs(lossy(), 3, washout=30), analysis.lag_influence(lossy(), 3)
    assert (abs(runs["influence"] - exact["influence"]) < 4 * runs["standard_error"]).all()


def test_forgetting_rates_that_are_known():
    step = QuantumCircuit(1)
    step.ry(U, 0)
    closed = qrc.StepReservoir(step, [U])
    assert (analysis.echo_state(closed).holds, analysis.echo_state(closed).rate) == (False, 0)
    noisy = qrc.DirectBackend(noise=depolarizing_error(0.2, 1), window=2, shots=5)
    assert analysis.echo_state(closed, backend=noisy).rate == pytest.approx(-math.log(0.8))
    assert not analysis.echo_state(qrc.ParallelReservoir([FREE, closed]))
    assert analysis.echo_state(measuring(leak=0.01)).rate == pytest.approx(-math.log(0.99))
    assert analysis.echo_state(looped(0.7)).rate == pytest.approx(-math.log(0.7), rel=1e-3)
    bistable = analysis.echo_state(looped(1.5), max_steps=100)
    assert (bistable.holds, bistable.rate) == (False, 0)


@pytest.mark.parametrize(
    ("reservoir", "noise", "applies"),
    [
        (as_step(FREE), None, True),
        (as_step(FREE, leak=0.5), None, True),
        (qrc.SYKReservoir(3, g=0, encoding="mixed"), None, True),
        (qrc.ParallelReservoir([FREE, qrc.SYKReservoir(2, g=0)]), None, True),
        (FREE, depolarizing_error(0.1, 1), True),
        (FREE, amplitude_damping_error(0.2), False),
        (qrc.ParallelReservoir([FREE, qrc.SYKReservoir(3, g=1)]), None, False),
        (lossy(), None, False),
        (measuring(), None, False),
    ],
)
def test_the_no_go_verdict_is_what_the_exact_moments_find(reservoir, noise, applies):
    backend = qrc.DirectBackend(noise=noise)
    verdict = analysis.no_go(reservoir, backend=backend)
    score = qrc.ExactMoments(reservoir, backend=backend).performance(targets.centered_product(1))
    assert (verdict.applies, score < 1e-12, not verdict.reasons) == (applies,) * 3


def test_feedback_alone_lifts_the_no_go_theorem():
    assert analysis.no_go(looped(0))
    assert not analysis.no_go(looped(0.5))


def test_results_for_the_papers_step_refuse_others():
    mixed, parallel = qrc.SYKReservoir(3, g=0, encoding="mixed"), qrc.ParallelReservoir([FREE] * 2)
    for call, message in [
        (partial(analysis.normal_form, lossy()), "standard step"),
        (partial(analysis.activation_coefficient, mixed, 1, window=3), "standard step"),
        (partial(analysis.influence_bound, lossy(), 0.1), "performance_bound"),
        (partial(analysis.forgetting_bound, parallel, 0.1, 2, contraction=0.5), "standard step"),
        (partial(analysis.level_spacing_ratio, lossy()), "Pass a Hamiltonian"),
        (partial(analysis.paired_runs, parallel), "each of its parts"),
        (partial(analysis.retention, looped(1), "Z"), "feedback"),
        (partial(analysis.capacity, looped(1)), "estimate_capacity"),
        (partial(analysis.rank_reservoirs, looped(1), targets.delay(1)), "feedback"),
        (partial(analysis.rank_reservoirs, parallel, targets.delay(1), draws=2), "seed"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    bricks = [qrc.BrickworkReservoir(4, encoding=each) for each in ("mixed", "amplitude")]
    assert len({*map(analysis.level_spacing_ratio, bricks)}) == 1


@pytest.mark.parametrize(
    ("reservoir", "backend"),
    [
        (lossy(observables="probabilities"), qrc.DirectBackend(shots=200)),
        (measuring(), qrc.DirectBackend(shots=20)),
        (measuring("z_strings", leak=0.4), qrc.DirectBackend(shots=20)),
        (FREE, qrc.DirectBackend(shots=200, noise=amplitude_damping_error(0.3))),
    ],
)
def test_a_diagnosis_agrees_with_the_exact_capacities(reservoir, backend):
    found = diagnose(qrc.ReservoirTransformer(reservoir, backend).fit(X[:9]), steps=4000)
    assert not found.no_go
    for table, shots in ((found.capacity, None), (found.capacity_at_shots, backend.shots)):
        moments = qrc.ExactMoments(reservoir, distribution=LAW, noise=backend.noise, shots=shots)
        exact = analysis.memory_capacity(moments, max_lag=5)["capacity"]
        np.testing.assert_allclose(table["capacity"][:6], exact, atol=0.05)
    assert ("Only through its noise" in " ".join(found.advice)) == (reservoir is FREE)
    assert ("not defined" in repr(found)) == (reservoir is not FREE)


def test_a_device_is_rehearsed_and_never_run(monkeypatch):
    reservoir, device = qrc.BrickworkReservoir(2, layers=1), FakeManilaV2()
    hardware = qrc.HardwareBackend(device, window=2, shots=64)
    model = qrc.ReservoirTransformer(reservoir, hardware).fit(X[:2])
    monkeypatch.setattr(qrc.HardwareBackend, "_run", None)
    found = diagnose(model)
    assert (found.noise, found.shots, found.window) == ("with the device's noise", 64, 2)
    rehearsed = diagnose(reservoir, backend=qrc.DirectBackend.from_device(device, window=2))
    np.testing.assert_allclose(found.capacity["r_squared"], rehearsed.capacity["r_squared"])
    ideal = diagnose(model, backend="direct")
    assert (ideal.noise, ideal.shots, ideal.window) == ("no gate noise", 64, 2)
    assert found.forgetting.rate > ideal.forgetting.rate


def test_a_part_is_diagnosed_on_its_own_line_and_streams_if_it_would():
    part, device = qrc.BrickworkReservoir(2, layers=1, observables="measured"), FakeManilaV2()
    both = qrc.DirectBackend.from_device(device, window="auto", qubits=[0, 1, 3, 4])
    found = diagnose(qrc.ParallelReservoir([part, part]), backend=both, member=1)
    alone = diagnose(part, backend=qrc.DirectBackend.from_device(device, qubits=[3, 4]))
    assert (found.window, found.forgetting) == (None, alone.forgetting)
    np.testing.assert_allclose(found.capacity["r_squared"], alone.capacity["r_squared"])


def test_the_parts_of_a_parallel_reservoir_are_diagnosed_one_by_one(monkeypatch):
    monkeypatch.setattr(measure, "echo_state", lambda r, **_: analysis.echo_state(r, max_steps=50))
    found = diagnose(qrc.ParallelReservoir([FREE, looped(1.5)]), member=1, steps=102)
    assert "member 1 of 2" in found.title
    assert "weaken the feedback" in found.advice[0]
    assert "window" not in found.advice[0]


def test_ranking_takes_a_backends_noise_and_a_grid_for_parallel_parts():
    backend = qrc.DirectBackend(shots=100, noise=depolarizing_error(0.1, 1))
    pair = qrc.ParallelReservoir([qrc.SYKReservoir(2, seed=seed) for seed in (0, 1)])
    target, grid = targets.delay(1), {"time": [0.5]}
    table = analysis.rank_reservoirs([pair, lossy()], target, grid=grid, backend=backend)
    for row in table.itertuples():
        exact = qrc.ExactMoments(row.reservoir, distribution=LAW, noise=backend.noise, shots=100)
        assert row.performance == pytest.approx(exact.performance(target, 1e-6), abs=1e-7)


def test_tuning_redraws_parallel_parts_apart_and_takes_other_steps():
    pair = qrc.ParallelReservoir([qrc.SYKReservoir(2, seed=seed) for seed in (0, 1)])
    table = analysis.tune(qrc.ReservoirRegressor(pair), X, Y, trials=2, draws=2).table
    seeds = {tuple(part.seed for part in each.parts) for each in table["reservoir"]}
    assert seeds == {(0, 1), (2, 3)}
    assert "reservoir__g" in table
    for reservoir in (lossy(), [measuring(leak=0.5), FREE]):
        tuning = analysis.tune(qrc.ReservoirRegressor(reservoir, "direct"), X, Y, trials=2)
        assert tuning.best_score <= tuning.start_score
    assert len(analysis.compare(tuning.best_estimator, X, Y, units=0)) == 4


def test_a_noisy_aer_backend_is_searched_on_the_direct_one(monkeypatch):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.2, 1), ["ry"])
    model = qrc.ReservoirRegressor(FREE, qrc.AerDensityBackend(noise, shots=100))
    runs, compile_on_aer = [], qrc.AerDensityBackend.compile
    monkeypatch.setattr(
        qrc.AerDensityBackend,
        "compile",
        lambda self, reservoir, steps: runs.append(steps) or compile_on_aer(self, reservoir, steps),
    )
    found = analysis.tune(model, X, Y, space={}, draws=3)
    assert runs.count(len(X)) == 1  # the last fit
    model.set_params(backend=qrc.DirectBackend(noise_model=noise, shots=100))
    assert found.best_score == analysis.tune(model, X, Y, space={}, draws=3).best_score


def test_a_sweep_over_loss_records_the_closed_system_as_missing(tmp_path):
    def score(rate):
        jumps = [rate**0.5 * np.array([[0, 1], [0, 0]])]
        reservoir = qrc.LindbladReservoir(SparsePauliOp("Z"), "X", jumps, observables="paulis_1")
        return analysis.memory_capacity(reservoir, max_lag=3)["capacity"].sum()

    missing = qrc.backends.NoStationaryStateError
    table = analysis.sweep(score, {"rate": [0, 0.5]}, allow_missing=missing, folder=tmp_path)
    assert table["value"].isna().tolist() == [True, False]
