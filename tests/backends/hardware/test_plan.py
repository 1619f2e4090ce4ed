import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.providers.fake_provider import GenericBackendV2

import qiskit_qrc as qrc
from qiskit_qrc.backends.hardware import packing
from qiskit_qrc.circuits import ProductFormula
from tests.stand_in import fake

U = np.random.default_rng(0).random(10_000)


def assert_native(plan, device):
    target = device.target
    for circuit in {id(pub.circuit): pub.circuit for pub in plan.pubs}.values():
        for instruction in circuit.data:
            qubits = tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)
            assert set(qubits) <= set(plan.qubits)
            if instruction.name != "barrier":
                assert target.instruction_supported(instruction.name, qubits)
                assert (target[instruction.name][qubits].error or 0) < 1


@pytest.mark.parametrize("name", ["FakeFez", "FakeTorino", "FakeSherbrooke"])
def test_every_instruction_is_the_devices_own(name):
    hardware = qrc.HardwareBackend(fake(name), window=2, correct_readout=True)
    for reservoir in (
        qrc.BrickworkReservoir(4, virtual_nodes=2, input_qubits=2),
        qrc.SYKReservoir(4, g=0),
        qrc.GUEReservoir(3, observables="paulis_2", encoding="angle"),
    ):
        assert_native(hardware.plan(reservoir, U[:3]), fake(name))


def test_a_hundred_qubits_are_planned_without_a_matrix():
    reservoir = qrc.BrickworkReservoir(100, observables="z_zz")
    plan = qrc.HardwareBackend(fake(), window=2).plan(reservoir, U[:5])
    assert (plan.settings, plan.two_qubit_gates, plan.resets) == (1, 2 * 2 * 99 * 3, 1)
    assert_native(plan, fake())


def test_a_device_without_a_long_line_gives_a_patch():
    star = GenericBackendV2(4, coupling_map=[[0, 1], [0, 2], [0, 3]], seed=0)
    assert_native(qrc.HardwareBackend(star, 2).plan(qrc.BrickworkReservoir(4), U[:2]), star)


def test_a_long_series_shares_its_circuits_and_keeps_to_the_limits():
    reservoir, hardware = qrc.BrickworkReservoir(4, virtual_nodes=2), qrc.HardwareBackend(fake())
    plan = hardware.plan(reservoir, U, state=hardware.settled_state(reservoir, 0.5))
    assert len({id(pub.circuit) for pub in plan.pubs}) == 2 * 7
    assert plan.total_shots == sum(pub.size * pub.shots for pub in plan.pubs) == 14e4 * 4096
    assert plan.jobs == -(-10_000 // (10**7 // (14 * 4096)))
    # The pause between shots, and six steps of two to four microseconds.
    assert 262e-6 < (plan.qpu_seconds - 2 * plan.jobs) / plan.total_shots < 280e-6
    for word in ("jobs", "circuits", "shots", "depth", "two-qubit", "resets", "QPU", "signal"):
        assert word in str(plan)


def test_few_shots_meet_the_limit_on_control_instructions():
    hardware = qrc.HardwareBackend(fake("FakeManilaV2"), shots=1)
    plan = hardware.plan(qrc.BrickworkReservoir(4), U)
    counts = {"rz": 1, "sx": 2, "x": 2, "cx": 5, "measure": 10, "reset": 17, "barrier": 0}
    assert plan.jobs > 1
    for job in plan.planned_jobs:
        used = np.zeros(5)
        for pub in plan.job_pubs(job):
            for instruction in pub.circuit.data:
                qubits = [pub.circuit.find_bit(qubit).index for qubit in instruction.qubits]
                used[qubits] += pub.size * counts[instruction.name]
        assert used.max() < 26.8e6


@settings(max_examples=10)
@given(st.integers(1, 30), st.integers(1, 4), st.integers(5, 40))
def test_jobs_hold_every_window_once(steps, window, limit):
    hardware = qrc.HardwareBackend(fake("FakeManilaV2"), window, 1, correct_readout=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(packing.LIMITS, "executions", limit)
        plan = hardware.plan(qrc.BrickworkReservoir(2, encoding="angle"), U[:steps] / 2)
    assert all(sum(pub.size for pub in plan.job_pubs(job)) <= limit for job in plan.planned_jobs)
    sent = [row for pub in plan.pubs if pub.shape for row in pub.parameter_values.as_array()]
    expected = [U[max(0, k - window) : k] for k in range(1, steps + 1)] * 3
    assert sorted(tuple(np.round(2 * row / np.pi, 9)) for row in sent) == sorted(
        tuple(np.round(row, 9)) for row in expected
    )


@pytest.mark.parametrize(
    ("device", "reservoir", "words"),
    [
        ("FakeMiami", qrc.BrickworkReservoir(), "no reset"),
        ("FakeManilaV2", qrc.BrickworkReservoir(6), "needs 6 connected"),
        ("FakeFez", qrc.SYKReservoir(5), "only noise.*BrickworkReservoir"),
        ("FakeFez", qrc.SYKReservoir(8, observables="z"), "only noise.*BrickworkReservoir"),
    ],
)
def test_hopeless_work_is_refused(device, reservoir, words):
    hardware = qrc.HardwareBackend(fake(device), window=1000)
    with pytest.raises(ValueError, match=words):
        hardware.run(reservoir, U[:1000])
    assert not hardware.jobs()


def test_circuits_past_the_services_size_are_refused_before_they_are_built():
    with pytest.raises(ValueError, match="larger than the service takes"):
        qrc.HardwareBackend(fake(), window=5000).plan(qrc.SYKReservoir(4), U)


def test_a_product_formula_is_shallower_and_shows_its_error():
    reservoir, formula = qrc.IsingReservoir(4), ProductFormula(1, 2)
    exact = qrc.HardwareBackend(fake(), 1).plan(reservoir, U[:1])
    plan = qrc.HardwareBackend(fake(), 1, product_formula=formula).plan(reservoir, U[:1])
    assert plan.two_qubit_gates < exact.two_qubit_gates
    assert (exact.synthesis_error, plan.synthesis_error) == (
        0,
        formula.error(reservoir.evolution_gate()),
    )
    assert "product formula" in str(plan)


def test_a_reservoir_that_does_nothing_is_planned():
    plan = qrc.HardwareBackend(fake(), 2).plan(qrc.CircuitReservoir(QuantumCircuit(1)), U[:3])
    assert (plan.two_qubit_gates, plan.circuits) == (0, 3)
