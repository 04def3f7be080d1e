"""The workloads and targets of the process and thread pools."""

import shutil
import sys

from driver.model import BENCHMARKS, Best, Program, Row, Run, Target, built_program, python_program

ISOPOOL = built_program("isopool", "run scripts/benchmark, which builds it")
MEMCPY = built_program("memcpy", ISOPOOL.how_to_get)
BARE_PROCESS = built_program("bare-process", ISOPOOL.how_to_get)
ASIO = built_program("asio", ISOPOOL.how_to_get)
ONETBB = built_program("onetbb", "apt install libtbb-dev")
OPENMP = built_program("openmp", "use a compiler that has OpenMP")
CPYTHON = python_program("cpython", "peers/python_pools.py", "cpython")
LOKY = python_program("loky", "peers/python_pools.py", "loky", needs="loky")
PEBBLE = python_program("pebble", "peers/python_pools.py", "pebble", needs="pebble")
PYTHON_PEERS = [CPYTHON, LOKY, PEBBLE]
COMPILER = python_program("compiler", "compile_time.py")


def under_callgrind(build):
    benchmark = ISOPOOL.command(build)
    if not benchmark or not shutil.which("valgrind"):
        return None
    return [sys.executable, str(BENCHMARKS / "instructions.py"), *benchmark]


CALLGRIND = Program("callgrind", under_callgrind, "apt install valgrind")


def ours(*workloads, starts=5):
    return [Run(ISOPOOL, workload, starts) for workload in workloads]


def on_python(workload):
    return [Run(peer, workload, 3) for peer in PYTHON_PEERS]


def share(label, figure, peers, speedup, who="isopool"):
    return Target(label, Best(figure, [who]), Best(figure, [peer.name for peer in peers]), speedup=speedup)


def spawned(figure):
    return Best(figure, ["isopool-spawn"])


def sandboxed(label, figure, **bound):
    return Target(f"Sandbox, {label}", Best(figure, ["isopool-sandbox"]), spawned(figure), **bound)


TRIP, BURST, COLD_CPU = "round_trip_us", "burst_per_s", "cold_round_trip_cpu_us"
THREADS = "isopool-threads"
SHAPES = {"even": "even", "rising": "rising", "heavy_tailed": "heavy-tailed"}

