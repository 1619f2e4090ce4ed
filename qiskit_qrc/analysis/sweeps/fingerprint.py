"""Stable hashes of functions and their arguments, which identify a sweep's saved points.

``joblib.hash`` identifies a function by name and ignores the order of a dict, so it would miss an
edited function, or reordered observables.
"""

import copyreg
import dis
import hashlib
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module, metadata
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
from qiskit.circuit import (
    ClassicalRegister,
    Clbit,
    ControlFlowOp,
    Instruction,
    ParameterExpression,
    ParameterVector,
    QuantumCircuit,
    Store,
)
from qiskit.circuit.classical import expr
from sklearn import get_config
from sklearn.utils import check_random_state

KEY_LENGTH = 40

_PACKAGE = Path(__file__).parents[2]
_DEPENDENCIES = ("numpy", "scipy", "pandas", "scikit-learn", "qiskit", "qiskit-aer", "openfermion")
_LIBRARY_FOLDERS = (
    str(_PACKAGE),
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)
#: The defaults of the scikit-learn settings that can change a result. Others affect only display,
#: speed or checks of parameters.
_CONFIGURATION = {
    "array_api_dispatch": False,
    "assume_finite": False,
    "enable_metadata_routing": False,
    "sparse_interface": "spmatrix",
    "transform_output": "default",
}
#: Qiskit's name for an unnamed circuit, and for a gate that is made of one.
_COUNTED_NAME = re.compile(r"circuit-\d+(-\d+)?")


@cache
def library_versions() -> list[Any]:
    """Return the dependencies' versions and a hash of this library's source code."""
    versions = [[d.version for d in metadata.distributions(name=name)] for name in _DEPENDENCIES]
    source = [path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py"))]
    return [sys.version_info[:2], versions, fingerprint(source)]


def changed_configuration() -> list[tuple[str, Any]]:
    """Return the scikit-learn settings that can change a result and are not at their defaults.

    The default configuration gives an empty list, and so adds nothing to a point's key.
    """
    active = get_config()
    return [(k, active[k]) for k, usual in _CONFIGURATION.items() if active.get(k, usual) != usual]


def fingerprint(value: Any) -> str:
    """Return a hash of ``value`` that is the same in every process.

    Functions and classes of installed libraries are identified by name and version, the user's own
    by their code and everything it refers to, and Qiskit parameters by name.
    """
    return _digest(value, {}).hex()[:KEY_LENGTH]


def _digest(value: Any, seen: dict[int, tuple[int, Any]]) -> bytes:
    """Hash ``value``. ``seen`` numbers the values that contain it and the definitions so far."""
    kind = type(value)
    digest = hashlib.sha256(kind.__qualname__.encode() + b":")
    if kind is bytes:
        digest.update(value)
    elif value is None or kind in (bool, int, float, complex, str):
        digest.update(ascii(value).encode())
    elif id(value) in seen:
        digest.update(b"seen %d" % seen[id(value)][0])
    else:
        seen[id(value)] = len(seen), value
        if kind in (set, frozenset):  # their order differs between processes
            parts = sorted(_digest(item, dict(seen)) for item in value)
        else:
            parts = [_digest(part, seen) for part in _parts(value)]
        digest.update(b"".join(parts))
        if not isinstance(value, FunctionType | ModuleType | type):
            del seen[id(value)]
    return digest.digest()


def _parts(value: Any) -> Any:
    """Return the simpler values that ``value`` is made of."""
    if type(value) in (list, tuple):
        return value
    if type(value) in (dict, MappingProxyType):
        return value.items()
    if type(value) in (np.ndarray, np.memmap):
        return (
            value.dtype,
            value.shape,
            value.tolist() if value.dtype.hasobject else value.tobytes(),
        )
    if (parts := _qiskit_parts(value)) is not None:
        return parts
    if value is check_random_state(None):  # NumPy's global generator, held by SciPy distributions
        return ()
    if isinstance(value, ModuleType):
        if _is_library(value.__name__):
            return _library_name(value.__name__, "")
        return value.__name__, {k: v for k, v in vars(value).items() if not k.startswith("__")}
    if isinstance(value, type):
        if _is_library(value.__module__):
            return _library_name(value.__module__, value.__qualname__)
        members = {k: v for k, v in vars(value).items() if not _is_bookkeeping(k, v)}
        return value.__qualname__, value.__bases__, members
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, CodeType):
        arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
        return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, arguments
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return (value.func,)
    if callable(value) and hasattr(value, "__wrapped__") and not hasattr(value, "__self__"):
        return (value.__wrapped__,)
    if isinstance(value, classmethod):
        return (value.__func__,)
    return _reduced(value)


