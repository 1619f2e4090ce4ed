"""The ridge readout for rows in no order, with its penalty chosen by leaving out each in turn."""

import numpy as np
from sklearn.linear_model import RidgeCV

from .._typing import RealArray
from .readout import PENALTIES, Readout


def fit_unordered(
    features: RealArray, targets: RealArray, ridge: float | None
) -> tuple[Readout, RealArray]:
    """Return the readout of 2-D targets, and its prediction of each row from all the others."""
    count, width = targets.shape
    penalties = PENALTIES if ridge is None else np.array([max(ridge, PENALTIES[0])])
    model = RidgeCV(penalties * count, gcv_mode="svd").fit(features, targets)
    # With a scorer of any kind, scikit-learn keeps the left-out predictions and not their errors.
    model.set_params(alphas=[model.alpha_], scoring=lambda *_: 0.0, store_cv_results=True)
    model.fit(features, targets)
    weights, intercept = model.coef_.reshape(width, -1).T, np.ravel(model.intercept_)
    readout = Readout(weights[:0], weights, intercept, np.full(width, model.alpha_ / count))
    return readout, model.cv_results_.reshape(count, width)
