import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp

import qiskit_qrc as qrc
from qiskit_qrc.analysis import SPACING_RATIOS, level_spacing_ratio


def independent_levels(seed):
    vectors = np.linalg.eigh(qrc.hamiltonians.gue_matrix(6, seed=seed))[1]
    return (vectors * np.random.default_rng(seed).random(64)) @ vectors.conj().T


def test_free_fermions_have_the_ratio_of_their_mode_sums():
    modes = np.array([1.0, 0.37, 2.9, 0.11, 1.73])
    sums = (np.arange(32)[:, None] >> np.arange(5) & 1) @ modes
    parity = np.bitwise_count(np.arange(32)) % 2
    rotation = qrc.SYKReservoir(5, g=0).unitary()
    ratios = []
    for sector in (0, 1):
        gaps = np.diff(np.sort(sums[parity == sector]))
        ratios.extend(np.minimum(gaps[1:], gaps[:-1]) / np.maximum(gaps[1:], gaps[:-1]))
    matrix = (rotation * sums) @ rotation.conj().T
    assert level_spacing_ratio(matrix) == pytest.approx(np.mean(ratios))


@pytest.mark.parametrize(
    ("build", "ensemble"),
    [
        (lambda seed: qrc.GUEReservoir(6, seed=seed), "GUE"),
        (independent_levels, "Poisson"),
        (lambda seed: qrc.SYKReservoir(6, g=1, seed=seed), "GUE"),
        (lambda seed: qrc.SYKReservoir(6, g=np.inf, seed=seed), "GSE"),
        (lambda seed: qrc.BrickworkReservoir(6, g=1, layers=4, seed=seed), "GUE"),
    ],
)
def test_ensembles_have_their_known_ratios(build, ensemble):
    mean = np.mean([level_spacing_ratio(build(seed)) for seed in range(12)])
    assert mean == pytest.approx(SPACING_RATIOS[ensemble], abs=0.035)


def test_known_levels_in_any_units():
    vectors = np.linalg.eigh(qrc.hamiltonians.gue_matrix(2))[1]
    matrix = (vectors * [0, 1, 3, 11]) @ vectors.conj().T
    for scale in (1, 1e-15, 1e9):
        assert level_spacing_ratio(scale * matrix) == pytest.approx((1 / 2 + 1 / 4) / 2)


def test_symmetry_sectors_are_kept_apart():
    def symmetrised(label):
        matrix, flip = qrc.hamiltonians.gue_matrix(8), SparsePauliOp(label).to_matrix()
        return matrix + flip @ matrix @ flip

    assert level_spacing_ratio(symmetrised("X" * 8)) == pytest.approx(0.6, abs=0.05)
    hidden = symmetrised("XYZIXYZI")
    assert level_spacing_ratio(hidden) < 0.48
    assert level_spacing_ratio(hidden, symmetries=["XYZIXYZI"]) == pytest.approx(0.6, abs=0.05)
    with pytest.raises(ValueError, match="does not commute"):
        level_spacing_ratio(hidden, symmetries=["Z" * 8])


def test_too_few_levels_are_refused():
    with pytest.raises(ValueError, match="three distinct levels"):
        level_spacing_ratio(qrc.SYKReservoir(2))
