"""How a reservoir forgets: influence, retention and the echo-state property."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from ..._checks import check_integer
from ..._typing import DeviceArray, RealArray
from ...backends import Backend, DirectBackend, ExactMoments, InputLaw, ReservoirState
from ...backends.arrays import resolve_device
from ...backends.base import check_reservoir
from ...backends.direct.dense import DenseKernel, input_columns, to_coordinates
from ...backends.direct.general import GeneralProgram
from ...backends.moments.encoded import EncodedInput, InputExpansion, checked_values
from ...backends.moments.general import check_no_feedback, sample_expansion
from ...backends.moments.settings import is_noiseless, noisy_parts, simulator_for
from ...hamiltonians import as_hamiltonian, as_matrix
from ...reservoirs import ParallelReservoir, Reservoir

#: A random difference that has shrunk by this factor counts as forgotten.
_FORGOTTEN = 1e-8
_ECHO_HISTORIES = 4
#: A difference of norm 1 that falls below this squared norm in one step has been erased.
_ERASED = {"double": 1e-26, "single": 1e-10}
#: A start that has faded to this norm is lost in the rounding of the steps since.
_FADED = {"double": 1e-14, "single": 1e-6}


def lag_influence(reservoir: Reservoir, max_lag: int = 10, **options: Any) -> pd.DataFrame:
    """Return the exact influence ``I_τ = E ‖ρ - ρ'‖² / 2`` of the input ``τ`` steps ago (Eq. 4).

    ``ρ`` and ``ρ'`` are the states of two runs that differ only in that input. For reservoirs too
    large for exact moments, use :func:`paired_runs`.

    Args:
        reservoir: One reservoir, without feedback or leak.
        max_lag: The longest lag.
        options: Passed to :class:`~qiskit_qrc.ExactMoments`.

    Returns:
        The columns ``lag`` (``τ``, from 1), ``influence`` and ``retention`` (``I_(τ+1) / I_τ``).

    Examples:
        >>> import qiskit_qrc as qrc
        >>> qrc.analysis.lag_influence(qrc.SYKReservoir(3), 5)["influence"].is_monotonic_decreasing
        True
    """
    lags = np.arange(1, check_integer("max_lag", max_lag) + 1)
    influence = ExactMoments(reservoir, **options).influence(max_lag + 1)
    return _table(lags, influence[:-1], influence[1:], influence[:-1])


def retention(reservoir: Reservoir, difference: Any, *, distribution: Any = None) -> float:
    """Return ``q = E_u ‖Φ_u(Δ)‖² / ‖Δ‖²``, the share of a difference that one step keeps (Eq. 5).

    Args:
        reservoir: One reservoir of any step, without feedback.
        difference: A traceless Hermitian operator on the memory qubits: a matrix, a Pauli label
            or a ``SparsePauliOp``, whose qubit 0 is the first memory qubit. The retention of 0
            is 0.
        distribution: The input distribution, as for :class:`~qiskit_qrc.ExactMoments`.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> round(qrc.analysis.retention(qrc.SYKReservoir(3, time=0), "IZ"), 6)
        1.0
    """
    step = DifferenceMap(reservoir, distribution, 1, 0, "cpu")
    matrix = as_matrix(as_hamiltonian(difference, reservoir.memory_qubits, name="difference"))
    norm = np.linalg.norm(matrix)
    if abs(matrix.trace()) > 1e-6 * norm:
        raise ValueError("difference must be traceless, as that of two density matrices is.")
    unit = to_coordinates(matrix)[None] / (norm or 1)
    return float(step.step_and_average(unit, step.draw(1)[0])[1][0])


def paired_runs(
    reservoir: Reservoir,
    max_lag: int = 10,
    *,
    histories: int | None = None,
    washout: int = 500,
    distribution: Any = None,
    seed: int = 0,
    device: Any = "cpu",
    precision: Literal["double", "single"] = "double",
) -> pd.DataFrame:
    """Estimate :func:`lag_influence` from pairs of runs that differ in one input (Eqs. S97 to S99).

    It evolves only the memory qubits, so it handles larger reservoirs than the exact moments. The
    average over the next input in ``retention`` is exact. At long lags rare input sequences
    dominate the mean, so ``influence`` tends to be too low: raise ``histories`` until it converges.

    Args:
        reservoir: One reservoir of any step, without feedback.
        max_lag: The last lag.
        histories: The number of pairs. By default 1024 up to four memory qubits, then a quarter as
            many for each further one, and at least 16.
        washout: The common steps before the input that differs. Those so early that the reservoir
            forgets them to rounding are skipped.
        distribution: The input distribution, as for :class:`~qiskit_qrc.ExactMoments`.
        seed: The seed for the inputs.
        device: ``"cpu"`` or ``"cuda"``.
        precision: ``"single"`` is faster, and changes the retention by about 1e-6.

    Returns:
        The columns of :func:`lag_influence`, and the ``standard_error`` of the influence.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> list(qrc.analysis.paired_runs(qrc.SYKReservoir(3), 3, histories=16, washout=20))
        ['lag', 'influence', 'retention', 'standard_error']
    """
    lags = np.arange(1, check_integer("max_lag", max_lag) + 1)
    check_integer("washout", washout, 0)
    check_reservoir(reservoir)
    if histories is None:
        histories = min(1024, max(16, 2**18 // 4**reservoir.memory_qubits))
    step = DifferenceMap(
        reservoir, distribution, check_integer("histories", histories), seed, device, precision
    )
    remembered = DifferenceMap(reservoir, distribution, 2, seed, device, precision).steps_to_fade(
        washout
    )
    memories, inputs = step.ground(), step.draw(washout + 2 + max_lag)
    for row in range(washout - remembered, washout):
        memories = step.step(memories, inputs[row, :])
    differences = step.step(memories, inputs[-1, :]) - step.step(memories, inputs[-2, :])
    factors, kept = [], []
    for row in range(washout, washout + max_lag):
        differences, factor = step.normalise(differences)
        differences, average = step.step_and_average(differences, inputs[row, :])
        factors.append(factor)
        kept.append(average)
    with np.errstate(divide="ignore"):
        logs = np.cumsum(np.log(step.to_host(factors)), axis=0)
    # Relative to the largest, so that the ratio stays accurate when the influence underflows.
    weights = np.exp(logs - np.nan_to_num(logs.max(axis=1, keepdims=True)))
    after = np.sum(weights * step.to_host(kept), axis=1)
    influences = np.exp(logs) / 2
    table = _table(lags, influences.mean(axis=1), after, weights.sum(axis=1))
    return table.assign(standard_error=pd.DataFrame(influences).sem(axis=1))


def _table(lags: Any, influence: Any, after: Any, before: Any) -> pd.DataFrame:
    ratios = np.divide(after, before, out=np.zeros(len(lags)), where=before > 0)
    return pd.DataFrame({"lag": lags, "influence": influence, "retention": ratios})


@dataclass(frozen=True)
class EchoState:
    """The result of :func:`echo_state`. Its truth value is ``holds``.

    Attributes:
        holds: Whether the initial state was forgotten, to one part in 10⁸, within ``steps``.
            If it is false and ``rate`` is positive, forgetting is slow: raise ``max_steps``.
        rate: The asymptotic forgetting rate: two runs converge as ``exp(-rate × steps)``. It is 0
            if no decay was seen, and infinite if the state is erased at once.
        steps: The number of steps simulated.
    """

    holds: bool
    rate: float
    steps: int

    def __bool__(self) -> bool:
        return self.holds

    @property
    def retention(self) -> float:
        """The share of the squared distance that a late step keeps; about 1/2 in chaos.

        It is a geometric mean over the inputs, and so lies below :func:`lag_influence`'s.
        """
        return math.exp(-2 * self.rate)

    @property
    def memory_time(self) -> float:
        """The steps in which the distance falls by a factor of e."""
        return 1 / self.rate if self.rate else math.inf


def echo_state(
    reservoir: Reservoir,
    *,
    distribution: Any = None,
    max_steps: int = 10_000,
    seed: int = 0,
    device: Any = "cpu",
    backend: Backend | str | None = None,
) -> EchoState:
    """Test whether a reservoir forgets its initial state under i.i.d. inputs, and how fast.

    It evolves a random difference of two memory states, which decays at the rate of the slowest
    mode, and measures that rate over the last half of the steps. With feedback the step is
    nonlinear, so runs from several initial states are compared instead. The result is the slowest
    rate among the parallel parts and any leak.

    Args:
        reservoir: Any reservoir.
        distribution: The input distribution, as for :class:`~qiskit_qrc.ExactMoments`.
        max_steps: The maximum number of steps. Raise it for a reservoir that forgets slowly.
        seed: The seed for the difference and the inputs.
        device: ``"cpu"`` or ``"cuda"``.
        backend: A simulator whose noise is applied. Shots and rewinding are not.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> qrc.analysis.echo_state(qrc.GUEReservoir(3)).holds
        True
    """
    max_steps = check_integer("max_steps", max_steps, 2)
    check_reservoir(reservoir)
    law, seed, found = InputLaw.of(distribution), check_integer("seed", seed, 0), []
    for direct, part in noisy_parts(reservoir, backend, device):
        if part.has_feedback:
            found.append(_echo_of_runs(part, law, max_steps, seed, direct))
            continue
        step = DifferenceMap(part, law, _ECHO_HISTORIES, seed, device, backend=direct)
        found.append(_with_leak(_echo_of_differences(step, max_steps), part.wiring().leak))
    rate, steps = min(each.rate for each in found), max(each.steps for each in found)
    return EchoState(all(found), rate, steps)


def _with_leak(memory: EchoState, leak: float) -> EchoState:
    return memory if leak == 1 else replace(memory, rate=min(memory.rate, -math.log1p(-leak)))


def _echo_of_runs(
    reservoir: Reservoir, law: InputLaw, max_steps: int, seed: int, backend: DirectBackend
) -> EchoState:
    """Follow the gap between the run from ``|0…0>`` and others from random memories and rows.

    Feedback may have several stable states, so each row is tried with both signs.
    """
    rng, rows = np.random.default_rng([seed, 1]), checked_values(reservoir, law)
    backend.general_program(reservoir, 0)  # refuses a memory that is too large
    states = [ReservoirState()]
    for _ in range(3):
        vector = rng.standard_normal((2**reservoir.memory_qubits, 2)) @ [1, 1j]
        memory = np.outer(vector, vector.conj()) / np.vdot(vector, vector)
        row = rng.choice([-1, 1], count := reservoir.count_features()) * rng.uniform(0.5, 1, count)
        states += [ReservoirState(memory, last_row=sign * row) for sign in (1, -1)]
    steps, gaps = [0], [1.0]
    while steps[-1] < max_steps and gaps[-1] > _FORGOTTEN:
        count = min(1 + steps[-1] // 16, max_steps - steps[-1])
        inputs = rng.choice(rows, count, p=law.weights)
        states = [backend.run(reservoir, inputs, state=state).state for state in states]
        ends = np.array([np.append(np.asarray(s.memory), np.asarray(s.last_row)) for s in states])
        gaps.append(float(np.linalg.norm(ends[1:] - ends[0], axis=1).max()))
        steps.append(steps[-1] + count)
    if gaps[-1] ** 2 < _ERASED["double"]:
        return EchoState(True, math.inf, steps[-1])
    middle = int(np.searchsorted(steps, steps[-1] / 2, side="right")) - 1
    logs, holds = np.log(gaps[middle:]), gaps[-1] <= _FORGOTTEN
    slope, offset = np.polyfit(steps[middle:], logs, 1)
    # A persistent gap still fluctuates with the inputs, which must not count as decay.
    fluctuation = 2 * np.ptp(logs - np.polyval([slope, offset], steps[middle:])) + 1e-10 * steps[-1]
    fades = len(logs) > 2 and logs[0] - logs[-1] > fluctuation
    rate = (logs[0] - logs[-1]) / (steps[-1] - steps[middle]) if holds or fades else 0
    return EchoState(holds, float(rate), steps[-1])


def _echo_of_differences(step: "DifferenceMap", max_steps: int) -> EchoState:
    start = step.rng.standard_normal((_ECHO_HISTORIES, step.size, step.size))
    differences, _ = step.normalise(step.device.xp.asarray(start))
    factors: list[DeviceArray] = []
    while True:
        inputs = step.draw(min(max(128, len(factors) // 2), max_steps - len(factors)))
        for row in range(inputs.shape[0]):
            differences, factor = step.normalise(step.step(differences, inputs[row, :]))
            factors.append(factor)
        with np.errstate(divide="ignore"):
            decays = -np.log(step.to_host(factors)) / 2
        holds = bool(decays.sum(axis=0).min() > -math.log(_FORGOTTEN))
        late = decays[len(decays) // 2 :].mean(axis=1)
        rate = float(late.mean())
        if holds:
            return EchoState(True, rate, len(factors))
        if abs(rate) < 1e-10 or len(factors) == max_steps:
            # A persistent difference still fluctuates in norm, which must not count as decay.
            fluctuation = 2 * np.ptp(np.cumsum(late - rate)) + 1e-10 * len(late)
            return EchoState(False, rate if late.sum() > fluctuation else 0.0, len(factors))


class DifferenceMap:
    """``Φ_u`` on a batch of memory operators, in the real coordinates of the dense kernel.

    Inputs are drawn from the law's values, and are passed as indices into them. All of the step's
    inputs share one channel.
    """

    def __init__(
        self,
        reservoir: Reservoir,
        distribution: Any,
        batch: int,
        seed: int,
        device: Any,
        precision: str = "double",
        *,
        backend: DirectBackend | None = None,
    ) -> None:
        check_reservoir(reservoir)
        check_no_feedback(reservoir, "Following a difference of memories needs")
        if isinstance(reservoir, ParallelReservoir):
            raise ValueError(
                "A ParallelReservoir has a memory for each part. Pass each of its parts in turn."
            )
        self._reservoir, self._law = reservoir, InputLaw.of(distribution)
        self._rows = checked_values(reservoir, self._law)
        # A stream of its own, since callers give the Hamiltonian the same seed.
        self.rng = np.random.default_rng([check_integer("seed", seed, 0), 1])
        self.device = resolve_device(device, precision)
        self.size = size = 2**reservoir.memory_qubits
        self._batch, self._backend = batch, simulator_for(backend, device=device)
        self._encoded = encoded = None
        if reservoir.has_fixed_evolution and is_noiseless(self._backend):
            self._encoded = encoded = EncodedInput(reservoir, self._law, False)
        terms = 32 if encoded is None else len(encoded.basis)
        self.device.require_memory(
            batch * size * (48 * 2 ** int(reservoir.num_qubits) + 8 * size * (2 * terms + 8)),
            f"{batch} histories on {reservoir.num_qubits} qubits",
            "Use fewer qubits or histories.",
        )
        self._identity = self.device.xp.eye(size, dtype=self.device.real)
        if encoded is None:
            direct = simulator_for(self._backend, precision=precision)
            program = direct.general_program(reservoir, 500 * batch).for_inputs([self._rows])
            self._program = cast(GeneralProgram, program)
        else:
            columns = input_columns(reservoir.unitary(), size, self.device)
            self._kernel = DenseKernel(columns, batch, self.device)
            self._states = self.device.put(encoded.states)

    @cached_property
    def _interpolation(self) -> tuple[np.ndarray, DeviceArray, DeviceArray]:
        """Interpolation nodes, their weights in each ``Φ_u``, and the weights' Gram root."""
        expansion: InputExpansion | None = self._encoded
        if expansion is None:
            exact = self._backend.general_program(self._reservoir, 2 * len(self._rows))
            double = resolve_device(self._backend.device)
            expansion = sample_expansion([self._reservoir], [exact], self._law, 1, double)
        nodes, entries = expansion.nodes, expansion.coefficients
        mixing = np.linalg.lstsq(entries[nodes].T, entries.T)[0].T
        root = np.linalg.qr(np.sqrt(self._law.weights)[:, None] * mixing, mode="r")
        return nodes, self.device.put(mixing), self.device.put(root)

    def draw(self, steps: int) -> DeviceArray:
        """Return random inputs of shape ``(steps, batch)``."""
        weights = self._law.weights
        return self.device.xp.asarray(
            self.rng.choice(len(weights), (steps, self._batch), p=weights)
        )

    def step(self, operators: DeviceArray, inputs: DeviceArray) -> DeviceArray:
        """Return ``Φ_u`` of each operator, for its own input."""
        xp = self.device.xp
        if self._encoded is not None:
            images = xp.empty_like(operators)
            self._kernel(operators, xp.take(self._states, inputs, axis=0), images)
            return images
        # A program needs trace 1, so add the mixed state, and subtract its image afterwards.
        mixed = xp.broadcast_to(self._identity / self.size, operators.shape)
        lack = 1 - self.device.trace(operators)[:, None, None]
        rows = np.tile(self._rows[self.device.to_host(inputs), None], (2, 1, 1))
        images = self._program.evolve(xp.concat([operators + lack * mixed, mixed]), rows)
        return images[: self._batch, ...] - lack * images[self._batch :, ...]

    def step_and_average(
        self, operators: DeviceArray, inputs: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        """Return :meth:`step`, and the exact ``E_u ‖Φ_u(operator)‖²`` (Eq. S98)."""
        xp, (nodes, mixing, root) = self.device.xp, self._interpolation
        images = [self.step(operators, xp.full(self._batch, int(node))) for node in nodes]
        flat = xp.reshape(xp.stack(images, axis=1), (self._batch, len(images), -1))
        stepped = xp.take(mixing, inputs, axis=0)[:, None, :] @ flat
        return xp.reshape(stepped, operators.shape), xp.sum((root @ flat) ** 2, axis=(1, 2))

    def normalise(self, differences: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """Return differences of norm 1, and their squared norms. One that is erased becomes 0.

        The trace is removed first: it is conserved, so its rounding error would soon dominate.
        """
        xp = self.device.xp
        traces = xp.sum(differences * self._identity, axis=(1, 2), keepdims=True)
        differences = differences - traces * self._identity / self.size
        squares = xp.sum(differences**2, axis=(1, 2))
        alive = xp.astype(squares > _ERASED[self.device.precision], self.device.real)
        scales = alive / xp.sqrt(squares + (1 - alive))
        return differences * scales[:, None, None], squares * alive

    def ground(self) -> DeviceArray:
        """Return a batch of memories in ``|0…0>``."""
        memories = self.device.xp.zeros((self._batch, self.size, self.size), dtype=self.device.real)
        memories[:, 0, 0] = 1.0
        return memories

    def steps_to_fade(self, most: int) -> int:
        """Return after how many random inputs, at most ``most``, a start is lost in rounding."""
        differences, inputs, left = self.ground(), self.draw(most), np.ones(self._batch)
        for steps in range(most):
            differences, squares = self.normalise(differences)
            left *= np.sqrt(self.to_host([squares])[0])
            if left.max() < _FADED[self.device.precision]:
                return steps
            differences = self.step(differences, inputs[steps, :])
        return most

    def to_host(self, rows: list[DeviceArray]) -> RealArray:
        """Return a list of the device's vectors as one NumPy array."""
        return np.asarray(self.device.to_host(self.device.xp.stack(rows)), dtype=float)
