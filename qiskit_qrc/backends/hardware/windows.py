"""The input history of each row, and the key under which a store finds that row.

A key is a hash of the row's window of gate angles, plus the number of equal windows so far in the
series. So keys do not depend on how a series is split into calls, and repeated windows still get
independent shots. For a streamed row the window is its last ``MAX_HISTORY`` inputs,
which is more than any overlap.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._typing import RealArray
from ...reservoirs import Reservoir
from ..device.chip import chip_angles
from ..state import ReservoirState
from .identity import DIGITS, rounded

#: The number of inputs in a streamed row's key, and in a state. Part of the store's format.
MAX_HISTORY = 500


class Circuits(NamedTuple):
    """Circuits of ``length`` steps that differ only in their angles.

    ``rows[i]`` lists the rows that the last steps of circuit i give: just one if it is rewound.
    """

    length: int
    rows: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Windows:
    """The rows of all series in one call.

    Attributes:
        keys: The store key of each row.
        angles: The gate angles of all steps, with the series concatenated.
        ends: The index in ``angles`` just past each row's window.
        lengths: The steps in each row's window, which is shorter at the start of a series.
        series: The index of each row's series.
        generators: For each series, the ``generator`` of its final state. It lists the window
            hashes so far, so that a continued run goes on counting equal windows.
    """

    keys: list[str]
    angles: RealArray
    ends: NDArray[np.intp]
    lengths: NDArray[np.intp]
    series: NDArray[np.intp]
    generators: list[dict[str, Any]]

    @classmethod
    def of(
        cls,
        reservoir: Reservoir,
        histories: Sequence[RealArray],
        rows: Sequence[int],
        states: Sequence[ReservoirState],
        window: int | None,
    ) -> "Windows":
        """Return the windows of the last ``rows`` inputs of each history. ``None`` streams."""
        streamed, window = window is None, window or MAX_HISTORY
        histories = [chip_angles(reservoir, history, streamed) for history in histories]
        keys, names, ends, lengths, offset = [], [], [], [], 0
        pasts = [str((state.generator or {}).get("windows", "")) for state in states]
        earlier = {past: Counter(past.split()) for past in set(pasts)}
        now: dict[str, int] = {}
        for history, count, past in zip(histories, rows, pasts, strict=True):
            steps = [row.tobytes() for row in rounded(history)]
            if streamed:  # shorten each step, since it is hashed into hundreds of keys
                steps = [hashlib.blake2b(step, digest_size=8).digest() for step in steps]
            raw, size, before = b"".join(steps), len(steps[0]), earlier[past]
            stops = np.arange(len(history) - count, len(history)) + 1
            for stop in stops.tolist():
                contents = raw[max(0, stop - window) * size : stop * size]
                name = hashlib.blake2b(contents, digest_size=DIGITS // 2).hexdigest()
                # Keys are unique within a call, even for series with different histories.
                now[name] = max(now.get(name, 0), before.get(name, 0)) + 1
                names.append(name)
                keys.append(f"{name}-{now[name]}")
            ends.append(offset + stops)
            lengths.append(np.minimum(stops, window))
            offset += len(history)
        # Also a valid PCG64 state, so that a simulator with shots can continue from it.
        after = {
            past: {
                **np.random.PCG64(len(past) + len(names)).state,
                "windows": " ".join([past, *names]).strip(),
            }
            for past in earlier
        }
        angles, following = np.concatenate(histories), [after[past] for past in pasts]
        series = np.repeat(np.arange(len(rows)), rows)
        return cls(keys, angles, np.concatenate(ends), np.concatenate(lengths), series, following)

    def rewound(self, rows: NDArray[np.intp]) -> list[Circuits]:
        """Return a circuit for the window of each of these rows."""
        lengths = self.lengths[rows]
        return [Circuits(n, rows[lengths == n, None]) for n in np.unique(lengths).tolist()]

    def streamed(self, rows: NDArray[np.intp], overlap: int, most_steps: int) -> list[Circuits]:
        """Return the fewest circuits for these rows. Each first repeats ``overlap`` inputs."""
        breaks = (np.diff(rows) > 1) | (np.diff(self.series[rows]) != 0)
        by_shape = defaultdict(list)
        for stretch in np.split(rows, np.flatnonzero(breaks) + 1) if len(rows) else ():
            whole = min(overlap, int(self.lengths[stretch[0]]) - 1) + len(stretch) <= most_steps
            count = 1 if whole else -(-len(stretch) // max(1, most_steps - overlap))
            size = -(-len(stretch) // count)
            for some in np.split(stretch, range(size, len(stretch), size)):
                lead = min(overlap, int(self.lengths[some[0]]) - 1)
                by_shape[lead + len(some), len(some)].append(some)
        return [Circuits(shape[0], np.array(by_shape[shape])) for shape in sorted(by_shape)]

    def angles_of(self, circuits: Circuits) -> RealArray:
        """Return the angles of some circuits, as ``(circuits, steps, angles)``."""
        steps = self.ends[circuits.rows[:, -1:]] + np.arange(-circuits.length, 0)
        return np.asarray(self.angles[steps])
