"""`search`, `verify`, `review` and `export` with `--fleet`."""

import argparse
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

import msgspec

from glp_client.control import ControlClient, encoded
from glp_client.rows import HEADER, cells
from glp_client.terminal import print_json, print_table, printable
from glp_daemon.fleet.dsn import opened
from glp_daemon.fleet.trails import held_trails, one_of
from glp_schema.control.trail import Filters, Problem, Verdict
from glp_schema.errors import GlpError
from glp_schema.fleet import FleetRow
from glp_schema.shapes import convert

if TYPE_CHECKING:
    from glp_daemon.fleet.dsn import Database
    from glp_daemon.proof.outside import Outside
    from glp_schema.chain import Head
    from glp_schema.control.review import PeriodParams


def search_pages(options: argparse.Namespace, filters: Filters) -> Iterator[list[FleetRow]]:
    """One empty page if nothing matches."""
    from glp_daemon.fleet.search import MAX_BATCH, search_fleet

    if options.limit is not None and options.limit < 1:
        raise GlpError("--limit is less than 1.", "Give a number of rows, or leave it out for all.")
    filters, listed = _checked(filters), 0
    with opened(options.fleet) as database:
        trails = _trail_ids(database, options)
        for page in search_fleet(database, filters, trails, options.newest_first, options.limit or MAX_BATCH):
            yield page[: options.limit and options.limit - listed]
            listed += len(page)
            if options.limit and listed >= options.limit:
                break
    if not listed:
        _refuse_misspelt(options, filters)
        yield []


def print_fleet_rows(rows: list[FleetRow]) -> None:
    print_table(("TRAIL", *HEADER), ((row.trail, *cells(row)) for row in rows))


def verdicts(options: argparse.Namespace, expected: "Head | None", outside: "Outside") -> Iterator[tuple[str, Verdict]]:
    """A fork fails its trail until it is accepted. A changed view fails every trail."""
    from glp_client.fleet.copies import chosen_trails, copies, fork_note
    from glp_daemon.fleet.definitions import check_definitions
    from glp_daemon.fleet.verifying import settled

    with opened(options.fleet) as database:
        trails = chosen_trails(database, options)
        if expected or outside.checkpoints or outside.anchors or options.print_head:
            one_of(trails)
        changed, unchecked = check_definitions(database)
        for copy in copies(database, trails, expected, outside):
            verdict, notes = copy.verdict, fork_note(copy.trail)
            if notes and not copy.trail.replaced_by:
                verdict.problems.append(Problem("fork", notes.pop()))
            verdict.problems += changed
            verdict.notes += notes + unchecked
            yield copy.trail.name, settled(verdict)


def show_each(options: argparse.Namespace, ask: Callable[[ControlClient], Any], show: Callable[[Any], None]) -> int:
    """Prints one answer for each trail."""

    def answer(name: str, is_alone: bool, client: ControlClient) -> Any:
        found = ask(client)
        if not options.json:
            print(printable(f"== {name} =="))
            show(found)
            print()
        return found

    return _for_each_trail(options, answer)


def write_reports(options: argparse.Namespace, subject: "Filters | PeriodParams") -> int:
    """Each trail has its own proof, and so its own file."""
    from glp_client.reports.writing import write_report

    out, subject = options.out.expanduser(), _checked(subject)
    if isinstance(subject, Filters):
        _refuse_misspelt(options, subject)

    def write(name: str, is_alone: bool, client: ControlClient) -> Any:
        file = out if is_alone else out.with_stem(f"{out.stem}-{re.sub(r'[^A-Za-z0-9~]', '-', name)}")
        written = write_report(client, subject, file, options.format, options.language)
        if not options.json:
            print(*map(printable, written.lines), sep="\n")
        return written.as_data()

    return _for_each_trail(options, write)


def _for_each_trail(options: argparse.Namespace, work: Callable[[str, bool, ControlClient], Any]) -> int:
    """A trail that fails keeps no other from its turn."""
    from glp_client.fleet.answering import CopyClient
    from glp_client.fleet.copies import chosen_trails, copies

    results: list[dict[str, Any]] = []
    failures: list[str] = []
    with opened(options.fleet) as database:
        trails = chosen_trails(database, options)
        for copy in copies(database, trails):
            try:
                client = cast(ControlClient, CopyClient(copy, database.info.user))
                found = msgspec.to_builtins(work(copy.trail.name, len(trails) == 1, client))
                results += (
                    {"trail": copy.trail.name} | each for each in (found if isinstance(found, list) else [found])
                )
            except GlpError as error:
                failures.append(printable(f"{copy.trail.name}: {error}"))
    if options.json:
        print_json(results)
    if failures:
        raise GlpError("\n".join(failures))
    return 0


def _trail_ids(database: "Database", options: argparse.Namespace) -> list[int] | None:
    return [each.id for each in held_trails(database, options.trail)] if "trail" in options else None


def _refuse_misspelt(options: argparse.Namespace, filters: Filters) -> None:
    from glp_daemon.fleet.misspelt import FleetRows
    from glp_daemon.journal.misspelt import refuse_misspelt

    with opened(options.fleet) as database:
        refuse_misspelt(FleetRows(database, _trail_ids(database, options)), filters)


def _checked(params: Any) -> Any:
    """As the daemon checks what it is sent."""
    return convert(msgspec.json.decode(encoded(params)), type(params))
