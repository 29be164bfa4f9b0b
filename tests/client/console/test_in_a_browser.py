"""The console in real headless Chromium, on a real daemon."""

import csv
import io
from contextlib import closing
from pathlib import Path

import apsw
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from tests.support.approvals import on_disk
from tests.support.console import chromium, opened, running_console, start_with_reviewer
from tests.support.host import succeeded, text_of
from tests.support.lab import Lab
from tests.support.regulated import ADA
from tests.support.signers import password_of
from tests.support.waiting import PATIENCE_SECONDS

PASSWORD = password_of("rita")
MARKUP = '</textarea>"><img src=x><b id=planted>{{ 7*7 }}</b>'
AWKWARD = f"Größe 測定値 \u202efdp.exe {MARKUP}"
AS_SHOWN = AWKWARD.replace("\u202e", "\\u202e")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def busy():
    """A lab with awkward text in a write, in a refusal and in a held write."""
    with Lab() as lab:
        host = start_with_reviewer(lab).host(uid=ADA, name=MARKUP)
        host.call("cells__set", cell="A1", value="x" * 30_000 + "THE END", _glp_reason="A long value is written")
        for tool in ("cells__set", "cells__set_checked", "lab__delete_" + MARKUP):
            host.call(tool, cell="B2", value=AWKWARD, _glp_reason=AWKWARD, **{AWKWARD: 1})
        for number in range(101):
            host.call("lab__delete_sheet", _glp_reason=f"Refused attempt number {number}")
        yield lab


@pytest.fixture(scope="module")
def page(browser, busy):
    with running_console(busy) as link:
        yield opened(browser, link)


def click(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def tab_to(page, target):
    element = target.element_handle()
    for _ in range(80):
        page.keyboard.press("Tab")
        if element.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab does not reach {target}")


@pytest.mark.long
def test_by_keyboard_alone_a_held_write_is_approved_found_flagged_signed_off_and_reported(browser, lab):
    def press(name, role="link", key="Enter"):
        tab_to(page, page.get_by_role(role, name=name).first)
        with page.expect_navigation():
            page.keyboard.press(key)

    def type_into(label, text):
        tab_to(page, page.get_by_label(label).first)
        page.keyboard.type(text)

    lab.config["review"] = {"unattended": ["ada"]}  # the same findings at any hour
    host = start_with_reviewer(lab).host(uid=ADA)
    host.call("cells__set", cell="B2", value="1.51", _glp_reason="Entering the balance reading")
    write = {"cell": "B2", "value": "1.15", "_glp_reason": "Transposed digits in the weighing"}
    assert not succeeded(host.call("cells__set_checked", **write))
    with running_console(lab) as link:
        page = opened(browser, link)
        complaints, asked = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: asked.append(request.url))

        press("Approvals")
        press("Open request")
        expect(page.locator("section", has_text="What is there now")).to_contain_text("1.51")
        type_into("Approve:", " ")
        type_into("Comment", "Agrees with the printout")
        type_into("Password", "not the password")
        press("Sign my decision", "button")
        expect(page.get_by_role("alert")).to_contain_text("password")
        expect(page.get_by_label("Comment")).to_have_value("Agrees with the printout")
        assert "not the password" not in page.content()
        assert text_of(host.call("cells__get", cell="B2")) == "1.51"
        complaints.clear()  # the browser logs the status of that answer
        type_into("Password", PASSWORD)
        press("Sign my decision", "button")
        expect(page.get_by_role("status")).to_contain_text("Approved and signed")
        assert text_of(host.call("cells__set_checked", **write)) == "1.15"

        press("Trail")
        type_into("Words", "transposed")
        type_into("Outcome", "done")
        press("Search", "button")
        [seq] = page.locator("td.seq").all_inner_texts()
        press(seq)
        assert page.locator(".difference pre").all_inner_texts() == ["1.51", "1.15"]
        signature = page.locator("tr", has_text="Electronic signature")
        expect(signature).to_contain_text("Rita Invented")
        expect(signature).to_contain_text("Meaning: approved")
        type_into("Your note", "Ask for the original printout")
        press("Flag for follow-up", "button")
        expect(page.locator(".note.flag")).to_contain_text("Ask for the original printout")

        press("Review")
        press("Show the findings", "button")
        expect(page.get_by_role("link", name="Sign this period")).to_have_count(0)
        for box in page.locator("section:has(details[open])").get_by_role("checkbox").all():
            tab_to(page, box)
            page.keyboard.press("Space")
        type_into("Your note", "Looked at each, and all are explained")
        press("Close as acceptable", "button")
        press("Sign this period")
        expect(page.locator(".statement")).to_contain_text("Rita Invented")
        assert not lab.entries(method="review/signed")
        type_into("Password", PASSWORD)
        press("Sign", "button")
        expect(page.get_by_role("status")).to_contain_text("You have signed")

        tab_to(page, page.locator("tr", has_text="Rita Invented").get_by_role("link", name="Report"))
        with page.expect_navigation():
            page.keyboard.press("Enter")
        tab_to(page, page.get_by_role("button", name="Download"))
        with page.expect_download() as download:
            page.keyboard.press("Enter")
        report = " ".join(" ".join(each.extract_text() for each in PdfReader(download.value.path()).pages).split())
    assert download.value.suggested_filename.endswith(".pdf")
    assert "Ask for the original printout" in report
    assert "Rita Invented" in report
    [signed] = lab.entries(method="review/signed")
    assert (signed["principal"]["id"], signed["detail"]["flagged"]) == ("rita", 1)
    assert PASSWORD.encode() not in on_disk(lab)
    assert complaints == []
    assert all(url.startswith(link.partition("enter")[0]) for url in asked)
    lab.cli("verify")


