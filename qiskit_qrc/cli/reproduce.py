"""``qrc reproduce``."""

import argparse
import time
from pathlib import Path
from typing import Any

from .. import paper


def register(commands: Any) -> None:
    """Add the subcommand to the parser's subparsers."""
    summary = "recompute the paper's figures and tables, beside the paper's values"
    parser = commands.add_parser(
        "reproduce",
        help=summary,
        description=summary,
        epilog="names:\n" + "\n".join(f"  {name:<14}{text}" for name, text in paper.TITLES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "names", nargs="*", type=_name, metavar="NAME", help="figures and tables (default: all)"
    )
    parser.add_argument("--quick", action="store_true", help="use smaller sizes than the paper's")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("qrc-paper"),
        metavar="DIR",
        help="the folder for figures and CSV files (default: %(default)s)",
    )
    parser.add_argument("--jobs", type=int, default=-1, help="workers (default: one for each core)")
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cpu", help="cuda uses a GPU (default: cpu)"
    )
    parser.add_argument(
        "--precision",
        choices=["double", "single"],
        default="single",
        help="floating-point precision of the GUE's paired runs (default: single)",
    )
    parser.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler to run on")
    parser.set_defaults(run=_run)


def _name(text: str) -> str:
    if text.lower() not in paper.TITLES:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(paper.TITLES)}")
    return text.lower()


def _run(options: argparse.Namespace) -> None:
    if options.cluster is None:
        _reproduce(options)
        return
    import joblib

    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            '--cluster needs Dask. In a clone, run pip install ".[cluster]".'
        ) from error
    with Client(options.cluster), joblib.parallel_config(backend="dask"):
        _reproduce(options)


def _reproduce(options: argparse.Namespace) -> None:
    if options.quick:
        print("Quick run: these sizes are smaller than the paper's, so the values will differ.")
    else:
        print("The paper's own sizes take 10 to 20 minutes on two cores; --quick takes a minute.")
        print("An interrupted run resumes where it stopped.")
    start = time.perf_counter()
    for name in dict.fromkeys(options.names or paper.TITLES):
        print(f"\n{paper.TITLES[name]}", flush=True)
        result = paper.reproduce(
            name,
            options.out,
            quick=options.quick,
            n_jobs=options.jobs,
            device=options.device,
            precision=options.precision,
        )
        rows = [("", "paper", "ours"), *result.comparisons]
        first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
        for claim, theirs, ours in rows:
            print(f"  {claim:<{first}}   {theirs:<{second}}   {ours}", flush=True)
    seconds = time.perf_counter() - start
    print(f"\nSaved the figures and CSV files to {options.out.resolve()} in {seconds:.0f} s")
