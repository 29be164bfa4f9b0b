"""Sends the trail as a BagIt folder (RFC 8493), whose `data` is laid out like the state folder.

It runs in a process of its own, which may therefore read database files as plain bytes.
"""

import hashlib
import shutil
import tempfile
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import apsw
import msgspec

from glp_daemon.journal.files import StateFolder, head_bytes, journal_files
from glp_daemon.journal.gaps import is_whole
from glp_daemon.journal.joints import check_joints, tip_of
from glp_daemon.journal.trail import Segment, Trail, open_trail
from glp_daemon.keeping.export import PIECE_BYTES
from glp_daemon.keeping.export_folder import SPACE_LEFT_BYTES
from glp_daemon.keeping.recovery import SEALED, sealed_keys
from glp_daemon.proof.records import key_records
from glp_schema.chain import decode_entry
from glp_schema.errors import GlpError
from glp_schema.published import json_schemas
from glp_schema.sealing import ANCHOR_SUBJECT, CHECKPOINT_SUBJECT, Anchored

FILE_LIST, MANIFEST, SIGNATURE = "manifest-sha256.txt", "manifest.json", "manifest.note"
DECLARATION = b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
ENCLOSED = Path(__file__).with_name("enclosed")

File = tuple[str, Iterable[bytes]]


def send_bag(journal: Path, staging: Path, progress: Callable[[str, bytes], None]) -> dict[str, Any]:
    """Sends the payload and its list. Gives the facts for the manifest."""
    gaps, listing = check_joints(journal).notes, b""
    staging.mkdir(mode=0o700, exist_ok=True)
    with open_trail(journal) as trail, tempfile.TemporaryDirectory(dir=staging) as scratch:
        live, kept = trail.segments[-1], sum(each.last - each.first + 1 for each in trail.segments if not each.broken)
        facts = {
            "head": tip_of(live),
            "first_seq": trail.segments[0].first,
            "entries": kept,
            "complete": is_whole(trail, live.last),
        }
        for name, pieces in _payload(trail, Path(scratch, "snapshot.db")):
            digest = hashlib.sha256()
            for piece in _in_pieces(pieces):
                digest.update(piece)
                progress(f"data/{name}", piece)
            listing += f"{digest.hexdigest()}  data/{name}\n".encode()
    progress(FILE_LIST, listing)
    return facts | {"format": "bagit", "gaps": gaps, "sha256": hashlib.sha256(listing).hexdigest()}


def tag_files(manifest: bytes, signature: str, listing_sha256: str, day: str) -> dict[str, bytes]:
    info = f"Bagging-Date: {day}\nExternal-Description: A glp-audit trail. See data/FORMAT.md.\n".encode()
    files = {"bagit.txt": DECLARATION, "bag-info.txt": info, MANIFEST: manifest, SIGNATURE: signature.encode()}
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()} | {
        FILE_LIST: listing_sha256
    }
    return files | {"tagmanifest-sha256.txt": "".join(f"{value}  {name}\n" for name, value in hashes.items()).encode()}


def _payload(trail: Trail, snapshot: Path) -> Iterator[File]:
    live = trail.segments[-1]
    yield SEALED, [sealed_keys(StateFolder(live.path.parent).private)]
    yield "checkpoints.txt", (f"{each['note']}\n".encode() for each in _details(trail, CHECKPOINT_SUBJECT, ""))
    yield "timestamps.jsonl", _time_stamps(trail)
    yield "keys.txt", [f"{each.key}\n".encode() for each in key_records(live.stored)]
    for name, content in json_schemas().items():
        yield f"schemas/{name}", [content]
    for name in ("FORMAT.md", "verify_archive.py"):
        yield name, [(ENCLOSED / name).read_bytes()]
    yield "journal.head", [head_bytes(tip_of(live))]
    yield "journal.db", _snapshot(live, snapshot)
    sound = {each.number: each for each in trail.segments if not each.broken}
    for number, path in StateFolder(live.path.parent).closed_segments().items():
        for file in journal_files(path):
            name = f"segments/{number:06}/{file.name}"
            if number in sound and file == path:
                yield name, _snapshot(sound[number], snapshot)
            elif file.suffix == ".head" or (number not in sound and not name.endswith("-shm")):
                yield name, _read(file)


def _snapshot(segment: Segment, file: Path) -> Iterator[bytes]:
    """The segment as its open read transaction sees it, in one file. The transaction ends before the slow part."""
    size = segment.stored.pragma("page_count") * segment.stored.pragma("page_size")
    if (free := shutil.disk_usage(file.parent).free) < size + SPACE_LEFT_BYTES:
        cause = (
            f"A snapshot needs {(size + SPACE_LEFT_BYTES) >> 20:,} MiB on the journal's disk, which has {free >> 20:,}."
        )
        raise GlpError(cause, "Make room, and try again.")
    with closing(apsw.Connection(str(file))) as copy:
        copy.pragma("synchronous", "off")  # the receiver syncs what it keeps
        with copy.backup("main", segment.stored, "main") as backup:
            backup.step()
        copy.pragma("journal_mode", "delete")  # so that reading an archive never adds files to it
    segment.stored.execute("COMMIT")
    yield from _read(file)
    file.unlink()


def _read(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(PIECE_BYTES):
            yield piece


def _in_pieces(parts: Iterable[bytes]) -> Iterator[bytes]:
    """At least one piece, so that an empty file is made too."""
    piece = bytearray()
    for part in parts:
        piece += part
        if len(piece) >= PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


def _details(trail: Trail, subject: str, up_to: str) -> Iterator[dict[str, Any]]:
    query = "SELECT entry FROM journal WHERE subject BETWEEN ? AND ? ORDER BY subject, seq"
    for segment in trail.segments:
        for (text,) in () if segment.broken else segment.rows(query, (subject, subject + up_to)):
            if "note" in (detail := decode_entry(text).detail or {}):
                yield detail


def _time_stamps(trail: Trail) -> Iterator[bytes]:
    for detail in _details(trail, ANCHOR_SUBJECT, chr(0x10FFFF)):
        if (anchored := msgspec.convert(detail, Anchored)).token:
            yield (
                msgspec.json.encode({"note": anchored.note, "token": b64encode(b"".join(anchored.token)).decode()})
                + b"\n"
            )
