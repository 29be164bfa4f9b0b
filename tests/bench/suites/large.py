"""20 MB results, and one host's small calls while another moves such results without a pause.
A peer runs one proxy for each host, so there the two share only the processors.
The last rows are for results that take another way: a write's, which is stored whole, and a remote server's.
"""

import json
import multiprocessing
import sys
import time
from contextlib import contextmanager

from tests.bench import workloads
from tests.bench.contenders import FASTMCP, OURS, Ours, fixture, line_up
from tests.bench.processes import PROGRAMS, Unable
from tests.bench.suites.flows import listening
from tests.bench.suites.https import free_port
from tests.bench.table import Row
from tests.support.https import Authority

MEGABYTES = 20
NOT_MOVED = "the host that moves large results did not get them"
FORK = multiprocessing.get_context("fork")
OTHER_WAYS = {"writer": "a write's results", "json": "a remote server's, as JSON", "stream": "the same, as an event"}
CONFIG = """\
policy.write_tools = ["writer__*"]
upstreams.writer = {{ command = {command}, args = {args} }}
upstreams.json = {{ url = "https://127.0.0.1:{port}/json", ca_file = {ca_file}, protocol = "legacy" }}
upstreams.stream = {{ url = "https://127.0.0.1:{port}/stream", ca_file = {ca_file}, protocol = "legacy" }}
"""


@contextmanager
def moving_results(host, request):
    """Keep `host` fetching from another process, as a thread would hold up the timed one. Gives a live count."""
    stop, moved = FORK.Event(), FORK.Value("i", 0)

    def move():
        while not stop.is_set():
            host.send(request.method, request.params)
            if len(host.receive_raw()) < MEGABYTES * 900_000:
                raise SystemExit(1)
            moved.value += 1

    def count():
        if not mover.is_alive():
            raise Unable(NOT_MOVED)
        return moved.value

    mover = FORK.Process(target=move)
    mover.start()
    try:
        yield count
        stop.set()
        mover.join()
        if mover.exitcode:
            raise Unable(NOT_MOVED)
    finally:
        mover.kill()
        mover.join()
        host.last_id += moved.value + 1  # the other process used these ids


def times_beside(host, mover, large, seconds):
    """The quiet p99, the busy one, their ratio, and the slowest call."""
    request = workloads.small_call(host)
    quiet = workloads.times_ms(host, request, seconds)
    busy = []
    with moving_results(mover, large) as moved:
        deadline = time.perf_counter() + seconds
        while moved() < 1 or time.perf_counter() < deadline:
            busy += workloads.times_ms(host, request, 0.02)
    return workloads.p99(quiet), workloads.p99(busy), workloads.p99(busy) / workloads.p99(quiet), max(busy)


def other_ways(bench):
    authority, port, upstream = Authority(bench.folder()), free_port(), fixture()
    values = {"command": upstream[0], "args": upstream[1:], "port": port, "ca_file": authority.file}
    config = CONFIG.format_map({key: json.dumps(value) for key, value in values.items()})
    remote = [sys.executable, PROGRAMS / "https_mcp.py", str(port), *authority.issue("server")[:2]]

    def beside_a_mover(server):
        mover, host = ours.hosts(2)
        large = workloads.large_call(mover, MEGABYTES)
        large.params |= {"name": f"{server}__readings", "_meta": workloads.REASON}
        workloads.call_ms(mover, large)
        return times_beside(host, mover, large, bench.seconds(1.5))[2:]

    with listening(remote, port), Ours(bench, upstream, config) as ours:
        for server, label in OTHER_WAYS.items():
            slowdown, slowest = bench.compare_several({OURS: server}, beside_a_mover, 2, rounds=3)
            yield Row(f"Multiple of the p99 beside {label}", slowdown, at_most=[10])
            yield Row("  slowest call, ms", slowest)


def run(bench):
    def fetch(contender):
        host = contender.host()
        return workloads.call_ms(host, workloads.large_call(host, MEGABYTES))

    def beside_a_mover(contender):
        if isinstance(fetched := fetches[contender], Unable):
            raise fetched
        mover, host = contender.hosts(2)
        return times_beside(host, mover, workloads.large_call(mover, MEGABYTES), bench.seconds(0.6))

    with line_up(bench) as field:
        bench.compare(field, fetch, rounds=1)  # the server builds its answer once
        figures = bench.compare(field, fetch, rounds=3)
        yield Row(f"{MEGABYTES} MB result, ms", figures, FASTMCP)
        fetches = {field[name]: figure for name, figure in figures.items()}
        quiet, busy, slowdown, slowest = bench.compare_several(field, beside_a_mover, 4, rounds=3)
        yield Row("p99 small call, quiet, ms", quiet, FASTMCP)
        yield Row("p99 beside the large results, ms", busy, FASTMCP)
        yield Row("  as a multiple of the quiet p99", slowdown, at_most=[10])
        yield Row("  slowest call, ms", slowest, FASTMCP)
    yield from other_ways(bench)
