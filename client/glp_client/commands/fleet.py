"""`glp-audit fleet`"""

import argparse
import sys
from pathlib import Path

from glp_client.cli import Commands, Run
from glp_client.terminal import print_json, print_table, say, show_progress
from glp_schema.errors import GlpError

DSN = "'host=qa-db dbname=glp'"
MINUTES_IN_A_YEAR = 366 * 24 * 60


def register(commands: Commands) -> None:
    summary = "Set up and watch the central PostgreSQL copy of many PCs"
    group = commands.group("fleet", summary, example=f"glp-audit fleet status {DSN}")

    def add(name: str, summary: str, run: Run, more: str = "") -> argparse.ArgumentParser:
        parser = group.add(name, summary, example=f"glp-audit fleet {name} {DSN} {more}".strip(), run=run)
        where = parser.add_mutually_exclusive_group(required=True)
        where.add_argument("dsn", nargs="?", metavar="DSN", help="a libpq connection string")
        where.add_argument("--fleet", metavar="DSN", help="the same, as other commands take it")
        return parser

    add("init", "Create the tables and roles in a database", run_init)
    add("upgrade", "Bring the guards and views up to this release; it changes no stored row", run_upgrade)
    status = add("status", "List the trails; exit 1 if one is silent, far behind or forked", run_status)
    status.add_argument("--silent-after", type=float, default=10, metavar="MINUTES", help="10 unless given")
    accept = add("accept", "Let a forked PC send again, as a new trail", run_accept, "--trail pc-7 --reason DEV-17")
    accept.add_argument("--trail", required=True, metavar="NAME")
    accept.add_argument("--reason", required=True, metavar="TEXT", help="what was found out about the fork")
    rebuild = add("rebuild", "Write a PC's journal from the replica", run_rebuild, "--trail pc-7 --out pc-7")
    rebuild.add_argument("--trail", metavar="NAME", help="needed if there are several")
    rebuild.add_argument("--out", required=True, type=Path, metavar="FOLDER", help="a new folder")


def _dsn(options: argparse.Namespace) -> str:
    return str(options.fleet if options.dsn is None else options.dsn)


def _tell(notes: list[str]) -> None:
    for note in notes:
        print(f"glp-audit: {note}", file=sys.stderr)


def run_init(options: argparse.Namespace) -> int:
    from glp_daemon.fleet.dsn import opened
    from glp_daemon.fleet.schema import set_up, upgrade_notes

    with opened(_dsn(options)) as database:
        is_new = set_up(database)
        _tell(upgrade_notes(database))
    if options.json:
        print_json({"created": is_new})
        return 0
    print("The replica is set up." if is_new else "The replica was set up already, and is left as it is.")
    print("A login for each PC:     createuser --pwprompt --role glp_pc NAME")
    print("A login for each reader: createuser --pwprompt --role glp_reader NAME")
    return 0


def run_upgrade(options: argparse.Namespace) -> int:
    from glp_daemon.fleet.dsn import opened
    from glp_daemon.fleet.schema import upgrade, upgrade_notes

    with opened(_dsn(options)) as database:
        applied = upgrade(database)
        _tell(upgrade_notes(database))
    say(options, {"applied": applied}, "The replica is upgraded." if applied else "No upgrade was due.")
    return 0


def run_status(options: argparse.Namespace) -> int:
    from datetime import timedelta

    from glp_daemon.fleet.dsn import opened
    from glp_daemon.fleet.schema import upgrade_notes
    from glp_daemon.fleet.trails import fleet_status
    from glp_schema.periods import time_here

    if not 0 <= options.silent_after <= MINUTES_IN_A_YEAR:
        raise GlpError("--silent-after is out of range.", f"Give 0 to {MINUTES_IN_A_YEAR} minutes.")
    with opened(_dsn(options)) as database:
        trails = fleet_status(database, timedelta(minutes=options.silent_after))
        _tell(upgrade_notes(database))
    if options.json:
        print_json(trails)
    elif trails:
        rows = []
        for each in trails:
            heard, state = each.heard_at and time_here(each.heard_at), "; ".join(each.concerns + each.notes) or "ok"
            rows.append((each.trail, each.login, each.last_seq, each.lag, heard, each.version, each.policy, state))
        print_table(("TRAIL", "LOGIN", "ENTRIES", "LAG", "LAST HEARD", "VERSION", "POLICY", "STATE"), rows)
    else:
        print("No PC has connected yet.")
    return int(any(each.concerns for each in trails))


def run_accept(options: argparse.Namespace) -> int:
    from glp_daemon.fleet.dsn import opened
    from glp_daemon.fleet.trails import accept_fork
    from glp_schema.chain import storable_text

    with opened(_dsn(options)) as database:
        name = accept_fork(database, options.trail, storable_text(options.reason))
    say(options, {"trail": name}, f"The forked trail is kept. The PC will now send all that it has as {name}.")
    return 0


def run_rebuild(options: argparse.Namespace) -> int:
    from glp_client.commands.verify import report
    from glp_client.fleet.copies import chosen_trails, fork_note
    from glp_client.new_files import drafted
    from glp_daemon.fleet.dsn import opened
    from glp_daemon.fleet.trails import one_of
    from glp_daemon.fleet.verifying import rebuild_and_verify
    from glp_daemon.proof.outside import Outside

    out = options.out.expanduser()
    with drafted(out) as draft, opened(_dsn(options)) as database:
        draft.mkdir()
        copy = rebuild_and_verify(
            database, one_of(chosen_trails(database, options)), draft, None, Outside(), show_progress
        )
    copy.verdict.notes += fork_note(copy.trail)
    if copy.bodies_not_held:
        copy.verdict.notes.append("Check the folder with `glp-audit verify --rebuilt`. No daemon can run on it.")
    say(options, copy.verdict, f"Wrote {copy.trail.name} to {out}.", *report(copy.verdict).split("\n"))
    return int(not copy.verdict.ok)
