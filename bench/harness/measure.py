"""Builds the contestants, and takes one figure from one of them."""

import json
import os
import shlex
import socket
import subprocess
import time
from pathlib import Path

from .rows import Echo, Micro

BENCH = Path(__file__).resolve().parent.parent
PROGRAMS = BENCH / "target" / "release"
# Freed memory stays in the process, so that a warmed-up run does not time page faults.
WARM_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=8589934592"}


def build() -> None:
    subprocess.run(["cargo", "build", "--release", "-p", "bench-core", "--target-dir", "target"], cwd=BENCH, check=True)
    asio = ["c++", "-std=c++20", "-pthread", *shlex.split(os.environ.get("CXXFLAGS", ""))]
    for name, source, compiler in [
        ("floor", "floor.c", ["cc"]),
        ("asio-epoll", "asio.cpp", asio),
        ("asio-uring", "asio.cpp", [*asio, "-DASIO_HAS_IO_URING", "-DASIO_DISABLE_EPOLL"]),
    ]:
        program, code = PROGRAMS / name, BENCH / "native" / source
        if not program.exists() or program.stat().st_mtime < code.stat().st_mtime:
            subprocess.run([*compiler, "-O3", "-DNDEBUG", "-Wall", str(code), "-o", str(program), "-luring"], check=True)


def measure(run: Echo | Micro) -> float:
    if isinstance(run, Echo):
        return measure_echo(run)
    command = [str(PROGRAMS / run.program), "micro", run.name, str(run.count)]
    return float(subprocess.check_output(command, env=os.environ | WARM_HEAP, timeout=120).split()[1])


def measure_echo(run: Echo) -> float:
    cores = sorted(os.sched_getaffinity(0))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]

    def placed(on: list[int], program: str, *arguments: object) -> list[str]:
        # Without preemption on wake-up, each side finishes its batch, as a saturated server would.
        policy = "--other" if run.split else "--batch"
        return ["taskset", "-c", ",".join(map(str, on)), "chrt", policy, "0", str(PROGRAMS / program), *map(str, arguments)]

    settings, shared = run.server, cores[: run.server.threads]
    with subprocess.Popen(placed(shared, settings.program, "echo", port, settings.threads, settings.variant, run.work_micros)) as server:
        try:
            wait_for_listener(port)
            client = placed(cores[-1:] if run.split else shared, "load", port, server.pid, run.pattern, run.connections, run.size, run.seconds)
            result: dict[str, float] = json.loads(subprocess.check_output(client, timeout=120))
        finally:
            server.kill()
    if result.get("starved"):
        print(f"  {settings.name} left {result['starved']} connections without a reply")
    return result[run.figure]


def wait_for_listener(port: int) -> None:
    for _ in range(500):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.01)
    raise TimeoutError(f"nothing listens on port {port}")
