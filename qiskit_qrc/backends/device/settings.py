"""Group Pauli strings into a small number of measurement settings."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Clifford, PauliList

from ..._typing import RealArray
from ...circuits.givens import majorana_content


@dataclass(frozen=True, eq=False)
class Setting:
    """A measurement setting: a change of basis that turns some strings into products of Z.

    Attributes:
        basis_change: A Clifford circuit, after which every qubit is measured.
        strings: The indices of the strings that it reads. Each string has one setting.
        supports: The qubits whose outcomes multiply to each of them, as ``(strings, qubits)``.
        signs: The sign of each product.
    """

    basis_change: QuantumCircuit
    strings: NDArray[np.intp]
    supports: NDArray[np.bool_]
    signs: RealArray

    @classmethod
    def of(cls, paulis: PauliList, strings: list[int], basis_change: QuantumCircuit) -> "Setting":
        """Return the setting in which ``basis_change`` reads these strings."""
        turned = paulis[strings]
        if len(basis_change):
            turned = turned.evolve(Clifford(basis_change), frame="s")
        return cls(basis_change, np.array(strings), turned.z, 1.0 - turned.phase)


def measurement_settings(paulis: PauliList) -> list[Setting]:
    """Return ``2 N - 1`` settings for the full set of bilinears, and one-qubit bases otherwise.

    Stored outcomes are read with these settings, so changing them needs a new store format.
    """
    width, content = paulis.num_qubits, majorana_content(paulis)
    if len(paulis) == width * (2 * width - 1) and (content.sum(axis=1) == 2).all():
        pairs = np.nonzero(content)[1].reshape(-1, 2).tolist()
        return _matchings(paulis, {(p, q): index for index, (p, q) in enumerate(pairs)})
    return one_qubit_settings(paulis)


def one_qubit_settings(paulis: PauliList) -> list[Setting]:
    """Group the strings greedily, heaviest first, into sets that commute qubit by qubit."""
    letters = paulis.x + 2 * paulis.z.astype(np.int8)  # I, X, Z, Y
    axes = np.zeros_like(letters)
    groups: list[list[int]] = []
    for index in np.argsort(-np.count_nonzero(letters, axis=1), kind="stable"):
        string, tried = letters[index], axes[: len(groups) + 1]
        group = int(np.argmax(((tried == string) | (tried == 0) | (string == 0)).all(axis=1)))
        if group == len(groups):
            groups.append([])
        groups[group].append(int(index))
        axes[group] |= string
    settings = []
    for strings, chosen in zip(groups, axes, strict=False):
        circuit = QuantumCircuit(paulis.num_qubits)
        for qubit in np.flatnonzero(chosen == 1).tolist():
            circuit.h(qubit)
        for qubit in np.flatnonzero(chosen == 3).tolist():
            circuit.sx(qubit)
        settings.append(Setting.of(paulis, strings, circuit))
    return settings


def _matchings(paulis: PauliList, index: dict[tuple[int, int], int]) -> list[Setting]:
    """Return ``2 N - 1`` perfect matchings of the Majoranas that contain every pair once."""
    last = 2 * paulis.num_qubits - 1
    settings = []
    for turn in range(last):
        pairs = [(p, q) for p, q in combinations(range(last), 2) if (p + q - 2 * turn) % last == 0]
        pairs = sorted([*pairs, (turn, last)], key=lambda pair: (sum(pair), pair))
        settings.append(Setting.of(paulis, [index[pair] for pair in pairs], _gather(pairs)))
    return settings


def _gather(pairs: list[tuple[int, int]]) -> QuantumCircuit:
    """Return a circuit that swaps adjacent Majoranas until pair j's bilinear is ±Z on qubit j."""
    goals = [j for _, j in sorted((mode, j) for j, pair in enumerate(pairs) for mode in pair)]
    circuit = QuantumCircuit(len(pairs))
    while goals != sorted(goals):
        for mode in [*range(0, len(goals), 2), *range(1, len(goals) - 1, 2)]:
            if goals[mode] > goals[mode + 1]:
                goals[mode], goals[mode + 1] = goals[mode + 1], goals[mode]
                qubit = mode // 2
                if mode % 2 == 0:
                    circuit.s(qubit)
                else:  # exp(-iπ XX / 4)
                    both = [qubit, qubit + 1]
                    circuit.h(both)
                    circuit.cz(*both)
                    circuit.s(both)
                    circuit.h(both)
    return circuit
