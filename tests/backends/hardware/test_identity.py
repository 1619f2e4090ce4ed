"""A store must tell reservoirs apart, and know each one again."""

from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp, random_unitary

import qiskit_qrc as qrc
from qiskit_qrc.backends.hardware.identity import describe_reservoir, digest


def reservoirs(size):
    """Return one of each kind of evolution, which all depend on an integer."""
    operator = SparsePauliOp(["XX", "ZI"], [1, size])
    inner, wrapped, matrix, waiting = (QuantumCircuit(2) for _ in range(4))
    inner.rxx(size, 0, 1)
    wrapped.append(inner.to_gate(label="mine"), [0, 1])
    matrix.unitary(random_unitary(4, seed=size), [0, 1])
    waiting.delay(16 * size, 0)
    return [
        *map(qrc.HamiltonianReservoir, (operator, operator.to_matrix())),
        *(qrc.CircuitReservoir(circuit, "z") for circuit in (wrapped, matrix, waiting)),
    ]


def test_only_equal_reservoirs_share_a_name():
    first, again, other = (
        [digest(describe_reservoir(each)) for each in reservoirs(size)] for size in (1, 1, 2)
    )
    assert first == again
    assert len({*first, *other}) == 10
