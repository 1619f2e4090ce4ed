"""Spectral form factors and the GUE's mean retention (Eqs. S42 to S46)."""

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import as_floats, check_integer, check_real


def spectral_form_factors(energies: ArrayLike, time: float) -> dict[str, float]:
    """Return the form factors of Eq. (S43), with ``s_n = Σ exp(-i n E t)``.

    They are the means of ``R2 = |s_1|²``, ``R4 = |s_1|⁴``, ``R41 = Re s_2 s_1*²`` and
    ``R42 = |s_2|²``.

    Args:
        energies: One spectrum, or several as the rows of an array. A Hamiltonian reservoir's is
            ``reservoir.evolution_gate().spectrum()[0]``.
        time: The evolution time ``t``.
    """
    spectra = as_floats("energies", energies)
    if spectra.ndim not in (1, 2) or not spectra.size or not np.isfinite(spectra).all():
        raise ValueError("energies must be finite, with shape (levels,) or (draws, levels).")
    phases = np.exp(-1j * check_real("time", time) * spectra)
    one, two = phases.sum(axis=-1), np.sum(phases**2, axis=-1)
    factors = {
        "R2": abs(one) ** 2,
        "R4": abs(one) ** 4,
        "R41": (two * one.conj() ** 2).real,
        "R42": abs(two) ** 2,
    }
    return {name: float(np.mean(values)) for name, values in factors.items()}


def gue_retention(energies: ArrayLike, time: float, *, input_qubits: int = 1) -> float:
    """Return the retention of Hamiltonians with these spectra and random eigenvectors (Eq. S44).

    It is the same for every difference and every pure input state.

    Args:
        energies: One spectrum, or several as the rows of an array.
        time: The evolution time.
        input_qubits: The number of qubits that are reset in each step.
    """
    factors = spectral_form_factors(energies, time)
    return _retention(np.shape(energies)[-1], input_qubits, factors)


def gue_retention_limit(num_qubits: int, *, input_qubits: int = 1) -> float:
    """Return the GUE's mean retention at long times (Eq. S46), near ``2^-input_qubits``.

    Args:
        num_qubits: The number of qubits, including the input qubits.
        input_qubits: The number of qubits that are reset in each step.

    Examples:
        >>> from qiskit_qrc import analysis
        >>> round(analysis.gue_retention_limit(8), 3)
        0.5
    """
    d = 2 ** check_integer("num_qubits", num_qubits, 2)
    return _retention(d, input_qubits, {"R2": d, "R4": 2 * d**2 - d, "R41": d, "R42": d})


def _retention(d: int, input_qubits: int, factors: dict[str, float]) -> float:
    inputs = 2 ** check_integer("input_qubits", input_qubits)
    memory, rest = divmod(d, inputs)
    if rest or memory < 2:
        raise ValueError(f"{d} levels do not split into {input_qubits} input qubits and a memory.")
    phases = (inputs * memory**2 + 3) * (factors["R4"] + factors["R42"] - 4 * factors["R2"])
    phases -= 2 * memory * (inputs + 3) * factors["R41"]
    return float(
        (inputs * (memory**2 - 1) + (inputs - 1) * phases / (d**2 * (d**2 - 9))) / (d**2 - 1)
    )
