"""Checkpoints and proofs of one real trail, as an inspector gets them: whole, resaved, cut, altered or foreign."""

import asyncio
import os
import subprocess
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from glp_daemon.proof.growth import MAX_STEP
from glp_daemon.proof.outside import Outside, read_checkpoints, read_keys
from glp_daemon.proof.proving import prove_entry
from glp_daemon.verification import verify_path
from glp_schema.errors import GlpError
from glp_schema.notes import Note
from glp_schema.proofs import EntryProof
from tests.daemon.proof.forging import add_entries, other_reason, rechain, write
from tests.support.journals import copy_journal
from tests.support.lab import Lab
from tests.support.programs import need


@pytest.fixture(scope="module")
def trail():
    with Lab() as lab:
        write(lab.start())
        files = {name: lab.folder / name for name in ("key", "saved", "proof", "tied", "extension")}
        files["key"].write_text(lab.cli("key").stdout)
        files["saved"].write_text(lab.cli("checkpoint").stdout)
        seq = lab.calls()[0]["seq"]
        lab.cli("prove", seq, "--out", files["proof"])
        lab.cli("prove", seq, "--checkpoint", files["saved"], "--out", files["tied"])
        lab.cli("prove", "--checkpoint", files["saved"], "--out", files["extension"])
        assert "no entry 999" in lab.cli("prove", 999, status=1).stderr
        lab.cli("verify", "--key", files["key"].read_text(), "--checkpoint", files["saved"])
        lab.stop()
        yield SimpleNamespace(lab=lab, seq=seq, **files)


def check(trail, path, saved=None):
    outside = Outside(read_keys(str(trail.key)), read_checkpoints(saved) if saved else [])
    return verify_path(path, None, outside, lambda done, total: None)


def spoilt(text):
    """Every way to cut `text`, and to change one character of it."""
    yield from (text[:end] for end in range(len(text.rstrip())))
    yield from (text[:at] + ("B" if text[at] == "A" else "A") + text[at + 1 :] for at in range(len(text)))


def test_verify_says_what_it_proved_and_what_it_did_not(trail):
    lab, last = trail.lab, len(trail.lab.entries())
    proved, _, not_proved = lab.cli("verify", lab.journal).stdout.partition("Not proved:")
    assert f"Signed up to entry {last - 1}, by the trail's own key" in proved
    assert all(word in not_proved for word in ("not from outside", "anchored", "time-stamped", "root"))
    facts = lab.json("verify", lab.journal, "--key", trail.key, "--checkpoint", trail.saved)["assurance"]
    saved_size = int(trail.saved.read_text().split("\n")[1])
    assert (facts["signed_to"], facts["key_from_outside"], facts["saved_checkpoint_to"]) == (last - 1, True, saved_size)


def test_go_accepts_our_checkpoints_and_proofs_and_refuses_an_altered_one(trail, tmp_path):
    environment = {**os.environ, "GO111MODULE": "off", "GOPATH": "/usr/share/gocode"}
    source, peer = Path(__file__).with_name("notes_peer.go"), tmp_path / "peer"
    subprocess.run([need("go"), "build", "-o", peer, source], env=environment, check=True)

    def size_by_go(text):
        command = [peer, trail.key.read_text().strip()]
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False).stdout

    size = trail.saved.read_text().split("\n")[1]
    assert size_by_go(trail.saved.read_text()) == size_by_go(trail.tied.read_text()) == size
    assert size_by_go(trail.saved.read_text().replace(f"\n{size}\n", "\n1\n")) == ""
    assert size_by_go(trail.tied.read_text().replace(f"index {trail.seq - 1}", "index 0")) == ""


def test_a_proof_shows_its_entry_and_needs_a_key_from_outside(trail):
    lab = trail.lab
    assert lab.json("verify", trail.proof, "--key", trail.key)["entry"] == lab.entries(seq=trail.seq)[0]
    assert "--key" in lab.cli("verify", trail.proof, status=2).stderr
    assert check(trail, trail.tied, trail.saved).assurance.saved_checkpoint_to >= trail.seq
    assert check(trail, trail.extension, trail.saved).ok