def _qiskit_parts(value: Any) -> Any:
    """Return a Qiskit object without its UUIDs and the process's counters; ``None`` for others."""
    if isinstance(value, QuantumCircuit):
        wires = [*range(value.num_qubits), *range(value.num_clbits)]
        return value.num_qubits, value.num_clbits, _steps(value, wires)
    if isinstance(value, ParameterExpression):
        return str(value), sorted(parameter.name for parameter in value.parameters)
    if isinstance(value, ParameterVector):
        return value.name, len(value)
    if isinstance(value, Instruction) and _COUNTED_NAME.search(value.name):
        return _reduced(value.copy(name=_COUNTED_NAME.sub("circuit", value.name)))
    # Aer is slow to import, and none of its errors exists until something else has done so.
    errors = sys.modules.get("qiskit_aer.noise.errors.base_quantum_error")
    if errors is not None and isinstance(value, errors.BaseQuantumError):
        return type(value), {k: v for k, v in vars(value).items() if v is not value.id}
    return None


def _steps(circuit: QuantumCircuit, wires: list[int]) -> list[Any]:
    """Return a circuit's phase and instructions, with its qubits and bits numbered as ``wires``."""
    places = dict(zip((*circuit.qubits, *circuit.clbits), wires, strict=True))

    def numbered(part: Any, used: list[int]) -> Any:
        if isinstance(part, QuantumCircuit):
            return _steps(part, used)
        if isinstance(part, Clbit):
            return places[part]
        if isinstance(part, list | tuple | ClassicalRegister):
            return [numbered(item, used) for item in part]
        if isinstance(part, expr.Var | expr.Stretch):
            return part.name or numbered(part.var, used), part.type
        if isinstance(part, expr.Expr):
            return type(part), numbered(part.__reduce_ex__(4)[1], used)
        return part

    steps = [circuit.global_phase]
    for step in circuit.data:
        operation, used = step.operation, [places[bit] for bit in (*step.qubits, *step.clbits)]
        if isinstance(operation, ControlFlowOp | Store):
            # Qiskit collects a block's wires in a set, so their order differs between processes.
            state = {name: numbered(part, used) for name, part in vars(operation).items()}
            qubits = len(step.qubits)
            steps.append((type(operation), state, sorted(used[:qubits]), sorted(used[qubits:])))
        else:
            steps.append((operation, used))
    return steps


def _reduced(value: Any) -> list[Any]:
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        parts = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise ValueError(
            f"The sweep refers to {value!r:.80}, whose state cannot be read ({error}), so a stored "
            "result could be stale. Create it inside the function, or leave out folder=."
        ) from None
    if isinstance(parts, str):
        return _library_name(getattr(value, "__module__", None) or "", parts)
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _function_parts(function: FunctionType) -> list[Any]:
    module, code = function.__globals__.get("__name__", ""), function.__code__
    if _is_library(module) and "<" not in code.co_qualname:
        return _library_name(module, code.co_qualname)
    referred: dict[Any, Any] = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            referred[name] = cell.cell_contents
    if _is_library(module):
        return [*_library_name(module, code.co_qualname), code, referred]
    steps = list(_instructions(code))
    for place, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
            referred["global", step.argval] = function.__globals__[step.argval]
        elif step.opname == "IMPORT_NAME":
            dots = next(s.argval for s in steps[place - 2 :: -1] if s.opname != "EXTENDED_ARG")
            name = "." * (dots if isinstance(dots, int) else 0) + step.argval
            with suppress(ImportError):
                referred["import", name] = import_module(
                    name, function.__globals__.get("__package__")
                )
    return [code, function.__defaults__, function.__kwdefaults__, vars(function), referred]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _is_bookkeeping(name: str, value: Any) -> bool:
    """Whether Python itself put this member on a class."""
    special = name.startswith("__") and name.endswith("__") and not isinstance(value, FunctionType)
    return special or name == "_abc_impl" or type(value).__name__ == "member_descriptor"


def _library_name(module: str, name: str) -> list[Any]:
    version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", None)
    return [module, name, str(version)]


@cache
def _is_library(module: str) -> bool:
    top = module.partition(".")[0]
    loaded = sys.modules.get(top)
    if loaded is None or top == "__main__":
        return top in sys.stdlib_module_names
    place = getattr(loaded, "__file__", None) or next(iter(getattr(loaded, "__path__", ())), None)
    if place is None:
        return top in sys.builtin_module_names
    return any(Path(place).is_relative_to(folder) for folder in _LIBRARY_FOLDERS)
