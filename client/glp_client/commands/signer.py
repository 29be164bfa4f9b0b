"""`glp-audit signer`"""

import argparse
import shlex

from glp_client.cli import Commands
from glp_client.passwords import add_password_option, ask_signed, read_new_password, read_password
from glp_client.terminal import print_json, print_table, printable, say


def register(commands: Commands) -> None:
    group = commands.group("signer", "Manage people's signing keys", example="glp-audit signer enrol", run=run_list)
    group.add("list", "List each person with the state of their key", example="glp-audit signer list", run=run_list)

    enrol = group.add("enrol", "Make a key that your password opens", example="glp-audit signer enrol", run=run_enrol)
    add_password_option(enrol, "the new password")

    example = "glp-audit signer confirm ada 7K2M-Q9XD-41TB"
    confirm = group.add("confirm", "Confirm another person's new key", example=example, run=run_confirm)
    confirm.add_argument("person", metavar="ID")
    confirm.add_argument("code", nargs="+", metavar="CODE", help="the code that they gave you in person")
    add_password_option(confirm)

    password = group.add("password", "Change your password", example="glp-audit signer password", run=run_password)
    add_password_option(password, "the old password, and on a second line the new one,")
    for parser in (enrol, password):
        parser.add_argument("--as", dest="person", metavar="ID", help="who you are, at a shared workstation")

    example = 'glp-audit signer revoke ada --reason "Left the lab"'
    revoke = group.add("revoke", "End a key; its earlier signatures stay valid", example=example, run=run_revoke)
    revoke.add_argument("person", metavar="ID")
    revoke.add_argument("--reason", required=True, metavar="TEXT")
    add_password_option(revoke)


def run_list(options: argparse.Namespace) -> int:
    from glp_client.control import ask
    from glp_schema.control.base import Params
    from glp_schema.control.signers import SIGNERS
    from glp_schema.periods import day_here

    rows = ask(options, SIGNERS, Params())
    if options.json:
        print_json(rows)
    else:
        cells = (
            (r.signer, r.name, r.state, r.since and day_here(r.since), ", ".join(r.confirmers), r.key) for r in rows
        )
        print_table(("ID", "NAME", "STATE", "PASSWORD SET", "CONFIRMED BY", "PUBLIC KEY"), cells)
    return 0


def run_enrol(options: argparse.Namespace) -> int:
    from glp_client.control import ask
    from glp_schema.control.signers import ENROL, EnrolParams

    enrolment = ask(options, ENROL, EnrolParams(person=options.person, new_password=read_new_password(options)))
    if options.json:
        print_json(enrolment)
    else:
        print(printable(f"{enrolment.name} is enrolled, and can sign once the key is confirmed."))
        print(f"Give this code in person, never through a chat or an agent, to {enrolment.confirmed_by}, to run:\n")
        print(printable(f"  glp-audit signer confirm {shlex.quote(enrolment.signer)} {enrolment.code}"))
    return 0


def run_confirm(options: argparse.Namespace) -> int:
    from glp_schema.control.signers import CONFIRM, ConfirmParams

    row = ask_signed(options, CONFIRM, ConfirmParams(person=options.person, code_secret="".join(options.code)))
    waits = f"Confirmed. The key of {row.name} needs one more confirmation, with the same code."
    say(options, row, waits if row.state == "pending" else f"Confirmed. {row.name} can now sign.")
    return 0


def run_password(options: argparse.Namespace) -> int:
    from glp_client.control import ask
    from glp_schema.control.signers import CHANGE_PASSWORD, ChangePasswordParams

    old = read_password(options, "Old password: ")
    params = ChangePasswordParams(person=options.person, password=old, new_password=read_new_password(options))
    say(options, ask(options, CHANGE_PASSWORD, params), "The password is changed.")
    return 0


def run_revoke(options: argparse.Namespace) -> int:
    from glp_schema.control.signers import REVOKE, RevokeParams

    row = ask_signed(options, REVOKE, RevokeParams(person=options.person, reason=options.reason))
    say(options, row, f"The key of {row.name} is revoked. Its earlier signatures stay valid.")
    return 0
