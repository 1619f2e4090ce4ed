import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import qpy, transpile
from qiskit.quantum_info import Operator, SparsePauliOp
from qiskit.transpiler import CouplingMap
from qiskit.transpiler.passes import HLSConfig

import qiskit_qrc as qrc
from qiskit_qrc.circuits import (
    EvolutionGate,
    ProductFormula,
    ProductFormulaWarning,
    product_formula,
)
from qiskit_qrc.circuits.givens import givens_circuit
from qiskit_qrc.hamiltonians import majorana_products


def compiled(circuit, *methods, **options):
    config = HLSConfig(qrc_evolution=list(methods)) if methods else None
    gates = ["cz", "sx", "rz"]
    return transpile(circuit, basis_gates=gates, hls_config=config, seed_transpiler=0, **options)


@pytest.mark.parametrize("methods", [(), ("default",), ("givens",)])
def test_transpiling_is_exact_also_after_qpy(methods):
    reservoir, file = qrc.SYKReservoir(3, g=1), io.BytesIO()
    qpy.dump(reservoir.evolution(), file)
    file.seek(0)
    for circuit in (reservoir.evolution(), qpy.load(file)[0]):
        assert Operator.from_circuit(compiled(circuit, *methods)).equiv(reservoir.unitary())


@pytest.mark.parametrize("width", [2, 4, 6, 20])
def test_a_free_reservoir_needs_few_gates_on_a_line(width):
    line = CouplingMap.from_line(width)
    circuit = compiled(qrc.SYKReservoir(width, g=0).evolution(), "givens", coupling_map=line)
    assert circuit.count_ops()["cz"] <= width * (width - 1)


@given(
    st.lists(st.sampled_from([0, 0, 1, -0.3, np.pi / 4]), min_size=16, max_size=16),
    st.floats(-3, 3),
)
def test_givens_rotations_are_exact_with_their_phase(weights, time):
    hamiltonian = SparsePauliOp(majorana_products(3, 2), weights[1:]) + SparsePauliOp(
        "III", weights[0]
    )
    gate = EvolutionGate(hamiltonian, time)
    assert np.abs(Operator(givens_circuit(gate)).data - gate.to_matrix()).max() < 1e-6


def test_givens_rotations_take_a_matrix_and_decline_an_interaction():
    free = qrc.SYKReservoir(3, g=0)
    gate = EvolutionGate(free.hamiltonian_operator().to_matrix(), free.time)
    assert np.allclose(Operator(givens_circuit(gate)).data, free.unitary())
    assert givens_circuit(qrc.SYKReservoir(3, g=1e-6).evolution_gate()) is None


def test_a_product_formula_reports_its_true_error():
    reservoir = qrc.IsingReservoir(3)
    with pytest.warns(ProductFormulaWarning, match="order=2, reps=3") as caught:
        circuit = compiled(reservoir.evolution(), ("product_formula", {"order": 2, "reps": 3}))
    error = np.linalg.norm(Operator.from_circuit(circuit).data - reservoir.unitary(), 2)
    assert caught[0].message.error == pytest.approx(error, rel=1e-4)
    with pytest.raises(ValueError, match="1 or even"):
        ProductFormula(3)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_the_error_falls_with_its_order_and_is_under_its_bound(order, monkeypatch):
    gate = qrc.IsingReservoir(3).evolution_gate()
    coarse, fine = (ProductFormula(order, reps).error(gate) for reps in (16, 32))
    assert coarse / fine == pytest.approx(2**order, rel=0.05)
    monkeypatch.setattr(product_formula, "_WIDEST_EXACT", 0)
    assert fine < ProductFormula(order, 32).error(gate) < 1


def test_transpiling_anything_loads_no_heavy_library():
    script = (
        "import sys, qiskit; c = qiskit.QuantumCircuit(1); c.h(0); "
        "qiskit.transpile(c, basis_gates=['rz', 'sx']); "
        "assert 'qiskit_qrc.circuits.plugins' in sys.modules; "
        "assert not {'openfermion', 'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("method", ["circuit", "error"])
def test_a_product_formula_takes_only_an_evolution_gate(method):
    with pytest.raises(ValueError, match=r"evolution_gate\(\)"):
        getattr(ProductFormula(), method)(qrc.IsingReservoir(2))