ROWS = [
    Row(
        "loops",
        [Run(program, "loops", 15) for program in (ISOPOOL, ONETBB, OPENMP)],
        [
            share("`map`, 10 ns items", "loop_10ns_us", [ONETBB, OPENMP], 0.6),
            share("`map`, 100 ns items", "loop_100ns_us", [ONETBB, OPENMP], 0.92),
            share("`map`, 1 µs items", "loop_1us_us", [ONETBB, OPENMP], 0.96),
            share("`map` of 200 items of 1 µs", "short_loop_us", [ONETBB, OPENMP], 0.8),
            Target("`map`, 100 ns items with a `timeout`", Best("timed_loop_100ns_us"), Best("loop_100ns_us"), at_most=2),
        ],
    ),
    Row(
        "sums",
        [Run(program, "sums", 15) for program in (ISOPOOL, ONETBB, OPENMP)],
        [
            share("`reduce`, 10 ns items", "reduce_10ns_us", [ONETBB, OPENMP], 0.6),
            share("`reduce`, 100 ns items", "reduce_100ns_us", [ONETBB, OPENMP], 0.93),
            share("`for_each`, 10 ns items", "in_place_10ns_us", [ONETBB, OPENMP], 0.6),
        ],
    ),
    Row(
        "tasks",
        [Run(program, "tasks", 15) for program in (ISOPOOL, ONETBB)],
        [share("Empty tasks", "tasks_empty_us", [ONETBB], 1.2), share("1 µs tasks", "tasks_1us_us", [ONETBB], 1)],
    ),
    Row(
        "thread_loops",
        ours("thread_loops", "thread_tasks", starts=9)
        + [Run(ONETBB, "loops", 15), Run(OPENMP, "loops", 15), Run(ONETBB, "tasks", 15)],
        [
            share("Threads: `map`, 10 ns items", "loop_10ns_us", [ONETBB, OPENMP], 0.6, THREADS),
            share("Threads: `map`, 100 ns items", "loop_100ns_us", [ONETBB, OPENMP], 0.85, THREADS),
            share("Threads: `map`, 1 µs items", "loop_1us_us", [ONETBB, OPENMP], 0.9, THREADS),
            share("Threads: empty tasks", "tasks_empty_us", [ONETBB], 0.5, THREADS),
            share("Threads: 1 µs tasks", "tasks_1us_us", [ONETBB], 0.7, THREADS),
        ],
    ),
    Row(
        "parent",
        ours("tasks", "loops", starts=15) + [Run(CALLGRIND, "task", 1), Run(CALLGRIND, "item", 1)],
        [
            Target("The parent's CPU for an empty task", Best("tasks_empty_caller_ns"), at_most=100),
            Target("The parent's CPU for a 10 ns item", Best("loop_10ns_caller_ns"), at_most=3),
        ],
    ),
    Row(
        "round_trip",
        [Run(program, "round_trip", 20) for program in (ISOPOOL, ONETBB)],
        [share("Round trip", TRIP, [ONETBB], 0.8)],
    ),
    Row(
        "structs",
        ours("tasks", starts=15) + ours("records", "aggregates", starts=9),
        [
            Target("Structs with `serialize()`", Best("records_us"), Best("tasks_empty_us"), speedup=0.2),
            Target("Plain structs", Best("aggregates_us"), Best("tasks_empty_us"), speedup=0.5),
        ],
    ),
    Row(
        "echo",
        [Run(program, "echo", 7) for program in (ISOPOOL, MEMCPY, BARE_PROCESS)],
        [
            share("16 KiB there and back", "echo_16kib_us", [BARE_PROCESS], 0.5),
            share("256 KiB there and back", "echo_256kib_us", [MEMCPY], 0.2),
            share("4 MiB there and back", "echo_4mib_us", [MEMCPY], 0.2),
            share("64 MiB there and back", "echo_64mib_us", [MEMCPY], 0.4),
        ],
    ),
    Row(
        "cold",
        [Run(program, "cold", 3) for program in (ISOPOOL, ASIO)] + ours("thread_cold", starts=1),
        [Target("CPU of a task every 5 ms", Best(COLD_CPU), Best(COLD_CPU, ["asio"]), at_most=1.5)],
    ),
    Row(
        "python",
        ours("round_trip", starts=20)
        + ours("burst", "crash")
        + ours("echo", starts=7)
        + ours("cold", starts=3)
        + [run for workload in ("round_trip", "cold", "burst", "echo") for run in on_python(workload)]
        + [Run(PEBBLE, "crash", 3)],
        [
            share("Round trip, against Python", TRIP, PYTHON_PEERS, 100),
            share("Burst, against Python", BURST, PYTHON_PEERS, 100),
            share("64 MiB, against Python", "echo_64mib_us", PYTHON_PEERS, 3),
            share("A crash, then an answer", "crash_cycle_ms", [PEBBLE], 30),
        ],
    ),
    Row("start", ours("start", starts=9), []),
    Row(
        "idle_workers",
        ours("round_trip", "idle_workers", starts=20),
        [Target("Round trip with 256 workers, against 2", Best("round_trip_256_workers_us"), Best(TRIP), at_most=1.5)],
    ),
    Row(
        "contention",
        ours("burst", "submitters", "many_workers", "callbacks"),
        [
            Target("Burst from 4 threads", Best("burst_4_submitters_per_s"), Best(BURST), speedup=0.5),
            Target("Burst on 16 workers", Best("burst_16_workers_per_s"), Best(BURST), speedup=0.5),
            Target("Burst with callbacks, nobody waiting", Best("burst_callbacks_per_s"), Best(BURST), speedup=0.5),
        ],
    ),
    Row(
        "compute",
        ours("compute"),
        [
            Target(
                "Tasks of 100 µs",
                Best("compute_100us_per_s"),
                Best("compute_100us_per_s", ["bare-threads"]),
                speedup=0.95,
            )
        ],
    ),
    Row(
        "chunks",
        ours(*(f"map_{shape}" for shape in SHAPES), starts=3),
        [
            Target(f"Map of {words} costs", Best(f"map_{shape}_ms"), Best(f"map_{shape}_ms", ["chunk*"]), at_most=1.1)
            for shape, words in SHAPES.items()
        ],
    ),
    Row(
        "shared_array",
        ours("shared_array", starts=3),
        [
            Target(
                "SharedArray of 1 GiB, against 4 KiB",
                Best("shared_array_1gib_us"),
                Best("shared_array_4kib_us"),
                at_most=2,
            )
        ],
    ),
    Row(
        "spawn",
        ours("round_trip", "spawn_round_trip", starts=20)
        + ours("burst", "spawn_burst", "spawn_crash", "spawn_crash_large"),
        [
            Target("Spawn, round trip against fork", spawned(TRIP), Best(TRIP), at_most=1.1),
            Target("Spawn, burst against fork", spawned(BURST), Best(BURST), speedup=0.9),
            Target(
                "Spawn, a crash at 2 GiB, against a small program",
                spawned("crash_cycle_2gib_ms"),
                spawned("crash_cycle_ms"),
                at_most=1.5,
            ),
            Target("Spawn, memory of the pool at 2 GiB", spawned("held_of_2gib_mib"), at_most=16),
        ],
    ),
    Row(
        "sandbox",
        ours("spawn_round_trip", "sandbox_round_trip", starts=20)
        + ours("spawn_burst", "sandbox_burst")
        + ours("spawn_fresh_workers", "sandbox_fresh_workers", "spawn_echo", "sandbox_echo"),
        [
            sandboxed("round trip", TRIP, at_most=1.5),
            sandboxed("burst", BURST, speedup=0.5),
            sandboxed("a fresh worker for each task", "fresh_worker_ms", at_most=1.6),
            sandboxed("4 MiB there and back", "echo_4mib_us", at_most=2),
        ],
    ),
    Row(
        "services",
        ours("urgent", "deadlines", "reports", starts=3),
        [
            Target("An urgent task behind 1 M, 99th percentile", Best("urgent_p99_us"), at_most=1000),
            Target("1 M deadlines, against 100 k", Best("deadlines_1000000_ms"), Best("deadlines_100000_ms"), at_most=12),
            Target("Tasks of 1 ms with report", Best("reported_1ms_us"), Best("plain_1ms_us"), at_most=1.05),
            Target("Tasks of 1 ms with capture_output", Best("captured_1ms_us"), Best("plain_1ms_us"), at_most=1.1),
        ],
    ),
    Row(
        "actors",
        ours("round_trip", "actor_round_trip", starts=20)
        + ours("burst", "actor_burst", "stream", "crash", "actor_start")
        + ours("endless_stream", starts=1),
        [
            Target("Actor, round trip against a task", Best(TRIP, ["isopool-actor"]), Best(TRIP), at_most=1.5),
            Target("Actor, burst against tasks", Best(BURST, ["isopool-actor"]), Best(BURST), speedup=0.5),
            Target("A new actor's answer, against a crash", Best("actor_start_ms"), Best("crash_cycle_ms"), at_most=2),
            Target("Stream of integers, against the burst", Best("stream_per_s"), Best(BURST), speedup=2),
            Target(
                "Memory of a stream at value 30 M, against 3 M",
                Best("stream_at_30m_mib"),
                Best("stream_at_3m_mib"),
                at_most=1.25,
            ),
        ],
    ),
    Row(
        "host",
        ours("round_trip", "run", starts=20) + ours("host_calls", starts=9) + ours("host_posts", "stream"),
        [
            Target("`run` with one `int&`, against a round trip", Best("run_us"), Best(TRIP), at_most=1.2),
            Target("A host call, against a round trip", Best("host_call_us"), Best(TRIP), at_most=5),
            Target("Posts, against a stream's values", Best("host_posts_per_s"), Best("stream_per_s"), speedup=0.5),
        ],
    ),
    Row(
        "thread_pool",
        ours("thread_round_trip", "round_trip", starts=20) + ours("thread_burst", "burst"),
        [
            Target("Threads, round trip against processes", Best(TRIP, [THREADS]), Best(TRIP), speedup=0.5),
            Target("Threads, burst against processes", Best(BURST, [THREADS]), Best(BURST), speedup=0.5),
        ],
    ),
    Row(
        "memory",
        ours("pending_memory", "window_memory", "idle_memory", "kept_memory", starts=1),
        [
            Target("Memory of a pending task", Best("pending_task_bytes"), at_most=256),
            Target(
                "Memory of a map at item 100 M, against 10 M",
                Best("window_at_100m_mib"),
                Best("window_at_10m_mib"),
                at_most=1.25,
            ),
            Target("Memory when idle after 1 GiB", Best("idle_after_1gib_mib"), at_most=64),
            Target("Memory of 200 futures kept of 1 M", Best("kept_200_mib"), at_most=24),
        ],
    ),
    Row(
        "scaling",
        ours("scale_tasks", "scale_as_completed", "scale_shared_waits", starts=3)
        + ours("echo", starts=7)
        + ours("scale_payload", starts=2),
        [
            Target("1 M tasks, against 100 k", Best("tasks_1000000_ms"), Best("tasks_100000_ms"), at_most=12),
            Target(
                "as_completed of 1 M, against 100 k",
                Best("as_completed_1000000_ms"),
                Best("as_completed_100000_ms"),
                at_most=12,
            ),
            Target(
                "50,000 ranges on one future, against 5,000",
                Best("shared_waits_50000_ms"),
                Best("shared_waits_5000_ms"),
                at_most=15,
            ),
            Target("640 MiB, against 64 MiB", Best("echo_640mib_us"), Best("echo_64mib_us"), at_most=12),
        ],
    ),
    Row(
        "compile",
        [Run(COMPILER, "readme", 3), Run(COMPILER, "baseline", 3)],
        [Target("Compiling the README's example", Best("compile_ms"), Best("compile_ms", ["baseline"]), at_most=1.25)],
    ),
]
