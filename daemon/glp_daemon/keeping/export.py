"""Writes an export, a piece at a time. It runs in a process of its own. See docs/export.md."""

import hashlib
from base64 import b64encode
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from glp_daemon.journal.gaps import is_whole
from glp_daemon.journal.joints import check_joints
from glp_daemon.journal.search import filter_conditions
from glp_daemon.journal.trail import Trail, open_trail
from glp_schema.chain import Head, entry_hash
from glp_schema.control.trail import Filters
from glp_schema.errors import GlpError, suggest

PIECE_BYTES = 256 * 1024
MARK = "glp-audit export 1"
HEADER_MEMBERS = ("format", "export_type", "exported_at", "chain_valid", "complete", "filters", "gaps")


class Line(msgspec.Struct, omit_defaults=True, gc=False):
    """An entry of a JSON export. `body` is the payload's text; `stored` the hashed bytes, where those differ."""

    entry: msgspec.Raw
    entry_hash: str
    salt: str | None = None
    body: str | None = None
    stored: str | None = None


class Selection:
    """The entries of the calls and events that the filters match, or with no filter all entries."""

    def __init__(self, trail: Trail, filters: Filters, head: Head, gaps: list[str], made_at: str) -> None:
        self.trail, self.head, self.gaps, self.made_at = trail, head, gaps, made_at
        named = {name: getattr(filters, name) for name in Filters.__struct_fields__ if name != "events"}
        self.filters = {name: value for name, value in named.items() if value is not None}
        self.conditions = filter_conditions(filters) if self.filters else {}
        if trail.boundary:  # any condition leads through the view `activity`, which leaves out what is hidden
            self.filters["visible_to"] = trail.boundary.in_words
            self.conditions["seq > ?"] = 0
        self.filters = dict(sorted(self.filters.items()))  # an order that a verifier can restore
        self.is_complete = not self.filters and is_whole(trail, head.seq)
        self.count = 0

    def entries(self) -> Iterator[tuple[bytes, str, bytes | None, bytes | None]]:
        """Each entry's bytes, hash, salt and stored body, in the order of the chain."""
        matches, values = " AND ".join(self.conditions), tuple(self.conditions.values())
        row_matches = f"SELECT 1 FROM activity WHERE seq = {{}} AND {matches}"
        query = (
            "SELECT request, CAST(entry AS BLOB), entry_hash, CAST(salt AS BLOB), CAST(content AS BLOB)"
            " FROM journal AS j LEFT JOIN main.bodies USING (seq) WHERE seq <= ?"
        )
        for segment in self.trail.segments:
            own = f" AND (request < {segment.first} OR EXISTS ({row_matches.format('coalesce(j.request, j.seq)')}))"
            rows = segment.rows(f"{query}{own if matches else ''} ORDER BY seq", (self.head.seq, *values))
            for request, text, stored_hash, salt, content in rows:
                if matches and request is not None and request < segment.first:
                    asked_in = self.trail.holding(request)
                    if not (asked_in and list(asked_in.rows(row_matches.format("?"), (request, *values)))):
                        continue
                if not segment.broken or entry_hash(text) == stored_hash:
                    self.count += 1
                    yield text, stored_hash, salt, content


def _json(selection: Selection) -> Iterator[bytes]:
    encode, cipher = msgspec.json.Encoder().encode, selection.trail.cipher
    header = MARK, "electronic", selection.made_at, True, selection.is_complete, selection.filters, selection.gaps
    yield encode(dict(zip(HEADER_MEMBERS, header, strict=True)))[:-1] + b',"entries":['
    separator = b"\n"
    for text, stored_hash, salt, content in selection.entries():
        line = Line(msgspec.Raw(text), stored_hash)
        if content is not None:
            line.salt, line.body = (salt or b"").hex(), cipher.open(content).decode(errors="replace")
            line.stored = None if line.body.encode() == content else b64encode(content).decode()
        yield separator + encode(line)
        separator = b",\n"
    yield b"\n"


def _text(selection: Selection) -> Iterator[bytes]:
    encode = msgspec.json.Encoder().encode
    extent = (
        "complete" if selection.is_complete else f"INCOMPLETE {encode([selection.filters, *selection.gaps]).decode()}"
    )
    yield f"{MARK}, made {selection.made_at}, {extent}\n".encode()
    for text, _, _, content in selection.entries():
        entry = msgspec.json.decode(text)
        detail, shown = entry.get("detail"), {"by": entry.get("principal", {}).get("id")}
        shown |= {name: entry.get(name) for name in ("method", "tool", "request", "status", "rule", "reason", "error")}
        # Only these two tell an approval from a rejection, and which call a decision or a finding is about.
        shown |= {"parent": entry.get("parent"), "detail": detail and encode(detail).decode()}
        if entry["kind"] == "imported":  # dated as in searches and filters
            shown["imported_at"], entry["timestamp"] = entry["timestamp"], detail["imported"]["timestamp"]
        shown["body"] = content and selection.trail.cipher.open(content).decode(errors="replace")
        # Each value is a JSON string, so that no text can pass for a line or a field of its own.
        fields = b" ".join(b"%s=%s" % (name.encode(), encode(value)) for name, value in shown.items() if value)
        yield f"{entry['seq']} {entry['timestamp']} {entry['kind']} ".encode() + fields + b"\n"


class Format(NamedTuple):
    suffix: str
    write: Callable[[Selection], Iterator[bytes]]
    ending: bytes  # the last line, with places for the manifest and its signature


FORMATS = {
    "json": Format(".json", _json, b'],"manifest":%s,"signature":%s}\n'),
    "text": Format(".txt", _text, b'{"manifest":%s,"signature":%s}\n'),
}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        remedy = f"{suggest(name, FORMATS)} For pdf, csv or xlsx, a person runs `glp-audit export`."
        raise GlpError(f"`{name[:40]}` is not a format of exports.", remedy)
    return FORMATS[name]


def send_export(
    journal: Path, name: str, filters: Filters, head: Head, made_at: str, progress: Callable[[str, bytes], None]
) -> dict[str, Any]:
    """Sends all but the last line, up to the entry `head`. Gives the facts for the manifest."""
    gaps, digest, piece = check_joints(journal).notes, hashlib.sha256(), bytearray()
    with open_trail(journal) as trail:
        selection = Selection(trail, filters, head, gaps, made_at)
        for written in FORMATS[name].write(selection):
            digest.update(written)
            piece += written
            while len(piece) >= PIECE_BYTES:
                progress("", bytes(piece[:PIECE_BYTES]))
                del piece[:PIECE_BYTES]
        progress("", bytes(piece))
        facts = {"kind": "export", "format": name, "head": head, "first_seq": trail.segments[0].first, "gaps": gaps}
    facts |= {"entries": selection.count, "complete": selection.is_complete, "filters": selection.filters}
    return facts | {"sha256": digest.hexdigest()}
