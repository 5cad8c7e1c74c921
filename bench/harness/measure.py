"""Builds the contestants, and takes one round's figures from one of them."""

import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .rows import Load, Row

# By name: `cpu` and `p99` in microseconds, `rate` in a second, `sleeps` for each request, or `bytes`.
Figures = dict[str, float]

BENCH = Path(__file__).resolve().parent.parent
PROGRAMS = BENCH / "target" / "plain"
REDIS_REQUESTS = 640_000
H2_REQUESTS = 100_000
MICROSECONDS = {"us": 1, "ms": 1e3, "s": 1e6}
TIMEOUT = 60


def build() -> None:
    # They are built apart, so that the pinned programs get none of the others' features.
    for packages in (["programs", "web", "files"], ["pinned"]):
        chosen = [f"--package=bench-{package}" for package in packages]
        subprocess.run(["cargo", "build", "--profile", "plain", "--target-dir", "target", *chosen], cwd=BENCH, check=True)
    asio = ["c++", "-std=c++20", "-pthread", "-O3", "-DNDEBUG", "-DASIO_HAS_IO_URING", "-DASIO_DISABLE_EPOLL"]
    subprocess.run([*asio, str(BENCH / "pinned" / "asio.cpp"), "-o", str(PROGRAMS / "peer-asio"), "-luring"], check=True)


def make_inputs() -> None:
    """Leaves a certificate and the static files where the programs run."""
    (PROGRAMS / "public").mkdir(exist_ok=True)
    (PROGRAMS / "public" / "small").write_bytes(os.urandom(2000))
    (PROGRAMS / "public" / "large").write_bytes(os.urandom(1 << 20))
    request = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    subprocess.run(f"{request} {extensions}".split(), cwd=PROGRAMS, check=True, capture_output=True)


def measure(row: Row, command: str, seconds: float) -> Figures:
    # Without preemption on wake-up, each side finishes its batch, as a saturated server would.
    placing = f"taskset -c {min(os.sched_getaffinity(0))} chrt --batch 0" if row.is_pinned else ""
    environment = os.environ | row.environment
    if row.load is None:
        return dict(json.loads(output_of(f"{placing} ./{command}", environment)))
    with ExitStack() as servers:
        upstream = servers.enter_context(serving(f"./{row.upstream}", "", dict(os.environ)))[0] if row.upstream else ""
        port, pid = servers.enter_context(serving(f"{placing} ./{command}", upstream, environment))
        if row.load.protocol in ("redis", "http", "h2"):
            return drive_with_own_client(row.load, port, pid)
        load = row.load
        arguments = f"{port} {pid} {load.protocol} {load.pattern} {load.connections} {load.size} {load.rate} {seconds}"
        return dict(json.loads(output_of(f"{placing} ./load {arguments}")))


def measure_files(rounds: int) -> str:
    """The table of `bench-files`, which interleaves its own rounds."""
    return subprocess.run([PROGRAMS / "bench-files", str(rounds)], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def drive_with_own_client(load: Load, port: str, pid: int) -> Figures:
    cpu_before, start = cpu_microseconds(pid), time.monotonic()
    url, figures = f"http://127.0.0.1:{port}{load.path}", Figures()
    if load.protocol == "redis":
        output_of(f"redis-benchmark -q -p {port} -t set,get -c {load.connections} -P {load.size} -r 1000 -n {REDIS_REQUESTS}")
        requests = 2 * REDIS_REQUESTS
    elif load.protocol == "h2":
        report, requests = output_of(f"h2load -c{load.connections} -m10 -n{H2_REQUESTS} {url}"), H2_REQUESTS
        if f"status codes: {requests} 2xx" not in report:
            raise RuntimeError(f"h2load met failures: {report}")
    else:
        report = output_of(f"wrk -t1 -c{load.connections} -d1s --latency {url}")
        if "errors" in report or "Non-2xx" in report:
            raise RuntimeError(f"wrk met failures: {report}")
        requests = int(re.findall(r"(\d+) requests in", report)[0])
        latency, unit = re.findall(r"99%\s+([\d.]+)(\w+)", report)[0]
        figures["p99"] = float(latency) * MICROSECONDS[unit]
    return figures | {"cpu": (cpu_microseconds(pid) - cpu_before) / requests, "rate": requests / (time.monotonic() - start)}


def cpu_microseconds(pid: int) -> float:
    return sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1000


def output_of(command: str, environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(command.split(), cwd=PROGRAMS, env=environment, capture_output=True, text=True, timeout=TIMEOUT)
    if done.returncode != 0:
        raise RuntimeError(f"`{command.strip()}` failed: {done.stderr}")
    return done.stdout


@contextmanager
def serving(command: str, upstream: str, environment: dict[str, str]) -> Iterator[tuple[str, int]]:
    """Runs a server, and gives its port and its process once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(f"{command} {port} {upstream}".split(), cwd=PROGRAMS, env=environment) as server:
        try:
            wait_for_listener(port)
            yield str(port), server.pid
        finally:
            server.kill()


def wait_for_listener(port: int) -> None:
    for _ in range(1000):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.005)
    raise TimeoutError(f"nothing listens on port {port}")
