"""The figures and tables of "Theory of the Edge-of-Chaos Advantage in Quantum Reservoir Computing".

Each has a module of its own name, built from the library's public names alone.
"""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from .common import Reproduction

#: What can be reproduced.
TITLES = {
    "fig1a": "Fig. 1(a): retention ratios of GUE reservoirs",
    "fig1b": "Fig. 1(b): memory decay of GUE reservoirs",
    "fig1c": "Fig. 1(c): the free-reservoir obstruction",
    "fig2": "Fig. 2: the performance peak between free and chaotic",
    "figs1": "Fig. S1: retention ratios over 100 updates",
    "figs2": "Fig. S2: linear memory of free reservoirs",
    "table_s1": "Table S1: mean retention and its discrepancy",
    "bound_ratios": "Section S5.3: how tight Lemma S1's bound is",
    "penalty_scan": "Section S5.3: the peak under other penalties",
    "onset": "Eq. (13): the θ² onset of performance",
}


def reproduce(
    name: str,
    out: str | os.PathLike[str] = "qrc-paper",
    *,
    quick: bool = False,
    n_jobs: int | None = -1,
    device: Literal["cpu", "cuda"] = "cpu",
    precision: Literal["double", "single"] = "single",
) -> "Reproduction":
    """Compute one figure or table, and write ``NAME.png``, ``NAME.csv`` and ``NAME_claims.csv``.

    Args:
        name: A key of :data:`TITLES`.
        out: The folder. Finished points are kept in its ``points``, so that a run resumes and
            figures share their data.
        quick: Use sizes smaller than the paper's. The files' names then end in ``_quick``.
        n_jobs: The number of workers; -1 is one for each core.
        device: ``"cpu"`` or ``"cuda"``, for the GUE's paired runs and the crossover's moments.
            The rest is small, and runs on the CPU.
        precision: Of the GUE's paired runs. ``"double"`` takes more than twice as long, and
            changes the retention ratios by about 1e-6.
    """
    import qiskit_qrc as qrc

    from .common import Settings

    if not isinstance(name, str) or name not in TITLES:
        raise ValueError(f"name must be one of {', '.join(TITLES)}, got {name!r}.")
    if not isinstance(out, str | os.PathLike):
        raise ValueError(f"out must be the path of a folder, got {out!r:.80}.")
    qrc.DirectBackend(device=device, precision=precision)
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    settings = Settings(quick, n_jobs, device, folder / "points", precision)
    result: Reproduction = import_module(f".{name}", __name__).reproduce(settings)
    note = "\n(quick run: not the paper's sizes)" if quick else ""
    result.figure.suptitle(TITLES[name] + note, fontsize="medium")
    stem = f"{name}_quick" if quick else name
    result.figure.savefig(folder / f"{stem}.png", dpi=110)
    result.table.to_csv(folder / f"{stem}.csv", index=False)
    result.claims.to_csv(folder / f"{stem}_claims.csv", index=False)
    return result
