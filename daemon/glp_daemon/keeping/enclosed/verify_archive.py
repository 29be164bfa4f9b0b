"""Checks the archive that this file stands in. It needs Python 3.11 or later and the `openssl` command.

    python3 verify_archive.py ARCHIVE [KEY [CHECKPOINT ...]]

KEY is the lab's verifier key or a file that holds it, and each CHECKPOINT a file that was saved earlier.
Get them from somewhere other than the archive. FORMAT.md explains each step.
Exit status: 0 intact, 1 not intact, 2 could not be checked.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from base64 import b64decode
from contextlib import suppress
from functools import reduce
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

ED25519_DER_PREFIX = bytes.fromhex("302a300506032b6570032100")
CUT_OR_MISSING = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, sqlite3.Error)


class NotIntact(Exception):
    pass


def need(condition: object, cause: str) -> None:
    if not condition:
        raise NotIntact(cause)


def signs(key: str, note: str) -> bool:
    text, _, lines = note.rpartition("\n\n")
    name, _, material = key.split("+", 2)
    kind, public = b64decode(material)[0], b64decode(material)[1:]
    for _, signer, value in (line.split(" ") for line in lines.splitlines()):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "key").write_bytes(ED25519_DER_PREFIX + public if kind == 1 else public)
            Path(scratch, "text").write_bytes(text.encode() + b"\n")
            Path(scratch, "signature").write_bytes(b64decode(value)[4:])
            command = "openssl pkeyutl -verify -pubin -keyform DER -inkey key -rawin -in text -sigfile signature"
            command += "" if kind == 1 else " -digest sha256"
            if signer == name and subprocess.run(command.split(), cwd=scratch, capture_output=True).returncode == 0:
                return True
    return False


def check_manifest(bag: Path, given: str | None) -> Any:
    """1. The manifest is signed by the key, or by one that it handed over to."""
    encoded, note = (bag / "manifest.json").read_bytes(), (bag / "manifest.note").read_bytes().decode()
    manifest = json.loads(encoded)
    key = given or manifest["keys"][-1]["key"]
    for record in manifest["keys"]:
        handover = record.get("succession") or ""
        if handover.startswith(f"glp-audit key succession\n{record['key']}\n\n") and signs(key, handover):
            key = record["key"]
    need(note.startswith(f"glp-audit manifest\n{sha256(encoded).hexdigest()}\n\n"), "The manifest was altered.")
    need(signs(key, note), f"The manifest is not signed by {key}.")
    return manifest


def check_files(bag: Path, manifest: Any) -> list[Path]:
    """2. Each file is as the manifest's list says. Gives the journals, oldest first."""
    listing = (bag / "manifest-sha256.txt").read_bytes()
    need(sha256(listing).hexdigest() == manifest["sha256"], "The list of files was altered.")
    listed = {line[66:]: line[:64] for line in listing.decode().splitlines()}
    for name, digest in listed.items():
        need((bag / name).is_file(), f"The file {name} is missing.")
        with (bag / name).open("rb") as file:
            need(file_digest(file, "sha256").hexdigest() == digest, f"The file {name} was altered or cut.")
    for path in bag.glob("data/**/journal.*"):
        need(path.relative_to(bag).as_posix() in listed, f"The file {path} was added.")
    return [*sorted(bag.glob("data/segments/*/journal.db")), bag / "data/journal.db"]


def query(journal: Path, sql: str) -> Any:
    return sqlite3.connect(f"{journal.absolute().as_uri()}?immutable=1", uri=True).execute(sql)


def sound(journals: list[Path]) -> list[Path]:
    """Those that the trail does not record as broken."""
    start = json.loads(query(journals[-1], "SELECT entry FROM journal ORDER BY seq LIMIT 1").fetchone()[0])
    broken = {f"{each['segment']:06}" for each in start.get("detail", {}).get("broken", [])}
    return [journal for journal in journals if journal.parent.name not in broken]