def test_markup_and_direction_overrides_stay_text_on_every_page_that_shows_them(page, busy):
    def check():
        expect(page.locator("main")).to_contain_text(AS_SHOWN)
        assert "\u202e" not in page.content()
        assert page.locator("img, #planted").count() == 0

    [write] = [call for call in busy.calls() if call["tool"] == "cells__set" and call["reason"] == AWKWARD]
    for path in ("/trail?order=oldest", "/review/findings", "/approvals"):
        page.goto(path)
        check()
    click(page, "Open request")
    check()
    page.goto(f"/trail/{write['seq']}")
    page.get_by_label("Your note").fill(AWKWARD)
    click(page, "Only comment", "button")
    expect(page.locator(".note")).to_contain_text(AS_SHOWN)
    expect(page.locator(".difference")).to_contain_text(AS_SHOWN)
    check()
    page.goto("/trail")
    page.get_by_label("Person").fill(MARKUP)
    click(page, "Search", "button")
    expect(page.get_by_label("Person")).to_have_value(MARKUP)
    assert page.locator("img, #planted").count() == 0


@pytest.mark.parametrize("words", ["Größe", "測定値"])
def test_umlauts_and_japanese_are_found_shown_in_the_shipped_font_and_reported(page, words):
    page.goto("/trail")
    page.get_by_label("Words").fill(words)
    page.get_by_label("Tool").fill("cells__set")
    click(page, "Search", "button")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert page.evaluate("document.fonts.ready.then(fonts => [...fonts].map(font => font.status))") == ["loaded"]
    click(page, "Make a report of this search")
    page.get_by_label("Format").select_option("csv")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").first.click()
    _, row = csv.reader(io.StringIO(Path(download.value.path()).read_text(encoding="utf-8-sig")))
    assert any("Größe 測定値" in cell for cell in row)


