"""Builds the contestants, and takes one figure from one of them."""

import json
import os
import shlex
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from .rows import Echo, Run, Standalone

BENCH = Path(__file__).resolve().parent.parent
PROGRAMS = BENCH / "target" / "release"
# Freed memory stays in the process, so that a warmed-up run does not time page faults.
WARM_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=8589934592"}
REDIS_REQUESTS = 320_000


def build() -> None:
    # The core's programs are built apart, so that they get none of the others' features.
    for packages in (["-p", "bench-core"], ["-p", "bench-http", "-p", "bench-tls", "-p", "bench-udp"]):
        subprocess.run(["cargo", "build", "--release", *packages, "--target-dir", "target"], cwd=BENCH, check=True)
    asio = ["c++", "-std=c++20", "-pthread", *shlex.split(os.environ.get("CXXFLAGS", ""))]
    for name, source, compiler in [
        ("floor", "floor.c", ["cc"]),
        ("asio-epoll", "asio.cpp", asio),
        ("asio-uring", "asio.cpp", [*asio, "-DASIO_HAS_IO_URING", "-DASIO_DISABLE_EPOLL"]),
    ]:
        program, code = PROGRAMS / name, BENCH / "native" / source
        if not program.exists() or program.stat().st_mtime < code.stat().st_mtime:
            subprocess.run([*compiler, "-O3", "-DNDEBUG", "-Wall", str(code), "-o", str(program), "-luring"], check=True)


def measure(run: Run) -> float:
    if isinstance(run, Echo):
        return measure_echo(run)
    if isinstance(run, Standalone):
        program, *arguments = run.command.split()
        placed = ["taskset", "-c", str(min(os.sched_getaffinity(0))), "chrt", "--batch", "0"]
        return float(subprocess.check_output([*placed, str(PROGRAMS / program), *arguments], timeout=120))
    command = [str(PROGRAMS / run.program), "micro", run.name, str(run.count)]
    return float(subprocess.check_output(command, env=os.environ | WARM_HEAP, timeout=120).split()[1])


def measure_echo(run: Echo) -> float:
    cores = sorted(os.sched_getaffinity(0))

    def placed(on: list[int], *command: object) -> list[str]:
        # Without preemption on wake-up, each side finishes its batch, as a saturated server would.
        policy = "--other" if run.split else "--batch"
        return ["taskset", "-c", ",".join(map(str, on)), "chrt", policy, "0", *map(str, command)]

    settings, shared = run.server, cores[: run.server.threads]
    port, upstream_port = free_ports()
    ports = {"PROXY_PORT": str(port), "UPSTREAM_PORT": str(upstream_port)}
    with ExitStack() as running:

        def start(on_port: int, *command: object) -> int:
            server = running.enter_context(subprocess.Popen(placed(shared, *command), env=os.environ | ports))
            running.callback(server.kill)
            wait_for_listener(on_port)
            return server.pid

        if settings.is_proxy:
            start(upstream_port, PROGRAMS / "peer-tokio", "echo", upstream_port, 1, "buffered", 0)
        if settings.program == "haproxy":
            pid = start(port, "haproxy", "-q", "-db", "-f", BENCH / "native" / "haproxy.cfg")
        else:
            pid = start(port, PROGRAMS / settings.program, "echo", port, settings.threads, settings.variant, run.work_micros)
        if run.pattern == "redis":
            client = ["redis-benchmark", "-q", "-p", port, "-t", "set,get", "-c", run.connections, "-P", run.size, "-r", 1000, "-n", REDIS_REQUESTS]
            subprocess.run(placed(shared, *client), check=True, capture_output=True, timeout=120)
            return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1000 / (2 * REDIS_REQUESTS)
        load = placed(cores[-1:] if run.split else shared, PROGRAMS / "load", port, pid, run.pattern, run.connections, run.size, run.seconds)
        result: dict[str, float] = json.loads(subprocess.check_output(load, timeout=120))
    if result.get("starved"):
        print(f"  {settings.name} left {result['starved']} connections without a reply")
    return result[run.figure]


def free_ports() -> tuple[int, int]:
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def wait_for_listener(port: int) -> None:
    for _ in range(500):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.01)
    raise TimeoutError(f"nothing listens on port {port}")