def check_chain(journals: list[Path], manifest: Any) -> int:
    """3. The entries form one chain up to the manifest's head. 4. Each body is there, or was erased on record."""
    broken = set(journals) - set(sound(journals))
    tip: tuple[int, str] | None = (0, "0" * 64) if manifest["first_seq"] == 1 else None
    count, erased, bodiless = 0, set(), set()
    rows = (
        "SELECT CAST(entry AS BLOB), entry_hash, salt, CAST(content AS BLOB) FROM journal LEFT JOIN bodies USING (seq)"
    )
    for journal in journals:
        if journal in broken:
            tip = None
            with suppress(sqlite3.Error):
                erased |= {seq for (seq,) in query(journal, "SELECT seq FROM erased")}
            continue
        for text, stored_hash, salt, content in query(journal, f"{rows} ORDER BY seq"):
            entry, count = json.loads(text), count + 1
            seq, follows = entry["seq"], (entry["seq"] - 1, entry["prev_hash"])
            if entry.get("method") == "segment/start" and entry["kind"] == "event":
                follows = entry["detail"]["previous_head"]["seq"], entry["detail"]["previous_head"]["entry_hash"]
            need(sha256(text).hexdigest() == stored_hash, f"Entry {seq} was altered.")
            need(tip in (None, follows) or (count == 1 and broken), f"Entry {seq} does not follow the one before.")
            committed = entry.get("body", {}).get("sha256")
            if content is not None:
                is_same = len(salt) == 16 and sha256(salt + content).hexdigest() == committed
                need(is_same, f"The body of entry {seq} was altered.")
            elif committed:
                bodiless.add(seq)
            if entry.get("subject") == "erasure":
                erased.update(entry["detail"]["erased"])
            tip = seq, stored_hash
    need(bodiless <= erased, f"The body of entry {min(bodiless - erased, default=0)} is missing.")
    need(tip == (manifest["head"]["seq"], manifest["head"]["entry_hash"]), "The trail does not end in the signed head.")
    return count


def claim(note: str) -> tuple[str, int, bytes]:
    origin, size, root = note.split("\n")[:3]
    return origin, int(size), b64decode(root)


def node(right: bytes, left: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def check_checkpoints(journals: list[Path], manifest: Any, saved: list[str]) -> None:
    """5. The tree over the entries has the root that each recorded and each saved checkpoint states."""
    keys = [record["key"] for record in manifest["keys"]]
    for note in saved:
        need(any(signs(key, note) for key in keys), "A saved checkpoint is cut, altered, or of another trail.")
    unmatched, origin, size = set(map(claim, saved)), keys[0].split("+")[0], 0
    peaks: list[bytes] = []
    for journal in sound(journals):
        rows = query(journal, "SELECT entry FROM journal WHERE subject = 'checkpoint' ORDER BY seq")
        before, roots = query(journal, "SELECT min(seq) - 1 FROM journal").fetchone()[0], {}
        for detail in (json.loads(text)["detail"] for (text,) in rows):
            name, count, root = claim(detail["note"])
            roots[count] = root
            if count == before and (name, count) != (origin, size):  # the entries before are gone, or of another tree
                origin, size, peaks = name, count, [b64decode(peak) for peak in detail["tree"]["peaks"]]
        if size != before:
            continue
        sizes = roots.keys() | {each[1] for each in unmatched}
        for (text,) in query(journal, "SELECT CAST(entry AS BLOB) FROM journal ORDER BY seq"):
            size, peak = size + 1, sha256(b"\x00" + text).digest()
            while len(peaks) >= size.bit_count():
                peak = node(peak, peaks.pop())
            peaks.append(peak)
            if size in sizes:
                root = reduce(node, reversed(peaks))
                need(roots.get(size, root) == root, f"The first {size} entries are not those that were signed.")
                unmatched.discard((origin, size, root))
    need(not unmatched, "A saved checkpoint vouches for entries that are not here: they are gone, or were rewritten.")


def read_saved(file: str) -> str:
    return "".join(f"{line.strip()}\n" for line in Path(file).read_text("utf-8-sig").strip().splitlines())


def main(arguments: list[str]) -> int:
    is_usable = arguments and Path(arguments[0]).is_dir() and all(Path(each).is_file() for each in arguments[2:])
    if not is_usable or not shutil.which("openssl"):
        print(__doc__)
        return 2
    bag, given = Path(arguments[0]), arguments[1].strip() if arguments[1:] else None
    try:
        manifest = check_manifest(bag, read_saved(given).split()[0] if given and Path(given).is_file() else given)
        journals, saved = check_files(bag, manifest), [read_saved(file) for file in arguments[2:]]
        count = check_chain(journals, manifest)
        check_checkpoints(journals, manifest, saved)
    except (NotIntact, *CUT_OR_MISSING) as error:
        print("NOT INTACT:", error if isinstance(error, NotIntact) else f"Something is cut or missing ({error!r}).")
        return 1
    print(f"Intact: {count:,} entries up to entry {manifest['head']['seq']}.", *manifest["gaps"], sep="\n")
    print("The key was given from outside." if given else "The key came from the archive, so its owner is not proved.")
    for note in saved:
        print(f"Unchanged up to entry {claim(note)[1]} since the checkpoint was saved.")
    for journal in sound(journals):
        for (text,) in query(journal, "SELECT entry FROM journal WHERE subject = 'checkpoint-inherited'"):
            print("Not proved: entries {first} to {last} lay unsigned at a start.".format(**json.loads(text)["detail"]))
    print(f"Not checked here: {'' if saved else 'a checkpoint saved earlier, '}time stamps, and people's signatures.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
