"""Rewrites the parts of the manual that hold measured figures."""

import re
from collections.abc import Sequence
from pathlib import Path

from . import chart, tables
from .model import ROOT, Best, Figures, Row


def replace_section(page: Path, name: str, content: str) -> None:
    """Replace what stands between <!-- begin NAME --> and <!-- end NAME -->."""
    section = re.compile(rf"(<!-- begin {name} -->\n).*?(<!-- end {name} -->)", re.S)
    text, count = section.subn(lambda match: f"{match[1]}\n{content}\n\n{match[2]}", page.read_text("utf-8"))
    if count != 1:
        raise ValueError(f"{page} must have one section marked '{name}'")
    page.write_text(text, "utf-8")


def headline(figures: Figures) -> str:
    def ours(figure: str) -> str:
        return tables.median_amount(figures, figure, "isopool")

    return (
        f"With two worker processes, a task's round trip takes {ours('round_trip_us')} back to back, thanks to brief\n"
        f"spinning, and {ours('cold_round_trip_us')} once the workers sleep. Tiny tasks run at {ours('burst_per_s')},\n"
        f"and a map's items at {ours('map_per_s')}. A crash and the next answer take {ours('crash_cycle_ms')}."
    )


def update_mpi_page(rows: Sequence[Row], figures: Figures, machine: str) -> None:
    own = {name: starts for name, starts in figures.items() if name.startswith("mpi_")}
    parts = (f"Measured on: {machine}.", tables.targets_table(rows, figures), tables.figures_table(own))
    replace_section(ROOT / "docs/mpi.md", "figures", "\n\n".join(parts))
    if rate := Best("mpi_burst_per_s", ["isopool-mpi"]).find(figures):
        lengths = {"10 µs": 1e-5, "100 µs": 1e-4, "1 ms": 1e-3, "10 ms": 1e-2}
        workers = [f"{float(f'{rate.amount * seconds:.1g}'):,.0f}" for seconds in lengths.values()]
        replace_section(ROOT / "docs/mpi.md", "reach", tables.table(["Task length", *lengths], [["Workers", *workers]]))


def update(rows: Sequence[Row], figures: Figures, machine: str) -> None:
    update_mpi_page([row for row in rows if row.name == "mpi"], figures, machine)
    rows = [row for row in rows if row.name != "mpi"]
    performance = ROOT / "docs/performance.md"
    replace_section(performance, "machine", f"Measured on: {machine}.")
    replace_section(performance, "pools", tables.pools_table(figures))
    replace_section(performance, "targets", tables.targets_table(rows, figures))
    replace_section(ROOT / "README.md", "headline", headline(figures))
    (ROOT / "docs/performance.svg").write_text(chart.draw(figures), "utf-8")
