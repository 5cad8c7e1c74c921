"""Calls the health service at an address. The second argument names the case."""

import sys

import grpc

WATCH = "/grpc.health.v1.Health/Watch"
SERVING = b"\x08\x01"
PATIENCE = 30


def subscriptions(channel: grpc.Channel) -> None:
    calls = [channel.unary_stream(WATCH)(b"", timeout=PATIENCE) for _ in range(500)]
    assert [next(call) for call in calls] == [SERVING] * len(calls)
    assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PATIENCE) == SERVING


def deadlines(channel: grpc.Channel) -> None:
    # As metadata, the timeout starts no timer in this client, so only the server can end the call.
    for method, expected in (("/test/Stuck", []), (WATCH, [SERVING])):
        call = channel.unary_stream(method)(b"", metadata=[("grpc-timeout", "300m")])
        messages: list[bytes] = []
        try:
            messages.extend(call)
        except grpc.RpcError:
            pass
        outcome = (messages, call.code(), call.details())
        assert outcome == (expected, grpc.StatusCode.DEADLINE_EXCEEDED, "the call's deadline has passed"), outcome


with grpc.insecure_channel(sys.argv[1], options=[("grpc.enable_http_proxy", 0)]) as opened:
    {"subscriptions": subscriptions, "deadlines": deadlines}[sys.argv[2]](opened)
