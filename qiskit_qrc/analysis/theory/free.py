"""Free-fermion reservoirs: the normal form of their features, and the no-go theorem."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.quantum_info import Pauli, SparsePauliOp

from ..._resources import require_memory
from ..._typing import ComplexArray, RealArray
from ...backends import Backend, DirectBackend, InputLaw
from ...backends.arrays import resolve_device
from ...backends.base import check_reservoir
from ...backends.moments.encoded import EncodedInput, checked_values
from ...backends.moments.settings import is_noiseless, noisy_parts
from ...hamiltonians import majorana_products
from ...reservoirs import Reservoir
from ...reservoirs.observables import pauli_entries
from ...targets import Factor

_ROUNDING = 1e-10
#: The reason where the theorem would apply on a noiseless backend.
ONLY_NOISE = "the noise lets z meet the memory"
_ASYMMETRIC = "the inputs are not symmetric about 1/2"


def check_fixed_evolution(reservoir: Reservoir, subject: str, remedy: str) -> None:
    """Raise ``ValueError`` unless the reservoir has the standard step."""
    check_reservoir(reservoir)
    if not reservoir.has_fixed_evolution:
        raise ValueError(
            f"{subject} needs the standard step: reset, encode a pure state, apply a fixed "
            f"unitary. This {type(reservoir).__name__} has another step. {remedy}"
        )


@dataclass(frozen=True, eq=False)
class NormalForm:
    """``U† O_i U = Q_i + X R_i + Y S_i + Z (ζ_i + W_i)``, with Paulis on the input qubit (Eq. S58).

    A free reservoir has ``W = 0``, so that under amplitude encoding feature ``i`` is
    ``Tr(Q_i σ) + φ(u) Tr(R_i σ) - 2 ζ_i z`` for the memory ``σ`` (Lemma S4).

    Attributes:
        q: The operators ``Q_i`` on the memory, of shape ``(features, D, D)``, in Qiskit's order.
        r: The operators ``R_i``.
        s: The operators ``S_i``.
        w: The traceless operators ``W_i``, which multiply the present input with the past.
        zeta: The numbers ``ζ_i``.
    """

    q: ComplexArray
    r: ComplexArray
    s: ComplexArray
    w: ComplexArray
    zeta: RealArray

    @property
    def residual(self) -> float:
        """The share of the features' norm that lies in ``W``: 0 if the lemma's form holds."""
        rest = sum(np.linalg.norm(part) ** 2 for part in (self.q, self.r, self.s, self.w))
        total = rest + self.w.shape[1] * self.zeta @ self.zeta
        return float(np.linalg.norm(self.w) / np.sqrt(total or 1))


def normal_form(reservoir: Reservoir) -> NormalForm:
    """Expand each evolved observable in the Pauli operators of the input qubit (Eq. S58).

    Args:
        reservoir: A reservoir with one input qubit and one fixed unitary.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> round(qrc.analysis.normal_form(qrc.SYKReservoir(3, g=0)).residual, 6)
        0.0
    """
    check_fixed_evolution(reservoir, "The normal form", "analysis.no_go takes any step.")
    if reservoir.input_qubits != 1:
        raise ValueError(f"The normal form needs input_qubits=1, got {reservoir.input_qubits}.")
    size, count = 2**reservoir.memory_qubits, reservoir.count_features()
    require_memory(80 * count * size**2, f"The normal form of {count} features")
    parts = np.empty((4, count, size, size), dtype=complex)
    halves = [Pauli(axis).to_matrix() / 2 for axis in "IXYZ"]
    for index, evolved in enumerate(_heisenberg(reservoir, reservoir.readout().operators)):
        parts[:, index] = [_on_memory(evolved, half) for half in halves]
    zeta = np.trace(parts[3], axis1=1, axis2=2).real / size
    parts[3] -= zeta[:, None, None] * np.eye(size)
    return NormalForm(parts[0], parts[1], parts[2], parts[3], zeta)


@dataclass(frozen=True)
class NoGo:
    """The result of :func:`no_go`. Its truth value is ``applies``.

    Attributes:
        applies: Whether the theorem makes the performance exactly 0 on every ``z_k h(past)`` with
            centred ``h``. Where it does not, a symmetry still may.
        coupling: How strongly the features multiply ``z_k`` with the memory, from 0 to about 1.
        reasons: Where it does not apply, the conditions of Theorem 2 that are broken.
    """

    applies: bool
    coupling: float
    reasons: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.applies


def no_go(
    reservoir: Reservoir, *, distribution: Any = None, backend: Backend | str | None = None
) -> NoGo:
    """Return whether no readout can learn ``z_k h(past)``, for i.i.d. inputs (Theorem 2).

    Here ``z = u - 1/2``, and ``h`` has zero mean. The test is that ``z_k`` times each feature,
    averaged over ``u_k``, is independent of the past. So it works for any step, and needs no
    stationary state.

    Args:
        reservoir: Any reservoir. All its inputs share one channel.
        distribution: The input distribution, as for :class:`~qiskit_qrc.ExactMoments`.
        backend: A simulator whose noise is applied. Shots and a window change nothing.

    Examples:
        >>> import qiskit_qrc as qrc
        >>> qrc.analysis.no_go(qrc.SYKReservoir(3, g=0)).applies
        True
        >>> qrc.analysis.no_go(qrc.SYKReservoir(3, g=0.5)).reasons
        ('the evolution is not that of free fermions',)
    """
    check_reservoir(reservoir)
    law = InputLaw.of(distribution)
    verdicts = [_verdict(part, law, own) for own, part in noisy_parts(reservoir, backend)]
    reasons = dict.fromkeys(reason for each in verdicts for reason in each.reasons)
    return NoGo(all(verdicts), max(each.coupling for each in verdicts), tuple(reasons))


def _verdict(reservoir: Reservoir, law: InputLaw, backend: DirectBackend) -> NoGo:
    ideal = _paper_verdict(reservoir, law) if reservoir.has_fixed_evolution else None
    if ideal is not None and is_noiseless(backend):
        return ideal
    coupling = _step_coupling(reservoir, law, backend)
    if coupling < _ROUNDING:
        return NoGo(True, 0.0, ())
    if ideal is not None:
        return NoGo(False, coupling, ideal.reasons or (ONLY_NOISE,))
    reasons = ("the step is not the theorem's, and multiplies the input with earlier ones",)
    return NoGo(False, coupling, reasons if law.is_symmetric else (*reasons, _ASYMMETRIC))


def _step_coupling(reservoir: Reservoir, law: InputLaw, backend: DirectBackend) -> float:
    """Return how much ``E[z x]`` differs between two random pasts: memories and last rows."""
    rng, rows, centred = np.random.default_rng(0), checked_values(reservoir, law), law.values - 0.5
    signal = law.weights * centred / (np.sqrt(law.weights @ centred**2) or 1)
    program = backend.general_program(reservoir, len(rows))
    size, device, readout = program.dimension, resolve_device(backend.device), reservoir.readout()
    pasts = [_traceless(rng.standard_normal((size, size))) / size**0.5]
    if reservoir.has_feedback:  # it acts on the trace too
        pasts = [pasts[0] + np.eye(size) / size, -np.eye(size) / size]
    strings, length = np.zeros(program.columns), max(1, 2**21 // (size**2 + program.columns))
    for past in pasts:
        fed_back = rng.random(len(reservoir.fed_back_columns()))
        variables = np.hstack([rows, np.tile(fed_back, (len(rows), 1))])
        for first in range(0, len(rows), length):
            values = program.transfer(device.put(past[None]), variables[first : first + length])[1]
            strings += signal[first : first + length] @ device.to_host(values)[:, 0]
    sizes = np.tile(abs(readout.weights).sum(axis=1), reservoir.virtual_nodes)
    read = np.sqrt(np.mean((readout.combine(strings) / np.where(sizes > 0, sizes, 1)) ** 2))
    # A leak adds the previous row, which contributes in proportion to the mean of z.
    leak = reservoir.wiring().leak
    return float(leak * read + (1 - leak) * abs(signal.sum()))


def _paper_verdict(reservoir: Reservoir, law: InputLaw) -> NoGo:
    encoded = EncodedInput(reservoir, law, False)
    signal = np.tensordot(encoded.weighted([Factor(lambda u: u - 0.5, 0)]), encoded.basis, axes=1)
    signal /= np.sqrt(law.weights @ (law.values - 0.5) ** 2) or 1
    # The test is linear in the observable, so one random combination checks them all.
    rng, readout = np.random.default_rng(0), reservoir.readout()
    sizes = abs(readout.weights).sum(axis=1)
    shares = rng.standard_normal(len(readout)) / np.where(sizes > 0, sizes, 1)
    mixed = SparsePauliOp(readout.paulis, shares @ readout.weights)
    coupling = 0.0
    for evolved in _heisenberg(reservoir, [mixed]):
        read = np.linalg.norm(_traceless(_on_memory(evolved, signal)))
        coupling = max(coupling, float(read / (np.linalg.norm(evolved) or 1)))
    if coupling < _ROUNDING:
        return NoGo(True, 0.0, ())

    bilinears = majorana_products(reservoir.num_qubits, 2)
    quadratic = SparsePauliOp(bilinears, rng.standard_normal(len(bilinears)))
    broken = {
        "the evolution is not that of free fermions": not all(
            map(_is_quadratic, _heisenberg(reservoir, [quadratic]))
        ),
        "the observables are not all quadratic": not _is_quadratic(mixed.to_matrix()),
        "there is more than one input qubit": reservoir.input_qubits > 1,
        _ASYMMETRIC: not law.is_symmetric,
    }
    reasons = tuple(reason for reason, found in broken.items() if found)
    return NoGo(False, coupling, reasons or ("the encoding writes z onto X or Y too",))


def _heisenberg(reservoir: Reservoir, operators: list[SparsePauliOp]) -> Iterator[ComplexArray]:
    """Yield ``U† O U`` node by node, in the order of the features."""
    for fraction in reservoir.fractions:
        unitary = reservoir.unitary(fraction)
        for operator in operators:
            yield unitary.conj().T @ (operator.to_matrix(sparse=True) @ unitary)


def _on_memory(operator: ComplexArray, part: RealArray | ComplexArray) -> ComplexArray:
    """Return ``Tr_A[operator (1 ⊗ part)]``."""
    split = operator.reshape(2 * (len(operator) // len(part), len(part)))
    return np.asarray(np.einsum("xbyc,cb->xy", split, part))


def _traceless(matrix: RealArray | ComplexArray) -> ComplexArray:
    return np.asarray(matrix - np.eye(len(matrix)) * matrix.trace() / len(matrix))


def _is_quadratic(matrix: ComplexArray) -> bool:
    bilinears = majorana_products(len(matrix).bit_length() - 1, 2)
    columns, entries = pauli_entries(bilinears)
    shares = np.mean(entries.conj() * matrix[np.arange(len(matrix)), columns], axis=1)
    rest = _traceless(matrix) - SparsePauliOp(bilinears, shares).to_matrix()
    return bool(np.linalg.norm(rest) <= _ROUNDING * np.linalg.norm(matrix))
