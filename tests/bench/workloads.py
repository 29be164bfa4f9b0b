"""What hosts ask for, and how it is timed. Every answer is checked, so that a quick refusal cannot win."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from tests.bench.processes import Unable

TEXT = "x" * 200
CALLS_IN_FLIGHT = 4
PACES = ("without a pause", "5 ms apart")
ROWS_IN_A_MEGABYTE = 20_600
# In `_meta`, a reason is read by the proxies that want one and is no trouble to the others.
REASON = {"io.github.antonio-castellon/reason": "Timing a write"}


@dataclass
class Request:
    method: str
    params: dict
    is_right: Callable[[dict], bool]

    def check(self, result):
        try:
            right = self.is_right(result)
        except (LookupError, TypeError):
            right = False
        if not right:
            raise Unable(f"its answer is not the server's: {str(result)[:120]}")


def small_call(host):
    params = {"name": host.tool("echo"), "arguments": {"text": TEXT}}
    return Request("tools/call", params, lambda result: result["content"][0]["text"] == TEXT)


def small_write(host):
    params = {"name": host.tool("note"), "arguments": {"text": TEXT}, "_meta": REASON}
    return Request("tools/call", params, lambda result: result["content"][0]["text"] == TEXT)


def large_call(host, megabytes):
    rows = ROWS_IN_A_MEGABYTE * megabytes
    params = {"name": host.tool("readings"), "arguments": {"rows": rows}}
    return Request("tools/call", params, lambda result: len(result["structuredContent"]["rows"]) == rows)


def resource_read(host):
    resources = host.request("resources/list", {})["resources"]
    if not resources:
        raise Unable("it does not list the server's resource")
    return Request("resources/read", {"uri": resources[0]["uri"]}, lambda result: result["contents"][0]["text"] == TEXT)


def tool_list(count):
    return Request("tools/list", {}, lambda result: len(result["tools"]) >= count)


def call_ms(host, request):
    """From sending the request to holding the answer's line."""
    started = time.perf_counter()
    request.check(host.request(request.method, request.params))
    return (host.answered_at - started) * 1000


def times_ms(host, request, seconds):
    """Calls made one after another for so long; at least one."""
    deadline = time.perf_counter() + seconds
    times = [call_ms(host, request)]
    while time.perf_counter() < deadline:
        times.append(call_ms(host, request))
    return times


def median_ms(host, request, seconds):
    return statistics.median(times_ms(host, request, seconds))


def add_both_paces(host, request, times):
    """Adds a short stretch of calls at each of the `PACES` to its list in `times`."""
    times[0].extend(times_ms(host, request, 0.1))
    for _ in range(15):
        time.sleep(0.005)
        times[1].append(call_ms(host, request))


def p99(times):
    return sorted(times)[len(times) * 99 // 100]


def warm_up(host):
    request = small_call(host)
    for _ in range(10):
        call_ms(host, request)


def volley(hosts, request):
    """Every host sends several calls at once, then all are collected. Gives their number."""
    senders = hosts * CALLS_IN_FLIGHT
    for host in senders:
        host.send(request.method, request.params)
    for host in senders:
        request.check(host.receive())
    return len(senders)


def make_calls(hosts, count):
    """At least `count` small calls, as fast as they go. Gives their number."""
    request, calls = small_call(hosts[0]), 0
    while calls < count:
        calls += volley(hosts, request)
    return calls


def calls_per_second(hosts, seconds):
    request, calls = small_call(hosts[0]), 0
    started = time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        calls += volley(hosts, request)
    return calls / elapsed
