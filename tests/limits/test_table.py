"""docs/limits.md and the tests of this folder say the same. A test's name holds the figures that it tries."""

import re
from pathlib import Path

from tests.support.programs import ROOT

# The start of each row, and what the names of its tests contain.
TRIED_BY = {
    "Request": "a_request_has_up_to",
    "Result": "a_result_has_up_to",
    "Reason": "a_reason_has",
    "Calls in flight": "in_flight",
    "Calls that wait": "waiting_stop_reading",
    "One person's calls held": "waiting_for_approval",
    "Upstream processes": "upstream_processes",
    "Sets of capabilities": "sets_of_capabilities",
    "Subscriptions": "subscriptions",
    "Rounds of input": "rounds_of_input",
    "Pages of a list": "pages",
    "Input that an upstream": "not_sent_to_an_upstream",
    "Output that a host": "log_lines_are_dropped",
    "Unread results": "results_unread",
    "An upstream's refused": "refused_messages",
    "An upstream's notifications": "get_a_tenth",
    "An upstream's stderr": "of_stderr",
    "Failed questions": "questions_a_minute",
    "Refusals of an unknown": "refusals_of_a_stranger",
    "Waiting for a slow": "for_a_slow_upstream",
    "An upstream's start": "a_call_may_take_300",
    "Open calls and commands at a stop": "a_stop_waits",
    "Waiting for a daemon": "a_shim_gives",
    "A held call": "a_held_call",
    "Wrong passwords": "wrong_passwords",
    "An idle login": "a_login_may_be_idle",
    "Head of a request": "an_http_head",
    "One person's open": "open_requests_hold",
    "A request to a route": "a_route_takes",
    "Connections": "connections",
    "Config file": "a_config_file",
    "OpenAPI file": "an_openapi_file",
    "A host's config": "a_hosts_file",
    "Import into": "a_sheet_has",
    "Memory for reading": "a_workbook_may_take",
    "A value in the register": "the_register_takes",
    "A line of the reference": "a_reference_trail",
    "Free space for": "an_import_of_a_trail_needs",
    "A file for `match`": "a_file_to_match",
    "An export": "an_export_in_another_layout",
    "Text of a search": "a_search_has",
    "Bodies in one erasure": "an_erasure",
    "Amendments": "amendments",
    "PDF": "a_pdf_has",
}


def figures(text):
    return set(re.findall(r"\d+(?: [kmg]ib)?|million", re.sub(r",(?=\d)", "", text).replace("_", " ").lower()))


def test_each_figure_in_the_table_is_one_that_a_test_tries():
    sources = "".join(file.read_text() for file in Path(__file__).parent.glob("*.py"))
    names = re.findall(r"^def (test_\w+)", sources, re.MULTILINE)
    rows = re.findall(r"^\| (?!What \|)(.+?) \| (.+?) \|", (ROOT / "docs/limits.md").read_text(), re.MULTILINE)
    assert len(rows) == len(TRIED_BY)
    for (what, limit), (start, words) in zip(rows, TRIED_BY.items(), strict=True):
        tests = [name for name in names if words in name]
        assert what.startswith(start)
        assert tests, what
        assert figures(limit) <= figures(" ".join(tests)), what
