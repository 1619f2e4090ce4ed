"""One-qubit gates that write an input onto a freshly reset qubit."""

import math
from collections.abc import Hashable
from functools import cache
from numbers import Real
from typing import Any, ClassVar, Literal, TypeAlias, cast

import numpy as np
from qiskit.circuit import Gate, ParameterExpression, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import Operator

from .._checks import as_floats, check_real, name_rows
from .._typing import ComplexArray, RealArray

#: Inputs this far outside the domain are clipped, not refused. It covers float32 rounding.
_ROUNDING = 1e-6
#: Qiskit treats a gate with one of these names as its standard gate, and ignores the definition.
_TAKEN = {*get_standard_gate_name_mapping(), "unitary"}


class DomainError(ValueError):
    """An input is outside the range that the encoding accepts."""


class EncodingGate(Gate):  # type: ignore[misc]
    """Base class of encodings: a gate that maps ``|0>`` to the state for one input value.

    Pass a subclass, not an instance, as a reservoir's ``encoding=``. A subclass sets ``gate_name``
    and implements :meth:`rotation`. If the gate is not a rotation about Y, it overrides both
    ``_define`` and :meth:`states` instead.

    Args:
        value: The input, a number or a Qiskit ``Parameter``.
        label: A label for drawings and noise models.

    Examples:
        >>> import numpy as np
        >>> import qiskit_qrc as qrc
        >>> class SquareEncodingGate(qrc.circuits.EncodingGate):
        ...     gate_name = "square"
        ...
        ...     @staticmethod
        ...     def rotation(value):
        ...         return np.pi * value**2
        >>> qrc.IsingReservoir(2, encoding=SquareEncodingGate).step()[1].name
        'square'
    """

    #: The name in circuits. A standard gate's name, such as ``"rx"``, gets ``_encoding`` appended.
    gate_name: ClassVar[str] = "encode"
    #: The closed interval of inputs that can be encoded.
    domain: ClassVar[tuple[float, float]] = (-math.inf, math.inf)

    def __init__(self, value: float | ParameterExpression, label: str | None = None) -> None:
        if not isinstance(label, str | None):
            raise ValueError(f"label must be text or None, got {label!r:.80}.")
        name = f"{self.gate_name}_encoding" if self.gate_name in _TAKEN else self.gate_name
        super().__init__(name, 1, [value], label=label)

    @staticmethod
    def rotation(value: Any) -> Any:
        """Return the RY angle for a number, an array or a ``ParameterExpression``."""
        raise NotImplementedError("An encoding implements rotation(), or _define() and states().")

    @classmethod
    def states(cls, values: RealArray) -> RealArray | ComplexArray:
        """Return the encoded states of many values at once, on a new last axis of length 2."""
        values = as_floats("values", values)
        half = np.asarray(cls.rotation(values)) / 2
        if not np.isfinite(half).all():
            raise DomainError(
                f"{cls.__name__}.rotation is not finite at {values[~np.isfinite(half)][0]:g}. Set "
                "the class's domain to the inputs that it can encode."
            )
        states = np.empty((*half.shape, 2))
        states[..., 0], states[..., 1] = np.cos(half), np.sin(half)
        return states

    @classmethod
    def check_domain(cls, values: RealArray) -> RealArray:
        """Raise ``DomainError`` for values outside ``domain``. Values within 1e-6 are clipped."""
        (low, high), values = cls.domain, as_floats("values", values)
        if ((low <= values) & (values <= high)).all():
            return values
        outside = (values < low - _ROUNDING) | (values > high + _ROUNDING)
        if outside.any():
            rows = np.unique(np.nonzero(np.atleast_1d(outside))[0])
            raise DomainError(
                f"{cls.__name__} takes inputs in [{low:g}, {high:g}], got "
                f"{values[outside][0]:g} (outside the range: {name_rows(rows)}). Rescale the "
                "series, or let an estimator's input_range do it."
            )
        return np.clip(values, low, high)

    def validate_parameter(self, parameter: Any) -> Any:
        """Check the input, also when it is bound to a ``Parameter`` later."""
        if isinstance(parameter, ParameterExpression):
            if parameter.parameters:
                return parameter
            parameter = parameter.numeric()
        return float(self.check_domain(np.array([check_real("An input", parameter)]))[0])

    def _define(self) -> None:
        try:
            angle = self.rotation(self.params[0])
        except TypeError as error:
            raise ValueError(
                f"{type(self).__name__}.rotation must also work on a Parameter, for Aer and "
                "devices. Use arithmetic and NumPy's sin, cos, tan, their inverses, exp and log."
            ) from error
        self.definition = QuantumCircuit(1)
        self.definition.ry(angle, 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> ComplexArray:
        return np.asarray(Operator(self.definition).data, dtype=dtype)


#: What a reservoir's ``encoding=`` accepts.
EncodingLike: TypeAlias = Literal["amplitude", "angle", "mixed"] | type[EncodingGate]


class AmplitudeEncodingGate(EncodingGate):
    """``|0> → √(1-u) |0> + √u |1>`` for ``u`` in [0, 1] (Eq. 1)."""

    gate_name = "amplitude"
    domain = (0.0, 1.0)

    @staticmethod
    def rotation(value: Any) -> Any:
        """Return ``2 arcsin √u``."""
        return 2 * np.arcsin(_operand(value) ** 0.5)


class AngleEncodingGate(EncodingGate):
    """``RY(πu)`` for any real ``u``."""

    gate_name = "angle"

    @staticmethod
    def rotation(value: Any) -> Any:
        """Return ``πu``."""
        return math.pi * _operand(value)


def _operand(value: Any) -> Any:
    if not isinstance(value, (np.ndarray, ParameterExpression, Real)):
        raise ValueError(f"value must be a number, an array or a Parameter, got {value!r:.80}.")
    return value


_NAMED = {gate.gate_name: gate for gate in (AmplitudeEncodingGate, AngleEncodingGate)}
_NAMED["mixed"] = AmplitudeEncodingGate  # the step then dephases the qubit


def resolve_encoding(encoding: str | type[EncodingGate]) -> type[EncodingGate]:
    """Return the gate class that a reservoir's ``encoding=`` argument selects."""
    if isinstance(encoding, str) and encoding in _NAMED:
        return _NAMED[encoding]
    if isinstance(encoding, type) and issubclass(encoding, EncodingGate):
        _check_consistent(cast(Hashable, encoding))
        return encoding
    raise ValueError(
        f"encoding must be one of {list(_NAMED)} or a subclass of EncodingGate, got "
        f"{encoding!r:.80}. For a feature map or any other circuit, use StepReservoir."
    )


@cache
def _check_consistent(encoding: Any) -> None:
    """Check that the gate, which Aer runs, agrees with ``states``, which DirectBackend uses."""
    low, high = encoding.domain
    start = float(np.clip(0, low, high - min(1, high - low)))
    values = start + min(1, high - low) * np.array([0.23, 0.61, 0.97])
    for value, state in zip(values, encoding.states(values), strict=True):
        if abs(abs(np.vdot(encoding(value).to_matrix()[:, 0], state)) - 1) > 1e-9:
            raise ValueError(
                f"{encoding.__name__}'s gate and its states() differ at {value:g}. Where you "
                "override _define, override states too."
            )
