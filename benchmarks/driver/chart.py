"""Draws the pools side by side as an SVG: a panel a figure, on logarithmic axes."""

import math
import statistics

from .model import Figures
from .tables import POOLS, amount, number

PANELS = [
    ("round_trip_us", "Round trip, back to back", "µs, lower is better"),
    ("cold_round_trip_us", "Round trip after 5 ms idle", "µs, lower is better"),
    ("burst_per_s", "Burst of tiny tasks", "tasks a second, higher is better"),
]

# Mid-tones on no background, so that the chart reads on light and dark pages alike.
INK, ACCENT = "#747e8a", "#2f81f7"
LABELS_WIDTH, PANEL_WIDTH, AXIS_WIDTH, TOP, ROW_HEIGHT = 150, 250, 165, 62, 26


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{content}</text>'


def emphasis(who: str) -> str:
    return f'fill="{ACCENT}" font-weight="bold"' if who == "isopool" else ""


def panel(left: int, figure: str, starts: dict[str, list[float]], pools: list[str]) -> list[str]:
    low = math.floor(math.log10(min(min(starts[who]) for who in pools)))
    high = math.floor(math.log10(max(max(starts[who]) for who in pools))) + 1
    bottom = TOP + ROW_HEIGHT * len(pools) - 10

    def x_of(value: float) -> float:
        return left + AXIS_WIDTH * (math.log10(value) - low) / (high - low)

    parts = []
    for tick in (10.0**power for power in range(low, high + 1)):
        label = f"{tick / 1e3:g} k" if 1e3 <= tick < 1e6 else number(tick)
        parts.append(f'<path d="M{x_of(tick):.1f} {TOP - 14}V{bottom}" stroke="{INK}" opacity=".2"/>')
        parts.append(text(x_of(tick), bottom + 14, label, 'font-size="10" text-anchor="middle"'))
    for row, who in enumerate(pools):
        y = TOP + ROW_HEIGHT * row
        colour = ACCENT if who.startswith("isopool") else INK
        median, first, last = statistics.median(starts[who]), x_of(min(starts[who])), x_of(max(starts[who]))
        parts.append(f'<path d="M{first:.1f} {y}H{last:.1f}" stroke="{colour}" stroke-width="2"/>')
        parts.append(f'<circle cx="{x_of(median):.1f}" cy="{y}" r="4.5" fill="{colour}"/>')
        parts.append(text(last + 9, y + 4, amount(figure, median), emphasis(who)))
    return parts


def draw(figures: Figures) -> str:
    pools = [who for who in POOLS if who in figures["round_trip_us"]]
    width, height = LABELS_WIDTH + PANEL_WIDTH * len(PANELS), TOP + ROW_HEIGHT * len(pools) + 34
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="sans-serif" font-size="12" fill="{INK}" role="img">',
        "<title>Latency and throughput of isopool and other pools</title>",
    ]
    parts += [text(2, TOP + ROW_HEIGHT * row + 4, POOLS[who], emphasis(who)) for row, who in enumerate(pools)]
    for column, (figure, title, unit) in enumerate(PANELS):
        left = LABELS_WIDTH + PANEL_WIDTH * column
        parts += [text(left, 18, title, 'font-size="13" font-weight="bold"'), text(left, 35, unit)]
        parts += panel(left, figure, figures[figure], pools)
    caption = "Two workers each, logarithmic axes. A dot is the median of fresh starts, its line their range."
    parts.append(text(LABELS_WIDTH, height - 6, caption, 'font-size="11"'))
    return "\n".join([*parts, "</svg>\n"])
