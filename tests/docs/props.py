"""What the manual's examples take for granted, made real."""

import json
import re
import tomllib
from datetime import UTC, datetime, timedelta

import httpx2
import openpyxl

from tests.docs.pages import blocks
from tests.support.waiting import PATIENCE_SECONDS, wait_for

REASON = "Second weighing of the sample"


def setting_of(page, index=0):
    return tomllib.loads(blocks(page, "toml")[index])


def january(lab):
    """The pages' month, as the time that this trail has covered."""
    return {"2027-01-01": lab.entries()[0]["timestamp"], "2027-01-31": datetime.now(UTC).isoformat()}


def last_call(lab):
    return [call for call in lab.calls() if call["method"] == "tools/call"][-1]["seq"]


def cursor_with_a_server(lab, home, name="lab"):
    (home / ".cursor").mkdir()
    entry = next(iter(lab.config["upstreams"].values()))
    (file := home / ".cursor/mcp.json").write_text(json.dumps({"mcpServers": {name: entry}}))
    return file


def evidence_sheet(path, evidence_id):
    book = openpyxl.Workbook()
    book.active.append(["evidence_id", "control_id", "kind", "collected_at", "classification"])
    book.active.append([evidence_id, "CC6.1", "report", f"{datetime.now(UTC) - timedelta(days=2):%Y-%m-%d}", "PUBLIC"])
    book.save(path)


def serve(reader):
    """Starts the lab's daemon with the page's own command."""
    lab = reader.lab
    with lab.log_file.open("ab") as log:
        lab.daemon = reader.start("glp-audit serve", stderr=log)
    wait_for(lambda: '"listening"' in lab.log() or lab.daemon.poll() is not None)


def first_page_of_the_console(reader):
    with reader.watching("glp-audit console") as lines:
        link = next(found[0] for line in lines if (found := re.search(r"http://\S+", line)))
        return httpx2.get(link, follow_redirects=True, timeout=PATIENCE_SECONDS, trust_env=False).text
