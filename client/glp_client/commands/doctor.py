"""`glp-audit doctor`"""

from pathlib import Path

from glp_client.cli import Commands, later


def register(commands: Commands) -> None:
    summary = "Check the installation and look for ways around the trail; exit 1 on a problem"
    parser = commands.add("doctor", summary, example="sudo glp-audit doctor", run=later("doctor.examination:examine"))
    parser.add_argument("--config", type=Path, metavar="FILE", help="else the one that the service was installed with")
    parser.add_argument(
        "--project", type=Path, action="append", default=[], metavar="FOLDER", help="also look at this project's hosts"
    )
