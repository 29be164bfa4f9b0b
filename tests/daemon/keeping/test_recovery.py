"""What a lab still has after a restore."""

import asyncio
import shutil

import pytest

from glp_schema.control.tokens import CREATE_TOKEN, CreateParams
from tests.daemon.proof.forging import add_entries
from tests.support.host import succeeded
from tests.support.keeping import WHY, write
from tests.support.regulated import DAEMON, IVAN, RegulatedLab
from tests.support.signers import client_of, enrol, signed

REASON = ("--reason", "The disk failed")


def test_a_backup_and_the_recovery_key_bring_back_every_key_on_a_new_disk():
    with RegulatedLab() as lab:
        lab.config["encryption"] = {"bodies": True}
        lab.config["bodies"] = {"tools": {"lab__echo": {"mode": "hash_only"}}}
        own, private, host = lab.folder_of(IVAN, "ivan"), lab.state_dir / "private", lab.start().host()
        key = lab.cli("key").stdout.strip()
        assert "recovery.key" in lab.cli("backup", "--out", own / "first").stdout
        # Saved once, by hand, before there is a signer.
        (safe := lab.folder / "safe").write_text(
            "\ufeff" + (private / "recovery.key").read_text().upper(), newline="\r\n"
        )
        (private / "recovery.key").unlink()
        enrol(lab, "ivan")
        written = write(lab, host, "donor-4711")
        host.call("lab__echo", text="7.10")
        read = lab.calls()[-1]["seq"]
        lab.cli("backup", "--out", own / "backup")
        lab.stop()
        copied = b"".join(file.read_bytes() for file in (own / "backup").rglob("*") if file.is_file())
        assert not [file for file in (*private.glob("*.key"), *private.glob("*.pem")) if file.read_bytes() in copied]
        shutil.rmtree(lab.state_dir)
        lab.folder_of(DAEMON, "state").chmod(0o2750)

        restore = ("restore", own / "backup", "--config", lab.config_file, *REASON)
        for text, said in (("0" * 64, "does not open"), ("0" * 63, "holds no recovery key")):
            (wrong := lab.folder / "wrong").write_text(text)
            assert said in lab.cli(*restore, "--recovery-key", wrong, uid=0, status=1).stderr
        assert not any(lab.state_dir.iterdir())
        assert "NOT restored" in lab.cli(*restore, uid=0).stdout
        assert "NOT restored" not in lab.cli(*restore, "--recovery-key", safe, uid=0).stdout

        assert succeeded(lab.start().host().call("lab__write_cell", **WHY))
        assert "donor-4711" in str(lab.json("show", written)["arguments"])
        (held := lab.folder / "held.json").write_text('{"text": "7.10"}')
        lab.cli("match", read, held)
        signed(lab, "ivan", "policy", "add", "deny", "lab__raw", *REASON)
        lab.cli("checkpoint")
        lab.cli("verify", "--key", key)


def test_a_restore_keeps_the_holds_and_revocations_that_came_after_its_backup(lab):
    enrol(lab.start(), "ada")
    with client_of(lab) as client:
        kept, leaked = (client.call(CREATE_TOKEN, CreateParams(principal="ada")).id for _ in range(2))
    lab.cli("backup", "--out", lab.folder / "backup")
    lab.cli("token", "revoke", leaked)
    lab.cli("signer", "revoke", "ada", "--reason", "The password was seen")
    lab.cli("retention", "hold", "Inspection", "--reason", "Notice of 3 May")
    lab.stop()
    recovery_key = lab.state_dir / "private/recovery.key"
    lab.cli("restore", lab.folder / "backup", "--config", lab.config_file, *REASON, "--recovery-key", recovery_key)
    assert lab.start().json("status")["reports"]["Legal hold"] == "Inspection"
    assert {row["id"]: row["state"] for row in lab.json("token", "list")} == {kept: "active", leaked: "revoked"}
    assert [row["state"] for row in lab.json("signer")] == ["revoked"]
    lab.signers.clear()
    enrol(lab, "ada")
    lab.cli("verify")


def back_up_and_change_the_key(lab):
    """Gives the keys from before and after."""
    first = lab.cli("key").stdout.strip()
    lab.cli("backup", "--out", lab.folder / "backup")
    lab.cli("key", "rotate", "--reason", "A new year")
    return first, lab.cli("key").stdout.strip()


def restore_and_sign(lab):
    lab.cli("restore", lab.folder / "backup", "--config", lab.config_file, *REASON)
    lab.start().cli("checkpoint")


def test_keys_made_after_the_backup_still_verify_the_trail_and_its_anchor_after_each_restore(lab):
    (lab.folder / "anchor").mkdir()
    lab.config["anchors"] = {"share": {"kind": "folder", "path": "anchor"}}
    keys = [*back_up_and_change_the_key(lab.start())]
    for _ in range(2):  # the first restore changes the key too
        lab.stop()
        restore_and_sign(lab)
        keys.append(lab.cli("key").stdout.strip())
    lab.stop()
    assert len(set(keys)) == 4
    for key in keys:
        lab.cli("verify", lab.state_dir, "--key", key, "--anchors", "--config", lab.config_file)


@pytest.mark.parametrize("fate", ["lost", "forged", "without its key"])
def test_where_the_record_of_a_later_key_is_unusable_the_backups_own_key_signs_on(lab, fate):
    first, later = back_up_and_change_the_key(lab.start())
    lab.stop()
    if fate == "lost":
        for file in lab.state_dir.glob("journal.db*"):
            file.unlink()
    elif fate == "without its key":  # as when an earlier restore's files are the last that can be read
        for file in lab.state_dir.glob("private/checkpoint-key-*.pem"):
            file.unlink()
    else:
        keys = [{"key": first}, {"key": later}]
        asyncio.run(add_entries(lab.state_dir, 1, subject="checkpoint-keys", detail={"keys": keys}))
    restore_and_sign(lab)
    assert later not in lab.cli("key", "list").stdout
    lab.cli("verify", "--key", first)
