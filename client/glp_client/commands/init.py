"""`glp-audit init`"""

from pathlib import Path

from glp_client.cli import Commands, later
from glp_client.drafting.options import add_draft_options

POLICY_OPTIONS = {
    "--allow": "allow these tools (else all tools of the servers taken)",
    "--deny": "deny these tools",
    "--read-tool": "count these tools as reads",
    "--write-tool": "count these tools as writes",
}


def register(commands: Commands) -> None:
    summary = "Write a first config, with the MCP servers of a person's hosts as upstreams"
    parser = commands.add("init", summary, example="sudo glp-audit init", run=later("wizard.steps:run_wizard"))
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="the same as --output")
    add_draft_options(parser, "where to write it (else where `install` looks for it)")
    parser.add_argument("--yes", "-y", action="store_true", help="ask nothing: take the options and the defaults")
    parser.add_argument("--name", metavar="TEXT", help="the person's printed name (else that of the account)")
    parser.add_argument("--roles", metavar="ROLES", help="their roles (else operator; in the personal profile, all)")
    parser.add_argument("--server", action="append", default=[], metavar="NAME", help="take only these host entries")
    parser.add_argument("--project", action="append", default=[], metavar="FOLDER", help="look in this project too")
    parser.add_argument("--no-start", action="store_true", help="start no server, and so list no tools")
    for option, explanation in POLICY_OPTIONS.items():
        parser.add_argument(option, action="append", default=[], metavar="GLOB", help=explanation)
    parser.add_argument("--require-approval", action="store_true", help="a second person approves each write")
