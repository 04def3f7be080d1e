"""Count the instructions of an empty task or item under callgrind, which gives steady figures on a noisy machine.

usage: instructions.py BENCHMARK {task,item}

Each figure is the difference between a long run and a short one, so that starting the pool does not count.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path


def count(program: str, workload: str) -> tuple[int, int, int]:
    """Return how many calls the workload made, the parent's instructions, and those of all its children."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["valgrind", "-q", "--tool=callgrind", "--fair-sched=yes", f"--callgrind-out-file={folder}/%p"]
        with subprocess.Popen([*command, program, workload], stdout=subprocess.PIPE, text=True) as parent:
            output = parent.stdout.read()
        if parent.returncode:
            sys.exit(f"{workload} failed under callgrind")
        totals = {
            int(path.name): int(re.search(r"^totals: (\d+)", path.read_text(), re.M)[1]) for path in Path(folder).iterdir()
        }
    own = totals.pop(parent.pid)
    return round(float(output.split("\t")[2])), own, sum(totals.values())


def main():
    if len(sys.argv) != 3 or sys.argv[2] not in ("task", "item"):
        sys.exit(__doc__)
    program, kind = sys.argv[1:]
    short, long = (count(program, f"{length}_{kind}s") for length in ("few", "many"))
    calls, parent, workers = (after - before for before, after in zip(short, long))
    for side, instructions in {"parent": parent, "worker": workers}.items():
        print("isopool", f"{kind}_{side}_instructions", f"{instructions / calls:.1f}", sep="\t")


if __name__ == "__main__":
    main()
