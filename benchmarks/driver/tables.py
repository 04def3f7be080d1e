"""Figures and verdicts as tables, which read the same in a terminal and as Markdown."""

import statistics
from collections.abc import Sequence

from .model import Best, Figures, Row, Target, Value

UNITS = {"_ns": " ns", "_us": " µs", "_ms": " ms", "_mib": " MiB", "_bytes": " bytes", "_instructions": ""}

# By the name that their programs print.
NAMES = {
    "onetbb": "oneTBB",
    "openmp": "OpenMP",
    "asio": "Boost.Asio",
    "cpython": "CPython",
    "memcpy": "two `memcpy`s",
    "bare-process": "a bare process",
    "isopool-sandbox": "sandboxed",
    "isopool-spawn": "spawned",
}


def number(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,g}" if abs(value) < 999_500 else f"{value / 1e6:.3g} M"


def amount(figure: str, value: float) -> str:
    if figure.endswith("_us") and value >= 1000:
        return number(value / 1000) + " ms"
    return number(value) + next((unit for ending, unit in UNITS.items() if figure.endswith(ending)), "/s")


def median_amount(figures: Figures, figure: str, who: str) -> str:
    value = Best(figure, [who]).find(figures)
    return amount(figure, value.amount) if value else "not measured"


def table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *lines)]
    rule = ["-" * width for width in widths]
    return "\n".join("| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in (header, rule, *lines))


def cpu_figure(figure: str) -> str:
    return figure.removesuffix("_us").removesuffix("_per_s") + "_cpu_us"


def figures_table(figures: Figures) -> str:
    lines = []
    for figure in sorted(name for name in figures if not name.endswith("_cpu_us")):
        for who, starts in figures[figure].items():
            cpu = cpu_figure(figure)
            lines.append(
                [
                    figure,
                    who,
                    amount(figure, statistics.median(starts)),
                    f"{number(min(starts))} to {number(max(starts))}",
                    str(len(starts)),
                    median_amount(figures, cpu, who) if cpu in figures else "",
                ]
            )
    return table(["Figure", "Who", "Median", "Spread", "Starts", "CPU per task"], lines)


def python_table(figures: Figures) -> str:
    shown = {
        "Round trip": "round_trip_us",
        "After 5 ms idle": "cold_round_trip_us",
        "Tiny tasks": "burst_per_s",
        "64 MiB there and back": "echo_64mib_us",
        "A crash, then an answer": "crash_cycle_ms",
    }
    lines = [
        [NAMES.get(who, who), *(median_amount(figures, figure, who) for figure in shown.values())]
        for who in ("isopool", "cpython", "loky", "pebble")
    ]
    return table(["Pool", *shown], lines)


def target_line(target: Target, figures: Figures) -> list[str]:
    def named(value: Value) -> str:
        return amount(value.figure, value.amount) + ("" if value.who == "isopool" else f" ({NAMES.get(value.who, value.who)})")

    if target.speedup is not None:
        goal = f"≥ {target.speedup:g}× the speed"
    elif target.reference:
        goal = f"≤ {target.at_most:g}× the cost"
    else:
        goal = f"≤ {amount(target.ours.figure, target.at_most)}"
    verdict = target.judge(figures)
    if verdict is None:
        return [target.label, "", "", "", goal, "skipped"]
    compared = [named(verdict.reference), f"{number(verdict.ratio)}×"] if verdict.reference else ["", ""]
    ours = amount(verdict.ours.figure, verdict.ours.amount)
    return [target.label, ours, *compared, goal, "met" if verdict.met else "missed"]


def targets_table(rows: Sequence[Row], figures: Figures) -> str:
    lines = [target_line(target, figures) for row in rows for target in row.targets]
    return table(["Workload", "isopool", "Compared with", "Ratio", "Target", "Result"], lines)


def ratios_table(rows: Sequence[Row], figures: Figures) -> str:
    """The same for the manual, which shows no targets."""

    def line(target: Target) -> list[str]:
        label, ours, reference, ratio = target_line(target, figures)[:4]
        return [label, ours, reference, ratio and f"{ratio} the {'cost' if target.speedup is None else 'speed'}"]

    return table(["Workload", "isopool", "Compared with", "Ratio"], [line(target) for row in rows for target in row.targets])
