"""Each kind of anchor against the real service, and what each shows after root has replaced everything."""

import base64
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomli_w
from botocore.exceptions import ClientError

from glp_daemon.proof.time_stamps import read_roots, stamped_at
from glp_schema.notes import BadEvidence
from tests.daemon.proof import services
from tests.daemon.proof.forging import replace_everything, write
from tests.support.host import succeeded
from tests.support.journals import copy_journal
from tests.support.lab import Lab
from tests.support.waiting import wait_for

KINDS = ["folder", "command", "s3", "timestamp"]


@pytest.fixture(scope="module")
def story():
    """An honest trail that reached all four anchors, and the forged one that took its place."""
    with (
        Lab() as lab,
        services.time_stamp_authority(lab.folder / "tsa") as authority,
        services.locked_bucket(lab.folder / "s3") as (bucket, owner),
    ):
        (lab.folder / "share").mkdir()
        kept = str(lab.folder / "kept")
        lab.config["anchors"] = anchors = {
            "folder": {"kind": "folder", "path": "share"},
            "command": {"kind": "command", "command": ["tee", "-a", kept], "fetch_command": ["cat", kept]},
            "s3": bucket,
            "timestamp": authority,
        }
        write(lab.start())
        (lab.folder / "saved").write_text(lab.cli("checkpoint").stdout)
        wait_for(lambda: len(lab.entries(method="anchor/stored")) == len(KINDS))
        live = lab.json("verify", "--anchors")["assurance"]
        lab.cli("archive", "create", "--out", lab.folder / "archive")
        lab.stop()
        honest, entries = copy_journal(lab.journal, lab.folder / "honest"), lab.entries()
        del lab.config["anchors"]
        replace_everything(lab)

        def verify(journal, kind, status, **changes):
            (file := lab.folder / "inspector.toml").write_text(
                tomli_w.dumps({"anchors": {kind: anchors[kind] | changes}})
            )
            return lab.cli("verify", journal, "--anchors", "--config", file, status=status)

        yield SimpleNamespace(
            lab=lab, live=live, honest=honest, entries=entries, owner=owner, verify=verify, roots=authority["ca_file"]
        )


@pytest.mark.long
def test_the_daemon_compares_the_live_trail_with_its_anchors(story):
    assert story.live["anchored_to"] == story.live["time_stamped_to"] > 0


def test_the_forged_trail_is_flawless_in_itself_and_a_saved_checkpoint_catches_it(story):
    lab = story.lab
    lab.cli("verify", lab.journal)
    assert "were replaced" in lab.cli("verify", lab.journal, "--checkpoint", lab.folder / "saved", status=1).stdout


@pytest.mark.parametrize("kind", KINDS)
def test_each_anchor_vouches_for_the_trail_up_to_its_stop_and_catches_the_forgery(story, kind):
    stop = next(entry["seq"] for entry in story.entries if entry.get("method") == "daemon/stop")
    reach = "Time-stamped" if kind == "timestamp" else "Anchored"
    assert f"{reach} up to entry {stop}" in story.verify(story.honest, kind, 0).stdout
    assert kind in story.verify(story.lab.journal, kind, 1).stdout


def test_the_buckets_owner_can_neither_delete_nor_hide_a_checkpoint(story):
    for version in story.owner.list_object_versions(Bucket="anchors")["Versions"]:
        with pytest.raises(ClientError):
            story.owner.delete_object(Bucket="anchors", Key=version["Key"], VersionId=version["VersionId"])
        story.owner.delete_object(Bucket="anchors", Key=version["Key"])
    assert story.owner.list_objects_v2(Bucket="anchors")["KeyCount"] == 0
    story.verify(story.lab.journal, "s3", 1)


def test_a_trail_stamped_later_than_the_limit_or_by_another_authority_fails(story, tmp_path):
    assert "first stamped it" in story.verify(story.honest, "timestamp", 1, max_delay_days=1e-9).stdout
    other = str(services.make_authority(tmp_path / "other"))
    assert "another authority" in story.verify(story.honest, "timestamp", 1, ca_file=other).stdout


def test_old_stamps_verify_while_the_old_root_stands_beside_a_new_one(story, tmp_path):
    roots = services.make_authority(tmp_path / "new"), Path(story.roots)
    (both := tmp_path / "both.pem").write_text("".join(each.read_text() for each in roots))
    story.verify(story.honest, "timestamp", 0, ca_file=str(both))


def test_openssl_accepts_a_stored_token_and_a_cut_or_misplaced_one_fails(story):
    detail = next(entry["detail"] for entry in story.entries if entry.get("subject") == "anchor/timestamp")
    token, folder = b"".join(map(base64.b64decode, detail["token"])), story.lab.folder / "tsa"
    (folder / "token").write_bytes(token)
    (folder / "note").write_text(detail["note"])
    assert b"OK" in services.openssl(folder, "ts -verify -in token -data note -CAfile ca.pem")
    roots, time = read_roots(folder / "ca.pem"), stamped_at(token, detail["note"], None)
    for bad, note in [(token, "other\n"), *((token[:end], detail["note"]) for end in range(0, len(token), 7))]:
        with pytest.raises(BadEvidence):
            stamped_at(bad, note, roots)
    for at in range(len(token)):
        try:  # some bytes of a token are not signed, but none of them changes what it says
            assert stamped_at(token[:at] + bytes([token[at] ^ 1]) + token[at + 1 :], detail["note"], roots) == time
        except BadEvidence:
            pass


def test_an_archive_holds_time_stamps_that_openssl_accepts(story):
    archive, folder = story.lab.folder / "archive", story.lab.folder / "tsa"
    [stamp] = map(json.loads, (archive / "data/timestamps.jsonl").read_bytes().splitlines())
    (folder / "token").write_bytes(base64.b64decode(stamp["token"]))
    (folder / "note").write_text(stamp["note"])
    assert b"OK" in services.openssl(folder, "ts -verify -in token -data note -CAfile ca.pem")
    assert f"Time-stamped up to entry {stamp['note'].split()[1]}," in story.verify(archive, "timestamp", 0).stdout


def test_an_anchor_that_cannot_be_read_is_no_pass(story):
    assert "cannot be read" in story.verify(story.honest, "folder", 2, path="absent").stderr
    assert "fetch_command" in story.verify(story.honest, "command", 2, fetch_command=[]).stderr


def test_an_unreachable_anchor_stops_no_call_raises_an_alert_and_catches_up_after_a_crash(lab):
    lab.config["anchors"] = {"share": {"kind": "folder", "path": "share", "every_seconds": 0.1, "overdue_seconds": 0.1}}
    note = lab.start().cli("checkpoint").stdout
    assert "is overdue" in wait_for(lambda: lab.entries(method="alert/raised"))[0]["error"]
    assert succeeded(write(lab))
    lab.kill()
    (lab.folder / "share").mkdir()
    lab.start()
    assert wait_for(lambda: list(lab.folder.glob("share/*.checkpoint")))[0].read_text() == note
