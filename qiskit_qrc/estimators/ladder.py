"""Ever stiffer readouts, for a closed loop that strays from where the training rows went.

The penalty that is best for one step is often tiny, and its weights cancel only on features like
those of training. Fed its own forecasts, the reservoir drifts off these and the error feeds itself.
Rung 0 is the linear term alone, and each smaller penalty adds a correction to the rung before. One
much larger than any in training shows that the readout extrapolates, so the loop steps down for
good. So it does if the corrections would carry a forecast well out of the training range.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._typing import RealArray
from .scaling import Span

#: The rungs' penalties, of which none counts as less than the readout's own.
RUNGS = np.r_[np.inf, np.logspace(-1, -11, 6), 0]
_NUMBERS = np.arange(len(RUNGS))
#: A correction is trusted up to this many times the largest in training.
_TRUSTED = 2
#: The share of the training range by which the corrections may carry a forecast beyond it.
_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Ladder:
    """The corrections ``features @ weights - centre``, a column for each rung and channel.

    Attributes:
        limit: The largest size of each that is trusted.
        span: The range of the training targets.
    """

    weights: RealArray
    centre: RealArray
    limit: RealArray
    span: Span

    @classmethod
    def of(cls, weights: RealArray, features: RealArray, targets: RealArray) -> "Ladder":
        """Return the ladder of weights ``(rungs, features, channels)`` fitted on these rows."""
        weights = np.hstack(list(np.diff(weights, axis=0)))
        corrections = features @ weights
        centre = corrections.mean(axis=0)
        limit = _TRUSTED * np.abs(corrections - centre).max(axis=0)
        return cls(weights, centre, limit, Span.of(targets))

    def step(
        self, outputs: RealArray, features: RealArray, rungs: NDArray[np.intp]
    ) -> tuple[RealArray, NDArray[np.intp]]:
        """Return each loop's output and rung, given the top rung's outputs and its rung so far."""
        loops, channels = outputs.shape
        corrections = features @ self.weights - self.centre
        wild = (np.abs(corrections) > self.limit).reshape(loops, -1, channels).any(axis=2)
        # Summed from the top, whose output so stays exactly the readout's.
        above = corrections.reshape(loops, -1, channels)[:, ::-1].cumsum(axis=1)[:, ::-1]
        by_rung = np.concatenate([outputs[:, None] - above, outputs[:, None]], axis=1)
        outside = np.abs(self.span.centred(by_rung)) > 1 + 2 * _MARGIN
        # Where the linear term itself leaves the range, as for a trend, it may.
        refused = (outside > outside[:, :1]).any(axis=2) | (rungs[:, None] < _NUMBERS)
        refused[:, 1:] |= np.logical_or.accumulate(wild, axis=1)
        rungs = _NUMBERS[-1] - refused[:, ::-1].argmin(axis=1)
        return by_rung[np.arange(loops), rungs], rungs
