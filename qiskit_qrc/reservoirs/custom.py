"""A reservoir whose whole step is the user's own circuit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from qiskit.circuit import Parameter, QuantumCircuit

from .base import Reservoir, Wiring
from .circuit import check_given
from .observables import ObservablesLike
from .step import unshared


class StepReservoir(Reservoir):
    """A reservoir that repeats your circuit, with the inputs bound to its ``Parameter`` objects.

    The step may contain gates whose angles are any expression of the parameters, resets, Kraus
    channels, Aer errors, :class:`~qiskit_qrc.circuits.LindbladEvolution`, ``measure``, ``if_test``
    and ``for_loop``. All qubits start in ``|0>``, and the classical bits are 0 at the start of
    each step. A ``PauliEvolutionGate`` is evaluated exactly.

    Args:
        step: The circuit of one time step.
        inputs: The input parameters or their names, one for each channel.
        observables: The operators measured at the end of the step; see
            :func:`~qiskit_qrc.reservoirs.resolve_observables`. With ``"measured"``, the features
            are the parities of the step's own classical bits.
        feedback: Maps a parameter to the name of a feature. The parameter is set to that feature's
            value at the previous step, shot noise included, and to 0 in the first step.
        leak: The leak rate ``ε`` of the classical filter ``x_k = (1 - ε) x_(k-1) + ε <O>_k``, which
            starts at 0. The default of 1 leaves the expectation values unfiltered.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> from qiskit.circuit import Parameter, QuantumCircuit
        >>> u, step = Parameter("u"), QuantumCircuit(2)
        >>> _ = step.reset(0), step.ry(3 * u, 0), step.rxx(1.0, 0, 1), step.rz(u, 1)
        >>> qrc.StepReservoir(step, inputs=[u]).feature_names
        ('Z0', 'Z1', 'Z0Z1')
    """

    def __init__(
        self,
        step: QuantumCircuit,
        inputs: Sequence[Parameter | str] | Parameter,
        observables: ObservablesLike = "z_zz",
        *,
        feedback: Mapping[Parameter | str, str] | None = None,
        leak: float = 1.0,
    ) -> None:
        self._given = step
        self.inputs = inputs
        self.observables = observables
        self.feedback = feedback
        self.leak = leak
        self.validate()

    @property
    def num_qubits(self) -> int:  # type: ignore[override]
        """The number of qubits of the step."""
        return int(self._given.num_qubits)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {**super().get_params(deep), "step": self._given}

    def set_params(self, **params: Any) -> Self:
        """Replace constructor arguments, and return the reservoir."""
        step = params.pop("step", self._given)
        super().set_params(**params)
        self._given = step
        return self

    def validate(self) -> None:
        """Raise ``ValueError`` if the step is invalid, or a parameter is not input or feedback."""
        check_given("step", self._given)
        if self.inputs is None:
            raise ValueError("inputs must list the step's Parameters that take the inputs.")
        super().validate()

    def step(self, fraction: float = 1.0) -> QuantumCircuit:
        """Return a copy of the step."""
        if fraction != 1:
            raise ValueError(f"A StepReservoir has only whole steps, got fraction={fraction!r}.")
        return unshared(self._given)

    def wiring(self) -> Wiring:
        """Return the inputs, the feedback and the leak."""
        return Wiring(self.inputs, self.feedback, self.leak)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        summary = f"<{self.num_qubits} qubits, {len(self._given)} instructions>"
        return str(super().__repr__(N_CHAR_MAX)).replace(repr(self._given), summary)
