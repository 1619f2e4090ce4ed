"""Read the files of ``pickle.dump`` and ``joblib.dump``, and convert old estimators on the way.

joblib has no public way to read its files with another unpickler. This is the one module that uses
its private names.
"""

import os
import pickle
from collections.abc import Callable
from typing import IO, Any, ClassVar

from joblib.numpy_pickle import NumpyUnpickler
from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap as decompressed

from ..estimators import ReservoirForecaster
from ..estimators.base import FORMAT_VERSION, ReservoirEstimator
from . import format_0, format_0_forecaster

_UPGRADE = "Upgrade qiskit-qrc to the release that wrote it, or to a later one."


def load(path: str | os.PathLike[str]) -> Any:
    """Load a file that ``pickle.dump`` or ``joblib.dump`` wrote, in this or an earlier release.

    A pickle can run any code as it is opened, so only load files that you trust.

    Estimators and streams of an earlier release keep their settings and weights, also inside a
    ``Pipeline``, a search or a dict. Nothing is refitted, no reservoir runs, and the file is not
    changed. Pickle the result again to store it in the present format.

    Args:
        path: The file, which joblib may have compressed.

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: The file is not a pickle, is damaged, or comes from a newer release.
        ImportError: The file needs a package or a class of your own that cannot be imported.

    Examples:
        >>> import tempfile
        >>> import joblib
        >>> import qiskit_qrc as qrc
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = joblib.dump(qrc.ReservoirRegressor(ridge=0.01), f"{folder}/model.joblib")
        ...     qrc.load(f"{folder}/model.joblib")
        ReservoirRegressor(ridge=0.01)
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be the path of a pickled file, got {path!r:.60}.")
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            with decompressed(file, name) as (stream, _):
                loaded = _Unpickler(name, stream).load()
        except (_FormatError, ImportError, MemoryError, Warning):
            raise
        except Exception as error:  # unpickling arbitrary bytes can raise nearly anything
            raise ValueError(
                f"{name} is not a file of pickle.dump or joblib.dump, or is damaged, or needs "
                f"other versions of the packages in it ({error!r:.200})."
            ) from error
    if isinstance(loaded, format_0.Record):
        raise ValueError(f"{name} holds only a part of an estimator. Load the whole estimator.")
    return loaded


class _FormatError(ValueError):
    """The file was written by a release that this one does not know."""


class _Unpickler(NumpyUnpickler):  # type: ignore[misc]
    dispatch: ClassVar[dict[int, Callable[..., None]]] = dict(NumpyUnpickler.dispatch)

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        super().__init__(name, stream, ensure_native_byte_order=True)

    def find_class(self, module: str, name: str) -> Any:
        package, _, inner = module.partition(".")
        if package != "qiskit_qrc":
            if not all(map(str.isidentifier, module.split("."))):  # text read as a "c" opcode
                raise pickle.UnpicklingError(f"{module!r:.40} is not the name of a module")
            try:
                return super().find_class(module, name)
            except (ImportError, AttributeError) as error:
                raise ImportError(
                    f"{self.filename} needs {module}.{name}. Install or define it first. {error}"
                ) from error
        if replacement := format_0.REPLACED.get((inner, name)):
            return replacement
        try:
            return super().find_class(f"{package}.{format_0.MOVED.get(inner, inner)}", name)
        except (ModuleNotFoundError, AttributeError) as error:
            if isinstance(error, ImportError) and not str(error.name).startswith(package):
                raise
            # An estimator's parts are read before its version, so a newer format can fail here.
            raise _FormatError(
                f"{self.filename} needs {module}.{name}, which this release lacks. {_UPGRADE}"
            ) from None

    def load_build(self) -> None:
        """Set an object's state, converting an old estimator's. Both are on top of the stack."""
        owner, state = self.stack[-2:]
        if isinstance(owner, ReservoirEstimator) and isinstance(state, dict):
            if (version := state.get("_format_version", 0)) > FORMAT_VERSION:
                raise _FormatError(
                    f"{self.filename} holds an estimator in format {version}, and this release "
                    f"reads formats up to {FORMAT_VERSION}. {_UPGRADE}"
                )
            if version == 0:
                self.stack[-1] = format_0.converted(owner, state)
                if isinstance(owner, ReservoirForecaster):
                    self.stack[-1] = format_0_forecaster.converted(self.stack[-1], state)
        super().load_build()

    dispatch[pickle.BUILD[0]] = load_build
