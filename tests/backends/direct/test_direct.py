import sys
import tracemalloc

import array_api_strict
import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import RXGate
from qiskit.quantum_info import Kraus, SparsePauliOp, random_unitary
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error
from threadpoolctl import threadpool_limits

import qiskit_qrc as qrc
from qiskit_qrc.backends.arrays import resolve_device
from qiskit_qrc.backends.direct.dense import DenseKernel, SplitKernel, input_columns, reused_kernel
from qiskit_qrc.backends.direct.gates import GateKernel, blocks_unitary, fuse
from qiskit_qrc.backends.direct.programs import FoldedProgram, StateProgram
from qiskit_qrc.backends.direct.transfer import TransferProgram
from qiskit_qrc.backends.threads import thread_count
from tests.reference import PhaseEncodingGate, circuit_features, loop_features, make_reservoir

INPUTS = np.random.default_rng(0).random(6000)
TILTED_DAMPING = Kraus(amplitude_damping_error(0.2)).compose(RXGate(0.4).to_matrix())


def never_forgets(num_qubits):
    """The input drives a qubit, and the last two rotate by themselves."""
    circuit = QuantumCircuit(num_qubits)
    circuit.rxx(0.7, 0, 1)
    circuit.ry(0.3, num_qubits - 1)
    circuit.rzx(1.1, num_qubits - 1, num_qubits - 2)
    return qrc.CircuitReservoir(circuit, "paulis_1")


def read(program, inputs):
    values = np.empty((1, len(inputs), program.columns))
    ground = np.diag(np.eye(program.dimension)[0]).astype(complex)
    program.advance(ground[None], inputs[None], values)
    return values[0]


@pytest.mark.parametrize(
    "reservoir",
    [
        qrc.SYKReservoir(4),
        qrc.SYKReservoir(5, g=0),
        qrc.SYKReservoir(3, g=1, time=0.25),  # forgets in about a stretch
        qrc.SYKReservoir(3, g=1, time=0.02),
        never_forgets(5),
    ],
)
def test_stretches_are_exact_however_slowly_the_reservoir_forgets(reservoir):
    with threadpool_limits(2):
        result = qrc.DirectBackend().run(reservoir, INPUTS[:5003])
        more = qrc.DirectBackend().run(reservoir, INPUTS[5003:5010], state=result.state)
        assert thread_count() == 2
    expected = loop_features(reservoir, INPUTS[:5010])
    np.testing.assert_allclose(
        np.vstack([result.features, more.features]), expected, atol=1e-11, rtol=0
    )


@pytest.mark.parametrize("reservoir", [never_forgets(5), qrc.SYKReservoir(5, g=1)])
def test_aer_stretches_are_exact(reservoir):
    with threadpool_limits(2):
        features = qrc.AerDensityBackend().run(reservoir, INPUTS[:1001]).features
    np.testing.assert_allclose(
        features, loop_features(reservoir, INPUTS[:1001]), atol=1e-11, rtol=0
    )


@pytest.mark.parametrize("device", ["cpu", array_api_strict])
@pytest.mark.parametrize("noise", [None, depolarizing_error(0.1, 1), TILTED_DAMPING])
@pytest.mark.parametrize(
    "reservoir",
    [
        qrc.SYKReservoir(6, virtual_nodes=2),
        qrc.GUEReservoir(6, observables="memory_z"),
        qrc.GUEReservoir(3, encoding=PhaseEncodingGate, input_qubits=2, observables="paulis_3"),
        qrc.GUEReservoir(1, observables="paulis_1"),
        qrc.GUEReservoir(4, encoding=PhaseEncodingGate, virtual_nodes=2),
        qrc.SYKReservoir(4, input_qubits=2, virtual_nodes=3),
        qrc.SYKReservoir(5, input_qubits=2, encoding=PhaseEncodingGate),
    ],
)
def test_the_programs_for_short_and_long_series_agree_with_qiskit(reservoir, noise, device):
    inputs = INPUTS[: 3 * reservoir.input_qubits].reshape(3, -1)
    expected, backend = (
        circuit_features(reservoir, inputs, noise),
        qrc.DirectBackend(noise=noise, device=device),
    )
    small = reservoir.num_qubits in (3, 4)
    assert type(backend.compile(reservoir, 10**5)) is (TransferProgram if small else FoldedProgram)
    for steps in (1, 10**5):
        np.testing.assert_allclose(
            read(backend.compile(reservoir, steps), inputs), expected, atol=1e-13
        )


