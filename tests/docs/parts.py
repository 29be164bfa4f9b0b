"""Which test types which of the manual's commands.

A page's commands go to the part whose pattern they match first, and else to the page's main part. A `Reader` types
all of one part. These are typed in tests/systemd: `guest` and `containers` under systemd, `disk` while the guest's
disk is made, and `packages` with a registry at hand.
"""

import re

from tests.docs.pages import PAGES, commands

MAIN = "main"
PARTS = {
    "README.md": {"packages": "venv|pip install|demo"},
    "install.md": {"disk": "-m venv|--no-index", "packages": "pip ", "guest": ""},
    "init.md": {"guest": ""},
    "sqlite.md": {"guest": ""},
    "hosts.md": {"guest": "sudo glp-audit", "containers": "^docker|^podman"},
    "moving-from-the-reference.md": {"guest": "glp-audit (install|hosts)"},
    "archives.md": {"broken": "--ticket"},
    "rest-and-llm.md": {"models": "^export"},
    "cli.md": {
        "guest": "glp-audit (doctor|install|uninstall)",
        "evidence": "glp-audit evidence",
        "fleet": "glp-audit fleet",
        "keeping": "glp-audit (archive|backup|erase|restore|retention|run-log|segment)",
        "people": "glp-audit (login|logout|signer)",
        "qualify": "glp-audit qualify",
        "review": "glp-audit (approv|reconcile|reject|review)",
    },
}
NOT_TYPED = {"make test": ".ci/run runs it, and a test cannot"}


def bare(command):
    return re.sub(r"\s+# .*", "", command)


def part_of(page, command):
    return next((part for part, pattern in PARTS.get(page, {}).items() if re.search(pattern, command)), MAIN)


def steps(page, part):
    """Each command of that part, with the lines that it is said to print."""
    typed = [(bare(command), printed) for command, printed in commands(page) if bare(command) not in NOT_TYPED]
    return [step for step in typed if part_of(page, step[0]) == part]


def all_commands(part):
    """Those of every page, each once."""
    return list(dict.fromkeys(command for page in PAGES for command, _ in steps(page, part)))
