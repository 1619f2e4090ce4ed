"""The ``qrc`` command: argument parsing and printing. Each subcommand imports what it needs."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version

from . import demo


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    parser = argparse.ArgumentParser(prog="qrc", description="Quantum reservoir computing.")
    parser.add_argument("--version", action="version", version=version("qiskit-qrc"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    demo.register(commands)
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except (OSError, ValueError, MemoryError, ImportError) as error:
        print(f"qrc: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
