"""Apply an Aer noise model to a step: its gate errors and its readout errors."""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from itertools import groupby
from typing import Any

import numpy as np
import scipy.sparse
from qiskit import transpile
from qiskit.circuit import Gate, Instruction, QuantumCircuit
from qiskit.circuit.library import UnitaryGate, get_standard_gate_name_mapping
from qiskit.quantum_info import Operator, Pauli, PauliList, SuperOp
from qiskit.transpiler.exceptions import TranspilerError
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from ..._resources import require_memory
from ..._typing import RealArray
from ...circuits import LindbladEvolution
from ...reservoirs.observables import pauli_entries
from ...reservoirs.step import CHANNELS, IDLE, Placed, Step, as_circuit, flatten
from .pieces import pauli_rotations

# NoiseModel offers no public way to look an error up, short of serialising all of them.


def native_instructions(
    step: Step, model: NoiseModel | None, basis_gates: Sequence[str] | None
) -> list[Placed]:
    """Return the step in the gates that errors attach to: Aer's own, or ``basis_gates``."""
    noisy = model.noise_instructions if model else ()
    native = [inner for each in step.instructions for inner in _unroll(each, noisy)]
    if (basis_gates := _noisy_basis(basis_gates, model)) is None:
        return native
    native = [inner for each in native for inner in _as_gates(each)]
    compiled: list[Placed] = []
    # Runs of gates under one condition are compiled together.
    for (is_gate, _), run in groupby(native, lambda i: (_is_gate(i.operation), id(i.condition))):
        gates = list(run)
        if is_gate:
            circuit = _translate(as_circuit(gates, step.num_qubits), basis_gates)
            flat = flatten(circuit, range(step.num_qubits), ())
            gates = [each._replace(condition=gates[0].condition) for each in flat]
        compiled += gates
    return compiled


def _is_closed_evolution(operation: Any) -> bool:
    return isinstance(operation, LindbladEvolution) and not operation.jumps


def _as_gates(placed: Placed) -> Iterator[Placed]:
    """Yield gates for an evolution without jumps, and any other instruction as it is."""
    if not _is_closed_evolution(evolution := placed.operation):
        yield placed
        return
    circuit = pauli_rotations(evolution) if placed.expressions else evolution.definition
    if circuit is None:
        raise ValueError(
            "An evolution that depends on an input through terms that do not commute cannot be "
            "compiled into basis_gates. Write it as rotation gates, or leave basis_gates out and "
            "put the error on 'unitary'."
        )
    yield from (i._replace(condition=placed.condition) for i in flatten(circuit, placed.qubits, ()))


def _is_gate(operation: Any) -> bool:
    others = ("measure", "reset", "roerror", *IDLE, *CHANNELS)
    return operation.name not in others and not isinstance(operation, LindbladEvolution)


@cache
def _aer_gates() -> set[str]:
    known = AerSimulator(method="density_matrix").configuration().basis_gates
    return {*known} & {*get_standard_gate_name_mapping(), "unitary"}


def _unroll(placed: Placed, noisy: Sequence[str]) -> Iterator[Placed]:
    operation, label = placed.operation, getattr(placed.operation, "label", None)
    if label is None and operation.name in noisy:  # decomposing it would lose its error
        label = operation.name
    if not _is_gate(operation) or operation.name in _aer_gates():
        yield placed
    elif placed.expressions and (
        label is not None or operation.name in ("annotated", "hamiltonian")
    ):
        yield placed  # it has no matrix yet, and keeps its name or label
    elif label is None and getattr(operation, "definition", None) is not None:
        for inner in flatten(operation.definition, placed.qubits, ()):
            yield from _unroll(inner._replace(condition=placed.condition), noisy)
    else:  # one unitary, with the label that a noise model may refer to
        yield placed._replace(operation=UnitaryGate(Operator(operation), label, check_input=False))


def _translate(circuit: QuantumCircuit, basis_gates: Sequence[str]) -> QuantumCircuit:
    try:
        # Level 0 neither approximates nor turns swaps into a relabelling of the qubits.
        gates = sorted({*basis_gates, "reset", "delay"} - {"measure"})
        return transpile(circuit, basis_gates=gates, optimization_level=0)
    except (TranspilerError, ValueError) as error:
        raise ValueError(f"A step cannot be compiled into {list(basis_gates)}: {error}") from None


