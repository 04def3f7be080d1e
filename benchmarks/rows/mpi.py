"""The workloads and targets of MpiPoolExecutor: two workers on this host, reached over TCP on loopback."""

import re
from pathlib import Path

from driver.model import ROOT, Best, Program, Row, Run, Target, built_program, python_program

LAUNCH = [str(ROOT / "tests/mpi/launch"), "--bind-to", "none", "-n"]
UNLAUNCHED = built_program("isopool-mpi", "apt install libopenmpi-dev openmpi-bin")
PEER_SCRIPT = python_program("mpi4py", "peers/mpi4py_pool.py", needs="mpi4py")


def launch_isopool(build: Path) -> list[str] | None:
    command = UNLAUNCHED.command(build)
    return command and [*LAUNCH, "2", *command]


def launch_mpi4py(build: Path) -> list[str] | None:
    """Its rank 0 has no worker. It is given isopool's MPI library, so that only the pools differ."""
    command = UNLAUNCHED.command(build) and PEER_SCRIPT.command(build)
    if not command:
        return None
    python, script = command
    library = re.search(r"^MPI_mpi_LIBRARY:FILEPATH=(.*)", (build / "CMakeCache.txt").read_text(), re.M)[1]
    return [*LAUNCH, "3", "-x", f"LD_PRELOAD={library}", python, "-m", "mpi4py.futures", script]


ISOPOOL = Program(UNLAUNCHED.name, launch_isopool, UNLAUNCHED.how_to_get)
MPI4PY = Program(PEER_SCRIPT.name, launch_mpi4py, PEER_SCRIPT.how_to_get)


def ours(figure):
    return Best(figure, [ISOPOOL.name])


BURST, COMPUTE = "mpi_burst_per_s", "compute_10ms_per_s"

ROWS = [
    Row(
        "mpi",
        [Run(ISOPOOL, workload) for workload in ("burst", "map", "round_trip")]
        + [Run(ISOPOOL, "compute", 3), Run(UNLAUNCHED, "local_compute", 3), Run(ISOPOOL, "idle", 3)]
        + [Run(ISOPOOL, "recovery"), Run(MPI4PY, "burst", 3)],
        [
            Target("Burst of tiny tasks", ours(BURST), Best(BURST, [MPI4PY.name]), speedup=10),
            Target("Tasks of 10 ms, against the process pool", ours(COMPUTE), Best(COMPUTE), speedup=0.9),
            Target("CPU time of an idle rank in a second", ours("mpi_idle_second_ms"), at_most=20),
            Target("Start of a retry, beyond rank_timeout", ours("mpi_recovery_ms"), at_most=100),
        ],
    )
]
