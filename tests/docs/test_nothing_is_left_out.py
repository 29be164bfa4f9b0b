"""A page that gains an example fails here, until a test runs it."""

import re
from collections import Counter
from pathlib import Path

from tests.docs.pages import PAGES, all_blocks, blocks, commands, is_commands
from tests.docs.parts import MAIN, NOT_TYPED, bare, part_of
from tests.support.programs import ROOT

# tests/systemd takes these parts from every page.
OF_EVERY_PAGE = {"guest", "containers", "disk", "packages"}
# test_examples.py takes these blocks from every page.
CHECKED_EVERYWHERE = {"toml", "sql"}
# Each other block that holds no commands: the file of the test that reads it from its page.
READ_BY = {
    ("alerts.md", "json"): ["docs/test_longer_guides.py"],
    ("approvals.md", "json"): ["docs/test_longer_guides.py"],
    ("hosts.md", "json"): ["docs/test_guides.py"],
    ("hosts.md", "python"): ["docs/test_longer_guides.py"] * 3,
    ("https.md", "json"): ["docs/test_longer_guides.py"],
    ("install.md", "ini"): ["systemd/check_guest.py"],
    ("journal-format.md", "python"): ["daemon/journal/test_documented_verifier.py"],
    ("plugins.md", "python"): ["daemon/plugins/test_plugins.py"],
    ("siem.md", ""): ["docs/test_nothing_is_left_out.py"],
    ("siem.md", "json"): ["docs/test_longer_guides.py"],
}
NOTHING_TO_RUN = {
    ("architecture.md", ""): ["a drawing"],
    ("old-and-new-values.md", ""): ["an excerpt of what `show` prints"],
    ("proof.md", "text"): ["the layout of a checkpoint"],
}


def test_each_command_belongs_to_a_part_that_a_test_types_to_its_end():
    tests = " ".join(" ".join(file.read_text().split()) for file in Path(__file__).parent.glob("test_*.py"))
    opened = re.findall(r'with Reader\([^"]*"([\w-]+\.md)"(.*?)\) as ', tests)
    typed = {(page, (re.findall(r'part="(\w+)"', rest) or [MAIN])[0]) for page, rest in opened}
    lines = [(page, bare(line)) for page in PAGES for line, _ in commands(page)]
    wanted = {(page, part_of(page, line)) for page, line in lines if line not in NOT_TYPED}
    assert {(page, part) for page, part in wanted - typed if part not in OF_EVERY_PAGE} == set()
    assert set(NOT_TYPED) <= {line for _, line in lines}


def test_each_other_block_is_read_by_a_test_or_has_nothing_to_run():
    found = Counter(
        (page, language)
        for page in PAGES
        for language, text in all_blocks(page)
        if language not in CHECKED_EVERYWHERE and not is_commands(language, text)
    )
    assert found == {block: len(each) for block, each in (READ_BY | NOTHING_TO_RUN).items()}
    for (page, _), files in READ_BY.items():
        assert all(page in (ROOT / "tests" / file).read_text() for file in files), page


def test_the_line_for_rsyslog_is_the_one_that_a_real_rsyslog_is_tested_with():
    (line,) = blocks("siem.md", "")
    tested = (ROOT / "tests/daemon/outlets/test_siem.py").read_text()
    assert line.replace("/run/rsyslog-glp-audit.sock", "{folder}/log.sock") in tested