def quantum_error(model: NoiseModel, name: str, qubits: tuple[int, ...]) -> Any:
    """Return the error that the model puts on an instruction of that name or label, if any."""
    error = model._local_quantum_errors.get(name, {}).get(qubits)
    return model._default_quantum_errors.get(name) if error is None else error


def _readout_error(model: NoiseModel, qubit: int) -> Any:
    return model._local_readout_errors.get((qubit,), model._default_readout_error)


def with_errors(instructions: Sequence[Placed], model: NoiseModel, width: int) -> list[Placed]:
    """Return the instructions with the model's errors inserted where Aer applies them.

    Quantum errors follow a gate or reset, and precede a measurement. A readout error follows the
    measurement. Each error has the same classical condition as its instruction.
    """
    noisy, passes = [], model._pass_manager()
    for each in instructions:
        operation, name = each.operation, _name(each)
        error = None if operation.name in CHANNELS else quantum_error(model, name, each.qubits)
        errors = [] if error is None else [each._replace(operation=error.to_instruction(), bits=())]
        if operation.name == "measure":
            noisy += [*errors, each]
            if (readout := _readout_error(model, *each.qubits)) is not None:
                flips = Instruction("roerror", 0, 1, list(readout.probabilities))
                noisy.append(each._replace(operation=flips, qubits=()))
            continue
        added = [each]
        if passes is not None and not each.bits:  # such as relaxation during a delay
            flat = flatten(passes.run(as_circuit([each], width)), range(width), ())
            added = [inner._replace(condition=each.condition) for inner in flat]
        noisy += [added[0], *errors, *added[1:]]
    return noisy


def _name(placed: Placed) -> str:
    name = "unitary" if _is_closed_evolution(placed.operation) else placed.operation.name
    return str(getattr(placed.operation, "label", None) or name)


def _noisy_basis(basis_gates: Sequence[str] | None, model: NoiseModel | None) -> list[str] | None:
    """Drop noiseless entangling gates if a noisy one exists, since Aer always lists ``cx``."""
    if basis_gates is None:
        return None
    standard = get_standard_gate_name_mapping()
    wide = {name for name in basis_gates if name in standard and standard[name].num_qubits > 1}
    noisy = wide & set(model.noise_instructions if model else ())
    return [name for name in basis_gates if name not in wide or name in noisy or not noisy]


def check_noise_applies(model: NoiseModel, step: Sequence[Placed], width: int) -> None:
    """Raise ``ValueError`` if the model's errors would silently not apply to ``step``."""
    if any(len(qubits) > 1 for qubits in model._local_readout_errors):
        raise ValueError(
            "The noise model has a readout error on several qubits at once, which single-qubit "
            "measurements never trigger. Give each qubit its own one-qubit readout error."
        )
    errors: dict[tuple[str, Any], Any] = {
        (name, qubits): error
        for name, by_qubits in model._local_quantum_errors.items()
        for qubits, error in by_qubits.items()
    } | {(name, None): error for name, error in model._default_quantum_errors.items()}
    idle = {key: error.num_qubits for key, error in errors.items() if key[0] != "measure"}
    touched, missed = set(), set()
    for instruction in step:
        qubits, name = instruction.qubits, _name(instruction)
        key = (name, qubits) if (name, qubits) in errors else (name, None)
        if key in errors and errors[key].num_qubits != len(qubits):
            raise ValueError(
                f"The noise model puts a {errors[key].num_qubits}-qubit error on {name!r}, which "
                f"acts on {len(qubits)} qubits. Widen it with error.tensor(error)."
            )
        if key in errors or (instruction.operation.name == "delay" and model._custom_noise_passes):
            touched.add((name, len(qubits)))
            idle.pop(key, None)
        elif isinstance(instruction.operation, Gate) or _is_closed_evolution(instruction.operation):
            missed.add((name, len(qubits)))
    # Look for an unused error together with a noiseless gate that it was probably meant for.
    unused = {size for (name, _), size in idle.items() if name != "reset"}
    entangler = any(size > 1 for _, size in missed) and any(size > 1 for size in unused)
    single = 1 in unused and not any(
        size == 1 and name not in ("reset", "measure") for name, size in touched
    )
    whole = unused and any(name == "unitary" for name, _ in missed)
    if entangler or single or whole or (not touched and (idle or model._custom_noise_passes)):
        raise ValueError(
            f"The noise model would {'miss gates' if touched else 'touch no gate'} of the step: "
            f"errors on {sorted({name for name, _ in idle}) or ['delay']} "
            f"never apply, while {sorted({name for name, _ in missed})} would run without noise. "
            "For a device's model, use the backend's from_device. Otherwise compile the step "
            "into the noisy gates with basis_gates=noise_model.basis_gates, or attach the errors "
            "to the step's own gates and qubits."
        )
    if not touched and all(
        np.array_equal(reported_signs(model, qubit), [1, -1]) for qubit in range(width)
    ):
        raise ValueError(
            f"The noise model would touch no gate or measurement on qubits 0 to "
            f"{width - 1}. Give each of these qubits its own one-qubit readout error."
        )