@pytest.mark.parametrize("device", ["cpu", array_api_strict])
@pytest.mark.parametrize("input_qubits", [1, 2])
def test_the_split_kernel_agrees_with_the_complex_one(input_qubits, device):
    rng, device, size = np.random.default_rng(0), resolve_device(device), 4
    unitary = random_unitary(size << input_qubits, seed=0).data
    memories = device.put(rng.normal(size=(3, size, size)))
    states = device.put(rng.normal(size=(3, 1 << input_qubits)))
    images = []
    for split, kind in ((False, DenseKernel), (True, SplitKernel)):
        kernel = reused_kernel(input_columns(unitary, size, device, split=split), 3, device)
        assert isinstance(kernel, kind)
        images.append(device.xp.empty_like(memories))
        kernel(memories, states, images[-1])
    np.testing.assert_allclose(*map(device.to_host, images), atol=1e-13)


@pytest.mark.parametrize(
    "options", [{}, {"encoding": PhaseEncodingGate}, {"virtual_nodes": 2, "encoding": "angle"}]
)
def test_eight_folded_qubits_agree_with_qiskit(options):
    reservoir = qrc.GUEReservoir(8, observables="paulis_1", **options)
    program = qrc.DirectBackend().compile(reservoir, 10**5)
    assert isinstance(program, FoldedProgram)
    expected = circuit_features(reservoir, INPUTS[:3, None])
    np.testing.assert_allclose(read(program, INPUTS[:3, None]), expected, atol=1e-13)


def test_a_short_series_skips_the_folding():
    assert isinstance(qrc.DirectBackend().compile(qrc.SYKReservoir(6), 2), StateProgram)


@pytest.mark.parametrize("device", ["cpu", array_api_strict])
@pytest.mark.parametrize("options", [{}, {"input_qubits": 2, "encoding": PhaseEncodingGate}])
def test_the_gate_kernel_agrees_with_qiskit(options, device):
    reservoir, device = (
        make_reservoir("brickwork", 7, observables="paulis_1", **options),
        resolve_device(device),
    )
    kernel = GateKernel(fuse(reservoir.evolution(), 10), device)
    inputs = INPUTS[: 2 * reservoir.input_qubits].reshape(2, -1)
    program = StateProgram(reservoir, [lambda batch: kernel], None, device)
    np.testing.assert_allclose(
        read(program, inputs), circuit_features(reservoir, inputs), atol=1e-13
    )


def test_fusing_keeps_the_unitary_or_declines():
    reservoir = qrc.BrickworkReservoir(8, layers=3)
    blocks = fuse(reservoir.evolution(), 20)
    fused = blocks_unitary(blocks, 8, resolve_device("cpu"))
    np.testing.assert_allclose(fused, reservoir.unitary(), atol=1e-13)
    assert fuse(reservoir.evolution(), len(blocks) - 1) is None
    assert fuse(make_reservoir("circuit", 8).evolution(), 20) is None  # a ring


def test_a_wide_shallow_circuit_runs_gate_by_gate(monkeypatch):
    monkeypatch.setattr("qiskit_qrc.backends.direct.planner.blocks_unitary", None)
    circuit = QuantumCircuit(11)
    for qubit in reversed(range(10)):
        circuit.swap(qubit, qubit + 1)
    features = qrc.DirectBackend().run(qrc.CircuitReservoir(circuit, "z"), [0.1, 0.7]).features
    np.testing.assert_allclose(features[-1], [1, -0.4, 0.8, *[1] * 8], atol=1e-13)


@pytest.mark.parametrize("window", [None, 5])
def test_long_series_run_on_the_strict_array_api(window):
    reservoir, inputs = qrc.SYKReservoir(3), INPUTS[:1100]
    strict = qrc.DirectBackend(window=window, device=array_api_strict).run(reservoir, inputs)
    expected = qrc.DirectBackend(window=window).run(reservoir, inputs)
    np.testing.assert_allclose(strict.features, expected.features, atol=1e-13)


def test_single_precision_has_its_stated_error():
    reservoir = qrc.SYKReservoir(5)
    single = qrc.DirectBackend(precision="single").run(reservoir, INPUTS)
    error = np.abs(single.features - qrc.DirectBackend().run(reservoir, INPUTS).features).max()
    assert 1e-9 < error < 1e-5
    assert qrc.DirectBackend().run(reservoir, [0.5], state=single.state).features.shape == (1, 45)


