"""Runs the programs in turn and collects what they print."""

import datetime
import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .model import Figures, Program, Run

RUN_TIME_LIMIT = 120  # seconds


class RunFailed(Exception):
    pass


def run_once(command: list[str], figures: Figures) -> None:
    try:
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=RUN_TIME_LIMIT)
    except subprocess.SubprocessError as error:
        raise RunFailed(error) from error
    for line in output.stdout.splitlines():
        who, figure, value = line.split("\t")
        figures.setdefault(figure, {}).setdefault(who, []).append(float(value))


def measure(runs: Sequence[Run], build: Path, most_starts: int | None) -> tuple[Figures, list[Program]]:
    """Return the figures, and the programs that were skipped because they are not installed."""
    commands = {program: program.command(build) for program in dict.fromkeys(run.program for run in runs)}

    # Each run's starts are spread over the whole session, so that a slow minute hits all programs alike.
    schedule = []
    for run in dict.fromkeys(runs):
        starts = min(run.starts, most_starts or run.starts) if commands[run.program] else 0
        schedule += [((start + 0.5) / starts, run) for start in range(starts)]
    schedule.sort(key=lambda entry: entry[0])

    figures: Figures = {}
    for number, (_, run) in enumerate(schedule, 1):
        if sys.stderr.isatty():
            print(f"\033[K{number}/{len(schedule)} {run.program.name} {run.workload}", end="\r", file=sys.stderr)
        run_once([*commands[run.program], run.workload], figures)
    if sys.stderr.isatty():
        print("\033[K", end="", file=sys.stderr, flush=True)
    return figures, [program for program, command in commands.items() if command is None]


def describe_machine() -> str:
    def version_of(program: str) -> str:
        return subprocess.check_output([*program.split(), "--version"], text=True).splitlines()[0]

    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} CPUs ({model[1] if model else platform.machine()}"
        f"{', virtual' if 'hypervisor' in cpuinfo else ''}), {memory:.0f} GiB, "
        f"Linux {platform.release().split('-')[0]}, {version_of(os.environ.get('CXX', 'c++'))}, "
        f"{version_of(os.environ.get('PYTHON', sys.executable))}, {datetime.date.today()}"
    )
