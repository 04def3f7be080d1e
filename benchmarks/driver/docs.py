"""Rewrites the parts of the manual that hold measured figures."""

import re
from collections.abc import Sequence
from pathlib import Path

from . import chart, tables
from .model import ROOT, Figures, Row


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


def update(rows: Sequence[Row], figures: Figures, machine: str) -> None:
    performance = ROOT / "docs/performance.md"
    replace_section(performance, "machine", f"Measured on: {machine}.")
    replace_section(performance, "pools", tables.pools_table(figures))
    replace_section(performance, "targets", tables.targets_table(rows, figures))
    replace_section(ROOT / "README.md", "headline", headline(figures))
    (ROOT / "docs/performance.svg").write_text(chart.draw(figures), "utf-8")
