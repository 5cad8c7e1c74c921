"""The table: what is measured, and on whom. Less is better in every figure."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Server:
    name: str
    program: str
    variant: str = "-"
    threads: int = 1
    # It forwards to an echo server on the same core, whose time is not counted.
    is_proxy: bool = False


@dataclass(frozen=True)
class Echo:
    """The server and its client share as many cores as the server has threads, unless `split`."""

    server: Server
    pattern: str
    connections: int
    size: int
    figure: str
    seconds: float
    work_micros: int
    split: bool


@dataclass(frozen=True)
class Micro:
    program: str
    name: str
    count: int


@dataclass(frozen=True)
class Standalone:
    """A program that brings its own client, shares one core with it, and prints the figure."""

    command: str


Run = Echo | Micro | Standalone


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    unit: str
    # The first is the one that the others are compared with.
    runs: dict[str, Run]
    # Whose ratio the table stresses, where that is not the best rival's.
    beside: str | None = None


LOCAL = Server("Otus", "peer-otus", "local")
SHARED = Server("Otus IoContext", "peer-otus", "shared")
EPOLL = Server("Otus epoll", "peer-otus", "epoll")
BUSY = Server("Otus busy-poll", "peer-otus", "busy")
TOKIO = Server("tokio", "peer-tokio", "buffered")
LEAN = Server("tokio, no buffer", "peer-tokio", "lean")
MONOIO = Server("monoio", "peer-monoio")
COMPIO = Server("compio", "peer-compio", "single")
MULTISHOT = Server("compio multishot", "peer-compio", "multishot")
ASIO = Server("Asio epoll", "asio-epoll")
ASIO_URING = Server("Asio io_uring", "asio-uring")
FLOOR = Server("C floor", "floor")
PROXIES = [
    Server("Otus", "everyday-otus", "proxy", is_proxy=True),
    Server("tokio", "everyday-tokio", "proxy", is_proxy=True),
    Server("HAProxy", "haproxy", is_proxy=True),
    Server("Bare splice loop", "splice-proxy", is_proxy=True),
]
EVERYONE = [LOCAL, SHARED, MONOIO, MULTISHOT, COMPIO, ASIO_URING, TOKIO, FLOOR]
TWO_THREADS = [
    Server("Otus", "peer-otus", "shared", 2),
    Server("Otus, one thread", "peer-otus", "shared"),
    Server("tokio", "peer-tokio", "buffered", 2),
    Server("Asio epoll", "asio-epoll", "-", 2),
]
UNITS = {"cost": "CPU cost", "cpu_us": "µs CPU per message", "period_us": "µs per message", "bytes": "bytes"}
PROGRAMS = {"Otus": "peer-otus", "tokio": "peer-tokio", "monoio": "peer-monoio", "compio": "peer-compio", "Asio": "asio-epoll"}
MILLION = 1_000_000


def echo(key: str, title: str, servers: list[Server], connections: int, size: int, pattern: str = "even",
         figure: str = "cost", seconds: float = 0.3, work_micros: int = 0, split: bool = False) -> Row:
    runs: dict[str, Run] = {
        server.name: Echo(server, pattern, connections, size, figure, seconds, work_micros, split) for server in servers
    }
    return Row(key, title, UNITS[figure], runs)


def everyday(variant: str) -> list[Server]:
    return [Server("Otus", "everyday-otus", variant), Server("tokio", "everyday-tokio", variant)]


def everyday_micro(key: str, title: str, peer: str) -> Row:
    return Row(key, title, "ns", {"Otus": Micro("everyday-otus", key, MILLION), peer: Micro("everyday-tokio", key, MILLION)})


def standalone(key: str, title: str, unit: str, command: str, **more_of_otus: str) -> Row:
    """`command` has `{}` where the contestant is named."""
    variants = {"Otus": "otus"} | {f"Otus {label}": name for label, name in more_of_otus.items()} | {"tokio": "tokio"}
    return Row(key, title, unit, {name: Standalone(command.format(variant)) for name, variant in variants.items()})


def micro(key: str, title: str, peers: list[str], **more_of_otus: str) -> Row:
    runs: dict[str, Run] = {"Otus": Micro("peer-otus", key, MILLION)}
    runs |= {f"Otus {label}": Micro("peer-otus", name, MILLION) for label, name in more_of_otus.items()}
    runs |= {peer: Micro(PROGRAMS[peer], key, MILLION) for peer in peers}
    return Row(key, title, "ns", runs)


def growth_with_connections(key: str, title: str, pattern: str, size: int, figure: str) -> Row:
    runs: dict[str, Run] = {
        f"{server.name} {count:,}": Echo(server, pattern, count, size, figure, 1.0, 0, False)
        for server in (LOCAL, FLOOR if pattern == "even" else LEAN)
        for count in (1000, 10_000)
    }
    return Row(key, title, UNITS[figure], runs, beside="Otus 10,000")


def priority(backend: str, title: str) -> Row:
    runs: dict[str, Run] = {
        f"`{level}`": Micro("peer-otus", f"priority_{level.lower()}_{backend}", 2000) for level in ("High", "Normal")
    }
    return Row(f"priority_{backend}", title, "ns", runs)


def growth(name: str, title: str) -> Row:
    return Row(f"growth_{name}", title, "ns", {f"{count:,}": Micro("peer-otus", name, count) for count in (100_000, MILLION)})


# Each heading stands before the row with this key.
HEADINGS = {"pipeline": "Everyday servers", "small": "Echo", "chain": "Jobs, tasks and timers", "growth_time": "Growth"}
# Contestants that are shown for scale, and are not libraries that one could choose instead.
NOT_RIVALS = ("Otus", "C floor", "Bare")
# Their single runs differ by more than their contestants do, so they take three times the rounds.
NOISY = {"large", "large_time", "threads", "skewed", "request_2", "bulk", "proxy_bulk", "axum"}
ROWS = [
    echo("pipeline", "64 connections pipeline 32 frames of 64 B", [*everyday("pipeline"), Server("Otus `Acceptor`", "everyday-otus", "acceptor")], 64, 2048),
    echo("redis", "GET and SET under `redis-benchmark -P 32`", everyday("redis"), 50, 32, "redis", "cpu_us"),
    echo("fan_out", "Bursts of 16 × 64 B to 200 listeners", [
        Server("Otus try_queue", "everyday-otus", "try_queue"),
        Server("Otus submit", "everyday-otus", "submit"),
        Server("tokio", "everyday-tokio", "fan_out"),
    ], 200, 1024, "fan_out"),
    everyday_micro("append", "Appending 100-byte records to a file", "write(2)"),
    everyday_micro("awaited", "Spawn a task and await it", "tokio"),
    echo("deadline", "Echo with a deadline on each call, 256 × 64 B", everyday("deadline"), 256, 64),
    echo("proxy", "Proxy, 64 × 1 KiB", PROXIES[:3], 64, 1024),
    echo("proxy_bulk", "Proxy, 4 × 1 MiB", PROXIES, 4, 1 << 20),
    echo("bulk", "Echo, 4 × 1 MiB", [SHARED, TOKIO], 4, 1 << 20),
    echo("echo_4k", "Echo, 64 × 4 KiB", [SHARED, TOKIO], 64, 4096),
    echo("echo_16k", "Echo, 64 × 16 KiB", [SHARED, TOKIO], 64, 16384),
    standalone("tls", "TLS echo, 8 × 64 KiB", "CPU cost", "bench-tls {} 8 65536 0.5", queue="otus-queue"),
    standalone("tls_small", "TLS echo, 64 × 64 B", "CPU cost", "bench-tls {} 64 64 0.5"),
    standalone("udp", "UDP echo of 64 B, one in flight", "CPU cost", "bench-udp {} 1"),
    standalone("udp_32", "The same, 32 in flight", "CPU cost", "bench-udp {} 32"),
    standalone("datagrams", "A stream of 1,200-byte datagrams, both ends", "ns", "datagram-stream {}", recv_from="otus-one-by-one"),
    standalone("axum", "axum under `wrk`, 64 connections", "CPU cost", "bench-http {} 1", with_tokio="otus-with-tokio"),
    echo("framed", "Echo on `Framed`, 256 × 64 B", [Server("Otus", "peer-framed", "otus"), Server("tokio", "peer-framed", "tokio")], 256, 64),
    echo("small", "Echo, 256 × 64 B", EVERYONE, 256, 64),
    echo("medium", "Echo, 256 × 1 KiB", EVERYONE, 256, 1024),
    echo("epoll", "Echo on epoll, 256 × 64 B", [EPOLL, TOKIO, ASIO], 256, 64),
    echo("large", "Echo, 16 × 64 KiB", [LOCAL, MONOIO, MULTISHOT, TOKIO, FLOOR], 16, 65536),
    echo("large_time", "The same, with the client's time", [LOCAL, MONOIO, MULTISHOT, TOKIO, FLOOR], 16, 65536, figure="period_us"),
    echo("one", "One connection", [LOCAL, SHARED, TOKIO, MONOIO, FLOOR], 1, 64),
    echo("busy", "One connection, client on another core", [BUSY, LOCAL, TOKIO], 1, 64, figure="period_us", split=True),
    echo("many", "5,000 connections", [LOCAL, MONOIO, TOKIO], 5000, 64, seconds=1.0),
    echo("churn", "A connection per request", [LOCAL, TOKIO, MONOIO], 32, 64, "churn"),
    echo("memory", "Memory per idle connection", [LOCAL, LEAN, TOKIO, MONOIO], 9000, 4096, "idle", "bytes"),
    echo("threads", "Two threads, 20 µs handlers", TWO_THREADS, 128, 64, figure="period_us", seconds=0.5, work_micros=20),
    echo("skewed", "The same, skewed", TWO_THREADS, 128, 64, "skewed", "period_us", 0.5, 20),
    micro("chain", "A handler reposting itself", ["tokio", "monoio", "compio", "Asio"], IoContext="chain_shared"),
    micro("spawn", "Spawn and run a task", ["tokio", "monoio", "compio"], IoContext="spawn_shared"),
    micro("strand_1", "Post to a strand, two threads", ["Asio"]),
    micro("request", "A request over a channel and its reply, 64 tasks", ["tokio"]),
    micro("request_alone", "The same, one task", ["tokio"]),
    micro("request_2", "The same, 64 tasks on two threads", ["tokio"]),
    micro("timers", "Arm and cancel a timer", ["tokio", "monoio", "compio", "Asio"]),
    micro("lateness", "Lateness of a 200 µs sleep", ["tokio", "monoio", "compio", "Asio"]),
    priority("io_uring", "An echo behind 2,000 jobs of 20 µs"),
    priority("epoll", "The same, on epoll"),
    priority("poll", "The same, on poll"),
    growth_with_connections("growth_time", "Time per message", "even", 64, "cpu_us"),
    growth_with_connections("growth_memory", "Memory per connection", "idle", 4096, "bytes"),
    growth("timers", "Time per timer"),
    growth("spawn", "Time per task"),
]
