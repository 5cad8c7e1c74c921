"""The tables: what is measured, and on whom."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Load:
    """The arguments of `programs/src/bin/load`, or with a protocol of `redis`, `http` or `h2`, another client's."""

    protocol: str
    pattern: str
    connections: int
    size: int
    # Requests a second in the open load, or zero for none.
    rate: int = 0
    # What an HTTP client asks for.
    path: str = ""


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    # Each contestant's command, with Otus first.
    commands: dict[str, str]
    # Without one, the command is no server, and prints its own figures.
    load: Load | None = None
    environment: dict[str, str] = field(default_factory=dict)
    # The server and its client share one core.
    is_pinned: bool = False
    # The command of a server that the contestant calls. Its time is not counted.
    upstream: str = ""


def program(key: str, title: str, name: str, load: Load | None = None, on_tokio: str = "") -> Row:
    return Row(key, title, {"Otus": f"on-otus {name}", "tokio": f"on-tokio {on_tokio or name}"}, load)


def web(key: str, title: str, path: str, runtime: str = "bridged", protocol: str = "http", upstream: str = "") -> Row:
    return Row(key, title, {"Otus": f"web {runtime}", "tokio": "web tokio"}, Load(protocol, "closed", 64, 0, path=path), upstream=upstream)


def pinned(key: str, title: str, name: str, peers: list[str], load: Load | None = None) -> Row:
    commands = {peer: f"{PINNED_PROGRAMS[peer]} {name}" for peer in ["Otus", *peers]}
    return Row(key, title, commands, load, is_pinned=name != "strand")


def again(suffix: str, **environment: str) -> list[Row]:
    chosen = [row for row in DEFAULTS if row.key in ("echo", "echo_1k", "churn", "lines")]
    return [replace(row, key=f"{row.key}_{suffix}", environment=environment) for row in chosen]


PINNED_PROGRAMS = {"Otus": "peer-otus", "tokio": "peer-tokio", "monoio": "peer-monoio", "compio": "peer-compio", "Asio": "peer-asio"}
ECHO = Load("echo", "closed", 256, 64, 50_000)
CHURN = Load("echo", "churn", 32, 64, 5000)
LINES = Load("lines", "closed", 64, 4096, 20_000)
TLS_LINES = replace(LINES, protocol="tls-lines")
ONE_LINE = Load("lines", "closed", 256, 64, 50_000)
IDLE = Load("echo", "idle", 4000, 4096)
DEFAULTS = [
    program("echo", "Echo, 256 connections", "echo", ECHO),
    program("echo_one", "Echo, one connection", "echo", Load("echo", "closed", 1, 64, 5000)),
    program("echo_1k", "Echo, 1,000 messages a second", "echo", Load("echo", "open", 256, 64, 1000)),
    program("echo_10k", "Echo, 10,000 messages a second", "echo", Load("echo", "open", 256, 64, 10_000)),
    program("churn", "Echo, a connection for each request", "echo", CHURN),
    program("bare_churn", "The same, with no `Acceptor`", "bare-echo", CHURN, "echo"),
    program("compute", "Echo after 50 µs of computing", "compute", Load("echo", "closed", 64, 64, 10_000)),
    program("lines", "64 pipelined lines", "lines", LINES),
    program("owned_lines", "64 pipelined lines, by `read_until`", "owned-lines", LINES, "lines"),
    program("tls_lines", "64 pipelined lines over TLS", "tls-lines", TLS_LINES),
    program("tls_owned_lines", "64 pipelined lines over TLS, by `read_until`", "tls-owned-lines", TLS_LINES, "tls-lines"),
    program("tutorial", "The tutorial's server, 64 pipelined lines", "tutorial", LINES),
    program("tutorial_one", "The tutorial's server, a line at a time", "tutorial", ONE_LINE),
    program("racing", "That server by `race` and `read_until`, pipelined", "racing", LINES, "tutorial"),
    program("tls_echo", "TLS echo of 64 KiB", "tls-echo", Load("tls-echo", "closed", 8, 65536, 3000)),
    program("websocket", "WebSocket echo, on tokio-tungstenite", "websocket", replace(ECHO, protocol="websocket", rate=30_000)),
    program("redis", "GET and SET under `redis-benchmark -P 32`", "redis", Load("redis", "closed", 50, 32)),
    program("fan_out", "Bursts of 16 messages to 200 listeners", "fan-out", Load("echo", "fan-out", 200, 1024)),
    replace(program("proxy", "A proxy, 64 connections with 1 KiB", "proxy", Load("echo", "closed", 64, 1024, 10_000)), upstream="on-tokio echo"),
    program("blocking", "`spawn_blocking`, one at a time, from a task", "blocking"),
    program("blocking_main", "`spawn_blocking`, one at a time, from `main`", "blocking-in-main"),
    program("tree", "A tree of a million awaited tasks", "tree"),
]
WEB = [
    web("json", "axum: a small JSON reply", "/json", "otus"),
    web("json_bridged", "axum: the same, `with_tokio`", "/json"),
    web("timeout", "axum: behind tower-http's timeout layer", "/timeout"),
    web("large", "axum: a body of 256 KiB", "/large", "otus"),
    web("spawn", "axum: awaiting a `tokio::spawn`", "/spawn"),
    web("reqwest", "axum: calling a server with reqwest", "/reqwest", upstream="web tokio"),
    web("client", "axum: calling a server with hyper's client", "/client", "otus", upstream="web tokio"),
    web("tower_small", "`ServeDir`, a file of 2 KB", "/tower/small"),
    web("tower_large", "`ServeDir`, a file of 1 MiB", "/tower/large"),
    web("own_small", "`serve_dir`, a file of 2 KB", "/own/small", "otus"),
    web("own_large", "`serve_dir`, a file of 1 MiB", "/own/large", "otus"),
    web("h2", "axum: HTTP/2 under `h2load`", "/json", "otus", "h2"),
    Row("quic", "quinn: a KiB of a long stream, at both ends", {"Otus": "quic otus", "tokio": "quic tokio"}),
]
WHOLE_PROGRAMS = {
    "Default runtimes": DEFAULTS,
    "HTTP and QUIC": WEB,
    "With 8 threads on each side": again("8", THREADS="8"),
    "With 64 threads on each side": again("64", THREADS="64"),
    "With Otus on epoll": again("epoll", OTUS_BACKEND="epoll"),
}
TIMERS = pinned("timers", "Arm and cancel one of a million timers", "timers", ["tokio", "monoio", "compio", "Asio"])
# Freed memory stays in the process, so that a second run has no page faults.
WARM_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=8589934592"}
# Each of these has one figure.
SINGLE_FIGURES = [
    program("memory", "Memory for an idle connection", "bare-echo", IDLE, "lean-echo"),
    program("acceptor_memory", "The same, under an `Acceptor`", "echo", IDLE, "lean-echo"),
    pinned("pinned_echo", "Echo, 256 connections", "echo", ["monoio", "compio", "Asio"], replace(ECHO, rate=0)),
    TIMERS,
    replace(TIMERS, key="warm_timers", title="The same, in memory that has been used before", environment=WARM_HEAP),
    pinned("strand", "Post to a strand, on two threads", "strand", ["Asio"]),
]
