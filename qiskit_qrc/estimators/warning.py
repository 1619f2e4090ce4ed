"""Warnings that point at the user's own line."""

import inspect
import warnings

#: The packages through which a user's call reaches an estimator.
_LIBRARIES = {"qiskit_qrc", "sklearn", "joblib"}


def warn(message: str) -> None:
    """Warn at the nearest caller outside this library and scikit-learn."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
