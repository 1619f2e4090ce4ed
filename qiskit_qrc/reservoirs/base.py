"""The base class of all reservoirs."""

from __future__ import annotations

import copy
import hashlib
import pickle
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qiskit.circuit import Clbit, Parameter, ParameterExpression, ParameterVector, QuantumCircuit
from qiskit.quantum_info import Kraus
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import UNUSED

from .._checks import as_floats, check_integer, check_real, check_series
from .._resources import FEWER_FEATURES, cached, require_memory
from .._typing import ComplexArray, RealArray
from ..circuits import EncodingGate, circuit_unitary, resolve_encoding
from .exact import exact_evolution
from .observables import (
    Observables,
    check_feature_count,
    check_set_name,
    named_set,
    resolve_observables,
)
from .step import Step, unshared

#: Prevents recursion: ``validate`` builds the step, and building it may call ``validate`` again.
_checking_step = ContextVar("checking_step", default=False)


class Wiring(NamedTuple):
    """The roles of a step's parameters (input or feedback), and the leak rate of its features.

    Attributes:
        inputs: The input parameters or their names, in the order of the channels. ``None`` means
            all parameters that are not in ``feedback``, in Qiskit's order.
        feedback: Maps a parameter, or its name, to the name of a feature. The parameter is set to
            that feature's value at the previous time step.
        leak: The leak rate ``ε`` of the filter ``x_k = (1 - ε) x_(k-1) + ε <O>_k``.
    """

    inputs: Sequence[Parameter | str] | Parameter | None = None
    feedback: Mapping[Any, str] | None = None
    leak: float = 1.0


