"""What a reservoir will learn, without simulating or training it."""

from itertools import product
from typing import Any, Literal

import numpy as np

from ..._checks import check_integer, check_real
from ..._resources import FEWER_FEATURES, require_memory
from ..._typing import RealArray
from ...reservoirs import Reservoir
from ...targets import Target
from ..arrays import resolve_device
from ..base import Backend, check_reservoir
from ..direct.noise import local_channel
from .encoded import EncodedInput, InputExpansion
from .general import check_no_feedback, expand_steps
from .law import InputLaw
from .process import LinearStep, MemoryProcess, memory_map, readout_maps
from .rank import PrecisionError, numerical_rank, rounding_level
from .readout import FeatureReadout
from .settings import simulator_for


class ExactMoments:
    """The population mean and covariance of the features, for i.i.d. inputs (Eqs. S81 to S96).

    One solve, made here, serves every target, penalty and shot count. Inputs are described as a
    backend sees them: for an estimator's default range, pass ``stats.uniform(0.25, 0.5)``.

    Args:
        reservoir: Any reservoir without feedback. Time and memory grow as 64 and 16 to the number
            of memory qubits. Only the standard step may have more than six.
        distribution: The input distribution: uniform on [0, 1] by default, a frozen SciPy
            distribution, or ``(values, weights)``.
        shots: Measurements of each Pauli string for each row; ``None`` is exact values.
        window: The rewinding protocol's window; ``None`` is the stationary state of one run.
        noise: A one-qubit channel, such as an Aer ``QuantumError``, that acts on every qubit after
            each evolution, before it is read.
        backend: A ``DirectBackend`` or ``AerDensityBackend`` whose noise model or device is
            applied. It also supplies ``shots``, ``window`` and ``noise``, where those are ``None``.
        independent_inputs: Give each input of the step a channel of its own. By default they share
            one. Parallel parts always share their channels.
        tolerance: The largest residual of the two-copy equation, relative to its source term.
        device: ``"cpu"`` or ``"cuda"``.

    Attributes:
        mean: The features' mean, of shape ``(features,)``, in the order of a backend's columns.
        feature_names: Their names.
        law: The input distribution.
        channels: The number of independent input channels.
        residual: The residual that the solver reached; 0 with a window, which needs no solver.
        iterations: The solver's steps.

    Raises:
        NoStationaryStateError: The reservoir never forgets its start.
        ConvergenceError: The residual stayed above the tolerance.
        MemoryError: The size would not fit; nothing has been allocated.

    Examples:
        Free fermions (``g=0``) cannot learn the product of the present and the last input:

        >>> import qiskit_qrc as qrc
        >>> target = qrc.targets.centered_product(1)
        >>> free, interacting = (qrc.ExactMoments(qrc.SYKReservoir(4, g)) for g in (0, 0.2))
        >>> abs(free.performance(target)) < 1e-9, interacting.performance(target) > 0.5
        (True, True)
    """

    def __init__(
        self,
        reservoir: Reservoir,
        *,
        distribution: Any = None,
        shots: int | None = None,
        window: int | None = None,
        noise: Any = None,
        backend: Backend | str | None = None,
        independent_inputs: bool = False,
        tolerance: float = 1e-9,
        device: Any = "cpu",
    ) -> None:
        check_reservoir(reservoir)
        check_no_feedback(reservoir, "The exact moments need")
        direct = simulator_for(
            backend, shots=shots, window=window, noise=noise, device=device, precision="double"
        ).for_reservoir(reservoir)
        self.shots = None if direct.shots is None else int(direct.shots)
        self.window = None if direct.window is None else int(direct.window)
        tolerance = check_real("tolerance", tolerance, 1e-14)
        if independent_inputs not in (True, False):
            raise ValueError(
                f"independent_inputs must be True or False, got {independent_inputs!r:.80}."
            )
        self.law = InputLaw.of(distribution)
        self._device = resolve_device(device)
        xp, host = self._device.xp, self._device.to_host
        self._is_one_memory = (
            len(reservoir.parts) * direct.copies == 1 and not reservoir.has_classical_loop
        )
        if reservoir.has_fixed_evolution and not direct.has_gate_noise:
            encoded, step = self._expand_encoding(reservoir, independent_inputs, direct.noise)
        else:
            encoded, step = expand_steps(reservoir, self.law, independent_inputs, direct)

        self.feature_names, self.channels = reservoir.feature_names, encoded.channels
        self._encoded, self._readout = encoded, (readout := step.readout)
        self._memory = memory = MemoryProcess(step, encoded, self.window, tolerance, self._device)
        self.residual, self.iterations = memory.residual, memory.iterations

        # Eq. (S91), by the law of total covariance: the present input's share and the memory's.
        by_part = host(readout @ memory.mean)
        string_mean, present = encoded.mean @ by_part, encoded.fluctuations.T @ by_part
        carried = xp.tensordot(
            xp.asarray(encoded.second_moment), readout @ memory.covariance, axes=1
        )
        strings = present.T @ present + host(xp.tensordot(carried, readout, axes=((0, 2), (0, 2))))
        self._present, strings = present, (strings + strings.T) / 2
        self._features = features = FeatureReadout(reservoir, direct.copies, string_mean, strings)
        self._weights = weights = features.weights
        self.mean: RealArray = weights @ string_mean
        self._exact_covariance = weights @ (weights @ strings).T
        self._inverse: tuple[Any, RealArray, bool] = None, np.empty(0), True
        # Each observable in its own units, so that a large one does not hide the others.
        self._units = features.units
        if self.shots is not None:
            features.check_shots()

    @property
    def covariance(self) -> RealArray:
        """The features' covariance ``Σ``, shot noise included; shape ``(features, features)``."""
        return self.covariance_at(self.shots)

    def covariance_at(self, shots: int | None) -> RealArray:
        """Return ``Σ`` for another shot count.

        Each string adds ``(1 - E[x²]) / shots`` to its variance. Products of Z that share their
        shots add ``(E[x_ij] - E[x_i x_j]) / shots``, where string ``ij`` is ``i`` times ``j``.
        """
        if shots is None:
            return np.array(self._exact_covariance)
        noise = self._features.shot_covariance() / check_integer("shots", shots)
        return np.asarray(self._exact_covariance + noise)

    def target_mean(self, target: Target) -> float:
        """Return ``E[y]``."""
        self._check_target(target)
        return sum(term.weight * self._encoded.expectation(term.factors) for term in target.terms)

    def target_variance(self, target: Target) -> float:
        """Return ``Var(y)``; 0 if it is only rounding error."""
        mean = self.target_mean(target)
        square = sum(
            one.weight * other.weight * self._encoded.expectation(one.factors + other.factors)
            for one, other in product(target.terms, repeat=2)
        )
        variance = square - mean**2
        return variance if variance > 1e-13 * square else 0.0

    def cross_covariance(self, target: Target) -> RealArray:
        """Return ``c = Cov(x, y)``, of shape ``(features,)`` (Lemma S8, for any target).

        Shot noise does not change it.
        """
        mean, xp = self.target_mean(target), self._device.xp
        moment = np.zeros(self._weights.shape[1])
        for term in target.terms:
            by_lag = {
                lag: self._encoded.weighted(f for f in term.factors if f.lag == lag)
                for lag in {0, *(factor.lag for factor in term.factors)}
            }
            present = xp.asarray(by_lag.pop(0))
            strings = present @ (self._readout @ self._memory.weighted_mean(by_lag))
            moment += term.weight * self._device.to_host(strings)
        return np.asarray(self._weights @ moment - mean * self.mean)

    def performance(
        self, target: Target, ridge: float = 1e-4, *, shots: int | Literal["same"] | None = "same"
    ) -> float:
        """Return ``1 - NMSE`` of the ridge readout on unlimited data (Eq. 3).

        Args:
            target: What is learned, from :mod:`qiskit_qrc.targets`.
            ridge: The raw penalty, which is added to ``Σ``. At 0, duplicate and constant
                features are left out.
            shots: Another shot count than the constructor's, or ``None`` for exact values.

        Raises:
            PrecisionError: The score depends on directions that are lost to rounding.
        """
        ridge, variance = check_real("ridge", ridge, 0), self.target_variance(target)
        if variance == 0:
            raise ValueError(f"The target {target} is constant for these inputs: it has no NMSE.")
        cross = self.cross_covariance(target)
        count = self.shots if isinstance(shots, str) and shots == "same" else shots
        count = None if count is None else check_integer("shots", count)
        root, resolved = self._inverse_root(count, ridge)
        overlaps = cross @ root
        weights = root @ overlaps
        score = float(overlaps @ overlaps + ridge * weights @ weights) / variance
        # Further directions add nothing to a perfect fit, which rounding may lift just above 1.
        if resolved or -1e-6 < score - 1 < 1e-3:
            return min(score, 1.0)
        if np.abs(cross / self._units).max() < 1e-14 * variance**0.5:  # as in the no-go theorem
            return 0.0
        raise PrecisionError(
            f"The performance on {target} at ridge={ridge:g} cannot be resolved in double "
            "precision: the features are so nearly dependent that some of their combinations vary "
            "by less than their numerical error, and leaving those out would give too low a score. "
            "Pass a ridge such as 1e-8, or shots=, or use fewer virtual_nodes or observables."
        )

    def influence(self, max_lag: int) -> RealArray:
        """Return the influence ``I_τ`` of the input ``τ`` steps ago, for ``τ = 1 … max_lag``.

        It is Eq. (4), exactly. With ``noise`` it leaves out the last step's noise. For a step that
        is not standard, it is likewise taken on the memory that enters the last step.
        """
        if not self._is_one_memory:
            raise ValueError(
                "The influence is that on one density matrix. Take it for each of a "
                "ParallelReservoir's parts, with copies=1, and with leak=1, "
                "which leaves the memory as it is."
            )
        if self.window is not None:
            raise ValueError("The influence is defined for the stationary state: drop window=.")
        return self._memory.influences(check_integer("max_lag", max_lag))

    def _inverse_root(self, shots: int | None, ridge: float) -> tuple[RealArray, bool]:
        """Return ``R`` with ``R Rᵀ = (Σ + ridge)⁺``, and whether it has every real direction.

        The last one is kept for other targets.
        """
        settings, root, resolved = self._inverse
        if settings != (shots, ridge):
            penalised = self.covariance_at(shots) + ridge * np.eye(len(self.mean))
            units = np.maximum(self._units, ridge**0.5)
            variances, directions = np.linalg.eigh(penalised / np.outer(units, units))
            # Σ itself serves while its smallest variance is well above the solver's error, or
            # is a ridge that is well above rounding.
            if variances[0] > (1e-12 if ridge else 1e-8) * max(variances[-1], 1e-8):
                root, resolved = directions / np.sqrt(variances), True
            else:
                root, resolved = self._whiten_factor(shots, ridge, units)
            root = root / units[:, None]
            self._inverse = (shots, ridge), root, resolved
        return root, resolved

    def _whiten_factor(
        self, shots: int | None, ridge: float, units: RealArray
    ) -> tuple[RealArray, bool]:
        """Do :meth:`_inverse_root` from a factor of ``Σ``, which has twice its range of digits."""
        xp, host = self._device.xp, self._device.to_host
        parts = xp.tensordot(
            xp.asarray(self._encoded.second_moment_factor.T), self._readout, axes=1
        )
        readout = np.stack([self._weights @ part for part in host(parts)]) / units[:, None]
        others = [self._weights @ self._present.T, ridge**0.5 * np.eye(len(units))]
        if shots is not None:
            others.append(self._features.shot_factor.toarray() / shots**0.5)
        for memory, errors in self._memory.covariance_factors():
            factor = np.hstack([np.hstack(others) / units[:, None], *(readout @ host(memory))])
            directions, spreads, _ = np.linalg.svd(factor, full_matrices=False)
            rank, resolved = numerical_rank(spreads)
            resolved &= bool(np.all(spreads[:rank] > 100 * self._encoded.error))
            root = directions[:, :rank] / spreads[:rank]
            # What the error of the memory's covariance can do to each direction's variance.
            doubts = np.sum((directions.T @ readout) ** 2 @ host(errors), axis=0)
            if np.all(
                doubts <= np.maximum(1e-4 * spreads**2, (rounding_level(spreads) / 100) ** 2)
            ):
                return root, resolved
        return root, False

    def _check_target(self, target: Target) -> None:
        if not isinstance(target, Target):
            raise ValueError(
                f"target must come from qiskit_qrc.targets, such as targets.delay(1) or "
                f"targets.product({{1: function}}), got {target!r:.80}."
            )
        if target.channels > self.channels:
            raise ValueError(
                f"The target {target} reads {target.channels} channels, and these moments have "
                f"{self.channels}. Use that many inputs and independent_inputs=True."
            )

    def _expand_encoding(
        self, reservoir: Reservoir, independent: bool, noise: Any
    ) -> tuple[InputExpansion, LinearStep]:
        """Return the standard step, whose terms follow from those of the input state."""
        self._require_memory(reservoir, independent)
        channel, device = None if noise is None else local_channel(noise), self._device
        encoded = EncodedInput(reservoir, self.law, independent)
        unitaries = [reservoir.unitary(fraction) for fraction in reservoir.fractions]
        terms = (memory_map(unitaries[-1], part, channel, device) for part in encoded.basis)
        readout = readout_maps(reservoir, unitaries, encoded.basis, channel, device)
        return encoded, LinearStep.of(terms, readout, device)

    def _require_memory(self, reservoir: Reservoir, independent: bool) -> None:
        inputs, size = int(reservoir.input_qubits), 4**reservoir.memory_qubits
        real = reservoir.has_real_inputs
        if independent:
            parts = (3 if real else 4) ** inputs
        else:
            parts = 2 * inputs + 1 if real else (inputs + 1) ** 2
        job = f"Exact moments with {reservoir.memory_qubits} memory qubits"
        remedy = "Use fewer qubits, or estimate the score from a long run of DirectBackend."
        # Doubles and singles of the maps and their scratch, then the solver's own matrices.
        solver = size**2 * (36 * parts + (200 if self.window is None else 48))
        self._device.require_memory(solver, job, remedy)
        full = 4 ** int(reservoir.num_qubits)
        require_memory(
            16 * full * (16 + parts) + 64 * len(self.law.values) * 4**inputs, job, remedy
        )
        nodes, features = int(reservoir.virtual_nodes), reservoir.count_features()
        strings = nodes * len(reservoir.readout().paulis)
        widest = max(strings, features)
        readout = 8 * strings * 4 * parts * size + 48 * widest**2 + 16 * full * nodes
        self._device.require_memory(
            solver + readout, f"{job} and {widest} features", FEWER_FEATURES
        )
