"""The windows of a call, each with a name that holds however its series is cut.

A row is named by its window's contents and by how many equal windows came before it in the series.
So a window is paid for once, and equal windows still get their own shots.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._typing import RealArray
from ...reservoirs import Reservoir
from ..device import encoding_angles
from ..state import ReservoirState
from .identity import DIGITS, rounded


@dataclass(frozen=True, eq=False)
class Windows:
    """The rows of one call, of all its series.

    Attributes:
        keys: The name of each row.
        angles: The encoding angles of all steps, series after series.
        ends: Where in ``angles`` each row's window ends.
        lengths: Its number of steps, which is below ``window`` at the start of a series.
        generators: For each series, what its next state remembers of the windows so far.
    """

    keys: list[str]
    angles: RealArray
    ends: NDArray[np.intp]
    lengths: NDArray[np.intp]
    generators: list[dict[str, Any]]

    @classmethod
    def of(
        cls,
        reservoir: Reservoir,
        histories: Sequence[RealArray],
        rows: Sequence[int],
        states: Sequence[ReservoirState],
        window: int,
    ) -> "Windows":
        """Return the windows of the last ``rows`` inputs of each history."""
        histories = [encoding_angles(reservoir, history) for history in histories]
        keys, names, ends, lengths, offset = [], [], [], [], 0
        pasts = [str((state.generator or {}).get("windows", "")) for state in states]
        earlier = {past: Counter(past.split()) for past in set(pasts)}
        now: dict[str, int] = {}
        for history, count, past in zip(histories, rows, pasts, strict=True):
            raw, size, before = rounded(history).tobytes(), history[0].nbytes, earlier[past]
            stops = np.arange(len(history) - count, len(history)) + 1
            for stop in stops.tolist():
                contents = raw[max(0, stop - window) * size : stop * size]
                name = hashlib.blake2b(contents, digest_size=DIGITS // 2).hexdigest()
                # Never the same count twice in a call, even for series with different pasts.
                now[name] = max(now.get(name, 0), before.get(name, 0)) + 1
                names.append(name)
                keys.append(f"{name}-{now[name]}")
            ends.append(offset + stops)
            lengths.append(np.minimum(stops, window))
            offset += len(history)
        # A valid NumPy position too, so that a simulator with shots can go on from the state.
        after = {
            past: {
                **np.random.PCG64(len(past) + len(names)).state,
                "windows": " ".join([past, *names]).strip(),
            }
            for past in earlier
        }
        angles, following = np.concatenate(histories), [after[past] for past in pasts]
        return cls(keys, angles, np.concatenate(ends), np.concatenate(lengths), following)

    def parameters(self, rows: NDArray[np.intp]) -> RealArray:
        """Return the parameter values of rows of one length, oldest step first."""
        steps = self.ends[rows, None] + np.arange(-self.lengths[rows[0]], 0)
        return self.angles[steps].reshape(len(rows), -1)
