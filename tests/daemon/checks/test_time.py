"""Days and time limits in other zones, and when the clock is set or the PC sleeps."""

import asyncio
import json
import time
from pathlib import Path

import pytest

from glp_daemon.gateway.identity.provider_keys import KEYS_USABLE_SECONDS, ProviderKeys
from glp_daemon.remote.access import Access
from glp_schema.config import UpstreamConfig
from glp_schema.config.listen import ProviderConfig
from glp_schema.config.remote import OAuthConfig
from glp_schema.control.base import Params
from glp_schema.control.keeping import COMPLETE_STUDY, ERASE, RETENTION, CompleteParams, EraseParams
from glp_schema.control.signers import CONFIRM, ENROL, SIGNERS, ConfirmParams, EnrolParams
from glp_schema.errors import GlpError
from tests.support.approvals import decide, id_in, waiting, with_approvals
from tests.support.clock import Clock
from tests.support.host import succeeded, text_of
from tests.support.https import Authority
from tests.support.keeping import WHY, as_person, close_segment, with_signers, write
from tests.support.quick_start import PYTHON
from tests.support.regulated import ADA, RegulatedLab
from tests.support.remote import Remote
from tests.support.signers import client_of, enrol, password_of, signed
from tests.support.waiting import wait_for

pytestmark = pytest.mark.long

DAY = 24 * 3600


def ask(lab, method, params, person=None):
    with client_of(lab, person) as client:
        return client.call(method, params)


@pytest.mark.parametrize(("zone", "offset", "closed"), [("WEST+8", "-08:00", "20:00"), ("EAST-13", "+13:00", "08:00")])
def test_a_segment_is_kept_to_the_end_of_the_labs_own_last_day(lab, zone, offset, closed):
    (clock := Clock(lab)).set(f"2028-02-29T{closed}{offset}")
    lab.daemon_environment["TZ"] = zone
    close_segment(with_signers(lab))
    as_person(lab, "quinn", COMPLETE_STUDY, CompleteParams(study="S-1", date="today"))
    assert lab.cli("segment", "list", env={"TZ": zone}).stdout.count("2028-02-29") == 3
    clock.set(f"2038-02-28T23:30{offset}")
    assert ask(lab, RETENTION, Params()).segments[0].kept_because == "it is retained until 2038-02-28"
    clock.set(f"2038-03-01T00:30{offset}")
    assert ask(lab, RETENTION, Params()).segments[0].kept_because is None
    lab.stop()


def test_commands_show_days_and_expiries_by_the_labs_clock(lab):
    here = {"env": {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}}
    Clock(lab).set("2027-03-28T00:10+01:00")
    lab.daemon_environment |= here["env"]
    enrol(with_approvals(lab, approval_ttl_seconds=DAY).start(), "pia")
    assert "2027-03-28" in lab.cli("signer", "list", **here).stdout
    assert "until 2027-03-29" in lab.cli("token", "create", "ada", "--days", 1, "--reason", "A trial", **here).stderr
    assert "2027-03-28  2027-03-29" in lab.cli("token", "list", **here).stdout
    held = id_in(lab.host(uid=ADA).call("lab__write_cell", **WHY))
    assert "Expires  2027-03-29 01:" in signed(lab, "pia", "approve", held, **here).stdout
    lab.stop()


def test_entries_follow_a_change_of_the_pcs_zone_without_a_restart(lab):
    lab.config["checks"] = {"every_seconds": 0.05}
    host = lab.start(prefix=[*PYTHON, Path(__file__).with_name("moving.py"), moved := lab.folder / "moved"]).host()
    moved.touch()
    wait_for(lambda: host.call("lab__echo") and lab.entries()[-1]["utc_offset"] == "+13:00")