@pytest.mark.parametrize("steps", [3900, 6000])  # one series, and stretches side by side
@pytest.mark.parametrize("num_qubits", [2, 3])
def test_single_precision_does_not_drift_in_a_small_memory(num_qubits, steps):
    reservoir, inputs = qrc.IsingReservoir(num_qubits), INPUTS[:steps]
    single = qrc.DirectBackend(precision="single").run(reservoir, inputs).features
    double = qrc.DirectBackend().run(reservoir, inputs).features
    np.testing.assert_allclose(single, double, atol=5e-6, rtol=0)


@pytest.mark.parametrize(
    "term",
    [
        SparsePauliOp("IIXII", 1e-8),
        SparsePauliOp(["IIXII", "IIXIZ"], [0.5, -0.5]),  # acts only on the input |1>
    ],
    ids=["weakly", "for one input"],
)
@pytest.mark.parametrize("mixing", ["IIIXX", "IIIZZ"])
def test_the_folded_readout_keeps_terms_that_break_parity(term, mixing):
    chain = SparsePauliOp(["XXIII", "IYXII", "IIXYI", "IZIII", mixing], [1, 0.8, 0.6, 0.5, 0.9])
    reservoir = qrc.HamiltonianReservoir(chain + term, virtual_nodes=3)
    program = qrc.DirectBackend().compile(reservoir, 10**5)
    assert isinstance(program, FoldedProgram)
    expected = circuit_features(reservoir, INPUTS[:4, None])
    np.testing.assert_allclose(read(program, INPUTS[:4, None]), expected, atol=1e-13, rtol=0)


def test_a_changed_reservoir_is_not_served_from_the_cache():
    circuit = QuantumCircuit(2)
    reservoir = qrc.CircuitReservoir(circuit, ["ZI"])
    assert qrc.DirectBackend().run(reservoir, [0]).features == pytest.approx(1)
    circuit.x(1)
    assert qrc.DirectBackend().run(reservoir, [0]).features == pytest.approx(-1)
    reservoir = qrc.SYKReservoir(3)
    qrc.DirectBackend().run(reservoir, INPUTS[:9])
    features = qrc.DirectBackend().run(reservoir.set_params(g=2), INPUTS[:9]).features
    np.testing.assert_allclose(
        features, loop_features(qrc.SYKReservoir(3, 2), INPUTS[:9]), atol=1e-13
    )


def test_memory_beyond_the_features_stays_flat():
    reservoir, extra = qrc.SYKReservoir(4), []
    for steps in (20_000, 200_000):
        inputs = np.resize(INPUTS, steps)
        tracemalloc.start()
        features = qrc.DirectBackend(shots=10).run(reservoir, inputs).features
        extra.append(tracemalloc.get_traced_memory()[1] - features.nbytes)
        tracemalloc.stop()
    assert extra[1] < extra[0] + 5e6


def test_a_missing_gpu_is_a_clear_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"\[gpu\]"):
        qrc.DirectBackend(device="cuda")


@pytest.mark.parametrize(
    "setting",
    [
        {"device": "gpu"},
        {"device": np.zeros(2)},
        {"precision": "half"},
        {"precision": np.zeros(2)},
        {"shots": 2**63},
        {"noise": 0.1},
        {"noise": depolarizing_error(0.1, 2)},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        qrc.DirectBackend(**setting)


@pytest.mark.parametrize("backend", [qrc.DirectBackend(shots=5), qrc.AerDensityBackend(shots=5)])
def test_bad_arguments_of_the_methods_are_named(backend):
    reservoir = qrc.GUEReservoir(2)
    for junk in (None, "abc", -3, 0.5):
        with pytest.raises(ValueError, match="reservoir must be"):
            backend.compile(junk, 1)
        with pytest.raises(ValueError, match="steps must be"):
            backend.compile(reservoir, junk)
    with pytest.raises(ValueError, match="virtual_nodes must be"):
        backend.compile(qrc.GUEReservoir(2).set_params(virtual_nodes=0), 1)
    with pytest.raises(ValueError, match="states must be"):
        backend.stream(reservoir, iter([]))
    assert len(backend.stream(reservoir, np.array([None, None])).states) == 2
    with pytest.raises(ValueError, match=r"state\.generator must be"):
        backend.run(reservoir, [0], state=qrc.ReservoirState(generator={"bit_generator": "PCG64"}))