class Reservoir(BaseEstimator):  # type: ignore[misc]
    """Base class of all reservoirs: a circuit for one time step, repeated for each input.

    Every backend compiles the circuit that :meth:`step` returns. The *standard step* resets the
    input qubits, encodes the input ``u_k`` on them, and applies a fixed unitary ``U`` (Eq. 2):

    ``ρ_k = U [Tr_in(ρ_(k-1)) ⊗ |ψ(u_k)><ψ(u_k)|] U†``

    The features are the expectation values ``Tr(O_i ρ_k)``. A reservoir holds no quantum state,
    only parameters, which scikit-learn's ``get_params`` and ``set_params`` read and change.

    A subclass stores its constructor's arguments unchanged under their own names and calls
    :meth:`validate`. It implements ``_evolution(fraction)`` for the standard step, or overrides
    :meth:`step` for any other. If it is random, it takes an integer ``seed``.

    Qubits are in Qiskit's order: qubit 0 is the last Kronecker factor and the last letter of a
    Pauli label. It is the first input qubit, and the first mode in the Jordan-Wigner order.

    Attributes:
        num_qubits: The number of qubits ``N``, input qubits included.
        observables: The operators ``O_i``; see :func:`~qiskit_qrc.reservoirs.resolve_observables`.
        encoding: The input qubit's state. ``"amplitude"`` is ``√(1-u) |0> + √u |1>``, ``"angle"``
            is ``RY(πu) |0>`` and ``"mixed"`` is ``(1-u) |0><0| + u |1><1|``. For another, pass a
            subclass of :class:`~qiskit_qrc.circuits.EncodingGate`.
        input_qubits: The number of qubits, from qubit 0, that are reset and receive the input.
            The others are the memory.
        virtual_nodes: The number ``V`` of times that the observables are read in each step, after
            ``1/V, 2/V, …, 1`` of the evolution. Features are ordered by node, then by observable.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> from qiskit import QuantumCircuit
        >>> class CoupledPair(qrc.Reservoir):
        ...     num_qubits = 2
        ...
        ...     def __init__(self, angle=1.0):
        ...         self.angle = angle
        ...         self.validate()
        ...
        ...     def _evolution(self, fraction):
        ...         circuit = QuantumCircuit(2)
        ...         circuit.rxx(fraction * self.angle, 0, 1)
        ...         return circuit
        >>> [instruction.name for instruction in CoupledPair().step()]
        ['reset', 'amplitude', 'rxx']
    """

    num_qubits: int
    observables: Any = "z_zz"
    encoding: str | type[EncodingGate] = "amplitude"
    input_qubits: int = 1
    virtual_nodes: int = 1

    # Otherwise scikit-learn takes split() for a cross-validator's, and adds set_split_request().
    __metadata_request__split: ClassVar = {"inputs": UNUSED}

    def _evolution(self, fraction: float) -> QuantumCircuit:
        """Return a unitary circuit for ``fraction`` of one step."""
        raise ValueError(
            f"{type(self).__name__} has no fixed evolution: see its step(). A new family "
            "implements _evolution(fraction) or step()."
        )

    def validate(self) -> None:
        """Raise ``ValueError`` if a parameter is invalid. This builds no large matrix."""
        for name in ("circuit", "unitary"):
            if getattr(type(self), name) is not getattr(Reservoir, name):
                raise ValueError(
                    f"{type(self).__name__} overrides {name}(), which backends do not read: it is "
                    "derived from step(). Override step() or _evolution() instead."
                )
        num_qubits = check_integer("num_qubits", self.num_qubits)
        if check_integer("input_qubits", self.input_qubits) > num_qubits:
            raise ValueError(
                f"input_qubits must be at most num_qubits={num_qubits}, got {self.input_qubits}."
            )
        check_integer("virtual_nodes", self.virtual_nodes)
        # None or a generator would draw another reservoir each time that the evolution is built.
        check_integer("seed", getattr(self, "seed", 0), 0)
        resolve_encoding(self.encoding)
        if not 0 < check_real("leak", leak := self.wiring().leak) <= 1:
            raise ValueError(f"leak must be above 0 and at most 1, got {leak!r}.")
        if isinstance(self.observables, str):
            check_set_name(self.observables)
        if self.is_measured and self.virtual_nodes > 1:
            raise ValueError(
                "observables='measured' reads the bits once in each step, so virtual_nodes must be "
                f"1, got {self.virtual_nodes}."
            )
        if not _checking_step.get():
            copy_context().run(self._check_step)

    def _check_step(self) -> None:
        _checking_step.set(True)
        if not self.has_fixed_evolution:
            self.flat_step()
        if self.is_measured or not isinstance(self.observables, str):
            self.readout()
        self.fed_back_columns()

    def step(self, fraction: float = 1.0) -> QuantumCircuit:
        """Return the circuit of one time step, with the inputs as ``Parameter`` objects.

        Args:
            fraction: How much of the evolution to apply, to stop at a virtual node.
        """
        evolution, count = self.evolution(fraction), int(self.input_qubits)
        circuit = QuantumCircuit(self.num_qubits, count * self.is_measured, name="step")
        for qubit, value in enumerate(input_parameters(count)):
            circuit.reset(qubit)
            circuit.append(self.encoding_gate(value), [qubit], copy=False)
            if self.encoding == "mixed":
                circuit.append(Kraus([np.diag([1, 0]), np.diag([0, 1])]), [qubit])
        circuit.compose(evolution, inplace=True, copy=False)
        if self.is_measured:
            circuit.measure(range(count), range(count))
        return circuit

    def wiring(self) -> Wiring:
        """Return the roles of the parameters of :meth:`step`. By default they are all inputs."""
        return Wiring()

    def step_until(self, fraction: float) -> QuantumCircuit:
        """Call :meth:`step` and check its result. ``fraction`` is passed on only if it is not 1."""
        step = type(self).step(self) if fraction == 1 else type(self).step(self, fraction)
        if not isinstance(step, QuantumCircuit) or not step.num_qubits:
            raise ValueError(f"step() must return a QuantumCircuit with qubits, got {step!r:.80}.")
        return step

    def flat_step(self, fraction: float = 1.0) -> Step:
        """Return the step as a validated, flat list of instructions, which backends compile."""

        def build() -> Step:
            circuit = self.step_until(fraction)
            return Step.of(circuit, *_assign_roles(circuit, self.wiring()))

        return cached(("step", self.cache_key(), fraction), 2**20, build)

    def evolution(self, fraction: float = 1.0) -> QuantumCircuit:
        """Return the exact unitary circuit of a standard step, or of ``fraction`` of it."""
        self.validate()
        if check_real("fraction", fraction, 0) > 1:
            raise ValueError(f"fraction must be between 0 and 1, got {fraction!r}.")
        circuit, name = self._evolution(float(fraction)), f"{type(self).__name__}'s evolution"
        if not isinstance(circuit, QuantumCircuit) or circuit.num_qubits != self.num_qubits:
            raise ValueError(f"{name} must be a QuantumCircuit on {self.num_qubits} qubits.")
        return exact_evolution(circuit, name)

    def unitary(self, fraction: float = 1.0) -> ComplexArray:
        """Return the matrix of :meth:`evolution`. Qubit 0 is the last Kronecker factor."""
        if not self.has_fixed_evolution:
            raise ValueError(
                "This needs the standard step: reset, encode a pure state, apply a fixed unitary. "
                f"This {type(self).__name__} has another step, which ExactMoments, "
                "analysis.capacity and analysis.echo_state support."
            )
        return circuit_unitary(self.evolution(fraction))

    def circuit(
        self, inputs: ArrayLike | ParameterVector, *, fraction: float = 1.0
    ) -> QuantumCircuit:
        """Return :meth:`step`, repeated for each input. Each step has its own classical bits.

        Args:
            inputs: Numbers or ``Parameter`` objects, of shape ``(steps,)`` or ``(steps,
                channels)``. Pass one channel, which all inputs of the step receive, or one for
                each input.
            fraction: How much of the last step's evolution to apply, to stop at a virtual node.
        """
        self.validate()
        if self.has_feedback:
            raise ValueError(
                "One circuit cannot hold feedback, which is computed from each row's features. "
                "Bind the parameters of step() row by row, or run a simulating backend."
            )
        whole = self.step_until(1.0)
        last = whole if fraction == 1 else self.step_until(fraction)
        if isinstance(inputs, ParameterVector):
            inputs = list(inputs)
        given = np.array(inputs, dtype=object)
        if given.ndim in (1, 2) and any(isinstance(u, ParameterExpression) for u in given.flat):
            rows = self._broadcast_channels(given.reshape(len(given), -1))
        else:
            rows = self.check_inputs(inputs)
        names = [each.name for each in _assign_roles(whole, self.wiring())[0]]
        circuit = QuantumCircuit(self.num_qubits, name="reservoir")
        for count, row in enumerate(rows, start=1):
            step, values = last if count == len(rows) else whole, dict(zip(names, row, strict=True))
            append_step(circuit, step, values, range(self.num_qubits))
        return unshared(circuit) if circuit.has_control_flow_op() else circuit

    def readout(self) -> Observables:
        """Return the observables that are read at each virtual node."""
        name = self.observables if isinstance(self.observables, str) else None
        if name not in ("measured", "memory_z") or self.has_fixed_evolution:
            return resolve_observables(self.observables, self.num_qubits, self.input_qubits)
        step = self.flat_step()
        if name == "memory_z":
            return named_set(name, step.num_qubits, step.memory)
        if not any(each.operation.name == "measure" for each in step.instructions):
            raise ValueError(
                "observables='measured' reads the step's classical bits, and this step measures "
                "none. Add measure instructions, or read 'z_strings' at its end."
            )
        return resolve_observables(name, step.num_bits, step.num_bits)

    def fed_back_columns(self) -> list[int]:
        """Return the feature column that each feedback parameter is set from."""
        if (feedback := self.wiring().feedback) is None:
            return []
        self.flat_step()
        names = self.feature_names
        for name in feedback.values():
            if not isinstance(name, str) or name not in names:
                raise ValueError(
                    f"feedback asks for the feature {name!r:.60}, and the reservoir has "
                    f"{', '.join(names[:12])}{', …' * (len(names) > 12)}. Name one of those, or "
                    "add it to observables."
                )
        return [names.index(name) for name in feedback.values()]

    @property
    def parts(self) -> list[Reservoir]:
        """The independent parts of a ``ParallelReservoir``; ``[self]`` for any other reservoir."""
        return [self]

    @property
    def has_fixed_evolution(self) -> bool:
        """Whether this is the standard step: reset, encode a pure state, apply a fixed unitary."""
        own = type(self).step is not Reservoir.step or type(self).wiring is not Reservoir.wiring
        return not own and self.encoding != "mixed"

    @property
    def has_feedback(self) -> bool:
        """Whether features are fed back into gates."""
        return any(part.wiring().feedback for part in self.parts)

    @property
    def has_classical_loop(self) -> bool:
        """Whether the previous step's features enter this step, through feedback or a leak."""
        return self.has_feedback or any(part.wiring().leak != 1 for part in self.parts)

    @property
    def num_inputs(self) -> int:
        """The number of input values in each step; ``input_qubits`` for the standard step."""
        return int(self.input_qubits) if self.has_fixed_evolution else len(self.flat_step().inputs)

    @property
    def input_domain(self) -> tuple[float, float]:
        """The interval of inputs that all encoding gates of the step accept."""
        gates = [self.encoding_gate]
        if not self.has_fixed_evolution:
            gates = [EncodingGate, *(gate for _, gate in self.flat_step().encodings)]
        return max(gate.domain[0] for gate in gates), min(gate.domain[1] for gate in gates)

    @property
    def is_measured(self) -> bool:
        """Whether ``observables="measured"``: the features come from mid-circuit measurements."""
        return all(
            isinstance(p.observables, str) and p.observables == "measured" for p in self.parts
        )

    @property
    def encoding_gate(self) -> type[EncodingGate]:
        """The gate class that ``encoding`` selects."""
        return resolve_encoding(self.encoding)

    @property
    def has_real_inputs(self) -> bool:
        """Whether the encoded states have real amplitudes, which makes simulation cheaper."""
        return bool(np.isrealobj(self.encoding_gate.states(np.zeros(0))))

    @property
    def memory_qubits(self) -> int:
        """The number of qubits that are not reset before use, and so keep their state."""
        if not self.has_fixed_evolution:
            return len(self.flat_step().memory)
        return int(self.num_qubits) - int(self.input_qubits)

    @property
    def fractions(self) -> list[float]:
        """The fractions of the evolution after which the observables are read. The last is 1."""
        return [node / self.virtual_nodes for node in range(1, self.virtual_nodes + 1)]

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The name of each feature, such as ``Z0``, or ``Z0@1/4`` with virtual nodes."""
        count, names, nodes = self.count_features(), self.readout().names, int(self.virtual_nodes)
        if nodes == 1:
            return names
        size = count * (100 + max(map(len, names)))
        require_memory(size, f"Naming {count} features", FEWER_FEATURES)
        suffixes = (f"@{node}/{nodes}" for node in range(1, nodes + 1))
        return tuple(name + suffix for suffix in suffixes for name in names)

    def count_features(self) -> int:
        """Return ``len(feature_names)`` without building the names.

        Raises:
            MemoryError: There are more than four million features, the limit of every backend.
        """
        each, nodes = len(self.readout()), check_integer("virtual_nodes", self.virtual_nodes)
        cause = f"virtual_nodes={nodes} with {each} observables"
        check_feature_count(each * nodes, cause, FEWER_FEATURES)
        return each * nodes

    def check_inputs(self, inputs: ArrayLike) -> RealArray:
        """Validate a series, and return it as doubles of shape ``(steps, num_inputs)``."""
        series = check_series("inputs", inputs)
        if self.has_fixed_evolution:
            return self._broadcast_channels(self.encoding_gate.check_domain(series))
        series = np.array(self._broadcast_channels(series))
        for channel, gate in self.flat_step().encodings:
            series[:, channel] = gate.check_domain(series[:, channel])
        return series

    def split(self, inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Return the input channels of each of the :attr:`parts`, from ``(steps, channels)``."""
        return [inputs]

    def input_states(self, inputs: RealArray) -> RealArray | ComplexArray:
        """Return the product state of the ``n`` input qubits, from shape ``(..., n)``.

        The result has shape ``(..., 2^n)``. Channel 0 is on qubit 0, the last Kronecker factor.
        """
        inputs = as_floats("inputs", inputs)
        if inputs.shape[-1:] != (self.input_qubits,):
            raise ValueError(
                f"inputs must have shape (..., {self.input_qubits}), with a value for each input "
                f"qubit, got {inputs.shape}."
            )
        single = self.encoding_gate.states(inputs)
        joint = single[..., 0, :]
        for qubit in range(1, inputs.shape[-1]):
            pairs = single[..., qubit, :, None] * joint[..., None, :]
            joint = pairs.reshape(*inputs.shape[:-1], 2 * joint.shape[-1])
        return joint

    def cache_key(self) -> Hashable:
        """Return a hashable key of the parameters, valid within this process only."""
        return type(self), *(
            (name, value if isinstance(value, int | float | str | type) else _digest(value))
            for name, value in sorted(vars(self).items())
        )

    def _broadcast_channels(self, inputs: NDArray[Any]) -> NDArray[Any]:
        count = self.num_inputs
        if inputs.shape[1] == count:
            return inputs
        if inputs.shape[1] != 1:
            takes = f"input_qubits={count}" if self.has_fixed_evolution else f"{count} inputs"
            raise ValueError(
                f"inputs has {inputs.shape[1]} channels, but the reservoir has {takes}. Pass one "
                "channel or one for each; an estimator mixes any number."
            )
        return np.broadcast_to(inputs, (len(inputs), count))


