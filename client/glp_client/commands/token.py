"""`glp-audit token`"""

import argparse
import re
import sys

from glp_client.cli import Commands
from glp_client.passwords import add_password_option, ask_signed
from glp_client.terminal import print_json, print_table, printable, say


def register(commands: Commands) -> None:
    group = commands.group("token", "Manage bearer tokens for HTTPS", example="glp-audit token list", run=run_list)
    group.add("list", "List the tokens, without their secrets", example="glp-audit token list", run=run_list)

    create = group.add(
        "create", "Make a token and print it, once", example="glp-audit token create ada", run=run_create
    )
    create.add_argument("principal", metavar="PRINCIPAL")
    create.add_argument("--for-role", default="operator", metavar="ROLE", help="the token's role (default: operator)")
    create.add_argument("--days", type=float, metavar="N", help="how long it is valid (default: 90)")
    add_password_option(create)

    revoke = group.add("revoke", "End a token at once", example="glp-audit token revoke 3f9c01ab77de", run=run_revoke)
    revoke.add_argument("id", metavar="ID", help="from `token list`; it also stands in the token, after glp_")
    for parser in (create, revoke):
        parser.add_argument("--reason", metavar="TEXT")


def run_list(options: argparse.Namespace) -> int:
    from glp_client.control import ask
    from glp_schema.control.base import Params
    from glp_schema.control.tokens import TOKENS
    from glp_schema.periods import day_here

    rows = ask(options, TOKENS, Params())
    if options.json:
        print_json(rows)
    else:
        cells = ((r.id, r.principal, r.role, r.state, day_here(r.created), day_here(r.expires)) for r in rows)
        print_table(("ID", "PRINCIPAL", "ROLE", "STATE", "CREATED", "EXPIRES"), cells)
    return 0


def run_create(options: argparse.Namespace) -> int:
    from glp_schema.control.tokens import CREATE_TOKEN, CreateParams
    from glp_schema.periods import day_here

    params = CreateParams(principal=options.principal, role=options.for_role, reason=options.reason)
    if options.days is not None:
        params.days = options.days
    made = ask_signed(options, CREATE_TOKEN, params)
    if options.json:
        print_json(made)
    else:
        print(made.token)
        about = f"Token {made.id} of {made.principal} as {made.role}, valid until {day_here(made.expires)}."
        print(printable(f"{about} It cannot be shown again."), file=sys.stderr)
    return 0


def run_revoke(options: argparse.Namespace) -> int:
    from glp_client.control import ask
    from glp_schema.control.tokens import REVOKE_TOKEN, RevokeTokenParams

    # People paste the whole token, and its secret must not reach the trail.
    found = re.search("glp_([0-9a-f]{12})", options.id.lower())
    token_id = found[1] if found else options.id.strip().lower().removeprefix("token:")
    row = ask(options, REVOKE_TOKEN, RevokeTokenParams(id=token_id, reason=options.reason))
    say(options, row, f"The token {row.id} of {row.principal} is revoked.")
    return 0
