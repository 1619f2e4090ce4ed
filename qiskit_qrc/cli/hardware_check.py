"""``qrc hardware-check``: compare a quantum device with its noisy simulation."""

import argparse
import sys
from pathlib import Path
from typing import Any

_SIZES = {
    "lines": (int, "lines of four qubits (default: one for every ten qubits, up to 12)"),
    "steps": (int, "steps of the circuit (default: 1000)"),
    "shots": (int, "shots of the circuit (default: 512)"),
    "max_qpu_seconds": (float, "the budget of all checks in the store (default: 30)"),
}


def register(commands: Any) -> None:
    """Add the subcommand to the parser's subparsers."""
    summary = "spend a few QPU seconds to compare a device with its noisy simulation"
    parser = commands.add_parser("hardware-check", help=summary, description=summary)
    add = parser.add_argument
    add("device", metavar="DEVICE", help="such as ibm_fez; a fake such as FakeFez needs no account")
    add("--yes", action="store_true", help="submit without asking")
    add("--instance", help="the instance of your saved account to bill, by name or CRN")
    add("--store", type=Path, help="the folder that keeps the job (default: runs/check-DEVICE)")
    for name, (kind, text) in _SIZES.items():
        add(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=text)
    add("--discard", metavar="JOB", help="discard this failed job first, so that it is run again")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    from ..backends import HardwarePlan, JobError
    from ..backends.hardware.check import HardwareCheck, find_device

    sizes = {name: value for name in _SIZES if (value := getattr(options, name)) is not None}
    check = HardwareCheck(find_device(options.device, options.instance), options.store, **sizes)
    print(f"The store is {check.store.absolute()}.")
    print("The same command resumes this check, or repeats its report, at no further cost.\n")

    def confirm(plan: HardwarePlan) -> bool:
        print(plan, end="\n\n", flush=True)
        cost = f"Spend about {plan.qpu_seconds:.1f} QPU seconds, at most {plan.limit_seconds:.0f}"
        action = "Simulate this at no cost" if check.hardware.is_simulated else cost
        return options.yes or _ask(f"{action}, on {plan.device}?")

    try:
        if options.discard:
            check.hardware.discard(options.discard)
        report = check.run(confirm)
    except JobError as error:
        hint = "\nFrom the command line, discard(JOB) is --discard JOB." * (
            "discard(" in str(error)
        )
        raise JobError(f"{error}{hint}", error.jobs) from error
    if report is None:
        raise RuntimeError("Nothing was submitted. Answer y in a terminal, or pass --yes.")
    print(report)


def _ask(question: str) -> bool:
    if sys.stdin is None or not sys.stdin.isatty():
        return False
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
