"""``qrc demo``."""

import argparse
from pathlib import Path
from typing import Any


def register(commands: Any) -> None:
    """Add the subcommand to the parser's subparsers."""
    summary = "forecast the sunspots on Aer and check the no-go theorem"
    parser = commands.add_parser("demo", help=summary, description=summary)
    parser.add_argument(
        "--out", type=Path, default=Path("qrc-demo.png"), help="the figure (default: %(default)s)"
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    path = options.out
    if path.is_dir() or not path.suffix:
        path /= "qrc-demo.png"
    if path.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
        raise ValueError(f"--out must be a folder or end in .png, .pdf, .svg or .jpg, got {path}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    print("Yearly sunspots, one year ahead, from a 6-qubit SYK reservoir on Aer", flush=True)
    from .. import demo

    observed, forecasts = demo.forecast_sunspots()
    errors = demo.forecast_errors(observed, forecasts)
    print(f"Test NMSE on {observed.index[0].year} to {observed.index[-1].year} (lower is better):")
    for name, error in errors.items():
        print(f"  {name:<24}{error:.3f}")
    print(f"The best here is the {min(errors, key=errors.__getitem__)}.\n", flush=True)

    scores = demo.check_no_go()
    print("Can it multiply present and past? Performance on z_k z_(k-1) (1 is perfect):")
    print(f"  {'':<24}{'exact':<12}sampled")
    for g, exact, sampled in scores.itertuples(index=False):
        label = f"g={g:g}, {'interacting' if g else 'free fermions'}"
        print(f"  {label:<24}{exact:<12.3g}{sampled:.3f}")
    print("A free reservoir scores exactly zero (Theorem 2); the interaction lifts that.\n")

    demo.draw(observed, forecasts, scores).savefig(path, dpi=110)
    print(f"Saved the figure to {path.resolve()}")