def reported_signs(model: NoiseModel | None, qubit: int) -> RealArray:
    """Return the mean outcome ±1 that a measurement of ``qubit`` reports for |0> and for |1>."""
    signs = np.array([1.0, -1.0])
    if model is None:
        return signs
    readout = _readout_error(model, qubit)
    if readout is not None:
        signs = readout.probabilities @ signs
    error = quantum_error(model, "measure", (qubit,))
    if error is None:
        return signs
    observable = (SuperOp(error).data.conj().T @ np.diag(signs).ravel()).reshape(2, 2)
    if abs(observable[0, 1]) > 1e-12:
        raise ValueError(
            "The noise model's error on 'measure' tilts the measured axis, so its effect depends "
            "on how a Pauli string is rotated into Z. Use a ReadoutError or a Pauli error."
        )
    return np.asarray(observable.diagonal().real)


def measurement_matrix(paulis: PauliList, model: NoiseModel | None) -> scipy.sparse.csr_array:
    """Return the matrix from a flattened density matrix to each string's noisy expectation.

    A qubit whose reported mean is ``a z + b`` measures ``a P + b`` in place of its Pauli ``P``.
    """
    width = paulis.num_qubits
    signs = np.array([reported_signs(model, qubit) for qubit in range(width)])
    slopes, offsets = signs @ [0.5, -0.5], signs @ [0.5, 0.5]
    spread = np.sum(paulis.x & (offsets != 0), axis=1)
    require_memory(
        64 * 2**width * int(np.sum(2.0**spread)),
        f"Reading {len(paulis)} Pauli strings on {width} qubits",
        "Use fewer qubits or observables.",
    )
    if not offsets.any():
        columns, entries = pauli_entries(paulis)
        np.conj(entries, out=entries)
        entries *= np.where(paulis.x | paulis.z, slopes, 1).prod(axis=1)[:, None]
        columns += 2**width * np.arange(2**width)
        starts = 2**width * np.arange(len(paulis) + 1)
        parts = entries.ravel(), columns.ravel(), starts
        return scipy.sparse.csr_array(parts, shape=(len(paulis), 4**width))
    rows = []
    for pauli in paulis:
        support = pauli.x | pauli.z
        if offsets[support].any():
            factors = [
                slopes[q] * Pauli((pauli.z[[q]], pauli.x[[q]])).to_matrix() + offsets[q] * np.eye(2)
                if support[q]
                else np.eye(2)
                for q in reversed(range(width))
            ]
            sign = scipy.sparse.csr_array([[(-1j) ** pauli.phase]])
            matrix = reduce(lambda a, b: scipy.sparse.kron(a, b, format="csr"), factors, sign)
        else:
            matrix = slopes[support].prod() * scipy.sparse.csr_array(pauli.to_matrix(sparse=True))
        rows.append(matrix.conj().reshape(1, -1))
    return scipy.sparse.vstack(rows, format="csr")