def _digest(value: Any) -> bytes:
    """Hash the pickle, which is 30 times faster than ``joblib.hash``.

    Equal values may get different hashes, which only causes a cache miss.
    """
    try:
        return hashlib.sha256(pickle.dumps(value)).digest()
    except (AttributeError, TypeError, pickle.PicklingError) as error:
        raise ValueError(
            f"A reservoir's arguments must be plain data that can be copied, got {value!r:.80} "
            f"({error}). For a generator, pass a list."
        ) from None


class _Summary(str):
    """Text that a ``repr`` shows without quotes."""

    __repr__ = str.__str__


def repr_without_matrices(reservoir: Reservoir, max_length: int) -> str:
    """Return scikit-learn's ``repr``, with each matrix or ``Qobj`` shown only by its shape."""

    def summary(value: Any) -> Any:
        if len(shape := getattr(value, "shape", ())) > 1:
            return _Summary(f"<{type(value).__name__} {'x'.join(map(str, shape))}>")
        if isinstance(value, dict):
            return {name: summary(each) for name, each in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(summary, value))
        return value

    brief = copy.copy(reservoir)
    brief.__dict__.update(summary(reservoir.get_params(deep=False)))
    return str(BaseEstimator.__repr__(brief, max_length))


def check_reservoir(reservoir: object) -> None:
    """Raise ``ValueError`` unless ``reservoir`` is a valid reservoir."""
    if not isinstance(reservoir, Reservoir):
        raise ValueError(
            f"reservoir must be a Reservoir such as SYKReservoir(), got {reservoir!r:.80}. Wrap a "
            "circuit in CircuitReservoir or StepReservoir, an operator in HamiltonianReservoir, "
            "and a list in ParallelReservoir."
        )
    reservoir.validate()


