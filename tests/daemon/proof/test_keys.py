"""Keys in a file, a systemd credential and a real PKCS#11 token, and handing over from one to the next."""

import base64
import os
import subprocess
import sys

from glp_schema.notes import Note, VerifierKey
from tests.daemon.proof.services import openssl
from tests.support.programs import need
from tests.support.regulated import RegulatedLab
from tests.support.signers import enrol, signed, uid_of

SOFTHSM = "/usr/lib/softhsm/libsofthsm2.so"
MAKE_KEYS = f"""
import pkcs11
with pkcs11.lib({SOFTHSM!r}).get_token(token_label="lab").open(user_pin="1234", rw=True) as session:
    for label, kind, mechanism, curve in (
        ("ed", pkcs11.KeyType.EC_EDWARDS, pkcs11.Mechanism.EC_EDWARDS_KEY_PAIR_GEN, "06032b6570"),
        ("p256", pkcs11.KeyType.EC, pkcs11.Mechanism.EC_KEY_PAIR_GEN, "06082a8648ce3d030107"),
    ):
        curve = {{pkcs11.Attribute.EC_PARAMS: bytes.fromhex(curve)}}
        domain = session.create_domain_parameters(kind, curve, local=True)
        domain.generate_keypair(mechanism=mechanism, store=True, label=label)
"""


def fresh_signer(lab):
    note = Note.parse(lab.cli("checkpoint").stdout)
    return note.signer([VerifierKey.parse(lab.cli("key").stdout.strip())])


def test_after_a_rotation_either_key_checks_the_trail_and_an_old_entrys_proof(lab, tmp_path):
    old = str(fresh_signer(lab.start()))
    lab.cli("key", "rotate", status=1)
    new = lab.cli("key", "rotate", "--reason", "Yearly rotation").stdout.strip()
    assert lab.json("key", "list") == [old, new]
    assert len(list(lab.state_dir.glob("private/*.pem"))) == 1
    lab.cli("prove", 1, "--out", tmp_path / "proof")
    for key in (old, new):
        assert lab.json("verify", "--key", key)["assurance"]["key"] == new
        lab.cli("verify", tmp_path / "proof", "--key", key)
    lab.cli("prove", lab.entries()[-1]["seq"], "--out", tmp_path / "later")
    assert "get the new one from the lab" in lab.cli("verify", tmp_path / "later", "--key", old, status=1).stdout


def test_a_lost_key_is_not_replaced_silently_and_its_successor_must_come_from_outside(lab):
    old = str(fresh_signer(lab.start()))
    lab.stop()
    next(lab.state_dir.glob("private/*.pem")).unlink()
    assert "--old-key-lost" in lab.start().cli("checkpoint", status=1).stderr
    assert lab.entries(method="alert/raised")[0]["detail"]["topic"] == "signing"
    new = lab.cli("key", "rotate", "--old-key-lost", "--reason", "The disk failed").stdout.strip()
    assert "was not named by a key that you gave" in lab.cli("verify", "--key", old, status=1).stdout
    lab.cli("verify", "--key", old, "--key", new)


def test_the_key_moves_to_a_file_and_then_to_a_credential_and_openssl_checks_the_ecdsa_signature(lab, tmp_path):
    openssl(tmp_path, "genpkey -algorithm ed25519 -out file.pem")
    openssl(tmp_path, "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out credential")
    first = str(fresh_signer(lab.start()))
    in_file = {"kind": "file", "path": str(tmp_path / "file.pem")}
    lab.config["checkpoints"] = {"key": in_file}
    lab.reload()
    assert fresh_signer(lab).public in openssl(tmp_path, "pkey -in file.pem -pubout -outform DER")
    lab.stop()
    lab.config["checkpoints"] = {"key": {"kind": "credential", "name": "credential"}, "previous_key": in_file}
    lab.start(env={**os.environ, "CREDENTIALS_DIRECTORY": str(tmp_path)})
    text, _, signature = lab.cli("checkpoint").stdout.partition("\n\n")
    (tmp_path / "text").write_text(text + "\n")
    (tmp_path / "signature").write_bytes(base64.b64decode(signature.split()[2])[4:])
    assert b"OK" in openssl(tmp_path, "dgst -sha256 -prverify credential -signature signature text")
    assert lab.json("verify", "--key", first)["assurance"]["key"] == lab.json("key", "list")[2]


def test_a_token_signs_with_both_algorithms_and_a_wrong_pin_is_named(lab, tmp_path):
    (tmp_path / "tokens").mkdir()
    (tmp_path / "softhsm.conf").write_text(f"directories.tokendir = {tmp_path}/tokens\n")
    environment = {**os.environ, "SOFTHSM2_CONF": str(tmp_path / "softhsm.conf")}
    new_token = [need("softhsm2-util"), "--init-token", "--free", "--label", "lab", "--pin", "1234", "--so-pin", "5678"]
    for command in (new_token, [sys.executable, "-c", MAKE_KEYS]):
        subprocess.run(command, env=environment, check=True)
    (pin := tmp_path / "pin").touch(0o600)
    pin.write_text("9999\n")
    key = {"kind": "pkcs11", "module": SOFTHSM, "token_label": "lab", "label": "ed", "pin_file": str(pin)}
    lab.config["checkpoints"] = {"key": key}
    assert "refused the PIN" in lab.start(env=environment).cli("checkpoint", status=1).stderr
    pin.write_text("1234\n")
    first = fresh_signer(lab)
    key["label"] = "p256"
    lab.reload()
    assert (first.algorithm, fresh_signer(lab).algorithm) == (b"\x01", b"\x02")
    assert not list(lab.state_dir.glob("private/*.pem"))
    lab.cli("verify", "--key", str(first))


def test_in_the_regulated_profile_a_rotation_takes_an_admins_password():
    with RegulatedLab() as lab:
        enrol(lab.start(), "ivan")
        rotate = ("key", "rotate", "--reason", "Yearly rotation")
        assert "admin" in lab.cli(*rotate, uid=uid_of(lab, "ada"), status=1).stderr
        assert "password" in lab.cli(*rotate, stdin=subprocess.DEVNULL, status=1).stderr
        assert lab.entries(method="key/rotated") == []
        signed(lab, "ivan", *rotate)
        [rotated] = lab.entries(method="key/rotated")
        assert lab.entries(method="signature", parent=rotated["parent"])[0]["principal"]["id"] == "ivan"
        lab.cli("verify")