def test_pages_of_a_search_and_of_a_group_hold_each_row_once(page, busy):
    def all_rows():
        rows = page.locator("td.seq").all_inner_texts()
        while page.get_by_role("link", name="Next page").count():
            click(page, "Next page")
            rows += page.locator("td.seq").all_inner_texts()
        return [*map(int, rows)]

    refused = [call["seq"] for call in busy.calls() if (call["principal_id"], call["status"]) == ("ada", "denied")]
    page.goto("/trail?tool=lab__delete_*")
    assert all_rows() == refused[::-1]
    page.goto("/review/findings")
    click(page, "See all 102")
    assert all_rows() == refused


def test_a_long_value_is_cut_says_so_and_can_be_seen_whole(page, busy):
    [write] = [call for call in busy.calls() if call["reason"] == "A long value is written"]
    page.goto(f"/trail/{write['seq']}")
    assert "THE END" not in page.content()
    click(page, "Show everything")
    expect(page.locator(".difference")).to_contain_text("THE END")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_every_kind_of_entry_has_a_page(page, busy):
    kinds = {(entry["kind"], entry.get("method"), entry.get("status")): entry["seq"] for entry in busy.entries()}
    assert len(kinds) > 8
    for kind, seq in kinds.items():
        assert page.goto(f"/trail/{seq}").status == 200, (kind, page.get_by_role("alert").inner_text())


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("/trail?since=01/02/2027", "is ambiguous"),
        ("/trail?stauts=ok", "Did you mean status?"),
        ("/trail/99999999", "There is no entry"),
        ("/trail/" + "9" * 5000, "is not the number of an entry"),
        ("/review/findings?since=2025-02-01&until=2025-01-01", "Swap them"),
        ("/review/sign", "still open"),
        ("/approvals/00000000", "no longer waits"),
        ("/nowhere", "There is no such page"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_address_or_filter_gets_a_page_with_the_cause(page, path, said):
    assert page.goto(path).status in (400, 404)
    expect(page.locator("main")).to_contain_text(said)


def test_the_trail_can_be_verified_and_the_chart_leads_to_a_days_calls(page):
    page.goto("/verify")
    click(page, "Check now", "button")
    expect(page.get_by_text("The trail is intact.")).to_be_visible()
    page.goto("/")
    page.locator(".chart rect.trouble").last.click()
    expect(page.locator("tbody tr")).to_have_count(50)
    assert page.get_by_label("First day").input_value() == page.get_by_label("Last day").input_value() != ""


def test_a_role_is_told_kindly_what_it_may_not_see_and_no_refusal_is_recorded(browser, busy):
    refusals = len(busy.entries(status="denied"))
    with running_console(busy, "--role", "operator") as link:
        page = opened(browser, link)
        expect(page.locator(".figure")).to_have_text("Working")
        for name in ("Trail", "Approvals", "Review", "Reports"):
            click(page, name)
            expect(page.locator("h1")).to_have_text(name)
            expect(page.locator("main")).to_contain_text("not open to your role (operator)")
    assert len(busy.entries(status="denied")) == refusals


def test_a_change_of_settings_shows_old_and_new_and_a_doctored_trail_is_called_broken(browser, lab):
    lab.start().host().call("lab__write_cell", _glp_reason="Entering the first reading")
    lab.config["policy"]["deny"] = ["lab__crash"]
    lab.reload("--change-reason", "Deleting is allowed again")
    with running_console(lab) as link:
        page = opened(browser, link)
        page.goto("/trail?record_class=config&text=allowed")
        page.locator("td.seq a").first.click()
        expect(page.locator("tr", has_text="policy.deny").locator("pre")).to_contain_text(
            ["lab__delete_*", "lab__crash"]
        )
        with closing(apsw.Connection(str(lab.journal))) as journal:
            journal.set_busy_timeout(PATIENCE_SECONDS * 1000)
            journal.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
            journal.execute("UPDATE journal SET entry = replace(entry, 'first reading', 'other reading')")
        page.goto("/verify")
        click(page, "Check now", "button")
        expect(page.get_by_role("alert")).to_contain_text("NOT intact")
        page.goto("/")
        expect(page.locator(".figure.bad")).to_have_text("Calls are stopped")
