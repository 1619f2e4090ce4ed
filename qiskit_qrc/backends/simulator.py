"""What the simulating backends share: memory, windows, shots and progress around a program."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._checks import check_integer
from .._resources import FEWER_FEATURES, progress_bar, require_memory
from .._typing import RealArray
from ..reservoirs import Reservoir
from .base import Backend, check_reservoir
from .program import (
    STRETCH,
    Program,
    Tick,
    forgetting_steps,
    ground_memory,
    run_ragged,
    run_series,
    run_windows,
    settled_memory,
)
from .shots import ShotSampler
from .state import ReservoirResult, ReservoirState
from .stream import ProgramStream, Stream
from .trajectories import Trajectories

#: The most values of Pauli strings that are held before they are combined into observables.
_SCRATCH = 2**23
#: Twice a count must fit into NumPy's integers.
_MOST_SHOTS = 10**18


class SimulatorBackend(Backend):
    """A backend that holds the density matrix. It implements :meth:`compile`.

    Attributes:
        seed: Seeds the shot noise; ``None`` draws afresh.
    """

    seed: int | None = None
    costs_money = False
    closes_loops = True

    @abstractmethod
    def compile(self, reservoir: Reservoir, steps: int) -> Program:
        """Return a program for ``reservoir``, prepared to read out about ``steps`` steps."""

    def validate(self) -> None:
        """Raise ``ValueError`` if a setting is out of range."""
        super().validate()
        if self.seed is not None:
            check_integer("seed", self.seed, 0)
        if self.shots is not None and self.shots > _MOST_SHOTS:
            raise ValueError(
                f"shots must be at most {_MOST_SHOTS:.0e}, got {self.shots}. Pass None for exact "
                "values."
            )

    def first_generator(self) -> dict[str, Any] | None:
        """Return where a new run's shot generator starts."""
        return ShotSampler(self.shots, self.seed, None).position

    @staticmethod
    def _check_job(reservoir: Reservoir, steps: int) -> None:
        """Check the arguments of :meth:`compile`, and that the reservoir's features can be held."""
        check_reservoir(reservoir)
        check_integer("steps", steps, 0)
        reservoir.readout()  # a ParallelReservoir has none, and is compiled part by part
        reservoir.count_features()

    def _follows_runs(self, reservoir: Reservoir) -> bool:
        """Whether each shot is a whole run, whose measurements act back on its later rows."""
        return reservoir.readout().measured and self.shots is not None and self.window is None

    def _is_row_by_row(self, reservoir: Reservoir) -> bool:
        """Whether rows depend on earlier rows' outcomes, so that no stretches run side by side."""
        return reservoir.has_classical_loop or self._follows_runs(reservoir)

    def _run(
        self, reservoir: Reservoir, inputs: RealArray, state: ReservoirState
    ) -> ReservoirResult:
        return self._run_batch(reservoir, [inputs], state)[0]

    def _run_batch(
        self, reservoir: Reservoir, series: list[RealArray], state: ReservoirState
    ) -> list[ReservoirResult]:
        steps, count = sum(map(len, series)), reservoir.count_features()
        size, job = 8 * steps * count, f"{steps} rows of {count} features"
        remedy = f"{FEWER_FEATURES} Or run the series in parts, joined by state=."
        # Asked before compiling, which can take minutes, and again for what the program leaves.
        require_memory(size, job, remedy)
        program = self.compile(reservoir, steps).for_inputs(series)
        observables, names = reservoir.readout(), reservoir.feature_names
        require_memory(size + 16 * len(series) * program.dimension**2, job, remedy)
        if self.window is None and state.memory is None:
            state = replace(state, memory=ground_memory(program.dimension))
        sampler = ShotSampler(self.shots, self.seed, state.generator)
        row_by_row = self._is_row_by_row(reservoir)
        run = self._run_in_order if row_by_row else self._run_alone
        with progress_bar(steps, type(self).__name__) as bar:
            # A long series fills the program's width by itself; short ones do so together.
            short = [index for index, inputs in enumerate(series) if len(inputs) < 2 * STRETCH]
            outcomes = {}
            if state.memory is not None and len(short) > 1 and not row_by_row:
                runs = run_ragged(program, state.memory, [series[i] for i in short], bar.update)
                for place, values, memory in runs:
                    sampler.sample(values, observables)
                    outcomes[short[place]] = observables.combine(values), ReservoirState(memory)
            for index, inputs in enumerate(series):
                if index not in outcomes:
                    outcomes[index] = run(program, reservoir, inputs, state, sampler, bar.update)
        position = sampler.position
        if len(series) == 1 or position is None:
            positions = [position] * len(series)
        else:  # so that the continued series do not share their shot noise either
            positions = sampler.spawn(len(series))
        ordered = (outcomes[index] for index in range(len(series)))
        return [
            ReservoirResult(features, names, replace(end, generator=generator))
            for (features, end), generator in zip(ordered, positions, strict=True)
        ]

    def _run_alone(
        self,
        program: Program,
        reservoir: Reservoir,
        inputs: RealArray,
        state: ReservoirState,
        sampler: ShotSampler,
        tick: Tick,
    ) -> tuple[RealArray, ReservoirState]:
        observables = reservoir.readout()
        nodes = program.columns // len(observables.paulis)
        features = np.empty((len(inputs), nodes * len(observables)))
        in_place = observables.are_the_strings
        chunk = len(inputs) if in_place else max(1, _SCRATCH // program.columns)
        for first in range(0, len(inputs), chunk):
            rows = inputs[first : first + chunk]
            values = features if in_place else np.empty((len(rows), program.columns))
            if state.memory is not None:
                state = ReservoirState(memory=run_series(program, state.memory, rows, values, tick))
            else:
                history = self._with_recent(rows, state)
                run_windows(program, history, self.window or 1, values, tick)
                state = self._rewound(history)
            sampler.sample(values, observables)
            if not in_place:
                features[first : first + chunk] = observables.combine(values)
        return features, state

    def _run_in_order(
        self,
        program: Program,
        reservoir: Reservoir,
        inputs: RealArray,
        state: ReservoirState,
        sampler: ShotSampler,
        tick: Tick,
    ) -> tuple[RealArray, ReservoirState]:
        """Run a series whose rows depend on earlier rows' shots, by feedback or by back-action."""
        observables, fed_back = reservoir.readout(), reservoir.fed_back_columns()
        leak = reservoir.wiring().leak
        features = np.empty((len(inputs), reservoir.count_features()))
        last = np.zeros(features.shape[1]) if state.last_row is None else state.last_row
        memory = ground_memory(program.dimension) if state.memory is None else state.memory
        runs = None
        if self.shots and self._follows_runs(reservoir):
            runs = Trajectories(program, self.shots, memory, state.runs)
        chunk = 1 if fed_back else max(1, _SCRATCH // program.columns)
        for first in range(0, len(inputs), chunk):
            rows = inputs[first : first + chunk]
            rows = np.append(rows, last[fed_back])[None] if fed_back else rows
            if runs is None:
                values = np.empty((len(rows), program.columns))
                memory = run_series(program, memory, rows, values, tick)
                sampler.sample(values, observables)
            else:
                values = runs.run(rows, sampler, tick)
            block = observables.combine(values)
            if leak != 1:
                from scipy.signal import lfilter  # slow to import, and only a leak needs it

                start = (1 - leak) * last[None]
                block = lfilter([leak], [1, leak - 1], block, axis=0, zi=start)[0]
            features[first : first + chunk], last = block, block[-1].copy()
        memory, each = (memory, None) if runs is None else runs.memories
        kept = last if reservoir.has_classical_loop else None
        return features, ReservoirState(memory, last_row=kept, runs=each)

    def _state_after(
        self, reservoir: Reservoir, inputs: RealArray, state: ReservoirState
    ) -> ReservoirState:
        """Skip the readout, unless its shots advance the generator or it is fed back."""
        if self.shots is not None or reservoir.has_classical_loop:
            return super()._state_after(reservoir, inputs, state)
        program = self.compile(reservoir, len(inputs)).for_inputs([inputs])
        memory = ground_memory(program.dimension) if state.memory is None else state.memory
        with progress_bar(len(inputs), type(self).__name__) as bar:
            unread = np.empty((len(inputs), 0))
            return ReservoirState(run_series(program, memory, inputs, unread, bar.update))

    def _continue(
        self, program: Program, reservoir: Reservoir, inputs: RealArray, state: ReservoirState
    ) -> ReservoirResult:
        sampler = ShotSampler(self.shots, self.seed, state.generator)
        features, end = self._run_in_order(program, reservoir, inputs, state, sampler, int)
        return ReservoirResult(features, (), replace(end, generator=sampler.position))

    def _stream(self, reservoir: Reservoir, states: list[ReservoirState]) -> Stream:
        if self.shots is not None and len(states) > 1:  # new series get shot noise of their own
            fresh = ShotSampler(self.shots, self.seed, None).spawn(len(states))
            pairs = zip(states, fresh, strict=True)
            states = [replace(state, generator=state.generator or new) for state, new in pairs]
        if self.window is not None:
            return super()._stream(reservoir, states)
        # Folded rows pay off if many series share each pass over them, or if they stay in the
        # cache and replace the evolution to several virtual nodes.
        small = reservoir.count_features() * 4**reservoir.memory_qubits < 2**19
        folded = len(states) > 4 or (small and reservoir.virtual_nodes > 1)
        program = self.compile(reservoir, STRETCH if folded else 1)
        require_memory(
            64 * len(states) * program.dimension**2, f"{len(states)} streams", "Use fewer at once."
        )
        if self._is_row_by_row(reservoir):
            return Stream(partial(self._continue, program, reservoir), reservoir, states)
        samplers = [ShotSampler(self.shots, self.seed, state.generator) for state in states]
        return ProgramStream(program, reservoir, states, samplers)

    def _pilot(self) -> "SimulatorBackend":
        """Return the backend for runs that only find the settled state and the washout."""
        return self._without_shots()

    def _settled_state(self, reservoir: Reservoir, row: RealArray) -> ReservoirState:
        if reservoir.has_classical_loop:
            return Backend._settled_state(self._pilot(), reservoir, row)
        return ReservoirState(settled_memory(self._pilot().compile(reservoir, 0), row))

    def _forgetting_steps(self, reservoir: Reservoir, inputs: RealArray) -> int:
        if reservoir.has_classical_loop:
            return Backend._forgetting_steps(self._pilot(), reservoir, inputs)
        return forgetting_steps(self._pilot().compile(reservoir, 0), inputs)
