"""`glp-audit search`"""

import argparse
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from glp_client.cli import Commands
from glp_client.fleet.options import add_fleet_options, is_for_fleet
from glp_client.terminal import print_json_array, printable

if TYPE_CHECKING:
    from glp_schema.control.trail import Row

# The option, the filter that it sets, and its help.
FILTERS = (
    ("--tool", "tool", "full name of a tool, prompt or resource, or a glob such as 'fs__*'"),
    ("--principal", "principal_id", "id of the person"),
    ("--server", "server", "name of the upstream"),
    ("--method", "method", "such as resources/read or daemon/start"),
    ("--status", "status", "ok, failed, denied, pending_approval, cancelled, unknown or in_flight"),
    ("--class", "record_class", "gxp_data, access, technical or config"),
    ("--study", "study", "id of the study"),
    ("--text", "text", "words to find in reasons, errors, and stored arguments and results"),
    ("--since", "since", "first day or time, such as 2027-01-31 or 2027-01-31T08:00+01:00"),
    ("--until", "until", "last day or time; a day counts whole"),
)
ALSO = {"--principal": ["--person"]}


def register(commands: Commands) -> None:
    example = "glp-audit search --tool 'fs__*' --status denied --since 2027-01-01"
    parser = commands.add("search", "List calls and refusals, with their reasons", example=example, run=run)
    add_filters(parser)
    parser.add_argument("--newest-first", action="store_true")
    parser.add_argument("--limit", type=int, metavar="N", help="stop after this many rows (else all are listed)")
    add_fleet_options(parser)


def add_filters(parser: argparse.ArgumentParser) -> None:
    for option, name, explanation in FILTERS:
        parser.add_argument(option, *ALSO.get(option, ()), dest=name, metavar=option[2:].upper(), help=explanation)
    parser.add_argument("--events", action="store_true", help="also handshakes, lists, commands, starts and stops")


def filters(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for _, name, _ in FILTERS} | {"events": options.events}


def run(options: argparse.Namespace) -> int:
    from glp_client.rows import print_rows
    from glp_schema.control.trail import Filters

    if is_for_fleet(options):
        from glp_client.fleet.reading import print_fleet_rows, search_pages

        _print_pages(options, search_pages(options, Filters(**filters(options))), print_fleet_rows)
    else:
        _print_pages(options, _pages(options), print_rows)
    return 0


def _print_pages(options: argparse.Namespace, pages: Iterator[list[Any]], print_page: Callable[[Any], None]) -> None:
    if options.json:
        print_json_array(row for page in pages for row in page)
        return
    for page in pages:
        print_page(page) if page else print("Nothing matches.")


def _pages(options: argparse.Namespace) -> Iterator[list["Row"]]:
    from glp_client.control import connect
    from glp_schema.control.trail import MAX_PAGE_ROWS, SEARCH, SearchParams

    params = SearchParams(**filters(options), order="newest" if options.newest_first else "oldest")
    wanted = float("inf") if options.limit is None else options.limit
    with connect(options) as client:
        while True:
            params.limit = int(min(wanted, MAX_PAGE_ROWS))
            page = client.call(SEARCH, params)
            yield page.entries
            params.cursor, wanted = page.next_cursor, wanted - page.count
            if params.cursor is None or not wanted:
                break
    sys.stdout.flush()
    for gap in page.gaps:
        print(printable(f"Note: {gap}"), file=sys.stderr)