def test_what_was_dated_by_a_clock_that_was_ahead_does_not_last_until_that_date(lab):
    (clock := Clock(lab)).advance(400 * DAY)
    lab.config["signatures"] = {"max_failures": 1, "password_days": 0}
    lab.config["principals"]["pia"] = {"name": "Pia Principal", "account": 61012, "roles": ["approver"]}
    seq = write(lab, with_signers(lab).host(), "donor-1")
    as_person(lab, "ada", ERASE, EraseParams(seqs=[seq], reason="A request"))
    code = ask(lab, ENROL, EnrolParams(new_password=password_of("pia")), "pia").code
    with pytest.raises(GlpError, match="is wrong"):
        ask(lab, ERASE, EraseParams(seqs=[seq], reason="A request", password="a wrong guess"), "quinn")
    clock.advance(-60)
    assert {row.signer: row.state for row in ask(lab, SIGNERS, Params())}["quinn"] == "locked"
    clock.advance(-400 * DAY)
    assert not as_person(lab, "quinn", ERASE, EraseParams(seqs=[seq], reason="A request")).is_off_disk
    with pytest.raises(GlpError, match="waits"):
        as_person(lab, "ada", CONFIRM, ConfirmParams(person="pia", code_secret=code))
    del lab.config["signatures"]
    lab.reload()
    assert {row.signer: row.state for row in ask(lab, SIGNERS, Params())}["ada"] == "expired"
    lab.stop()


def test_a_clock_that_is_set_back_does_not_keep_a_login_open():
    with RegulatedLab() as lab:
        lab.config["login"], clock = {"accounts": [ADA], "idle_seconds": 1000}, Clock(lab)
        code = signed(lab.start(), "ada", "signer", "enrol", "--as", "ada", "--json").stdout
        lab.cli("signer", "confirm", "ada", json.loads(code)["code"], uid=0)
        signed(lab, "ada", "login", "ada")
        clock.advance(-DAY)
        assert "glp-audit login" in text_of(lab.host(uid=ADA).call("lab__echo"))
        lab.stop()


def test_a_request_expires_while_the_pc_sleeps_and_a_start_with_the_clock_behind_does_not_revive_it(lab):
    clock = Clock(lab)
    host = with_approvals(lab, approval_ttl_seconds=3600).start().host(uid=ADA)
    decide(lab, approved := id_in(host.call("lab__write_cell", cell="A1", **WHY)))
    id_in(host.call("lab__write_cell", cell="A2", **WHY))
    clock.advance(DAY)
    assert waiting(lab) == []
    lab.stop()
    clock.advance(-400 * DAY)
    answer = lab.start().host(uid=ADA).call("lab__write_cell", cell="A1", **WHY)
    assert not succeeded(answer)
    assert [each.id for each in waiting(lab)] == [id_in(answer)] != [approved]
    lab.stop()


def test_an_anchor_is_overdue_though_its_checkpoint_is_dated_ahead(lab):
    (clock := Clock(lab)).advance(400 * DAY)
    lab.config["anchors"] = {"share": {"kind": "folder", "path": "share", "every_seconds": 0.1}}
    lab.start().cli("checkpoint")
    clock.advance(-400 * DAY)
    wait_for(lambda: any("is overdue" in entry["error"] for entry in lab.entries(method="alert/raised")))
    lab.stop()


def test_an_upstreams_token_and_a_providers_keys_age_while_the_pc_sleeps(tmp_path, monkeypatch):
    authority, awake, seen = Authority(tmp_path), time.clock_gettime, []

    async def use_before_and_after_a_sleep(url):
        oauth = OAuthConfig(token_url=url, client_id="lab", client_secret="invented")
        access = Access("far", UpstreamConfig(url=url, ca_file=authority.file, oauth=oauth), {})
        keys = ProviderKeys("far", ProviderConfig(issuer=url, audience="lab", people={}, ca_file=authority.file))
        for slept in (0, 0, KEYS_USABLE_SECONDS):
            monkeypatch.setattr(time, "clock_gettime", lambda clock, slept=slept: awake(clock) + slept)
            await access.sign_in()
            await keys.have("key")
            seen.append(len(provider.seen))
        await access.client.close("The test is over.")

    with Remote(authority) as provider:
        answer = {"issuer": provider.url, "jwks_uri": provider.url, "keys": [{"kid": "key"}]}
        provider.answer = lambda exchange: exchange.reply(answer | {"access_token": "invented", "expires_in": 3600})
        asyncio.run(use_before_and_after_a_sleep(provider.url))
    assert seen == [3, 3, 6]
