"""Features and their standard errors, on simulators."""

import pickle

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError

import qiskit_qrc as qrc
from qiskit_qrc.backends.device import measurement_settings
from qiskit_qrc.backends.hardware.outcomes import ReadoutCalibration, _estimate
from tests.reference import FAMILIES, make_reservoir
from tests.stand_in import fake

U = np.random.default_rng(0).random(400)
IDEAL = AerSimulator()
SUMS = [SparsePauliOp(["ZI", "IZ", "ZZ", "XX", "II"], [1, 2, -1, 0.5, 3]), "YX", "IZ"]


def deviations(hardware, reservoir, inputs, reference=None):
    result = hardware.run(reservoir, inputs)
    reference = reference or qrc.DirectBackend(window=hardware.window)
    return (result.features - reference.run(reservoir, inputs).features) / result.standard_errors


def misreading(zero, one):
    model = NoiseModel()
    model.add_all_qubit_readout_error(ReadoutError([[1 - zero, zero], [one, 1 - one]]))
    return AerSimulator(noise_model=model)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_matches_the_direct_backend(family):
    reservoir, hardware = make_reservoir(family, 3), qrc.HardwareBackend(IDEAL, 12, 20_000, seed=0)
    state = qrc.DirectBackend(window=12).state_after(reservoir, U[20:40])
    result = hardware.run(reservoir, U[:8], state=state)
    exact = qrc.DirectBackend(window=12).run(reservoir, U[:8], state=state)
    assert result.feature_names == exact.feature_names
    assert np.abs((result.features - exact.features) / result.standard_errors).max() < 4
    assert result.standard_errors.max() < 0.0072


def test_outcomes_of_more_than_one_byte():
    reservoir = qrc.BrickworkReservoir(9, layers=1, observables="z_zz")
    hardware = qrc.HardwareBackend(IDEAL, 2, 2000, seed=0, correct_readout=True)
    assert np.abs(deviations(hardware, reservoir, U[:2])).max() < 4


@pytest.mark.parametrize("inputs", [U, np.full(400, 0.3)], ids=["random", "equal windows"])
def test_errors_cover_at_their_rate_and_rows_are_independent(inputs):
    reservoir = qrc.BrickworkReservoir(2, observables=SUMS, virtual_nodes=2)
    z = deviations(qrc.HardwareBackend(IDEAL, 2, 1000, seed=0), reservoir, inputs)
    assert np.mean(np.abs(z) < 1) == pytest.approx(0.683, abs=0.03)
    assert np.mean(np.abs(z) < 1.96) == pytest.approx(0.95, abs=0.015)
    assert z.std(axis=0) == pytest.approx(1, abs=0.12)
    for lag in (1, 2, 3):
        assert abs(np.mean(z[lag:] * z[:-lag])) < 0.07


def test_readout_correction_removes_the_bias():
    reservoir, device = qrc.BrickworkReservoir(2, observables=SUMS), misreading(0.03, 0.12)
    hardware = qrc.HardwareBackend(device, 2, 20_000, seed=0)
    assert np.abs(deviations(hardware, reservoir, U[:10])).max() > 10
    hardware.set_params(correct_readout=True)
    assert np.abs(deviations(hardware, reservoir, U[:10])).max() < 4


def test_corrected_errors_include_the_calibrations():
    """Two qubits in |00>, where the calibration matters as much as the shots, drawn 300 times."""
    observables = qrc.BrickworkReservoir(2, observables="z_zz").readout()
    settings, rng = measurement_settings(observables.paulis), np.random.default_rng(0)

    def draw(chance):
        return np.packbits(rng.random((500, 2)) < chance, axis=-1, bitorder="little")

    estimates = []
    for _ in range(300):
        readout = ReadoutCalibration.calibrated(np.array([draw(0.1), draw(0.8)]), [0, 1])
        estimates.append(_estimate(draw(0.1)[None, None], settings, observables, readout))
    means, variances = np.array(estimates)[:, :, 0].swapaxes(0, 1)
    assert means.mean(axis=0) == pytest.approx(1, abs=0.02)
    assert means.std(axis=0) == pytest.approx(np.sqrt(variances.mean(axis=0)), rel=0.12)


def test_a_fake_device_agrees_with_its_rehearsal():
    reservoir = qrc.BrickworkReservoir(3, virtual_nodes=2)
    hardware = qrc.HardwareBackend(fake(), 3, 50_000, seed=0)
    rehearsal = hardware.rehearsal()
    assert (rehearsal.window, rehearsal.shots) == (3, 50_000)
    z = deviations(hardware, reservoir, U[:6], rehearsal.set_params(shots=None))
    assert np.abs(z).max() < 4
    assert deviations(hardware, reservoir, U[:6]).std() > 3


def test_simulators_of_one_name_do_not_share_results(tmp_path, reservoir):
    runs = [
        qrc.HardwareBackend(device, 2, store=tmp_path).run(reservoir, U[:2]).job_ids
        for device in (misreading(0.1, 0.1), misreading(0.1, 0.2), misreading(0.1, 0.1))
    ]
    assert runs[0] == runs[2] != runs[1]


def test_a_seed_repeats_the_shots_also_after_pickling(reservoir):
    hardware = qrc.HardwareBackend(fake("FakeManilaV2"), 2, 100, seed=3)
    first, again = (
        b.run(reservoir, U[:4]) for b in (hardware, pickle.loads(pickle.dumps(hardware)))
    )
    assert first.job_ids != again.job_ids
    assert np.array_equal(first.features, again.features)
