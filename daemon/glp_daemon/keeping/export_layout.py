"""Recognises an export, and gives its lines as they were signed, even if a JSON program has laid it out anew."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from glp_daemon.keeping.export import FORMATS, HEADER_MEMBERS, MARK, Line
from glp_daemon.protocol.exact_json import BadJson, without_repeats
from glp_schema.control.copies import Manifest
from glp_schema.errors import CannotCheck
from glp_schema.notes import BadEvidence
from glp_schema.shapes import UNDECODABLE

# A line holds one body of at most 64 MiB: as text, where a byte can take six, and as base64.
MAX_LINE_BYTES = 512 * 1024 * 1024
# An export in another layout has to be read whole.
MAX_RELAID_BYTES = 128 * 1024 * 1024

_MEMBERS = "|".join((*HEADER_MEMBERS, "entries", "manifest", "signature")).encode()
_START = re.compile(rb'[^ -~]{0,3}\s*(\{\s*"(%s)"|%s)' % (_MEMBERS, MARK.encode()))
_FIRST_LINE = re.compile(rb'\{"format":"%s",.*"entries":\[|%s, .*' % (MARK.encode(), MARK.encode()))
_sorted = msgspec.json.Encoder(order="sorted").encode


def starts_as_export(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_START.match(file.read(200).replace(b"\0", b"")))


def signed_lines(path: Path) -> Iterator[bytes]:
    """Line ends, a byte-order mark and blank lines are passed over: the export has none, and they carry nothing."""
    with path.open("rb") as file:
        read = iter(lambda: file.readline(MAX_LINE_BYTES), b"")
        lines = filter(None, (line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n") for line in read))
        if _FIRST_LINE.fullmatch(first := next(lines, b"")):
            yield first
            yield from lines
            return
    if path.stat().st_size > MAX_RELAID_BYTES:
        cause = f"Another program has saved {path} in its own layout, and it is over {MAX_RELAID_BYTES >> 20} MiB."
        raise CannotCheck(cause, "Verify the file as `glp-audit export` wrote it.")
    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
        if "signature" not in document and document.get("format") != MARK:
            raise CannotCheck(f"{path} is JSON, but no export of glp-audit.", "Check that it is the right file.")
        yield from _as_written(document)
    except BadJson:
        raise BadEvidence("The export was altered: a member stands twice.") from None
    except (LookupError, TypeError, *UNDECODABLE):
        raise BadEvidence("The export was cut, or another program has saved it with other content.") from None


def _as_written(document: dict[str, Any]) -> Iterator[bytes]:
    """Only the order of members is restored. One that was added stays, so that the hashes fail."""
    encode, entries, found = msgspec.json.encode, document.pop("entries"), document.pop("manifest")
    signature = document.pop("signature")
    document["filters"] = msgspec.Raw(_sorted(document["filters"]))
    yield encode(_in_order(document, HEADER_MEMBERS))[:-1] + b',"entries":['
    for number, line in enumerate(entries, 1):
        line["entry"] = msgspec.Raw(_sorted(line["entry"]))
        yield encode(_in_order(line, Line.__struct_fields__)) + b"," * (number < len(entries))
    manifest = msgspec.convert(found, Manifest)
    manifest.filters = dict(sorted(manifest.filters.items()))
    is_same = _sorted(msgspec.to_builtins(manifest)) == _sorted(found)
    yield FORMATS["json"].ending.rstrip() % (encode(manifest if is_same else found), encode(signature))


def _in_order(members: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: None for name in names if name in members} | members
