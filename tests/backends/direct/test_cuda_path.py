"""The branches of ``device="cuda"``, on a stand-in for CuPy that keeps host and device apart.

It computes with NumPy, so it shows nothing about CuPy's own kernels.
"""

import operator
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from qiskit_aer.noise import amplitude_damping_error

import qiskit_qrc as qrc
from qiskit_qrc.backends import arrays
from qiskit_qrc.backends.direct.gates import GateKernel, blocks_unitary, fuse
from qiskit_qrc.backends.direct.programs import StateProgram
from tests.reference import PhaseEncodingGate
from tests.steps import U, random_step

#: Checked against the source of CuPy 14.2. Do the same before adding a name.
FUNCTIONS = (
    *("abs", "astype", "broadcast_to", "concat", "conj", "empty", "empty_like", "eye", "full"),
    *("imag", "matmul", "max", "mean", "permute_dims", "real", "reshape", "sqrt", "stack", "sum"),
    *("multiply", "take", "tensordot", "zeros", "zeros_like"),
)
INPUTS = np.random.default_rng(0).random(1100)
DAMPING = amplitude_damping_error(0.1)


def inside(value):
    assert not isinstance(value, np.ndarray), "a host array reached the device"
    if isinstance(value, list | tuple):
        return type(value)(map(inside, value))
    return value.data if isinstance(value, Array) else value


def on_device(function):
    def call(*arguments, **options):
        result = function(*inside(arguments), **{k: inside(v) for k, v in options.items()})
        return Array(result) if isinstance(result, np.ndarray | np.generic) else result

    return call


class Array:
    __array_ufunc__ = None

    def __init__(self, data):
        self.data = np.asarray(data)

    def __array__(self, *_, **__):
        raise TypeError("a device array was used on the host")

    def get(self):
        return self.data.copy()

    view, trace = on_device(np.ndarray.view), on_device(np.ndarray.trace)


for name in ("shape", "size", "dtype", "mT"):
    setattr(Array, name, property(on_device(operator.attrgetter(name))))
for name in (
    *("getitem", "setitem", "float", "gt", "pow", "matmul", "truediv"),
    *(side + action for action in ("add", "sub", "mul") for side in ("", "r", "i")),
):
    setattr(Array, f"__{name}__", on_device(getattr(np.ndarray, f"__{name}__")))


@pytest.fixture
def cupy(monkeypatch):
    module = ModuleType("cupy")
    vars(module).update(
        {name: on_device(getattr(np, name)) for name in FUNCTIONS},
        **{name: getattr(np, name) for name in ("float32", "float64", "complex64", "complex128")},
        __version__="14.2.0",
        asarray=lambda a, **options: Array(
            np.asarray(a.data if type(a) is Array else a, **options)
        ),
        linalg=SimpleNamespace(solve=on_device(np.linalg.solve)),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=int),
        cuda=SimpleNamespace(
            is_available=lambda: True, Device=lambda: SimpleNamespace(mem_info=(2**30, 2**30))
        ),
    )
    sparse = SimpleNamespace(csr_matrix=lambda matrix, dtype: Array(matrix.toarray().astype(dtype)))
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", sparse)
    monkeypatch.setitem(sys.modules, "cupy", module)
    arrays._cupy.cache_clear()
    yield module
    arrays._cupy.cache_clear()


@pytest.mark.parametrize(("precision", "error"), [("double", 1e-12), ("single", 1e-5)])
@pytest.mark.parametrize(
    ("reservoir", "options", "steps"),
    [
        (qrc.GUEReservoir(3), {}, 1100),
        (qrc.GUEReservoir(3, encoding=PhaseEncodingGate, input_qubits=2), {"window": 3}, 30),
        (qrc.GUEReservoir(6, observables="z", virtual_nodes=2), {"noise": DAMPING}, 30),
        (qrc.StepReservoir(random_step(3, 0), [U], "measured"), {}, 600),
        (qrc.LindbladReservoir("ZZI", "XXX", [np.eye(8, k=1)], virtual_nodes=2), {}, 600),
    ],
)
def test_the_direct_backend(cupy, reservoir, options, steps, precision, error):
    backend = qrc.DirectBackend(device="cuda", precision=precision, **options)
    expected = qrc.DirectBackend(**options).run(reservoir, INPUTS[:steps]).features
    results = backend.run_batch(reservoir, [INPUTS[:steps], INPUTS[:5], INPUTS[:2]])
    for result in results:
        np.testing.assert_allclose(result.features, expected[: len(result.features)], atol=error)
    stream = backend.stream(reservoir, [results[1].state])
    np.testing.assert_allclose(stream.step(INPUTS[5:6]), expected[5:6], atol=error)
    assert len(stream.states) == 1


def test_the_gate_kernel(cupy):
    reservoir, device = qrc.BrickworkReservoir(6, observables="z"), arrays.resolve_device("cuda")
    blocks = fuse(reservoir.evolution(), 10)
    np.testing.assert_allclose(blocks_unitary(blocks, 6, device), reservoir.unitary(), atol=1e-13)
    program = StateProgram(reservoir, [lambda batch: GateKernel(blocks, device)], None, device)
    values = np.empty((1, 3, program.columns))
    program.advance(np.diag(np.eye(32)[0])[None], INPUTS[None, :3, None], values)
    expected = qrc.DirectBackend().run(reservoir, INPUTS[:3]).features
    np.testing.assert_allclose(reservoir.readout().combine(values[0]), expected, atol=1e-13)


@pytest.mark.parametrize(
    ("qubits", "options"), [(3, {}), (5, {"noise": DAMPING}), (3, {"window": 6})]
)
def test_the_exact_moments(cupy, qubits, options):
    reservoir, target = qrc.GUEReservoir(qubits), qrc.targets.centered_product(2)
    gpu, cpu = (qrc.ExactMoments(reservoir, device=each, **options) for each in ("cuda", "cpu"))
    np.testing.assert_allclose(gpu.covariance, cpu.covariance, atol=1e-10)
    assert gpu.performance(target) == pytest.approx(cpu.performance(target), abs=1e-8)


@pytest.mark.parametrize(
    "measure",
    [
        lambda *given, **options: qrc.analysis.lag_influence(*given, **options)["influence"],
        lambda *given, **options: qrc.analysis.paired_runs(*given, **options)["retention"],
        lambda *given, **options: qrc.analysis.echo_state(*given, **options).rate,
    ],
)
def test_forgetting(cupy, measure):
    reservoir = qrc.GUEReservoir(3)
    np.testing.assert_allclose(measure(reservoir, device="cuda"), measure(reservoir), atol=1e-10)


def test_an_old_cupy_and_a_missing_gpu_are_named(cupy):
    cupy.cuda.is_available = lambda: False
    with pytest.raises(RuntimeError, match="no usable NVIDIA GPU"):
        qrc.DirectBackend(device="cuda")
    cupy.__version__ = "14.1.1"
    with pytest.raises(ImportError, match=r"CuPy 14\.2 or later, got 14\.1\.1"):
        qrc.DirectBackend(device="cuda")
