"""Noise models and device noise for the two simulators.

Aer is imported only once a noise model or a device is given.
"""

from collections.abc import Collection, Hashable, Sequence
from copy import copy, deepcopy
from typing import TYPE_CHECKING, Any, Literal, Self

import joblib

from .._checks import check_integer
from .._resources import cached
from .._typing import ComplexArray
from ..circuits import ProductFormula
from ..reservoirs import Reservoir
from ..reservoirs.step import Placed, Step
from .operations import CompiledStep, operations_of
from .parts import Division
from .simulator import SimulatorBackend

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit_aer.noise import NoiseModel

    from .device import DeviceModel
    from .device.rehearsal import Rehearsal


class NoisyBackend(SimulatorBackend):
    """Base class of the simulators that take an Aer noise model or a device's noise."""

    noise_model: "NoiseModel | None" = None
    basis_gates: Sequence[str] | None = None
    device_model: "DeviceModel | None" = None
    qubits: Sequence[int] | None = None
    product_formula: ProductFormula | None = None
    copies: int = 1

    @classmethod
    def from_device(
        cls,
        device: "BackendV2",
        *,
        shots: int | None = None,
        seed: int | None = None,
        window: int | Literal["auto"] | None = None,
        qubits: Sequence[int] | None = None,
        product_formula: ProductFormula | None = None,
        **settings: Any,
    ) -> Self:
        """Return a rehearsal: a noisy simulation of the circuit that ``HardwareBackend`` would run.

        Gate, idle and readout errors follow the device's calibration for the qubits in use. Each
        part of a ``ParallelReservoir`` gets the noise of its own line of qubits. Nothing is
        submitted, and the result holds no account credentials. ``HardwareBackend.rehearsal`` calls
        this with the settings of the real run.

        Args:
            device: A real or fake device, or an ``AerSimulator`` with its own noise model.
            shots: The shots for each row. ``None`` gives exact expectation values.
            seed: Seeds the shots.
            window: The number of inputs that each row sees. ``None`` simulates one unbroken run,
                which a device can do only for a ``"measured"`` reservoir. ``"auto"`` chooses as
                ``HardwareBackend`` does.
            qubits: The device qubit for each reservoir qubit. ``None`` picks the best lines.
            product_formula: Approximates Hamiltonian evolution; ``None`` is exact.
            **settings: Other arguments of the class.

        Examples:
            >>> import qiskit_qrc as qrc
            >>> from qiskit_ibm_runtime.fake_provider import FakeManilaV2
            >>> backend = qrc.DirectBackend.from_device(FakeManilaV2(), shots=1024, seed=0)
            >>> backend.run(qrc.StreamingReservoir(2, 1, layers=2), [0.2, 0.7]).features.shape
            (2, 1)
        """
        from .device import DeviceModel

        settings |= {"shots": shots, "seed": seed, "window": window, "qubits": qubits}
        return cls(device_model=DeviceModel.of(device), product_formula=product_formula, **settings)

    def validate(self) -> None:
        """Raise ``ValueError`` if a setting is out of range."""
        super().validate()
        for_model = self.noise_model is not None or self.basis_gates is not None
        for_device = self.qubits is not None or self.product_formula is not None
        for_device |= check_integer("copies", self.copies) > 1
        if not (for_model or for_device or self.device_model is not None):
            return
        from qiskit_aer.noise import NoiseModel

        from .device import DeviceModel, check_compilation

        if not isinstance(self.noise_model, NoiseModel | None):
            raise ValueError(
                f"noise_model must be an Aer NoiseModel, got {type(self.noise_model).__name__}."
            )
        gates = () if self.basis_gates is None else self.basis_gates
        listed = isinstance(gates, Collection) and not isinstance(gates, str)
        if not listed or not all(isinstance(gate, str) for gate in gates):
            raise ValueError(
                f"basis_gates must be a list of names such as ['u', 'cx'], got {gates!r:.80}."
            )
        check_compilation(self.qubits, self.product_formula)
        misplaced = for_device if self.device_model is None else for_model
        if misplaced or not isinstance(self.device_model, DeviceModel | None):
            raise ValueError(
                f"Use either noise_model and basis_gates, or {type(self).__name__}.from_device("
                "device) with qubits, copies and product_formula: a device brings its own gates "
                "and noise."
            )

    def check_can_run(self, reservoir: Reservoir) -> None:
        """Raise ``ValueError`` if this backend cannot run the reservoir."""
        super().check_can_run(reservoir)
        if self.device_model is not None:
            from .device import check_runs_on_a_device

            check_runs_on_a_device(reservoir)

    def divide(self, reservoir: Reservoir) -> list[tuple[Self, Reservoir]]:
        """Return a ``(backend, part)`` pair for each part of each copy, to run it separately.

        In a rehearsal, that backend has the part's line as its ``qubits``.
        """
        if self.device_model is None:
            return super().divide(reservoir)
        from .device import choose_lines

        model = self.device_model.streaming if self._streams(reservoir) else self.device_model
        parts, pairs = reservoir.parts * self.copies, []
        for part, line in zip(parts, choose_lines(model, parts, self.qubits), strict=True):
            alone = copy(self.for_reservoir(reservoir))
            alone.qubits, alone.copies = line, 1
            pairs.append((alone, part))
        return pairs

    @property
    def has_gate_noise(self) -> bool:
        """Whether it has a noise model with errors in it, or rehearses a device."""
        return self._errors is not None or self.device_model is not None

    @property
    def _errors(self) -> "NoiseModel | None":
        model = self.noise_model
        return None if model is None or model.is_ideal() else model

    def _step_key(self, reservoir: Reservoir) -> Hashable:
        """Return a cache key for the reservoir and this backend's noise and gates."""
        if self.device_model is None:
            gates = None if self.basis_gates is None else tuple(self.basis_gates)
            noise = None if self._errors is None else joblib.hash(self._errors)
            return reservoir.cache_key(), noise, gates
        qubits = None if self.qubits is None else tuple(self.qubits)
        device = self.device_model.key, qubits, self.product_formula, self._streams(reservoir)
        return reservoir.cache_key(), device

    def _compiled_step(
        self, reservoir: Reservoir, channel: ComplexArray | None = None
    ) -> tuple[CompiledStep, Hashable]:
        """Return the step with this backend's noise and any ``channel``, and its cache key.

        The channel acts on every qubit after each evolution, before it is read.
        """

        def build() -> CompiledStep:
            plain = self._modelled_step if self.device_model is None else self._device_step
            step = plain(deepcopy(reservoir))
            return step if channel is None else step.with_channel(channel)

        key = self._step_key(reservoir), None if channel is None else channel.tobytes()
        return cached(("compiled", key), 2**21, build), key

    def _modelled_step(self, reservoir: Reservoir) -> CompiledStep:
        steps = [reservoir.flat_step(fraction) for fraction in reservoir.fractions]
        whole, observables, measurement = steps[-1], reservoir.readout(), None
        if any((s.memory, s.num_qubits) != (whole.memory, whole.num_qubits) for s in steps):
            raise ValueError("step(fraction) must have the same qubits and resets as a whole step.")
        nodes = [operations_of(self._noisy(s, s is whole), s.inputs + s.fed_back) for s in steps]
        if self._errors is not None and not observables.measured:
            from .device.noise_model import measurement_matrix

            measurement = measurement_matrix(observables.paulis, self._errors)
        sizes = whole.num_qubits, whole.num_bits, whole.memory
        return CompiledStep(*sizes, nodes, observables, measurement)

    def _noisy(self, step: Step, check: bool) -> Sequence[Placed]:
        if (model := self._errors) is None:
            return step.instructions
        from .device import noise_model as aer

        native = aer.native_instructions(step, model, self.basis_gates)
        if check:
            aer.check_noise_applies(model, native, step.num_qubits)
        return aer.with_errors(native, model, step.num_qubits)

    def _device_step(self, reservoir: Reservoir) -> CompiledStep:
        return self._rehearsed(reservoir).compiled_step()

    def _rehearsed(self, reservoir: Reservoir) -> "Rehearsal":
        """Return the reservoir compiled for the device, with the device's noise."""
        from .device import DeviceCircuits
        from .device.rehearsal import Rehearsal, require_measurement

        assert self.device_model is not None
        # Any string with an X or a Y needs a change of basis, whatever the settings will be.
        turned = int(reservoir.readout().paulis.x.any(axis=1).sum())
        require_measurement(turned, int(reservoir.num_qubits))
        settings = self.qubits, self.product_formula, self._streams(reservoir)
        return Rehearsal.of(DeviceCircuits.of(reservoir, self.device_model, *settings))

    def _streams(self, reservoir: Reservoir) -> bool:
        """Whether it simulates a device's streamed circuit, which measures at every step."""
        streams = self.for_reservoir(reservoir).window is None and reservoir.is_measured
        return streams and self.device_model is not None

    def _division(self, reservoir: Reservoir) -> Division | None:
        return Division(reservoir, self.copies) if self.copies > 1 else super()._division(reservoir)
