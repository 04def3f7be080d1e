"""Measure mpi4py.futures, with two worker ranks, on a burst of tiny tasks.

usage: mpirun -n 3 python -m mpi4py.futures mpi4py_pool.py burst

Prints who<TAB>figure<TAB>value lines, as the C++ programs do.
"""

import operator
import statistics
import sys
import time

from mpi4py.futures import MPIPoolExecutor

WORKERS = 2
BURST_SIZE = 10_000


def burst(pool, count):
    """Return the seconds that it took."""
    start = time.perf_counter()
    futures = [pool.submit(operator.add, i, 1) for i in range(count)]
    if any(future.result() != i + 1 for i, future in enumerate(futures)):
        raise RuntimeError("a task gave a wrong result")
    return time.perf_counter() - start


def main():
    if sys.argv[1:] != ["burst"]:
        sys.exit(__doc__)
    with MPIPoolExecutor() as pool:
        if pool.num_workers != WORKERS:
            sys.exit(__doc__)
        burst(pool, 200)
        wall = statistics.median(burst(pool, BURST_SIZE) for _ in range(3))
    print("mpi4py", "mpi_burst_per_s", f"{BURST_SIZE / wall:.6g}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
