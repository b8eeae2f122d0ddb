"""The `leakgauge` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version

from leakgauge.commands.cli import audit, export, studies
from leakgauge.pipeline.jobs.failures import one_line_errors

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="leakgauge",
        description="Measure how much noise a release needs before its secret cannot be rebuilt.",
    )
    parser.add_argument("--version", action="version", version=version("leakgauge"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    audit.add_commands(commands)
    studies.add_commands(commands)
    export.add_commands(commands)
    arguments = parser.parse_args(argv)
    try:
        with one_line_errors():
            sys.exit(arguments.command(arguments))
    except KeyboardInterrupt:
        print("leakgauge: interrupted. Run the same command to go on.", file=sys.stderr)
        sys.exit(INTERRUPTED)
