"""Rewrites the parts of the manual that hold measured figures."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from . import chart, tables
from .model import ROOT, Best, Figures, Row

# The rows that the manual shows. The driver prints the others.
PEER_ROWS = ("loops", "sums", "tasks", "thread_loops", "round_trip", "structs", "echo", "cold", "host", "sandbox")
CHARTED_ROWS = ("loops", "sums", "tasks", "round_trip")


def replace_section(page: Path, name: str, content: str) -> None:
    """Replace what stands between <!-- begin NAME --> and <!-- end NAME -->."""
    section = re.compile(rf"(<!-- begin {name} -->\n).*?(<!-- end {name} -->)", re.S)
    text, count = section.subn(lambda match: f"{match[1]}\n{content}\n\n{match[2]}", page.read_text("utf-8"))
    if count != 1:
        raise ValueError(f"{page} must have one section marked '{name}'")
    page.write_text(text, "utf-8")


def median(figures: Figures, figure: str) -> float:
    if value := Best(figure).find(figures):
        return value.amount
    raise ValueError(f"{figure} was not measured")


def headline(rows: Sequence[Row], figures: Figures) -> str:
    verdicts = {target.ours.figure: target.judge(figures) for row in rows if row.name in CHARTED_ROWS for target in row.targets}
    if None in verdicts.values():
        raise ValueError("the manual's figures need oneTBB and OpenMP")

    def share(figure: str) -> str:
        return f"{verdicts[figure].ratio:.0%}"

    def ours(figure: str) -> str:
        return tables.median_amount(figures, figure, "isopool")

    return textwrap.fill(
        f"With two workers, a `map` has {share('loop_1us_us')} of the speed of oneTBB or OpenMP on items of 1 µs, "
        f"{share('loop_100ns_us')} on items of 100 ns and {share('loop_10ns_us')} on items of 10 ns. Empty tasks, with a "
        f"future each, have {share('tasks_empty_us')} of a `task_group`'s. A round trip takes {ours('round_trip_us')}, and a "
        f"crash and the next answer {ours('crash_cycle_ms')}.",
        120,
    )


def latency(figures: Figures) -> str:
    def percentiles(figure: str) -> str:
        values = (tables.median_amount(figures, f"{figure}{end}_us", "isopool") for end in ("", "_p99", "_p999"))
        return "{}, {} and {}".format(*values)

    return textwrap.fill(
        f"The round trip's median, 99th and 99.9th percentile are {percentiles('round_trip')} back to back, and "
        f"{percentiles('cold_round_trip')} after 5 ms idle. Making a pool of two, getting one answer and destroying it "
        f"takes {tables.median_amount(figures, 'start_and_stop_us', 'isopool')}.",
        120,
    )


def many_cores(figures: Figures) -> str:
    def line(label: str, kind: str, figure: str) -> list[str]:
        serial = median(figures, figure)
        instructions = (tables.number(median(figures, f"{kind}_{side}_instructions")) for side in ("parent", "worker"))
        shortest = (f"{float(f'{serial * count / 1000:.2g}'):g} µs" for count in (16, 64))
        return [label, *instructions, f"{tables.number(serial)} ns", *shortest]

    lines = [line("A task", "task", "tasks_empty_caller_ns"), line("An item of a map", "item", "loop_10ns_caller_ns")]
    header = ["", "Parent's instructions", "Worker's instructions", "Parent's CPU", "Shortest for 16 workers", "For 64"]
    return tables.table(header, lines)


def update_mpi_page(rows: Sequence[Row], figures: Figures, machine: str) -> None:
    own = {name: starts for name, starts in figures.items() if name.startswith("mpi_")}
    parts = (f"Measured on: {machine}.", tables.ratios_table(rows, figures), tables.figures_table(own))
    replace_section(ROOT / "docs/mpi.md", "figures", "\n\n".join(parts))
    if rate := Best("mpi_burst_per_s", ["isopool-mpi"]).find(figures):
        lengths = {"10 µs": 1e-5, "100 µs": 1e-4, "1 ms": 1e-3, "10 ms": 1e-2}
        workers = [f"{float(f'{rate.amount * seconds:.1g}'):,.0f}" for seconds in lengths.values()]
        replace_section(ROOT / "docs/mpi.md", "reach", tables.table(["Task length", *lengths], [["Workers", *workers]]))


def update(rows: Sequence[Row], figures: Figures, machine: str) -> None:
    update_mpi_page([row for row in rows if row.name == "mpi"], figures, machine)
    rows = [row for row in rows if row.name in PEER_ROWS]
    replace_section(ROOT / "README.md", "headline", headline(rows, figures))
    for name, content in {
        "machine": f"Measured on: {machine}.",
        "peers": tables.ratios_table(rows, figures),
        "latency": latency(figures),
        "python": tables.python_table(figures),
        "cores": many_cores(figures),
    }.items():
        replace_section(ROOT / "docs/performance.md", name, content)
    charted = [target for row in rows if row.name in CHARTED_ROWS for target in row.targets]
    charted = [target for target in charted if target.speedup]
    (ROOT / "docs/performance.svg").write_text(chart.draw(charted, figures), "utf-8")
