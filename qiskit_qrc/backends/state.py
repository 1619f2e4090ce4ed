"""The result of a run, and the state that continues it."""

from dataclasses import dataclass, field
from typing import Any

from .._typing import ComplexArray, RealArray


@dataclass(frozen=True, eq=False)
class ReservoirState:
    """Everything needed to continue a run. ``ReservoirState()`` is the initial state ``|0…0>``.

    Attributes:
        memory: The density matrix of the memory qubits, in Qiskit's order.
        recent_inputs: With a ``window``, the last ``window - 1`` inputs, of shape
            ``(steps, num_inputs)``. They replace ``memory``.
        generator: The state of the random generator for shots, as NumPy's ``bit_generator.state``.
        window: The window of the run that stored ``recent_inputs``.
        last_row: With feedback or a leak, the features of the last step.
        runs: For ``observables="measured"`` with shots, the memory of each simulated trajectory.
        parts: For parallel reservoirs or copies, the state of each. The other fields are ``None``.

    Examples:
        Start from a maximally mixed memory qubit:

        >>> import numpy as np
        >>> import qiskit_qrc as qrc
        >>> state = qrc.ReservoirState(memory=np.eye(2) / 2)
        >>> result = qrc.DirectBackend().run(qrc.IsingReservoir(2), [0.3], state=state)
        >>> result.state.memory.shape
        (2, 2)
    """

    memory: ComplexArray | None = None
    recent_inputs: RealArray | None = None
    generator: dict[str, Any] | None = None
    window: int | None = None
    last_row: RealArray | None = None
    runs: ComplexArray | None = None
    parts: "tuple[ReservoirState, ...] | None" = None


@dataclass(frozen=True, eq=False)
class ReservoirResult:
    """The features and final state that :meth:`Backend.run` returns.

    Attributes:
        features: Expectation values of shape ``(steps, features)``. Row k is read after input k
            has been encoded and evolved.
        feature_names: The name of each column.
        state: Pass it as ``state=`` to continue the series.

    Examples:
        >>> import numpy as np
        >>> import qiskit_qrc as qrc
        >>> backend, reservoir = qrc.DirectBackend(), qrc.IsingReservoir(num_qubits=2)
        >>> first = backend.run(reservoir, [0.1, 0.5])
        >>> first.feature_names, first.features.shape
        (('Z0', 'Z1', 'Z0Z1'), (2, 3))
        >>> second = backend.run(reservoir, [0.9], state=first.state)
        >>> np.allclose(second.features, backend.run(reservoir, [0.1, 0.5, 0.9]).features[2:])
        True
    """

    features: RealArray
    feature_names: tuple[str, ...] = field(repr=False)
    state: ReservoirState = field(repr=False)
