"""`glp-audit regulatory-report`"""

from pathlib import Path

from glp_client.cli import Commands, later
from glp_client.runs import add_run_log_option


def register(commands: Commands) -> None:
    summary = "Say, clause by clause, what this configuration supports and what is left to the lab"
    example = "glp-audit regulatory-report --applies part11,glp --out report.html"
    parser = commands.add("regulatory-report", summary, example=example, run=later("regulations.report:report"))
    add = parser.add_argument
    add("--config", type=Path, metavar="FILE", help="judge this file (else what the running daemon has in force)")
    add("--applies", action="extend", nargs="+", metavar="NAMES", help="frameworks, such as part11,glp (else all)")
    add("--fail-on-gap", action="store_true", help="exit 1 if a clause has a gap")
    add("--out", "--output", "-o", type=Path, metavar="FILE", help="a new file (else the terminal)")
    add("--format", type=str.lower, choices=("text", "md", "html", "json"), help="else as the file's name ends")
    add_run_log_option(parser)
