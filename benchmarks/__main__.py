"""Time and memory through every interface, beside baselines from the same run.

Use an otherwise idle machine, with OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE unset. All sections take
about half an hour on two cores; ``peers`` installs other libraries into temporary environments.
"""

import argparse
import os
import warnings
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"

import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_info

import qiskit_qrc as qrc

from . import baselines, features, steps
from .measure import matmul_rate

SECTIONS = {
    section.__name__: section
    for section in (
        baselines.direct,
        baselines.jitted,
        baselines.short,
        baselines.aer,
        baselines.peers,
        baselines.moments,
        steps.steps,
        features.overhead,
        features.loops,
        features.growth,
        features.sizes,
        features.processes,
    )
}


def draw_sizes(table: pd.DataFrame, path: Path) -> None:
    """Save the cost of a step against the number of qubits."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    ax = table.plot(x="qubits", logy=True, marker="o", ax=figure.subplots())
    ax.lines[-1].set(color="0.5", linestyle=":", marker="")
    ax.set(ylabel="microseconds a step", xticks=table["qubits"])
    ax.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    """Print the chosen sections' tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--plot", type=Path, default=Path("qrc-cost.png"), help="for 'sizes'")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {sorted(unknown)}")
    warnings.filterwarnings("ignore", "The closed loop left")
    qrc.AerDensityBackend().run(qrc.SYKReservoir(2), [0.5])  # imports are timed on their own
    blas = max(
        threadpool_info(), key=lambda pool: (pool["user_api"] == "blas", pool["num_threads"])
    )
    print(f"{blas['num_threads']} threads, {matmul_rate() / 1e9:.0f} GFLOP/s complex double")
    for name in options.sections or SECTIONS:
        table = SECTIONS[name]()
        print(f"\n{name}: {SECTIONS[name].__doc__}")
        print(table.to_string(index=False, float_format="%.4g"), flush=True)
        if name == "sizes":
            draw_sizes(table, options.plot)


if __name__ == "__main__":
    main()
