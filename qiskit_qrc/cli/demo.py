"""``qrc demo``."""

import argparse
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from ..backends import HardwarePlan


def register(commands: Any) -> None:
    """Add the subcommand to the parser's subparsers."""
    summary = "forecast two series, check the no-go theorem and plan a run on a device"
    parser = commands.add_parser("demo", help=summary, description=summary)
    parser.add_argument(
        "--out", type=Path, default=Path("qrc-demo.png"), help="the figure (default: %(default)s)"
    )
    parser.add_argument(
        "--draws", type=int, default=5, help="random reservoirs to try (default: %(default)s)"
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    path, draws = options.out, options.draws
    if draws < 1:
        raise ValueError(f"--draws must be at least 1, got {draws}.")
    if path.is_dir() or not path.suffix:
        path /= "qrc-demo.png"
    if path.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
        raise ValueError(f"--out must be a folder or end in .png, .pdf, .svg or .jpg, got {path}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    print("All of this is simulated. The forecasts use the default 6-qubit SYK reservoir,")
    print("untuned and without shot noise.\n")
    print("1. A nonlinear system: Lorenz, with each forecast fed back as the input", flush=True)
    from .. import demo

    lorenz = demo.forecast_lorenz(draws)
    print("Lyapunov times for which the forecast stays valid (longer is better):")
    _print_scores(lorenz.scores, digits=1)
    print("This task needs nonlinear features: the reservoir's, or a polynomial's.\n")

    print("2. A short, noisy real series: yearly sunspots, one year ahead, on Aer", flush=True)
    sunspots = demo.forecast_sunspots(draws)
    years = sunspots.observed.index
    print(f"Test NMSE on {years[0].year} to {years[-1].year} (lower is better):")
    _print_scores(sunspots.scores, digits=3)
    best = min(sunspots.scores, key=lambda name: fmean(sunspots.scores[name]))
    print(f"The best here is the {best}.\n")

    print("3. The no-go theorem: can a reservoir multiply the last two inputs?", flush=True)
    no_go = demo.check_no_go()
    _print_no_go(no_go)

    print("4. The cost of a run on a device", flush=True)
    plans = demo.plan_a_run()
    _print_plans(plans)

    demo.draw(lorenz, sunspots, no_go, plans).savefig(path, dpi=100)
    print(f"Saved the figure to {path.resolve()}")


def _print_scores(scores: dict[str, list[float]], digits: int) -> None:
    for name, values in scores.items():
        line = f"  {name:<26}{fmean(values):.{digits}f}"
        if len(values) > 1:
            spread = f"{min(values):.{digits}f} to {max(values):.{digits}f}"
            line += f"  (mean of seeds 0 to {len(values) - 1}; range {spread})"
        print(line)


def _print_no_go(scores: "pd.DataFrame") -> None:
    print("Performance on z_k z_(k-1) with z = u - 1/2, on 5 qubits (1 is perfect):")
    print(f"  {'':<26}{'exact':<12}sampled")
    for g, exact, sampled in scores.itertuples(index=False):
        label = f"g={g:g}, {'interacting' if g else 'free fermions'}"
        print(f"  {label:<26}{exact:<12.3g}{sampled:.3f}")
    print("Free fermions score zero, as the theorem says. The exact scores need no training.\n")


def _print_plans(plans: "dict[str, HardwarePlan] | None") -> None:
    if plans is None:
        print('Left out, since it needs the ibm extra: pip install ".[ibm]" in a clone.\n')
        return
    plan = plans["streamed"]
    print(f"{plan.rows} rows at {plan.shots} shots, on {len(plan.lines)} lines of qubits at once:")
    print(f"  {'':<26}{'circuits':<12}QPU seconds")
    for name, plan in plans.items():
        print(f"  {name:<26}{plan.circuits:<12}{plan.qpu_seconds:.0f}")
    print("These are estimates for FakeFez, a snapshot of an IBM device. Nothing was sent.\n")
