"""`glp-audit qualify`"""

from pathlib import Path

from glp_client.cli import Commands, later
from glp_client.runs import add_run_log_option


def register(commands: Commands) -> None:
    summary = "Check the installation, try each control on a scratch daemon, and write a report to sign"
    parser = commands.add(
        "qualify",
        summary,
        example="sudo glp-audit qualify --out qualification.html",
        run=later("qualification.qualifying:qualify"),
    )
    add = parser.add_argument
    add("--config", type=Path, metavar="FILE", help="else the one that the service was installed with")
    add("--out", "--output", "-o", type=Path, metavar="FILE", help="a new .html or .md file (else one in this folder)")
    add("--only", action="extend", nargs="+", metavar="CHECKS", help="repeat some checks, such as clock,backup")
    add("--record", action="store_true", help="then put the result on the live trail; needs the role qa or admin")
    add_run_log_option(parser)