@pytest.mark.long
@pytest.mark.parametrize("name", ["proof", "extension", "saved", "key"])
def test_no_cut_or_changed_character_passes_or_crashes(trail, tmp_path, name):
    file = tmp_path / "spoilt.tlog-proof"
    for text in spoilt(getattr(trail, name).read_text()):
        file.write_text(text)
        try:
            if name == "key":
                verdict = verify_path(trail.proof, None, Outside(read_keys(str(file))), print)
            elif name == "saved":
                verdict = check(trail, trail.lab.journal, file)
            else:
                verdict = check(trail, file, trail.saved if name == "extension" else None)
        except GlpError:
            continue
        assert not verdict.ok, text


@pytest.mark.parametrize(
    "resave",
    [lambda t: t.replace("\n", "\r\n"), lambda t: "\ufeff" + t, str.strip, lambda t: "\n" + t.replace("\n", " \n  ")],
)
def test_files_that_went_through_mail_or_an_editor_still_verify(trail, tmp_path, resave):
    copies = SimpleNamespace(**{name: tmp_path / name for name in ("key", "saved", "tied")})
    for name, copy in vars(copies).items():
        copy.write_bytes(resave(getattr(trail, name).read_text()).encode())
    assert check(copies, trail.lab.journal, copies.saved).ok
    assert check(copies, copies.tied, copies.saved).ok


def test_a_rewritten_chain_and_head_no_longer_match_the_trails_checkpoints(trail, tmp_path):
    rechain(copy := copy_journal(trail.lab.journal, tmp_path), other_reason)
    assert "it was rewritten" in trail.lab.cli("verify", copy, status=1).stdout


def test_dropping_every_checkpoint_is_caught_by_the_key_and_by_a_saved_checkpoint(trail, tmp_path):
    copy = copy_journal(trail.lab.journal, tmp_path)
    rechain(copy, other_reason, keep=lambda entry: entry.get("subject") != "checkpoint")
    assert "holds no checkpoint" in trail.lab.cli("verify", copy).stdout
    assert "No checkpoint" in trail.lab.cli("verify", copy, "--key", trail.key, status=1).stdout
    assert "rewritten" in trail.lab.cli("verify", copy, "--checkpoint", trail.saved, status=1).stdout


def test_a_tail_cut_together_with_its_head_is_caught_by_a_saved_checkpoint(trail, tmp_path):
    rechain(copy := copy_journal(trail.lab.journal, tmp_path), str, keep=lambda entry: entry["seq"] < trail.seq)
    assert "tail was cut" in trail.lab.cli("verify", copy, "--checkpoint", trail.saved, status=1).stdout


def test_listing_the_real_key_among_a_forged_trails_keys_does_not_excuse_it_from_the_anchor(trail, lab):
    lab.start().stop()
    anchor, [forged] = lab.folder / "share", lab.entries(method="key/created")[0]["detail"]["keys"]
    anchor.mkdir()
    (anchor / "real.checkpoint").write_text(trail.saved.read_text())
    (anchor / "forged.checkpoint").write_text(lab.entries(subject="checkpoint")[0]["detail"]["note"])
    keys = [forged, {"key": trail.key.read_text().strip()}, forged]
    asyncio.run(add_entries(lab.state_dir, 20, subject="checkpoint-keys", detail={"keys": keys}))
    (config := lab.folder / "anchors.toml").write_text('anchors.share = { kind = "folder", path = "share" }')
    assert "rewritten" in lab.cli("verify", lab.journal, "--anchors", "--config", config, status=1).stdout


def test_a_long_trail_is_signed_in_steps_and_any_entry_proves_against_any_later_checkpoint(lab):
    lab.start().stop()
    asyncio.run(add_entries(lab.state_dir, 2 * MAX_STEP + 100))
    lab.start().stop()
    signed = [entry["detail"] for entry in lab.entries(subject="checkpoint")]
    sizes = [each["tree"]["size"] for each in signed]
    assert max(later - earlier for earlier, later in pairwise(sizes)) == MAX_STEP
    for seq in (1, sizes[0], sizes[0] + 1, MAX_STEP, sizes[1], sizes[1] + 1, sizes[-1]):
        first = EntryProof.parse(str(prove_entry(lab.journal, seq, None))).check()
        assert first.size == min(size for size in sizes if size >= seq)
        assert prove_entry(lab.journal, seq, Note.parse(signed[-1]["note"])).check().size == sizes[-1]
    lab.cli("verify", lab.journal)
