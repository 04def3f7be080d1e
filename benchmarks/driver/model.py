"""The terms in which the files of benchmarks/rows say what to run and what to compare."""

from __future__ import annotations

import fnmatch
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent.parent
ROOT = BENCHMARKS.parent

# figure -> who -> a value for each fresh start
Figures = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Program:
    """Takes a workload's name as its last argument, and prints who<TAB>figure<TAB>value lines."""

    name: str
    command: Callable[[Path], list[str] | None]  # from the build directory; None if it is not installed
    how_to_get: str = ""


def built_program(name: str, how_to_get: str = "") -> Program:
    def command(build: Path) -> list[str] | None:
        path = build / "benchmarks" / f"{name}_benchmark"
        return [str(path)] if path.exists() else None

    return Program(name, command, how_to_get)


def python_program(name: str, script: str, *arguments: str, needs: str = "sys") -> Program:
    def command(_build: Path) -> list[str] | None:
        python = shutil.which(os.environ.get("PYTHON", sys.executable))
        if not python or subprocess.run([python, "-c", f"import {needs}"], capture_output=True).returncode:
            return None
        return [python, str(BENCHMARKS / script), *arguments]

    return Program(name, command, f"pip install {needs}, or set PYTHON to an interpreter that has it")


@dataclass(frozen=True)
class Run:
    program: Program
    workload: str
    starts: int = 5  # each in a fresh process


@dataclass(frozen=True)
class Value:
    who: str
    figure: str
    amount: float


def is_rate(figure: str) -> bool:
    return figure.endswith("_per_s")


@dataclass(frozen=True)
class Best:
    """A figure, from whichever of `among` (names or glob patterns) does best on it."""

    figure: str
    among: Sequence[str] = ("isopool",)
    summary: Callable[[list[float]], float] = statistics.median

    def find(self, figures: Figures) -> Value | None:
        values = [
            Value(who, self.figure, self.summary(starts))
            for who, starts in figures.get(self.figure, {}).items()
            if any(fnmatch.fnmatchcase(who, pattern) for pattern in self.among)
        ]
        pick = max if is_rate(self.figure) else min
        return pick(values, key=lambda value: value.amount, default=None)


@dataclass(frozen=True)
class Target:
    """Bounds a ratio of two figures or, without a reference, one figure.

    `speedup` is how many times better than the reference ours must be, at least;
    `at_most` is how many times the reference it may be.
    """

    label: str
    ours: Best
    reference: Best | None = None
    speedup: float | None = None
    at_most: float | None = None

    def judge(self, figures: Figures) -> Verdict | None:
        """None if a figure is missing because its program was skipped."""
        ours = self.ours.find(figures)
        reference = self.reference.find(figures) if self.reference else None
        if ours is None or (self.reference and reference is None):
            return None
        ratio = ours.amount / reference.amount if reference else ours.amount
        if self.speedup is None:
            return Verdict(ours, reference, ratio, ratio <= self.at_most)
        if not is_rate(ours.figure):
            ratio = 1 / ratio
        return Verdict(ours, reference, ratio, ratio >= self.speedup)


@dataclass(frozen=True)
class Verdict:
    ours: Value
    reference: Value | None
    ratio: float
    met: bool


@dataclass(frozen=True)
class Row:
    """What the command line selects: some runs, and the targets that their figures decide."""

    name: str
    runs: Sequence[Run]
    targets: Sequence[Target]
