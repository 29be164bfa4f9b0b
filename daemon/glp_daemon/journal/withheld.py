"""Checks a payload that someone holds against the keyed digest in an entry."""

import hmac
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from glp_daemon.journal.recorder import digest_key_id
from glp_daemon.protocol.canonical import canonical
from glp_daemon.protocol.exact_json import BadJson, encode, fields, parse_request, table
from glp_daemon.protocol.request_meta import REASON_ARGUMENT
from glp_schema.chain import payload_digest
from glp_schema.control.payloads import MAX_PROVED_BYTES, Proof
from glp_schema.entry import Entry
from glp_schema.errors import GlpError
from glp_schema.shapes import UNDECODABLE


def prove(entries: list[Entry], compressed: bytes, key_of: Callable[[str], bytes]) -> Proof:
    """A key is given out only with a match: before that, it would let its holder guess at the payload unrecorded."""
    commitments = [
        (entry.seq, key_of(entry.body.nonce), digest)
        for entry in entries
        if entry.body and entry.body.nonce
        for digest in (entry.body.digest, (entry.detail or {}).get("arguments_digest"))
        if digest
    ]
    if not commitments:
        raise GlpError("Nothing of this call was withheld.", "`glp-audit show` prints what the trail keeps of it.")
    for form, candidate in _forms(_unpacked(compressed)):
        for seq, key, digest in commitments:
            if hmac.compare_digest(payload_digest(key, candidate), digest):
                return Proof(True, seq, form, digest, key.hex())
    key_id = digest_key_id(key_of)
    if any(entry.body and entry.body.nonce and not entry.body.nonce.startswith(key_id) for entry in entries):
        cause = "This call's digests were made with a key that the daemon no longer has."
        raise GlpError(cause, "Put the earlier private/digest.key back, and restart the daemon.")
    return Proof(False)


def _unpacked(compressed: bytes) -> bytes:
    unpacker = zlib.decompressobj()
    with suppress(zlib.error):
        held = unpacker.decompress(compressed, MAX_PROVED_BYTES + 1)
        if unpacker.eof:
            return held
    raise GlpError("The payload is too large, or is not compressed by zlib.", "Send it with `glp-audit match`.")


def _forms(held: bytes) -> Iterator[tuple[str, bytes]]:
    """The bytes on the wire that `held` may stand for. Each holds exactly the same data."""
    yield "the file's bytes", held
    try:
        text = held.decode()
    except UnicodeDecodeError:
        return
    block = {"content": [{"type": "text", "text": text}]}
    for result in (block, {**block, "structuredContent": {"content": text}}):
        yield from _spellings("a result that holds the file's text", result)
    spelt = text.removeprefix("\ufeff").strip().encode()
    yield "the file's JSON", spelt
    with suppress(BadJson, *UNDECODABLE):
        yield from _layouts("the file's JSON", spelt)
        if spelt.startswith(b"{") and {"jsonrpc", "result"} <= (message := fields(spelt)).keys():
            yield "the message's result", bytes(message["result"])
            yield from _layouts("the message's result", bytes(message["result"]))
    with suppress(BadJson, *UNDECODABLE):
        # As a tree, 65 MiB of small values would take gigabytes.
        yield from _spellings("the file's JSON", tree := parse_request(spelt))
        if "jsonrpc" in table(tree) and "result" in tree:
            yield from _spellings("the message's result", tree["result"])
        elif isinstance(tree, dict):
            arguments = table(table(tree.get("params")).get("arguments")) if "jsonrpc" in tree else tree
            arguments.pop(REASON_ARGUMENT, None)
            yield "the arguments, keys sorted and without spaces", canonical(arguments)


def _layouts(form: str, spelt: bytes) -> Iterator[tuple[str, bytes]]:
    """Only the spaces change, so this builds no tree."""
    yield f"{form}, without spaces", msgspec.json.format(spelt, indent=-1)
    yield f"{form}, with a space after each comma and colon", msgspec.json.format(spelt, indent=0)


def _spellings(form: str, tree: object) -> Iterator[tuple[str, bytes]]:
    yield f"{form}, without spaces", encode(tree)
    yield f"{form}, as Python's json module spells it", _spaced(tree).encode()


def _spaced(tree: object) -> str:
    if isinstance(tree, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {_spaced(value)}" for key, value in tree.items()) + "}"
    if isinstance(tree, list):
        return "[" + ", ".join(map(_spaced, tree)) + "]"
    return json.dumps(tree) if isinstance(tree, str) else encode(tree).decode()
