"""Integration with scikit-learn: its conventions, its private helpers, and call-stack checks.

scikit-learn does not tell an estimator that a search is scoring it, or that a ``Pipeline`` has
transformed its input. This module finds that out from the call stack.
"""

import inspect
import warnings
from collections.abc import Callable, Iterator
from functools import wraps
from types import FrameType
from typing import Any, NoReturn, TypeVar, cast

from sklearn.pipeline import Pipeline
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import _check_feature_names_in as check_feature_names_in

__all__ = ["check_feature_names_in"]

Method = TypeVar("Method", bound=Callable[..., Any])

#: The scikit-learn estimator checks that cannot hold for a time-series model, with the reasons.
EXPECTED_FAILED_CHECKS = {
    "check_methods_sample_order_invariance": "Rows are consecutive time steps.",
    "check_methods_subset_invariance": "A row's features depend on the rows before it.",
}
#: The attribute in which ``set_output`` keeps its choice, and which ``clone`` carries over.
OUTPUT_CONFIG = "_sklearn_output_config"


class SearchStoppedError(BaseException):
    """Stops a scikit-learn search or cross-validation when the data or the device is at fault.

    scikit-learn turns any ``Exception`` into a score of NaN and continues, and would then report
    the first candidate as the best. So this derives from ``BaseException``, as
    ``KeyboardInterrupt`` does. With ``error_score="raise"``, the original error is raised instead.
    """


def all_or_nothing(method: Method) -> Method:
    """Make a method leave its estimator as it was if it fails or is interrupted."""

    @wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(self.__dict__)
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


def unscorable(error: Exception) -> BaseException:
    """Return ``error``, or a :class:`SearchStoppedError` inside a search that would hide it."""
    if any(
        package == "sklearn" and frame.f_locals.get("error_score", "raise") != "raise"
        for package, frame in _callers()
    ):
        return SearchStoppedError(
            f"The search is stopped, since a candidate could not be scored. {error}"
        )
    return error


def refuse(message: str) -> NoReturn:
    """Raise ``ValueError`` for invalid data, or stop the scikit-learn search that is running."""
    raise unscorable(ValueError(message))


def is_behind_transformers(estimator: Any) -> bool:
    """Whether ``estimator`` is being called by a ``Pipeline`` in which other steps come first."""
    for package, frame in _callers():
        if package == "sklearn" and isinstance(pipeline := frame.f_locals.get("self"), Pipeline):
            first = next(step for _, step in pipeline.steps if step not in (None, "passthrough"))
            if not any(each is estimator for each in (first, *first.get_params().values())):
                return True
    return False


def transforms_to_tables(estimator: Any) -> bool:
    """Whether ``transform`` is set to return pandas or polars tables."""
    return bool(_get_output_config("transform", estimator)["dense"] != "default")


def warn(message: str) -> None:
    """Warn at the user's own line: the nearest caller outside this library and scikit-learn."""
    level = 1
    for package, _ in _callers():
        if package not in ("qiskit_qrc", "sklearn", "joblib"):
            break
        level += 1
    warnings.warn(message, stacklevel=level)


def _callers() -> Iterator[tuple[str, FrameType]]:
    """Yield each frame of the call stack, innermost first, with its top-level package."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame.f_globals.get("__name__", "").partition(".")[0], frame
