"""A device's gates and calibration, without its account credentials."""

import copy
import hashlib
import uuid
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2, QubitProperties
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel


def check_device(device: object) -> None:
    """Raise ``ValueError`` unless ``device`` is a Qiskit backend."""
    if not isinstance(device, BackendV2):
        raise ValueError(
            "device must be a Qiskit BackendV2, such as service.backend(name) or FakeFez(), got "
            f"{type(device).__name__}. For a batch or a session, pass its backend and mode=."
        )


@dataclass(frozen=True, eq=False)
class DeviceModel:
    """The device data that compilation and simulation need. Deep copies return the same object.

    Attributes:
        name: The device's name.
        target: Its instructions, with their errors and durations.
        noise_model: An ``AerSimulator``'s own noise. ``None`` derives the noise from ``target``.
        key: Its cache key.
    """

    name: str
    target: Target = field(repr=False)
    noise_model: NoiseModel | None = field(default=None, repr=False)
    key: Hashable = field(default_factory=uuid.uuid4, repr=False)

    @classmethod
    def of(cls, device: BackendV2) -> "DeviceModel":
        """Return the device as it is calibrated now."""
        check_device(device)
        if not isinstance(device, AerSimulator):
            return cls(device.name, device.target, key=_calibration(device.target))
        # Later additions to the user's model must not reach channels that are already cached.
        noise = copy.copy(device.options.noise_model or NoiseModel())
        noise._default_quantum_errors = dict(noise._default_quantum_errors)
        noise._local_readout_errors = dict(noise._local_readout_errors)
        noise._local_quantum_errors = {k: dict(v) for k, v in noise._local_quantum_errors.items()}
        return cls(device.name, device.target, noise)

    def __deepcopy__(self, memo: dict[int, Any]) -> "DeviceModel":
        return self

    @cached_property
    def mid_circuit(self) -> dict[str, str]:
        """The names of the faster ``measure`` and ``reset`` for use mid-circuit, if it has any."""
        known = self.target.operation_names if self.noise_model is None else ()
        return {name: f"{name}_2" for name in ("measure", "reset") if f"{name}_2" in known}

    @cached_property
    def streaming(self) -> "DeviceModel":
        """The model in which ``measure`` and ``reset`` have the mid-circuit calibrations."""
        if not self.mid_circuit:
            return self
        whole = self.target
        target = Target(
            num_qubits=whole.num_qubits, dt=whole.dt, qubit_properties=whole.qubit_properties
        )
        for name in self.gate_names():
            figures = whole[self.mid_circuit.get(name, name)]
            target.add_instruction(whole.operation_from_name(name), dict(figures))
        return DeviceModel(self.name, target, key=(self.key, "streaming"))

    def gate_names(self) -> list[str]:
        """Return the instructions that circuits are compiled into."""
        names = set(self.target.operation_names)
        standard = get_standard_gate_name_mapping()
        usable = {name for name in names & set(standard) if 1 <= standard[name].num_qubits <= 2}
        if usable & {"cz", "cx", "ecr"}:  # a device takes a fractional rzz only for some angles
            usable -= {"rzz"}
        noise = self.noise_model
        if "unitary" in names and (
            noise is None or noise.is_ideal() or "unitary" in noise.noise_instructions
        ):
            usable.add("unitary")
        return sorted(usable)

    def restricted(self, qubits: Sequence[int], *, calibrated: bool = True) -> Target:
        """Return the target of just these qubits, numbered from 0 in the order given.

        With ``calibrated=False`` it has no errors or durations, so that compiled circuits do not
        change when the device is recalibrated.
        """
        whole, place = self.target, {qubit: index for index, qubit in enumerate(qubits)}
        properties = whole.qubit_properties or [QubitProperties()] * whole.num_qubits
        target = Target(
            num_qubits=len(qubits),
            dt=whole.dt,
            qubit_properties=[properties[qubit] for qubit in qubits] if calibrated else None,
        )
        for name in self.gate_names():
            operation = whole.operation_from_name(name)
            if name == "unitary" or None in whole[name]:
                target.add_instruction(operation, name=name)
                continue
            on_ours = {
                tuple(place[qubit] for qubit in where): figures if calibrated else None
                for where, figures in whole[name].items()
                if place.keys() >= set(where) and not is_broken(figures)
            }
            if on_ours:
                target.add_instruction(operation, on_ours, name=name)
        return target


def _calibration(target: Target) -> str:
    """Return a hash of the target's instructions and calibration data."""
    figures = [
        (name, on, p and (p.error, p.duration)) for name in target for on, p in target[name].items()
    ]
    lifetimes = [p and (p.t1, p.t2, p.frequency) for p in target.qubit_properties or ()]
    return hashlib.sha256(repr([target.dt, figures, lifetimes]).encode()).hexdigest()


def is_broken(figures: Any) -> bool:
    """Whether an instruction is out of service, which IBM reports as an error of 1."""
    return figures is not None and (figures.error or 0) >= 1
