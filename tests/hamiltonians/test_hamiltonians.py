from itertools import combinations

import numpy as np
import openfermion
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from openfermion import FermionOperator, MajoranaOperator, QubitOperator
from qiskit.circuit import Parameter
from qiskit.quantum_info import Operator, Pauli, SparseObservable, SparsePauliOp

from qiskit_qrc import hamiltonians
from qiskit_qrc.hamiltonians import as_hamiltonian, as_matrix
from tests.reference import majorana


def test_majoranas_are_the_jordan_wigner_strings():
    for index, operator in enumerate(hamiltonians.majoranas(3)):
        np.testing.assert_array_equal(operator.to_matrix(), majorana(3, index))


@pytest.mark.parametrize(("order", "factor"), [(2, 1j), (3, 1j), (4, 1)])
def test_products_come_in_lexicographic_order_with_their_signs(order, factor):
    products = hamiltonians.majorana_products(3, order)
    for pauli, indices in zip(products, combinations(range(6), order), strict=True):
        expected = factor * np.linalg.multi_dot([majorana(3, index) for index in indices])
        np.testing.assert_array_equal(pauli.to_matrix(), expected)


@given(g=st.floats(0, 1e3), seed=st.integers(0, 99), num_qubits=st.integers(2, 4))
def test_syk_interpolates_between_fixed_normalised_sectors(g, seed, num_qubits):
    free, quartic = (
        f(num_qubits, seed=seed).to_matrix() for f in (hamiltonians.syk2, hamiltonians.syk4)
    )
    mixed = hamiltonians.syk(num_qubits, g, seed=seed).to_matrix()
    np.testing.assert_allclose(mixed, (free + g * quartic) / np.hypot(1, g), atol=1e-14)
    for matrix in (free, quartic, mixed):
        assert np.trace(matrix @ matrix) == pytest.approx(2**num_qubits)


def test_syk_is_openfermions_transform_of_the_majorana_operator():
    rng, total = np.random.default_rng(5), MajoranaOperator()
    for order, factor in ((2, 1j), (4, 1)):
        terms = list(combinations(range(6), order))
        couplings = rng.standard_normal(len(terms))
        for term, coupling in zip(terms, couplings / np.linalg.norm(couplings), strict=True):
            total += MajoranaOperator(term, factor * coupling / np.sqrt(2))
    matrix = openfermion.get_sparse_operator(openfermion.jordan_wigner(total)).toarray()
    assert Operator(hamiltonians.syk(3, 1, seed=5)) == Operator(matrix).reverse_qargs()


def test_the_gue_fills_the_semicircle():
    energies = np.linalg.eigvalsh(hamiltonians.gue_matrix(8))
    assert np.mean(energies**2) == pytest.approx(1, abs=0.02)
    assert np.mean(energies**4) == pytest.approx(2, abs=0.08)
    np.testing.assert_allclose(
        hamiltonians.gue(3).to_matrix(), hamiltonians.gue_matrix(3), atol=1e-15
    )


def test_the_ising_model_couples_every_pair():
    terms = hamiltonians.ising(5, coupling=2, field=3, disorder=0.5).to_sparse_list()
    bonds = {tuple(qubits): weight.real for axes, qubits, weight in terms if axes == "XX"}
    fields = [weight.real for axes, _, weight in terms if axes == "Z"]
    assert set(bonds) == set(combinations(range(5), 2))
    assert 0.5 < max(map(abs, bonds.values())) <= 1
    assert len(set(fields)) == 5
    assert np.abs(np.subtract(fields, 3)).max() <= 0.5


@pytest.mark.parametrize(
    "operator",
    [
        QubitOperator("X0 Y1"),
        MajoranaOperator((1, 3), -1j),
        FermionOperator("0^ 1^", 1j)
        + FermionOperator("1 0", -1j)
        + FermionOperator("0^ 1", -1j)
        + FermionOperator("1^ 0", 1j),
        "YX",
        Pauli("YX"),
        SparseObservable("YX"),
        Operator.from_label("YX"),
        scipy.sparse.csr_array(Pauli("YX").to_matrix()),
        Pauli("YX").to_matrix().tolist(),
    ],
)
def test_every_form_keeps_qiskits_qubit_order(operator):
    np.testing.assert_allclose(as_matrix(as_hamiltonian(operator)), Pauli("YX").to_matrix())


def test_tiny_openfermion_coefficients_survive():
    assert as_hamiltonian(MajoranaOperator((0, 1), 1e-12j)).to_list() == [("Z", -1e-12)]


def test_an_openfermion_tensor_is_converted():
    number = openfermion.QuadraticHamiltonian(np.diag([1.0, 2.0]))
    np.testing.assert_allclose(as_matrix(as_hamiltonian(number)), np.diag([0, 1, 2, 3]))


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (MajoranaOperator((0, 1)), "not Hermitian"),
        (FermionOperator("0^ 1"), "not Hermitian"),
        (SparsePauliOp("X", 1e-20j), "not Hermitian"),
        ([[0, 1], [0, 0]], "not Hermitian"),
        (SparsePauliOp(["II", "XX", "ZI"], [1e7, 1j, 1]), "not Hermitian"),
        (np.eye(3), r"shape \(2\*\*N"),
        (np.full((2, 2), np.nan), "NaN"),
        (SparsePauliOp("X", np.array([Parameter("a")])), "unbound"),
        ("hello", "must be an OpenFermion operator"),
        (openfermion.BosonOperator("0"), "no Jordan-Wigner"),
    ],
)
def test_bad_operators_are_named(operator, message):
    with pytest.raises(ValueError, match=message):
        as_hamiltonian(operator)
