"""The coefficient of the performance ``P = κ θ²`` at a weak interaction ``θ`` (Eqs. 13, S78)."""

from typing import Any

import numpy as np
from scipy.linalg import expm_frechet

from ..._checks import check_integer, check_real
from ..._typing import ComplexArray
from ...backends import ExactMoments
from ...hamiltonians import as_hamiltonian, as_matrix, syk4
from ...reservoirs import HamiltonianFamily, SYKReservoir
from ...targets import centered_product
from .free import check_fixed_evolution, no_go


def activation_coefficient(
    reservoir: HamiltonianFamily,
    lag: int,
    *,
    window: int,
    interaction: Any = None,
    ridge: float = 1e-4,
    distribution: Any = None,
) -> float:
    """Return ``κ``, the limit of ``P(θ) / θ²`` on ``z_k z_(k-lag)`` under the rewinding protocol.

    The Hamiltonian is ``cos θ H2 + sin θ H4``. The derivative of the feature-target covariance at
    ``θ = 0`` comes from Duhamel's formula, with no finite difference.

    Args:
        reservoir: The free reservoir, whose Hamiltonian is ``H2``.
        lag: The target's lag.
        window: The rewinding protocol's window, at least ``lag + 1``.
        interaction: ``H4``. For an ``SYKReservoir`` it defaults to that seed's quartic term.
        ridge: The readout's penalty, above 0.
        distribution: The input distribution, as for :class:`~qiskit_qrc.ExactMoments`.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> qrc.analysis.activation_coefficient(qrc.SYKReservoir(3, g=0), lag=1, window=3) > 0
        True
    """
    if not isinstance(reservoir, HamiltonianFamily):
        raise ValueError(f"reservoir must evolve under a Hamiltonian, got {reservoir!r:.80}.")
    check_fixed_evolution(reservoir, "κ", "Take ExactMoments at a small coupling instead.")
    target = centered_product(lag)
    check_integer("window", window, check_integer("lag", lag) + 1)
    if not check_real("ridge", ridge) > 0:
        raise ValueError(f"ridge must be above 0, got {ridge!r}.")
    if not (verdict := no_go(reservoir, distribution=distribution)):
        raise ValueError(
            f"κ is defined at the free endpoint, but {' and '.join(verdict.reasons)}. Pass a "
            "reservoir such as SYKReservoir(g=0)."
        )
    if interaction is None:
        if not isinstance(reservoir, SYKReservoir):
            raise ValueError("Pass the Hamiltonian that is switched on as interaction=.")
        interaction = syk4(reservoir.num_qubits, seed=reservoir.seed)
    quartic = as_matrix(as_hamiltonian(interaction, reservoir.num_qubits, name="interaction"))
    quadratic = as_matrix(reservoir.evolution_gate().hamiltonian)
    moments = ExactMoments(reservoir, window=window, distribution=distribution)
    if (variance := moments.target_variance(target)) == 0:
        raise ValueError("The inputs are constant, so the target has no NMSE.")

    law = moments.law
    states = reservoir.input_states(reservoir.check_inputs(law.values)).astype(np.complex128)
    mean, signal = (
        (states.T * weights) @ states.conj()
        for weights in (law.weights, law.weights * (law.values - 0.5))
    )
    times = [-1j * reservoir.time * fraction for fraction in reservoir.fractions]
    nodes = [np.array(expm_frechet(time * quadratic, time * quartic)) for time in times]
    size = 2**reservoir.memory_qubits
    operators = [operator.to_matrix(sparse=True) for operator in reservoir.readout().operators]

    def response(past: ComplexArray, present: ComplexArray) -> Any:
        """Return the features' derivative, with these operators for the target's two inputs."""
        memory = np.zeros((2, size, size), dtype=complex)
        memory[0, 0, 0] = 1
        for age in range(window - 1, 0, -1):
            state = _evolve(nodes[-1], memory, past if age == lag else mean)
            memory = np.einsum("nxaya->nxy", state.reshape(2, size, len(mean), size, len(mean)))
        slopes = [_evolve(node, memory, present)[1] for node in nodes]
        return np.array([(each @ slope).trace().real for slope in slopes for each in operators])

    slope = response(signal, signal) - moments.target_mean(target) * response(mean, mean)
    weights = np.linalg.solve(moments.covariance + ridge * np.eye(len(slope)), slope)
    return float(slope @ weights + ridge * weights @ weights) / variance


def _evolve(unitary: ComplexArray, memory: ComplexArray, part: ComplexArray) -> ComplexArray:
    """Return ``U (memory ⊗ part) U†``. Each argument but ``part`` is a value and its derivative."""
    state, slope = (unitary[0] @ np.kron(each, part) for each in memory)
    cross = state @ unitary[1].conj().T
    adjoint = unitary[0].conj().T
    return np.array([state @ adjoint, slope @ adjoint + cross + cross.conj().T])
