"""Run isopool and its peers in turn, and judge the figures against the targets."""

import argparse
import importlib
import json
import re
import resource
import sys
from pathlib import Path

from . import docs, tables
from .measure import RunFailed, describe_machine, measure
from .model import BENCHMARKS, ROOT, Row

PUBLISHED_FIGURES = BENCHMARKS / "figures.json"


def all_rows() -> dict[str, Row]:
    """The ROWS of every file in benchmarks/rows, by name."""
    modules = (importlib.import_module(f"rows.{path.stem}") for path in sorted(BENCHMARKS.glob("rows/*.py")))
    return {row.name: row for module in modules for row in module.ROWS}


def parse_arguments(rows: dict[str, Row]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"run only these: {', '.join(rows)}")
    parser.add_argument("--starts", type=int, metavar="N", help="start each program at most N times")
    parser.add_argument("--load", type=Path, metavar="FILE", help="use the figures that an earlier run saved")
    parser.add_argument("--update-docs", action="store_true", help="rewrite the manual's figures and chart")
    parser.add_argument("--build-dir", type=Path, default=ROOT / "build/benchmark", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in rows]:
        parser.error(f"no row is named {unknown[0]}; the rows are {', '.join(rows)}")
    if arguments.starts is not None and arguments.starts < 1:
        parser.error("--starts must be at least 1")
    return arguments


def save(results: dict, path: Path) -> None:
    text = json.dumps(results, indent=1)
    path.write_text(re.sub(r"\[[^][]*\]", lambda values: json.dumps(json.loads(values[0])), text) + "\n")


def run(rows: list[Row], arguments: argparse.Namespace) -> dict:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # writing core files would be most of a crash's cost
    figures, skipped = measure([run for row in rows for run in row.runs], arguments.build_dir, arguments.starts)
    for program in skipped:
        print(f"skipped {program.name}: {program.how_to_get}")
    results = {"machine": describe_machine(), "rows": [row.name for row in rows], "figures": figures}
    save(results, arguments.build_dir / "figures.json")
    print(f"saved {arguments.build_dir / 'figures.json'}")
    return results


def main() -> None:
    rows = all_rows()
    arguments = parse_arguments(rows)
    results = json.loads(arguments.load.read_text()) if arguments.load else None
    names = arguments.rows or (results["rows"] if results else list(rows))
    if arguments.update_docs and set(names) != set(rows):
        sys.exit("scripts/benchmark: --update-docs needs every row, measured in one run")
    chosen = [rows[name] for name in names]
    results = results or run(chosen, arguments)

    machine, figures = results["machine"], results["figures"]
    print(machine, tables.figures_table(figures), tables.targets_table(chosen, figures), sep="\n\n")
    if arguments.update_docs:
        save(results, PUBLISHED_FIGURES)
        docs.update(chosen, figures, machine)


if __name__ == "__main__":
    try:
        main()
    except (RunFailed, OSError, ValueError) as error:
        sys.exit(f"scripts/benchmark: {error}")
