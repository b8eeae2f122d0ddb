"""`leakgauge audit`: one table, one command, one verdict."""

import argparse
import io
import json
import sys
from pathlib import Path
from typing import Any

from leakgauge.core import LeakgaugeError

EXIT_CODES = {"not_shown_broken": 0, "broken": 3, "inconclusive": 4}
EPILOG = """\
examples:
  leakgauge audit patients.csv --secret diagnosis --positive M --ignore id
  leakgauge audit patients.csv --secret diagnosis --release marginals k=2 --epsilon 1
  leakgauge audit patients.csv --secret diagnosis --released fit.csv --release regression \\
      loss=logistic --max-exposed 0

exit codes: 0 not shown broken, 1 error, 2 usage, 3 broken, 4 inconclusive"""

_SEVERAL = {"nargs": "+", "action": "extend"}
TABLE_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "secret": ("the sensitive column", {"metavar": "COLUMN", "required": True}),
    "positive": ("its values that count as 1, or '>0'", {"metavar": "VALUE", **_SEVERAL}),
    "secret_type": (
        "binary (default), categorical or continuous",
        {"choices": ("binary", "categorical", "continuous"), "metavar": "TYPE"},
    ),
    "sensitive": ("the classes whose exposure counts", {"metavar": "VALUE", **_SEVERAL}),
    "tolerance": ("how near a guess of a continuous secret is right", {"type": float}),
    "secret_range": (
        "the least and most that it could be, which an ε needs",
        {"metavar": ("LOW", "HIGH"), "nargs": 2, "type": float},
    ),
    "public": ("what an attacker knows (default: the rest)", {"metavar": "COLUMN", **_SEVERAL}),
    "ignore": ("columns to leave out", {"metavar": "COLUMN", **_SEVERAL}),
    "categorical": ("numbers that are labels", {"metavar": "COLUMN", **_SEVERAL}),
    "missing": ("codes for no value, such as -999 or age=99", {"metavar": "CODE", **_SEVERAL}),
    "rows": ("use only these rows of the file, such as 2-101,150", {}),
    "sample": ("use only this many rows, drawn at random", {"metavar": "N", "type": int}),
    "standardize": ("do not z-score columns of numbers", {"action": "store_false"}),
    "header": ("no row names the columns, so count them from 1", {"action": "store_false"}),
    "first_row": ("the row where the table starts", {"metavar": "N", "type": int}),
    "sheet": ("a workbook's sheet, by name or from 1", {}),
    "catalog": ("a SAS table's value labels (sas7bcat)", {"metavar": "FILE"}),
    "separator": ("a character, or comma, semicolon, tab, pipe or space", {"metavar": "MARK"}),
    "decimal": ("the decimal mark: . or ,", {"choices": (".", ","), "metavar": "MARK"}),
    "encoding": ("such as utf-8 or cp1250", {}),
    "date_order": ("how to read 01/02/03", {"choices": ("dmy", "mdy", "ymd")}),
}


def add_commands(commands: Any) -> None:
    audit = commands.add_parser(
        "audit",
        help="attack what you plan to publish from one table",
        usage="%(prog)s TABLE --secret COLUMN [options]",
        description="Write a study file for one table, run it, and give a verdict.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    audit.add_argument(
        "table", type=Path, metavar="TABLE", help="text, a workbook, Parquet, Stata, SPSS or SAS"
    )
    table = audit.add_argument_group("the table")
    for name, (text, settings) in TABLE_FLAGS.items():
        flag = "--" + "no-" * (settings.get("action") == "store_false") + name.replace("_", "-")
        table.add_argument(flag, dest=name, default=None, help=text, **settings)

    add = audit.add_argument_group("the release (without one, a few examples)").add_argument
    add(
        "--release",
        metavar=("KIND", "KEY=VALUE"),
        help="marginals, regression, kernel_ridge or a study file's YAML, and its settings",
        **_SEVERAL,
    )
    add("--released", type=Path, metavar="FILE", help="the numbers that are about to be published")
    add("--noise", metavar="KIND", help="gaussian, laplace, rounding, randomized_response, ...")
    add("--scale", type=_scale, help="how much of it: an SD, a step or a probability")
    add("--epsilon", type=float, help="or as much of it as gives this guarantee")

    add = audit.add_argument_group("the verdict").add_argument
    add("--fail-above", type=_accuracy, metavar="ACCURACY", help="broken above this, such as 0.9")
    add("--max-exposed", type=_count, metavar="N", help="broken if more records are exposed")
    add("--json", action="store_true", help="print the verdict as JSON, and the rest to stderr")
    add("--name", help="write NAME.yaml and results/NAME/ (default: audit-TABLE)")
    add("--cores", type=int, metavar="N", help="(default: all)")
    add("--verbose", action="store_true", help="show Snakemake's log, not a bar")
    audit.set_defaults(command=_audit, usage_error=audit.error)


def _audit(arguments: argparse.Namespace) -> int:
    from leakgauge.commands.audit.api import run_audit
    from leakgauge.commands.audit.request import AuditRequest, parse_release

    given = vars(arguments)
    same = ("released", "noise", "scale", "epsilon", "fail_above", "max_exposed", "name", "cores")
    try:
        request = AuditRequest(
            arguments.table,
            {name: given[name] for name in TABLE_FLAGS if given[name] is not None},
            arguments.release and parse_release(arguments.release),
            **{name: given[name] for name in same},
        )
    except LeakgaugeError as error:
        arguments.usage_error(str(error).replace("--config ", "--release: "))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A console that lacks ε still gets its verdict.
    prose = sys.stderr if arguments.json else sys.stdout
    display: Any = "log" if arguments.verbose else "bar"
    verdict = run_audit(request, lambda line: print(line, file=prose, flush=True), display)
    plain = verdict.model_dump(mode="json")
    print(json.dumps(plain, indent=2) if arguments.json else f"\n{verdict}")
    return EXIT_CODES[str(verdict.status)]


def _scale(text: str) -> float | None:
    """`auto` asks for a sweep, which every audit makes."""
    try:
        return None if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError("give a number, such as 0.5.") from None


def _accuracy(text: str) -> float:
    try:
        value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        value = -1
    if not 0 <= value < 1:
        raise argparse.ArgumentTypeError("give a share below 1, such as 0.9 or 90%.")
    return value


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("give a number of records, 0 or more.")
    return int(text)
