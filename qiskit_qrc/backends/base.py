"""The base class of all backends."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._checks import as_floats, check_integer, naming_series
from .._typing import ComplexArray, RealArray
from ..reservoirs import ParallelReservoir, Reservoir
from ..reservoirs.base import check_reservoir as check_reservoir
from .parts import Division
from .state import ReservoirResult, ReservoirState
from .stream import ParallelStream, Stream

#: A fixed point is found by running a constant input in chunks, up to a maximum number of steps.
_SETTLING_PIECE, _MOST_SETTLING_STEPS = 16, 2000
#: ``window="auto"`` is the only setting given as text. It means 6 unless features are "measured".
_AUTO, _DEVICE_WINDOW = ("window", "auto"), 6


class Backend(BaseEstimator, ABC):  # type: ignore[misc]
    """Base class of backends, which compute a reservoir's features from an input series.

    A backend holds only settings, and has scikit-learn's ``get_params`` and ``set_params``. A
    subclass needs to implement only ``_run``. That method never receives a ``ParallelReservoir``,
    whose parts are run one at a time.

    Attributes:
        window: The window of the rewinding protocol: for each row, the reservoir restarts from
            ``|0…0>`` and receives only the last ``window`` inputs (fewer at the start of a
            series). ``None`` is one continuous run. ``"auto"`` follows a QPU: ``None`` for
            ``observables="measured"``, and 6 otherwise. It is resolved before ``_run`` is called.
        shots: Measurements of each Pauli string for each row; ``None`` gives exact values.
        costs_money: Whether runs are paid for. If so, an estimator stores its training features
            and never runs those rows again.
        closes_loops: Whether ``_run`` applies a reservoir's feedback and leak. If not, a
            reservoir with either is refused.
        adjustable: The settings that may be changed after an estimator is fitted, because they
            do not change the distribution of the features.

    Examples:
        Every backend has :meth:`run`, :meth:`run_batch` and :meth:`stream`:

        >>> import qiskit_qrc as qrc
        >>> backend, reservoir = qrc.DirectBackend(), qrc.IsingReservoir(num_qubits=2)
        >>> backend.run(reservoir, [0.1, 0.5, 0.9]).features.shape
        (3, 3)
        >>> [each.features.shape for each in backend.run_batch(reservoir, [[0.1], [0.5, 0.9]])]
        [(1, 3), (2, 3)]
        >>> backend.stream(reservoir).step([0.1]).shape
        (1, 3)
    """

    window: int | None = None
    shots: int | None = None
    costs_money: ClassVar[bool] = True
    closes_loops: ClassVar[bool] = False
    adjustable: ClassVar[frozenset[str]] = frozenset({"seed", "device"})

    def run(
        self, reservoir: Reservoir, inputs: ArrayLike, *, state: ReservoirState | None = None
    ) -> ReservoirResult:
        """Drive ``reservoir`` with a series, and return its features and final state.

        Args:
            reservoir: The reservoir.
            inputs: Shape ``(steps,)`` or ``(steps, channels)``. Pass one channel, which all inputs
                of the step receive, or one for each input. The values are never rescaled.
            state: The ``state`` of an earlier result, to continue from it. By default the memory
                starts in ``|0…0>``.
        """
        backend, start = self._begin(reservoir, state)
        inputs = reservoir.check_inputs(inputs)
        if (division := self._division(reservoir)) is None:
            return backend._run(reservoir, inputs, start)
        names = reservoir.feature_names
        shares = zip(
            self.divide(reservoir), division.split(inputs), self._parts(start), strict=True
        )
        return division.result([own._run(part, u, at) for (own, part), u, at in shares], names)

    def run_batch(
        self,
        reservoir: Reservoir,
        series: Sequence[ArrayLike],
        *,
        state: ReservoirState | None = None,
    ) -> list[ReservoirResult]:
        """Run several series with independent shot noise, and return a result for each.

        Args:
            reservoir: The reservoir.
            series: The inputs of each run, as for :meth:`run`. Their lengths may differ.
            state: The state that every series starts from.
        """
        backend, start = self._begin(reservoir, state)
        if not isinstance(series, Iterable):
            raise ValueError(f"series must be a list of series, got {series!r:.80}.")
        checked = []
        for index, inputs in enumerate(series):
            with naming_series(index):
                checked.append(reservoir.check_inputs(inputs))
        if not checked or (division := self._division(reservoir)) is None:
            return backend._run_batch(reservoir, checked, start) if checked else []
        names, by_part = reservoir.feature_names, zip(*map(division.split, checked), strict=True)
        shares = zip(self.divide(reservoir), by_part, self._parts(start), strict=True)
        runs = (own._run_batch(part, list(some), at) for (own, part), some, at in shares)
        return [division.result(results, names) for results in zip(*runs, strict=True)]

    def stream(
        self, reservoir: Reservoir, states: Sequence[ReservoirState | None] = (None,)
    ) -> Stream:
        """Return a :class:`Stream`, which advances one or more series by one step at a time.

        Args:
            reservoir: The reservoir.
            states: The initial state of each series, or ``None`` for ``|0…0>``.
        """
        states = list(states) if isinstance(states, Iterable) else []
        starts = [self._begin(reservoir, state)[1] for state in states]
        if not starts:
            raise ValueError("states must be a list with a state, or None, for each series.")
        reservoir = deepcopy(reservoir)
        if (division := self._division(reservoir)) is None:
            return self.for_reservoir(reservoir)._stream(reservoir, starts)
        # Series without a generator state of their own need independent shot noise.
        pairs = enumerate(zip(states, starts, strict=True))
        starts = [
            new if _has_generator(old) else self.fork(new, i << 32) for i, (old, new) in pairs
        ]
        shares = zip(self.divide(reservoir), *map(self._parts, starts), strict=True)
        return ParallelStream(division, [own._stream(part, at) for (own, part), *at in shares])

    def state_after(
        self, reservoir: Reservoir, inputs: ArrayLike, *, state: ReservoirState | None = None
    ) -> ReservoirState:
        """Return the state after ``inputs``. With a ``window``, this needs no run."""
        backend, start = self._begin(reservoir, state)
        division = self._division(reservoir)
        if backend._reach is None and division:
            return backend.run(reservoir, inputs, state=state).state
        inputs = reservoir.check_inputs(inputs)
        if division is None:
            advance = backend._state_after if backend._reach is None else backend._rewind
            return advance(reservoir, inputs, start)
        ends = map(backend._rewind, division.parts, division.split(inputs), self._parts(start))
        return ReservoirState(parts=tuple(ends))

    def settled_state(self, reservoir: Reservoir, value: ArrayLike) -> ReservoirState:
        """Return the fixed point for a constant input: a number, or one for each channel.

        If the state has not converged after 2000 steps, the state at that step is returned.
        """
        backend = self._begin(reservoir, None)[0]
        row = reservoir.check_inputs(np.reshape(value, (1, -1)))
        if division := self._division(reservoir):
            shares = zip(self.divide(reservoir), division.split(row), strict=True)
            return ReservoirState(parts=tuple(b.settled_state(p, held) for (b, p), held in shares))
        if backend._reach is None:
            return backend._settled_state(reservoir, row)
        return backend._rewound(np.repeat(row, backend._reach - 1, axis=0))

    def for_reservoir(self, reservoir: Reservoir) -> Self:
        """Return this backend, or a copy with ``window="auto"`` resolved for ``reservoir``."""
        if not isinstance(cast(object, self.window), str):
            return self
        self.validate()
        resolved = copy(self)
        resolved.window = None if reservoir.is_measured else _DEVICE_WINDOW
        return resolved

    def divide(self, reservoir: Reservoir) -> "list[tuple[Self, Reservoir]]":
        """Return a ``(backend, part)`` pair for each part of the reservoir, in each copy."""
        return [(self.for_reservoir(reservoir), part) for part in reservoir.parts]

    def first_generator(self) -> dict[str, Any] | None:
        """Return the shot generator's initial state; ``None`` if no shots are sampled locally."""
        return None

    def fresh_state(self, reservoir: Reservoir, value: ArrayLike) -> ReservoirState:
        """Return :meth:`settled_state` with a fixed shot generator, so that runs from it repeat."""
        state, first = self.settled_state(reservoir, value), self.first_generator()
        return self._seeded(state.parts, first) if state.parts else replace(state, generator=first)

    def fork(self, state: ReservoirState, branch: int) -> ReservoirState:
        """Return ``state`` with an independent shot generator for each ``branch``; 0 keeps it."""
        if state.parts:
            return ReservoirState(parts=tuple(self.fork(part, branch) for part in state.parts))
        if state.generator is None or not branch:
            return state
        bits: Any = np.random.PCG64(0)
        bits.state = state.generator
        # Keep the extra keys that a backend stores there, such as the windows that it has measured.
        position = {**state.generator, **np.random.PCG64([branch, bits.random_raw()]).state}
        return replace(state, generator=position)

    def with_noise_after(self, state: ReservoirState, other: ReservoirState) -> ReservoirState:
        """Return ``state`` with the shot generator of ``other``, so that no noise is reused."""
        if state.parts:
            parts = map(self.with_noise_after, state.parts, self._parts(other))
            return ReservoirState(parts=tuple(parts))
        return replace(state, generator=other.generator)

    def washout(self, reservoir: Reservoir, inputs: ArrayLike) -> int:
        """Return the number of initial rows that still depend on the initial state.

        It is the number of steps in which the difference between two initial states shrinks by a
        factor of 1000, and at most a tenth of the series. With a ``window`` it is ``window - 1``,
        and at most a third of the series.
        """
        backend, inputs = self._begin(reservoir, None)[0], reservoir.check_inputs(inputs)
        if backend.window is not None:
            return min(backend.window - 1, len(inputs) // 3)
        if division := self._division(reservoir):
            shares = zip(self.divide(reservoir), division.split(inputs), strict=True)
            return max(own.washout(part, some) for (own, part), some in shares)
        return backend._forgetting_steps(reservoir, inputs[: len(inputs) // 10])

    def fixed_settings(self) -> dict[str, Any]:
        """Return the settings that are not ``adjustable``."""
        return {k: v for k, v in self.get_params(deep=False).items() if k not in self.adjustable}

    def validate(self) -> None:
        """Raise ``ValueError`` if a setting is out of range."""
        for name, value in (("window", cast(object, self.window)), ("shots", self.shots)):
            if value is not None and not (isinstance(value, str) and (name, value) == _AUTO):
                check_integer(name, value)

    def check_can_run(self, reservoir: Reservoir) -> None:
        """Raise ``ValueError`` if this backend cannot run the reservoir, and name one that can.

        It is called for every part of a reservoir before any part runs.
        """
        if reservoir.has_classical_loop and (self.window is not None or not self.closes_loops):
            raise ValueError(
                "Feedback or a leak makes each row depend on the row before it, a loop that "
                f"{type(self).__name__} cannot run{' with a window' * self.closes_loops}. "
                "DirectBackend and AerDensityBackend can, with window=None."
            )

    @abstractmethod
    def _run(
        self, reservoir: Reservoir, inputs: RealArray, state: ReservoirState
    ) -> ReservoirResult:
        """Run checked inputs of shape ``(steps, num_inputs)`` from a checked state."""

    def _run_batch(
        self, reservoir: Reservoir, series: list[RealArray], state: ReservoirState
    ) -> list[ReservoirResult]:
        results = []
        for inputs in series:
            results.append(self._run(reservoir, inputs, state))
            state = replace(state, generator=results[-1].state.generator)
        return results

    def _state_after(
        self, reservoir: Reservoir, inputs: RealArray, state: ReservoirState
    ) -> ReservoirState:
        return self._run(reservoir, inputs, state).state

    def _stream(self, reservoir: Reservoir, states: list[ReservoirState]) -> Stream:
        return Stream(partial(self._run, reservoir), reservoir, states)

    def _settled_state(self, reservoir: Reservoir, row: RealArray) -> ReservoirState:
        """Repeat ``row`` until the features converge. If runs cost money, return ``|0…0>``."""
        exact, state = self._without_shots(), ReservoirState()
        held = np.repeat(row, _SETTLING_PIECE, axis=0)
        for _ in range(0, 0 if self.costs_money else _MOST_SETTLING_STEPS, _SETTLING_PIECE):
            result = exact._run(reservoir, held, state)
            state = result.state
            if np.ptp(result.features[_SETTLING_PIECE // 2 :], axis=0).max() < 1e-10:
                break
        return state

    def _forgetting_steps(self, reservoir: Reservoir, inputs: RealArray) -> int:
        """Count the steps until runs from two states agree; all of them if runs cost money."""
        if self.costs_money or not len(inputs):
            return len(inputs)
        exact = self._without_shots()
        first = exact._run(reservoir, inputs, ReservoirState())
        gaps = np.abs(exact._run(reservoir, inputs, first.state).features - first.features)
        apart = gaps.max(axis=1) > max(1e-3 * gaps.max(), 1e-12)
        return int(np.flatnonzero(apart).max(initial=-1)) + 1

    @property
    def _reach(self) -> int | None:
        """The number of inputs that a row depends on, if states store inputs and not a memory."""
        return self.window

    def _division(self, reservoir: Reservoir) -> Division | None:
        """Return the split into parts, or ``None`` if ``_run`` receives the whole reservoir."""
        return Division(reservoir) if isinstance(reservoir, ParallelReservoir) else None

    def _without_shots(self) -> Self:
        exact = copy(self)
        exact.shots = None
        return exact

    def _rewind(
        self, reservoir: Reservoir, inputs: RealArray, state: ReservoirState
    ) -> ReservoirState:
        """Under rewinding, return the state after checked inputs, without running them."""
        return self._rewound(self._with_recent(inputs, state), state.generator)

    def _seeded(
        self, parts: Iterable[ReservoirState], generator: dict[str, Any] | None
    ) -> ReservoirState:
        """Combine the parts' states, giving each an independent fork of ``generator``."""
        seeded = (replace(part, generator=generator) for part in parts)
        return ReservoirState(parts=tuple(self.fork(s, index) for index, s in enumerate(seeded)))

    @staticmethod
    def _parts(state: ReservoirState) -> tuple[ReservoirState, ...]:
        return state.parts or ()

    def _with_recent(self, inputs: RealArray, state: ReservoirState) -> RealArray:
        """Under rewinding, prepend the earlier inputs that the first windows need."""
        if state.recent_inputs is None:
            return inputs
        return np.concatenate([self._recent(state.recent_inputs), inputs])

    def _rewound(
        self, history: RealArray, generator: dict[str, Any] | None = None
    ) -> ReservoirState:
        """Return the state after ``history`` under rewinding."""
        return ReservoirState(None, self._recent(history), generator, self._reach)

    def _recent(self, history: RealArray) -> RealArray:
        return np.array(history[max(0, len(history) - (self._reach or 1) + 1) :])

    def _begin(
        self, reservoir: Reservoir, state: ReservoirState | None
    ) -> tuple[Self, ReservoirState]:
        """Check a call, and return the backend with its window resolved, and the checked state."""
        self.validate()
        check_reservoir(reservoir)
        backend = self.for_reservoir(reservoir)
        for part in reservoir.parts:
            backend.check_can_run(part)
        start = ReservoirState() if state is None else state
        return backend, backend._check_state(reservoir, start, self._division(reservoir))

    def _check_state(
        self, reservoir: Reservoir, state: ReservoirState, division: Division | None = None
    ) -> ReservoirState:
        if not isinstance(state, ReservoirState):
            raise ValueError(
                f"state must be an earlier result's state, got {type(state).__name__}. To start "
                "from your own density matrix, pass ReservoirState(memory=matrix)."
            )
        if not isinstance(state.generator, dict | None):
            raise ValueError(
                f"state.generator must be an earlier state's, or None, got {state.generator!r:.80}."
            )
        if division or state.parts is not None:
            return self._check_parts(division.parts if division else [], state)
        state = replace(state, **_check_extras(reservoir, state))
        if state.window is not None:
            check_integer("state.window", state.window)
        if (state.recent_inputs if self._reach is None else state.memory) is not None:
            raise ValueError(
                f"state is from a run {'with' if self._reach is None else 'without'} a window or a "
                f"device, and this {type(self).__name__} has window={self.window}. Continue with "
                "the same protocol."
            )
        if state.memory is not None:
            return replace(state, memory=_check_memory(reservoir, state.memory))
        if state.recent_inputs is None:
            return state
        if state.window is not None and state.window < (self._reach or 1):
            raise ValueError(
                f"state is from a run with window={state.window}, and lacks the inputs that "
                f"window={self.window} reaches back to. Continue with the same protocol."
            )
        recent = as_floats("state.recent_inputs", state.recent_inputs)
        if recent.shape[1:] != (reservoir.num_inputs,):
            raise ValueError(
                f"state holds inputs of shape {recent.shape}, and this reservoir has "
                f"{reservoir.num_inputs} inputs. Continue with the reservoir that made it."
            )
        return (
            replace(state, recent_inputs=reservoir.check_inputs(recent)) if len(recent) else state
        )

    def _check_parts(self, parts: list[Reservoir], state: ReservoirState) -> ReservoirState:
        given = state.parts
        if given is None and state.memory is None and state.recent_inputs is None:
            given = (ReservoirState(),) * len(parts)
        if not (parts and isinstance(given, list | tuple) and len(given) == len(parts)):
            raise ValueError(
                f"state.parts must hold a state for each of the {len(parts)} parts that run apart "
                "here. Continue with the reservoir and the backend that made it."
            )
        checked = ReservoirState(parts=tuple(map(self._check_state, parts, given)))
        if _has_generator(checked):
            return checked
        return self._seeded(self._parts(checked), state.generator or self.first_generator())


def _has_generator(state: ReservoirState | None) -> bool:
    return state is not None and any(each.generator for each in (state, *(state.parts or ())))


def _check_extras(reservoir: Reservoir, state: ReservoirState) -> dict[str, Any]:
    """Return the checked ``last_row`` and ``runs``, where the state has them."""
    checked: dict[str, Any] = {}
    if state.last_row is not None:
        checked["last_row"] = row = as_floats("state.last_row", state.last_row)
        if row.shape != (reservoir.count_features(),) or not np.isfinite(row).all():
            raise ValueError(
                f"state.last_row must hold this reservoir's {reservoir.count_features()} features, "
                f"got {state.last_row!r:.80}. Continue with the reservoir that made it."
            )
    runs, shape = state.runs, getattr(state.memory, "shape", None)
    if runs is not None and not (isinstance(runs, np.ndarray) and runs.shape[1:] == shape):
        raise ValueError("state.runs must be an earlier state's, beside its memory, or None.")
    return checked


def _check_memory(reservoir: Reservoir, given: Any) -> ComplexArray:
    try:
        memory = np.asarray(given, dtype=complex)
    except (TypeError, ValueError):
        raise ValueError(f"state.memory must be a density matrix, got {given!r:.80}.") from None
    size = 2**reservoir.memory_qubits
    if memory.shape != (size, size):
        raise ValueError(
            f"state is from a reservoir of another size: its memory has shape {memory.shape}, and "
            f"{reservoir.memory_qubits} memory qubits need {(size, size)}. Continue with the "
            "reservoir that made it."
        )
    # Each of these is zero or negative for a density matrix, and needs no diagonalisation.
    faults = (
        abs(memory.trace() - 1),
        np.abs(memory - memory.conj().T).max(),
        -memory.diagonal().real.min(),
        np.vdot(memory, memory).real - 1,
    )
    if not all(fault < 1e-5 for fault in faults):
        raise ValueError("state.memory must be a density matrix: positive, with trace 1.")
    return memory
