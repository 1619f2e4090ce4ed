"""A design's loss function and training loop."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ...._resources import progress_bar, require_memory
from ...._typing import RealArray
from ....backends.direct import DirectBackend
from ....readout.ridge import PENALTIES, Sums, validation_errors
from ....reservoirs import Reservoir
from .layout import CompiledPart, compile_part
from .parameters import FreeReservoir
from .simulation import run
from .tasks import Batch, DesignTask

#: The least penalty in training. It stands in for shot noise where there is none.
LEAST_RIDGE = 1e-8
#: Up to this many shots, shot noise exceeds the single-precision rounding of the covariance.
_FEW_SHOTS = 20_000
#: How often the held-out rows are checked, and the checks without a gain that end the training.
_CHECKS, _PATIENCE = 20, 8


class Objective:
    """The NMSE that the best ridge readout would have on a batch, with the shot noise expected.

    The values of all parts are one vector. Parts of one structure run as one array.

    Args:
        parts: The reservoir's parts.
        backends: One for each part, repeated for each of the backend's ``copies``.
        precision: The type of the states' real numbers.

    Attributes:
        arrays: The compiled parts of each structure, stacked.
    """

    def __init__(
        self,
        reservoir: Reservoir,
        parts: Sequence[FreeReservoir],
        backends: Sequence[DirectBackend],
        task: DesignTask,
        ridge: float,
        precision: Any = np.float32,
    ) -> None:
        self._first, self._delays, self._ridge = task.first, task.delays, ridge
        self._precision, self._count = precision, len(parts)
        self._is_noisy = (backends[0].shots or math.inf) * len(backends) / len(parts) <= _FEW_SHOTS
        shares = zip(parts, reservoir.split(task.inputs), strict=True)
        self._signals = [part.signals(inputs).astype(precision) for part, inputs in shares]
        ends = np.cumsum([0, *(len(part.start) for part in parts)])
        groups: dict[Any, dict[int, CompiledPart]] = defaultdict(dict)
        for index, backend in enumerate(backends):
            own = index % len(parts)
            compiled = compile_part(parts[own], backend, self._signals[own], task.delays > 1)
            leaves, structure = jax.tree.flatten(compiled)
            groups[structure, *map(np.shape, leaves)][index] = compiled
        self._members = [list(group) for group in groups.values()]
        self._places = [
            np.array([np.arange(*ends[index % len(parts) :][:2]) for index in members])
            for members in self._members
        ]
        self.arrays = [jax.tree.map(self._stack, *group.values()) for group in groups.values()]

    def load(self, batch: Batch) -> Batch:
        """Return the batch with each structure's signals in place of the rows' numbers."""
        signals = [
            np.array([self._signals[index % self._count][batch.rows] for index in members])
            for members in self._members
        ]
        return batch._replace(rows=signals)

    def require_memory(self, batch: Batch) -> None:
        """Refuse a loaded batch whose gradient would not fit in memory."""
        needed = 0
        for part, rows in zip(self.arrays, batch.rows, strict=True):
            for node in part.nodes:
                shape, (_, terms, encoded) = node.shape, node.encoding.terms.shape
                entries, gates = 2 ** len(shape.memory), len(node.middle)
                each = entries + terms * (shape.strings + entries * shape.has_transfer)
                each += 2 * gates * encoded * entries
                needed += 12 * math.prod(rows.shape[:3]) * each * (part.reading.window or 1)
        remedy = "Use fewer qubits or observables, or shorter sequences."
        require_memory(needed, "The gradient of this design", remedy)

    def ground(self, batch: Batch) -> list[RealArray]:
        """Return memories in ``|0…0>`` for the segments of a loaded batch."""
        sizes = (2 ** len(part.nodes[-1].shape.memory) for part in self.arrays)
        return [
            np.tile(np.eye(1, size, dtype=self._precision), (len(rows), rows.shape[2], 1))
            for rows, size in zip(batch.rows, sizes, strict=True)
        ]

    def features(
        self, values: Array, arrays: list[CompiledPart], batch: Batch, memories: list[Any]
    ) -> tuple[Array, Array, list[Array]]:
        """Return what the readout sees of each example, its noise covariance, and the memories."""
        each = jax.vmap(partial(run, delays=self._delays, first=self._first))
        found, ends, copies = defaultdict(list), [], sum(map(len, self._members)) // self._count
        values = values.astype(self._precision)
        for k, members in enumerate(self._members):
            rows, noise, end = each(arrays[k], values[self._places[k]], batch.rows[k], memories[k])
            examples, noise = jax.vmap(partial(self._examples, batch.pooling))(rows, noise)
            ends.append(end if batch.pooling is None else memories[k])
            for j, index in enumerate(members):
                found[index % self._count].append((examples[j], noise[j]))
        columns = [sum(x for x, _ in own) / copies for own in found.values()]
        noises = [sum(n for _, n in own) / copies**2 for own in found.values()]
        exact = jnp.zeros((batch.linear.shape[1],) * 2)
        noise = jax.scipy.linalg.block_diag(exact, *noises)
        return jnp.hstack([batch.linear, *columns]), noise, ends

    def loss(
        self, values: Array, arrays: list[CompiledPart], batch: Batch, memories: list[Any]
    ) -> tuple[Array, list[Array]]:
        """Return the logarithm of the NMSE, and the last memories."""
        features, noise, memories = self.features(values, arrays, batch, memories)
        shares = batch.used / batch.used.sum()
        x, y = (
            (columns - shares @ columns) * jnp.sqrt(shares)[:, None]
            for columns in (features, batch.targets)
        )
        noise += self._ridge * jnp.eye(len(noise))
        # The loss is least at these weights, so its gradient need not pass through them.
        fixed, fixed_noise = jax.lax.stop_gradient((x, noise))
        rounded = fixed.astype(self._precision if self._is_noisy else float)
        weights = jnp.linalg.solve(rounded.T @ rounded + fixed_noise, fixed.T @ y)
        error = jnp.sum((y - x @ weights) ** 2) + jnp.sum(weights * (noise @ weights))
        return jnp.log(error / y.shape[1]), memories

    def _examples(self, pooling: Array | None, rows: Array, noise: Array) -> tuple[Array, Array]:
        if pooling is None:
            length = len(rows) - self._delays + 1
            delayed = jnp.concat([rows[d : d + length] for d in range(self._delays)], axis=-1)
            return delayed.reshape(-1, delayed.shape[-1]), noise
        pooled = jnp.einsum("ksb,sbf->bkf", pooling, rows).reshape(rows.shape[1], -1)
        overlaps = jnp.einsum("ksb,lsb->kl", pooling, pooling) / rows.shape[1]
        return pooled, jnp.kron(overlaps, noise)

    def _stack(self, *arrays: Any) -> Array:
        stacked = np.array(arrays)
        types = {"f": self._precision, "c": np.result_type(self._precision, np.complex64)}
        return jnp.asarray(stacked, types.get(stacked.dtype.kind))


@dataclass
class History:
    """The best values so far, and the checks that led to them."""

    best: RealArray
    checks: list[dict[str, float]] = field(default_factory=list)
    interrupted: bool = False


def train(
    reservoir: Reservoir,
    parts: Sequence[FreeReservoir],
    backends: Sequence[DirectBackend],
    task: DesignTask,
    *,
    start: RealArray,
    ridge: float | None,
    rounds: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> History:
    """Descend with Adam, and keep the values that are best on the held-out examples."""
    # On a GPU, products in single precision would otherwise keep only three digits.
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        objective = Objective(reservoir, parts, backends, task, max(ridge or 0, LEAST_RIDGE))
        units = np.concatenate([part.units for part in parts])
        schedule = optax.cosine_decay_schedule(learning_rate, rounds, alpha=0.01)
        optimizer = optax.chain(optax.zero_nans(), optax.adam(schedule, b2=0.99))

        @jax.jit
        def descend(values: Array, state: Any, *given: Any) -> tuple[Any, ...]:
            slope, ends = jax.grad(objective.loss, has_aux=True)(values, *given)
            steps, state = optimizer.update(slope, state)
            return values + units * steps, state, ends

        features, arrays = jax.jit(objective.features), objective.arrays
        checked = [[*map(objective.load, task.batches(held))] for held in (False, True)]
        objective.require_memory(checked[0][0])
        values, memories = jnp.asarray(start), objective.ground(checked[0][0])
        penalties = PENALTIES[PENALTIES >= 1e-12] if ridge is None else np.array([ridge])

        def check() -> dict[str, float]:
            early, late = (
                reduce(add, (_sums(b, *features(values, arrays, b, memories)[:2]) for b in some))
                for some in checked
            )
            errors = validation_errors([early, late], penalties).mean(axis=1)
            own = validation_errors([early, early], penalties[[np.argmin(errors)]]).mean()
            return {"training": own / early.count, "validation": errors.min() / late.count}

        history, state, every = History(start), optimizer.init(values), math.ceil(rounds / _CHECKS)
        try:
            with progress_bar(rounds, "design", "round") as bar:
                for done in range(rounds + 1):
                    if done % every == 0 or done == rounds:
                        history.checks.append({"round": done, **check()})
                        scores = [each["validation"] for each in history.checks]
                        if not (since := len(scores) - 1 - np.argmin(scores)):
                            history.best = np.asarray(values)
                        bar.set_postfix_str(f"held-out NMSE {min(scores):.3g}", refresh=False)
                        if done == rounds or since >= _PATIENCE:
                            break
                    batch = objective.load(task.draw(rng))
                    # Each segment starts where another ended, so the design has to forget.
                    values, state, memories = descend(values, state, arrays, batch, memories)
                    bar.update()
        except KeyboardInterrupt:
            history.interrupted = True
        return history


def _sums(batch: Batch, features: Array, noise: Array) -> Sums:
    """Return a batch's sums, with the scatter that its shot noise would add."""
    rows = np.flatnonzero(batch.used)
    sums = Sums.of(batch.targets[:, :0], np.asarray(features), batch.targets, rows)
    added = np.pad(np.asarray(noise), ((0, 0), (0, batch.targets.shape[1])))
    return replace(sums, scatter=sums.scatter + len(rows) * added)
