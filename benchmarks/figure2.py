"""The cost of all of Fig. 2, in units of one plain solve of the two-copy equation.

Both sides may use every core. ``--quick`` only checks that the benchmark runs.
"""

import argparse
import tempfile
import time

from qiskit_qrc.paper import crossover, reproduce

from .textbook import bilinears, product_performance, syk_unitary

TARGET = 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    sizes = crossover.QUICK if quick else crossover.FULL
    unitary, observables = syk_unitary(sizes["qubits"], 0.2, 2.0, 0), bilinears(sizes["qubits"])

    begin = time.perf_counter()
    product_performance(unitary, observables, crossover.LAGS)
    plain = time.perf_counter() - begin
    with tempfile.TemporaryDirectory() as folder:
        begin = time.perf_counter()
        reproduce("fig2", folder, quick=quick)
        whole = time.perf_counter() - begin

    solves = sizes["draws"] * len(crossover.COUPLINGS)
    print(f"One plain solve at {sizes['qubits']} qubits and g=0.2: {plain:.1f} s")
    print(f"Fig. 2, {solves} reservoirs, with its figure: {whole:.0f} s")
    print(f"That is {whole / plain:.1f} plain solves (target at 6 qubits: at most {TARGET})")


if __name__ == "__main__":
    main()
