"""The manual's pages, and the examples in them."""

import re
import textwrap

from tests.support.programs import ROOT

PAGES = {page.name: page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}

_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def all_blocks(page):
    return [(language, textwrap.dedent(text)) for language, text in _BLOCK.findall(PAGES[page].read_text())]


def blocks(page, language):
    return [text for its, text in all_blocks(page) if its == language]


def is_commands(language, text):
    return language in ("sh", "console") or (not language and text.startswith(("glp-audit", "sudo ")))


def spans(page):
    """What stands in backticks within prose and tables."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", _BLOCK.sub("", PAGES[page].read_text()))]


def commands(page):
    """Each command of the page's blocks, with the lines that it is said to print."""
    found = []
    for language, text in all_blocks(page):
        for line in text.replace("\\\n", "").splitlines() if is_commands(language, text) else ():
            if language == "console":
                if typed := re.match(r"\w*\$ +(.*)", line):
                    found.append((typed[1], []))
                elif line.strip():
                    found[-1][1].append(line)
            elif re.match(r"[^#\s]", line):
                found.append((line, []))
    return found