@cache
def input_parameters(count: int) -> tuple[Parameter, ...]:
    """Return ``u[0]``, ``u[1]``, …, which are the same objects in every family's step."""
    return tuple(ParameterVector("u", count))


def append_step(
    circuit: QuantumCircuit, step: QuantumCircuit, values: Mapping[str, Any], qubits: Iterable[int]
) -> None:
    """Append ``step`` on new classical bits, binding its parameters by name to ``values``."""
    bits = [Clbit() for _ in step.clbits]
    circuit.add_bits(bits)
    bound = unshared(step).assign_parameters([values[each.name] for each in step.parameters])
    circuit.compose(bound, list(qubits), bits, inplace=True, copy=False)


def _assign_roles(
    step: QuantumCircuit, wiring: Wiring
) -> tuple[Sequence[Parameter], Sequence[Parameter]]:
    """Return the step's input parameters and its feedback parameters."""
    known, (inputs, feedback, _) = {each.name: each for each in step.parameters}, wiring

    def find(role: str, given: Iterable[Any]) -> list[Parameter]:
        names = [each.name if isinstance(each, Parameter) else each for each in given]
        for name in names:
            if not isinstance(name, str) or name not in known:
                raise ValueError(
                    f"{role} names {name!r:.60}, which is not a Parameter of the step. It has "
                    f"{', '.join(list(known)[:12]) or 'none'}."
                )
        return [known[name] for name in names]

    if not isinstance(feedback, Mapping | None):
        raise ValueError(f"feedback must be a dict such as {{a: 'Z0'}}, got {feedback!r:.80}.")
    fed_back = find("feedback", feedback or ())
    if inputs is None:
        inputs = [each for each in step.parameters if each not in fed_back]
    single = isinstance(inputs, str) or not isinstance(inputs, Iterable)
    if isinstance(inputs, set | frozenset):
        raise ValueError("inputs must be a list, since its order is that of the channels.")
    inputs = find("inputs", [inputs] if single else inputs)
    roles = [*inputs, *fed_back]
    if not inputs or len(set(roles)) < len(roles):
        raise ValueError(
            "A step needs at least one input Parameter, and each Parameter takes either one input "
            f"or one feature. Got inputs {[*map(str, inputs)]}, feedback {[*map(str, fed_back)]}."
        )
    if loose := [name for name, each in known.items() if each not in roles]:
        raise ValueError(
            f"The step has parameters that are neither inputs nor fed back: {', '.join(loose[:5])}"
            ". Bind them with assign_parameters, or add them to inputs or feedback."
        )
    return inputs, fed_back
