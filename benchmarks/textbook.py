"""The baselines: the paper's equations in NumPy, in jitted JAX and in plain Aer.

They use nothing from the library. Qubit 0, the last Kronecker factor, takes the input.
"""

from collections.abc import Callable
from functools import reduce
from itertools import combinations

import numpy as np
import scipy.sparse
from qiskit import QuantumCircuit
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import SparsePauliOp


def _products(n: int, order: int) -> list[SparsePauliOp]:
    modes = [
        SparsePauliOp.from_sparse_list([("Z" * qubit + axis, range(qubit + 1), 1)], n)
        for qubit in range(n)
        for axis in "XY"
    ]
    return [reduce(SparsePauliOp.dot, group) for group in combinations(modes, order)]


def bilinears(n: int) -> list[SparsePauliOp]:
    """Return each ``i m_p m_q``."""
    return [(1j * pair).simplify() for pair in _products(n, 2)]


def local_z(n: int) -> list[SparsePauliOp]:
    """Return Z on each qubit."""
    return [SparsePauliOp.from_sparse_list([("Z", [qubit], 1)], n) for qubit in range(n)]


def syk_unitary(n: int, g: float, time: float, seed: int) -> np.ndarray:
    """Return the evolution under Eq. (12), for the same draw as ``SYKReservoir``."""
    rng, angle = np.random.default_rng(seed), np.arctan(g)
    hamiltonian = 0
    for weight, terms in ((np.cos(angle), bilinears(n)), (np.sin(angle), _products(n, 4))):
        draw = rng.standard_normal(len(terms))
        weights = weight * draw / np.linalg.norm(draw)
        hamiltonian += SparsePauliOp.sum(
            list(map(SparsePauliOp.__mul__, terms, weights))
        ).to_matrix()
    levels, basis = np.linalg.eigh(hamiltonian)
    return basis * np.exp(-1j * levels * time) @ basis.T.conj()


def features(unitary: np.ndarray, observables: list[SparsePauliOp], inputs) -> np.ndarray:
    """Run Eqs. (1) and (2) on the whole density matrix, with one sparse product to read it."""
    size, inverse = len(unitary), unitary.T.conj()
    flat = [each.to_matrix(sparse=True).conj().reshape(1, size**2) for each in observables]
    read = scipy.sparse.vstack(flat, format="csr")
    memory = np.diag(np.eye(size // 2, dtype=complex)[0])
    table = np.zeros((len(inputs), len(observables)))
    for row, value in zip(table, inputs, strict=True):
        qubit = np.sqrt([1 - value, value])
        state = unitary @ np.kron(memory, np.outer(qubit, qubit)) @ inverse
        row[:] = np.real(read @ state.ravel())
        memory = state[0::2, 0::2] + state[1::2, 1::2]
    return table


def jitted_loop(unitary: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return what an expert would write: a jitted JAX scan over the memory alone, reading Z."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    size, qubits = len(unitary) // 2, len(unitary).bit_length() - 1
    columns = jnp.asarray(unitary.reshape(2 * size, size, 2))
    signs = jnp.asarray(1.0 - 2 * (np.arange(2 * size) >> np.arange(qubits)[:, None] & 1))

    def step(memory, value):
        kraus = jnp.sqrt(1 - value) * columns[..., 0] + jnp.sqrt(value) * columns[..., 1]
        left, right = kraus @ memory, kraus.conj()
        populations = jnp.sum(left * right, axis=1).real
        return left.reshape(size, -1) @ right.reshape(size, -1).T, signs @ populations

    ground = jnp.zeros((size, size), complex).at[0, 0].set(1)
    scan = jax.jit(lambda inputs: jax.lax.scan(step, ground, inputs)[1])
    return lambda inputs: np.asarray(scan(inputs))


def aer_features(unitary: np.ndarray, observables: list[SparsePauliOp], inputs) -> np.ndarray:
    """Run one Aer circuit with a ``save_expectation_value`` for each observable and step."""
    from qiskit_aer import AerSimulator

    gate = UnitaryGate(unitary)
    circuit = QuantumCircuit(gate.num_qubits)
    for step, value in enumerate(inputs):
        circuit.reset(0)
        circuit.ry(2 * np.arcsin(np.sqrt(value)), 0)
        circuit.append(gate, circuit.qubits)
        for index, observable in enumerate(observables):
            circuit.save_expectation_value(observable, circuit.qubits, f"{step} {index}")
    data = AerSimulator(method="density_matrix").run(circuit, shots=1).result().data()
    columns = range(len(observables))
    return np.array([[data[f"{step} {i}"] for i in columns] for step in range(len(inputs))])


def product_performance(
    unitary: np.ndarray, observables: list[SparsePauliOp], lags: list[int], ridge: float = 1e-4
) -> np.ndarray:
    """Return Eq. (S96) for each lag, iterating Eq. (S90) until it changes by less than 1e-10."""
    size = len(unitary) // 2
    # Eq. (S93): the mean input state, then its X and Z parts scaled to unit variance.
    mean_input = np.array([[0.5, np.pi / 8], [np.pi / 8, 0.5]])
    x_part = np.sqrt(1 / 6 - np.pi**2 / 64) * np.array([[0, 1], [1, 0]])
    z_part = np.diag([-1, 1]) / np.sqrt(12)
    tensor = unitary.reshape(size, 2, size, 2)
    turned = [unitary.T.conj() @ each.to_matrix() @ unitary for each in observables]
    turned = np.reshape(turned, (-1, size, 2, size, 2))
    steps, reads = [], []
    for part in (mean_input, x_part, z_part):  # a Hermitian A is held as Re A + Im A
        image = np.einsum("iakb,bc,jalc->ijkl", tensor, part, tensor.conj(), optimize=True)
        steps.append((image.real + image.imag.swapaxes(2, 3)).reshape(size**2, -1))
        reduced = np.einsum("oibjc,cb->oij", turned, part).reshape(len(turned), -1)
        reads.append(reduced.real + reduced.imag)

    mixed = np.eye(size).ravel() / size
    mean = np.linalg.solve(np.eye(size**2) - steps[0] + size * np.outer(mixed, mixed), mixed)
    kicks = np.stack([steps[1] @ mean, steps[2] @ mean])
    source = kicks.T @ kicks
    covariance, change = source, np.inf
    while change >= 1e-10 * np.linalg.norm(source):
        updated = source + sum(step @ covariance @ step.T for step in steps)
        covariance, change = updated, np.linalg.norm(updated - covariance)

    present = np.stack([reads[1] @ mean, reads[2] @ mean])
    sigma = present.T @ present + sum(read @ covariance @ read.T for read in reads)
    inverse = np.linalg.inv(sigma + ridge * np.eye(len(sigma)))
    traces = [kicks[1]]
    while len(traces) < max(lags):
        traces.append(steps[0] @ traces[-1])
    crosses = [reads[2] @ traces[lag - 1] for lag in lags]
    return np.array([c @ (inverse + ridge * inverse @ inverse) @ c for c in crosses])
