"""A step as input-dependent matrices, for the simulators that run arbitrary circuits."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import scipy.fft
import scipy.sparse
import scipy.special
from qiskit.circuit import Parameter, ParameterExpression, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import Operator

from .._resources import require_memory
from .._typing import ComplexArray, RealArray
from ..circuits import EvolutionGate, LindbladEvolution
from ..circuits.encoding import DomainError
from ..reservoirs import Observables
from ..reservoirs.step import (
    CHANNELS,
    IDLE,
    Condition,
    Placed,
    channel_matrix,
    flatten,
    is_standard,
)

#: Maps values of shape ``(rows, variables)`` to a matrix for each row, or to one for all rows.
Matrices: TypeAlias = Callable[[RealArray], Any]
#: The lowest and the highest value of each input.
Hull: TypeAlias = tuple[tuple[float, float], ...]

_STANDARD = get_standard_gate_name_mapping()
_RESET = np.outer([1, 0, 0, 0], [1, 0, 0, 1])
#: Chebyshev coefficients below this are dropped.
_TRUNCATION = 1e-13


def _measure(rows: RealArray) -> ComplexArray:
    """Return the channel on (bit, row, column) that overwrites the bit with the Z outcome."""
    matrix = np.zeros((1, 8, 8), dtype=complex)
    matrix[0, [0, 0, 7, 7], [0, 4, 3, 7]] = 1
    return matrix


@dataclass(frozen=True, eq=False)
class Operation:
    """A unitary or a channel on some qubits and classical bits.

    The *variables* of a step are its inputs, followed by the features that are fed back.

    Attributes:
        matrices: Returns the matrix for each row of variables. A unitary's index is (bits, qubits),
            with the bits as controls. A channel's is (bits, row, column): it acts on one density
            matrix for each value of the bits. The first qubit and bit are the least significant.
        frequencies: For each variable that the matrix depends on, a bound on its angular frequency
            in that variable. It is infinite unless the angles are affine in the variable.
        is_reset: Whether it is an unconditional reset.
        lindblad: For an unconditional Lindblad evolution with jumps, the equation and the values
            of its drives.
    """

    qubits: tuple[int, ...]
    bits: tuple[int, ...]
    is_unitary: bool
    matrices: Matrices
    frequencies: Mapping[int, float] = field(default_factory=dict)
    is_reset: bool = False
    lindblad: "tuple[LindbladEvolution, Angles] | None" = None

    @property
    def is_measurement(self) -> bool:
        """Whether it is an unconditional measurement."""
        return self.matrices is _measure

    @classmethod
    def fixed(
        cls, matrix: Any, qubits: Sequence[int], bits: Sequence[int] = (), *, unitary: bool = False
    ) -> "Operation":
        """Return an operation that does not depend on the inputs."""
        stack = np.asarray(matrix, dtype=complex)[None]
        return cls(tuple(qubits), tuple(bits), unitary, lambda rows: stack)

    @classmethod
    def measurement(cls, qubit: int, bit: int) -> "Operation":
        """Return the measurement of a qubit into a bit."""
        return cls((qubit,), (bit,), False, _measure)


@dataclass(frozen=True, eq=False)
class CompiledStep:
    """A reservoir's step as a list of operations, with the noise channels inserted.

    Attributes:
        memory: The qubits that are carried into the next step. The others start it in ``|0>``.
        nodes: The operations up to each virtual node. The last is the whole step.
        observables: Pauli strings of the qubits, or if they are ``measured``, of the bits.
        measurement: With readout noise, the matrix that maps ``ρ.ravel()`` to the strings' values.
        variables: Maps inputs to the operations' variables; ``None`` if they are the same.
    """

    num_qubits: int
    num_bits: int
    memory: tuple[int, ...]
    nodes: Sequence[Sequence[Operation]]
    observables: Observables
    measurement: scipy.sparse.csr_array | None = None
    variables: Callable[[RealArray], RealArray] | None = None

    def with_channel(self, channel: ComplexArray) -> "CompiledStep":
        """Return the step with a one-qubit channel on every qubit, just before it is read.

        That is at the end of the step, or for ``"measured"`` before the qubit's last measurement.
        """
        nodes = [[*node] for node in self.nodes]
        for node, qubit in product(nodes, range(self.num_qubits)):
            reads = [at for at, op in enumerate(node) if op.is_measurement and qubit in op.qubits]
            place = reads[-1] if reads and self.observables.measured else len(node)
            node.insert(place, Operation.fixed(channel.reshape(4, 4), [qubit]))
        return replace(self, nodes=nodes)

    def hull(self, series: Sequence[RealArray]) -> Hull:
        """Return the range of each input in these series; empty if ``variables`` is set."""
        if self.variables is not None:
            return ()
        lows = np.min([inputs.min(axis=0) for inputs in series], axis=0)
        highs = np.max([inputs.max(axis=0) for inputs in series], axis=0)
        return tuple(zip(lows.tolist(), highs.tolist(), strict=True))


class Angles:
    """An instruction's ``params`` for many rows of variables at once.

    Attributes:
        slopes: For each of the ``params``, its derivative by each variable that it depends on;
            infinite if it is not affine.
        num_variables: The number of variables in a row.
    """

    def __init__(self, values: Sequence[Any], columns: Mapping[Parameter, int]) -> None:
        self._offsets, self._weights = np.zeros(len(values)), np.zeros((len(columns), len(values)))
        self._curved: list[tuple[int, ParameterExpression, dict[Parameter, int]]] = []
        self.slopes: list[dict[int, float]] = []
        self.num_variables = len(columns)
        for place, value in enumerate(values):
            own = {each: columns[each] for each in getattr(value, "parameters", ())}
            slopes = {column: _slope(value, each) for each, column in own.items()}
            offset = value.bind_all(dict.fromkeys(own, 0.0)) if own else float(value)
            if (
                all(map(math.isfinite, slopes.values()))
                and np.isreal(offset)
                and np.isfinite(offset)
            ):
                self._offsets[place] = offset.real
                self._weights[list(slopes), place] = list(slopes.values())
            else:
                slopes = dict.fromkeys(slopes, math.inf)
                self._curved.append((place, value, own))
            self.slopes.append(slopes)

    def __call__(self, rows: RealArray) -> RealArray:
        """Return the values, of shape ``(rows, params)``."""
        values = rows @ self._weights + self._offsets
        for place, expression, own in self._curved:
            given = rows[:, list(own.values())].tolist()
            found = np.array([expression.bind_all(dict(zip(own, v, strict=True))) for v in given])
            if (bad := ~np.isfinite(found) | (np.abs(found.imag) > 1e-12)).any():
                at = zip(own, given[int(np.argmax(bad))], strict=True)
                raise DomainError(
                    f"The step's angle {expression} is not a real number at "
                    f"{', '.join(f'{name}={value:g}' for name, value in at)}. Rescale the series, "
                    "or let an estimator's input_range do it."
                )
            values[:, place] = found.real
        return values

    @property
    def affine(self) -> tuple[RealArray, RealArray] | None:
        """``weights`` and ``offsets``, if the values are ``rows @ weights + offsets``."""
        return None if self._curved else (self._weights, self._offsets)

    def frequencies(self, widths: Sequence[float]) -> dict[int, float]:
        """Return the frequency in each variable, given the frequency ``widths`` in each angle."""
        pairs = zip(self.slopes, widths, strict=True)
        return summed([{v: abs(s) * max(w, 1e-300) for v, s in own.items()} for own, w in pairs])


def summed(frequencies: Sequence[Mapping[int, float]]) -> dict[int, float]:
    """Return the frequencies of a product of matrices."""
    variables = {variable for each in frequencies for variable in each}
    return {v: sum(each.get(v, 0.0) for each in frequencies) for v in variables}


def _slope(expression: ParameterExpression, parameter: Parameter) -> float:
    try:
        slope = expression.gradient(parameter)
    except RuntimeError:  # such as sign(u)
        return math.inf
    return float(slope) if isinstance(slope, int | float) else math.inf


def operations_of(
    instructions: Sequence[Placed], variables: Sequence[Parameter]
) -> list[Operation]:
    """Return the operations of flattened instructions."""
    columns = {parameter: column for column, parameter in enumerate(variables)}
    channels: dict[Any, ComplexArray] = {}  # a cache, since Aer errors convert slowly
    return [
        _controlled(operation, each.condition) if each.condition else operation
        for each in instructions
        for operation in _convert(each, columns, channels)
    ]


def _convert(
    placed: Placed, columns: Mapping[Parameter, int], channels: dict[Any, ComplexArray]
) -> Iterator[Operation]:
    gate, qubits, bits, _ = placed
    name, standard = gate.name, is_standard(gate)
    if name in IDLE:
        return
    if name == "reset":
        yield replace(Operation.fixed(_RESET, qubits), is_reset=True)
    elif name == "measure":
        yield Operation.measurement(*qubits, *bits)
    elif name == "roerror":
        yield Operation.fixed(np.transpose(gate.params), (), bits)
    elif name in CHANNELS:
        require_memory(16 ** (len(qubits) + 1) * 4, f"A channel on {len(qubits)} qubits")
        key = getattr(getattr(gate, "_quantum_error", None), "id", id(gate))
        if key not in channels:
            channels[key] = channel_matrix(gate)
        yield Operation.fixed(channels[key], qubits)
    elif isinstance(gate, LindbladEvolution):
        yield _driven(gate, qubits, Angles(gate.params, columns))
    elif standard and placed.expressions:
        yield _rotation(placed, columns)
    elif standard or name == "unitary" or isinstance(gate, EvolutionGate):
        yield Operation.fixed(gate.to_matrix(), qubits, unitary=True)
    elif name != "hamiltonian" and getattr(gate, "definition", None) is not None:
        for inner in flatten(gate.definition, qubits, ()):
            yield from _convert(inner, columns, channels)
    elif placed.expressions:
        yield _bound_row_by_row(placed, columns)
    else:
        yield Operation.fixed(Operator(gate).data, qubits, unitary=True)


@dataclass(frozen=True, eq=False)
class Rotation:
    """The matrices ``Σ_j exp(i θ · k_j) M_j``, with the ``M_j`` as the rows of ``terms``."""

    angles: Angles
    harmonics: RealArray
    terms: ComplexArray

    def __call__(self, rows: RealArray) -> Any:
        size = math.isqrt(self.terms.shape[1])
        flat = np.exp(1j * (self.angles(rows) @ self.harmonics)) @ self.terms
        return flat.reshape(-1, size, size)


@dataclass(frozen=True, eq=False)
class Driven:
    """The matrices of an evolution whose drives depend on the variables."""

    equation: LindbladEvolution
    values: Angles

    def __call__(self, rows: RealArray) -> ComplexArray:
        equation, values = self.equation, self.values(rows)
        return equation.superoperators(values) if equation.jumps else equation.unitaries(values)


@dataclass(frozen=True, eq=False)
class Controlled:
    """The matrices ``on ⊗ inner + off`` of an operation under a condition."""

    on: Any
    inner: Matrices
    off: Any

    def __call__(self, rows: RealArray) -> Any:
        return np.kron(self.on, self.inner(rows)) + self.off


def _rotation(placed: Placed, columns: Mapping[Parameter, int]) -> Operation:
    gate = placed.operation
    free = [value for value in gate.params if getattr(value, "parameters", None)]
    given = tuple(None if getattr(v, "parameters", None) else float(v) for v in gate.params)
    harmonics, terms = _fourier_series(gate.name, given)
    angles = Angles(free, columns)
    frequencies = angles.frequencies(np.abs(harmonics).max(axis=1).tolist())
    return Operation(placed.qubits, (), True, Rotation(angles, harmonics, terms), frequencies)


@lru_cache(maxsize=256)
def _fourier_series(name: str, given: tuple[float | None, ...]) -> tuple[RealArray, ComplexArray]:
    """Return ``k`` and ``M`` of ``gate(θ) = Σ_j exp(i θ · k_j) M_j``.

    ``θ`` holds the angles that are ``None`` in ``given``. Qiskit's standard gates contain only the
    harmonics 0, ±1/2 and ±1 of each angle.
    """
    grids = [4 * np.pi * np.arange(5) / 5 if value is None else [value] for value in given]
    samples = np.array([_STANDARD[name].base_class(*at).to_matrix() for at in product(*grids)])
    count = given.count(None)
    terms = np.fft.fftn(samples.reshape(*[5] * count, -1), axes=range(count), norm="forward")
    terms = np.where(np.abs(terms) > 1e-14, terms, 0).reshape(5**count, -1)
    harmonics = np.array(list(product([0, 0.5, 1, -1, -0.5], repeat=count)))
    return harmonics[terms.any(axis=1)].T, terms[terms.any(axis=1)]


def _driven(gate: LindbladEvolution, qubits: tuple[int, ...], values: Angles) -> Operation:
    levels = abs(gate.time) * np.linalg.eigvalsh(gate.matrices()[1])
    widths = np.ptp(levels, axis=1) if gate.jumps else np.abs(levels).max(axis=1)
    frequencies = values.frequencies(widths.tolist())
    driven = Driven(gate, values)
    constant = cache(lambda: driven(np.zeros((1, values.num_variables))))
    matrices: Matrices = driven if frequencies else lambda rows: constant()
    lindblad = (gate, values) if gate.jumps else None
    return Operation(qubits, (), not gate.jumps, matrices, frequencies, lindblad=lindblad)


def _bound_row_by_row(placed: Placed, columns: Mapping[Parameter, int]) -> Operation:
    circuit = QuantumCircuit(len(placed.qubits))
    circuit.append(placed.operation, circuit.qubits)
    own, check = [columns[each] for each in circuit.parameters], Angles(placed.expressions, columns)

    def matrices(rows: RealArray) -> ComplexArray:
        check(rows)
        return np.array([Operator(circuit.assign_parameters(row)).data for row in rows[:, own]])

    return Operation(placed.qubits, (), True, matrices, dict.fromkeys(own, math.inf))


def _controlled(operation: Operation, condition: Condition) -> Operation:
    """Return the operation conditioned on classical bits, which become the most significant."""
    cases, width = len(condition.holds), len(operation.qubits)
    size = 2 ** (len(operation.bits) + width * (1 if operation.is_unitary else 2))
    job = f"An if_test on {len(condition.bits)} bits and {width} qubits"
    require_memory(64 * (cases * size) ** 2, job, "Test fewer bits at once.")
    on, off = np.diag(condition.holds), np.kron(np.diag(~condition.holds), np.eye(size))
    return Operation(
        operation.qubits,
        (*operation.bits, *condition.bits),
        operation.is_unitary,
        Controlled(on, operation.matrices, off),
        operation.frequencies,
    )


def count_chebyshev_terms(frequencies: Mapping[int, float], hull: Hull) -> float:
    """Return the number of Chebyshev terms needed over the input range ``hull``.

    It is infinite if the matrix depends on anything but a single input, or oscillates too fast.
    """
    if len(frequencies) != 1 or (variable := next(iter(frequencies))) >= len(hull):
        return math.inf
    phase = frequencies[variable] * (hull[variable][1] - hull[variable][0]) / 2
    if not phase < 200:
        return math.inf
    orders = np.arange(math.ceil(phase) + 1, 300)  # the series of exp(i phase x) bounds it
    return float(orders[np.argmax(scipy.special.jv(orders, phase) < _TRUNCATION / 2)])


class ChebyshevSeries:
    """A Chebyshev expansion of ``matrices`` in one input, over the input range ``hull``.

    Inputs outside that range are evaluated directly. The number of terms comes from the bound on
    the frequencies, not from sampling.
    """

    def __init__(self, matrices: Matrices, frequencies: Mapping[int, float], hull: Hull) -> None:
        (self._variable,), self._matrices = frequencies, matrices
        self._count = int(count_chebyshev_terms(frequencies, hull))
        self._low, self._high = hull[self._variable]
        self._terms: Any = None

    def __call__(self, rows: RealArray) -> Any:
        """Return the matrix for each row."""
        if not self.covers(rows):
            return self._matrices(rows)
        terms = self.terms(rows.shape[1])
        flat = self.weights(rows) @ terms.reshape(len(terms), -1).view(float)
        return flat.view(terms.dtype).reshape(-1, *terms.shape[1:])

    def covers(self, rows: RealArray) -> bool:
        """Return whether all rows are inside the expansion's range."""
        values = rows[:, self._variable]
        return bool(self._low <= values.min() and values.max() <= self._high)

    def weights(self, rows: RealArray) -> RealArray:
        """Return the Chebyshev polynomials' values for rows inside the range."""
        share = (rows[:, self._variable] - self._low) / (self._high - self._low or 1)
        return np.cos(np.outer(np.arccos(2 * share - 1), np.arange(len(self.terms(rows.shape[1])))))

    def terms(self, variables: int) -> Any:
        """Return the coefficient matrices, for a step with ``variables`` variables."""
        if self._terms is None:
            count, nodes = self._count, np.zeros((self._count, variables))
            shares = (1 + np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2
            nodes[:, self._variable] = self._low + (self._high - self._low) * shares
            samples = np.ascontiguousarray(self._matrices(nodes))
            transform = scipy.fft.dct(np.eye(count), axis=0) / count
            transform[0] /= 2
            terms = transform @ samples.reshape(count, -1).view(float)
            last = np.flatnonzero(np.abs(terms).max(axis=1) > _TRUNCATION / 10).max(initial=0)
            self._terms = terms[: last + 1].view(samples.dtype).reshape(-1, *samples.shape[1:])
        return self._terms
