"""`glp-audit review`"""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from glp_client.cli import Commands
from glp_client.fleet.options import add_fleet_options, is_for_fleet
from glp_client.passwords import add_password_option, ask_signed
from glp_client.reports.options import add_report_options, run_report
from glp_client.terminal import print_json
from glp_schema.errors import GlpError

if TYPE_CHECKING:
    from glp_client.control import ControlClient

NOTES = {
    "close": "Say that findings were looked at and need nothing more",
    "flag": "Mark findings, or any entry, for follow-up",
    "comment": "Add a remark to findings or to any entry",
}
MONTH = "--since 2027-01-01 --until 2027-01-31"


def register(commands: Commands) -> None:
    summary = "List what needs a person in a period; flag, close and sign it off"
    group = commands.group("review", summary, example=f"glp-audit review {MONTH}", run=run)
    _add_period(group.parser)
    add_report_options(group.parser)
    add_fleet_options(group.parser)
    show = group.add(
        "show", "List all findings of one group", example="glp-audit review show g1a2b3c4d5e", run=run_show
    )
    show.add_argument("group", metavar="GROUP")
    _add_period(show)
    add_fleet_options(show)
    for action, summary in NOTES.items():
        example = f"glp-audit review {action} g1a2b3c4d5e {MONTH} --comment 'Asked Ada: see deviation 12'"
        note = group.add(action, summary, example=example, run=run_note)
        note.add_argument("targets", nargs="+", metavar="WHAT", help="a group's id, a kind or an entry's number")
        note.add_argument("--comment", required=True, metavar="TEXT", help="what you found, or why")
        note.set_defaults(action=action)
        _add_period(note)
    sign = group.add("sign", "Sign a period as reviewed", example=f"glp-audit review sign {MONTH}", run=run_sign)
    sign.add_argument("--comment", metavar="TEXT")
    _add_period(sign)
    add_password_option(sign)
    summary = "Show which periods are unreviewed"
    add_fleet_options(group.add("periods", summary, example="glp-audit review periods", run=run_periods))


def _add_period(parser: argparse.ArgumentParser) -> None:
    # Suppressed defaults let these stand before or after the subcommand.
    unset = argparse.SUPPRESS
    parser.add_argument("--since", default=unset, help="first day or time (else where the unreviewed time begins)")
    parser.add_argument("--until", default=unset, help="last day or time; a day counts whole (else now)")


def _period(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name, None) for name in ("since", "until")}


def _show(options: argparse.Namespace, ask: Callable[["ControlClient"], Any], show: Callable[[Any], None]) -> int:
    from glp_client.control import connect

    if is_for_fleet(options):
        from glp_client.fleet.reading import show_each

        return show_each(options, ask, show)
    with connect(options) as client:
        (print_json if options.json else show)(ask(client))
    return 0


def _refuse_fleet(options: argparse.Namespace) -> None:
    if is_for_fleet(options):
        raise GlpError("Notes and signatures go on a PC's own trail, not on its copy.", "Run this on that PC.")


def run(options: argparse.Namespace) -> int:
    from glp_client.reviews import print_review
    from glp_schema.control.review import REVIEW, PeriodParams, ReviewParams

    if options.out or options.format:
        return run_report(options, PeriodParams(**_period(options)))
    return _show(options, lambda client: client.call(REVIEW, ReviewParams(**_period(options))), print_review)


def run_show(options: argparse.Namespace) -> int:
    from glp_client.reports.review import fetch_review
    from glp_client.reviews import print_group
    from glp_schema.control.review import PeriodParams

    period = PeriodParams(**_period(options))
    return _show(options, lambda client: fetch_review(client, period, options.group).groups[0], print_group)


def run_note(options: argparse.Namespace) -> int:
    from glp_client.control import connect
    from glp_client.reviews import make_notes, print_notes

    _refuse_fleet(options)
    with connect(options) as client:
        notes = make_notes(client, options.action, options.targets, options.comment, _period(options))
    (print_json if options.json else print_notes)(notes)
    return 0


def run_sign(options: argparse.Namespace) -> int:
    from glp_client.reviews import print_sign_off
    from glp_schema.control.review import SIGN_PERIOD, SignParams

    _refuse_fleet(options)
    signed = ask_signed(options, SIGN_PERIOD, SignParams(**_period(options), comment=options.comment))
    (print_json if options.json else print_sign_off)(signed)
    return 0


def run_periods(options: argparse.Namespace) -> int:
    from glp_client.reviews import print_periods
    from glp_schema.control.base import Params
    from glp_schema.control.review import PERIODS

    return _show(options, lambda client: client.call(PERIODS, Params()), print_periods)
