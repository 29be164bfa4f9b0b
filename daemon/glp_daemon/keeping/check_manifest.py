"""Checks the signed manifest of an export, an archive or a backup."""

import hashlib

import msgspec

from glp_schema.control.copies import Manifest, PackageVerdict, manifest_statement
from glp_schema.notes import BadEvidence, Note, VerifierKey
from glp_schema.shapes import UNDECODABLE


def open_manifest(encoded: bytes, signature: str, given: list[VerifierKey], verdict: PackageVerdict) -> Manifest:
    """`given` are keys from outside the copy, which vouch for those that they handed over to. Raises `BadEvidence`."""
    verdict.manifest_sha256 = hashlib.sha256(encoded).hexdigest()
    try:
        manifest, note = msgspec.json.decode(encoded, type=Manifest), Note.parse(signature)
        own = [VerifierKey.parse(each.key) for each in manifest.keys]
        keys = list(given or own)
        for before, key, record in zip(own, own[1:], manifest.keys[1:], strict=False):
            if before in keys and key not in keys and record.follows(before):
                keys.append(key)
        signer = note.signer(keys)
    except UNDECODABLE as error:
        raise BadEvidence(f"The manifest is cut or altered: {error}.") from None
    except BadEvidence as error:
        raise BadEvidence(f"The manifest's signature fails. {error.cause}") from None
    if note.text != manifest_statement(verdict.manifest_sha256):
        raise BadEvidence("The manifest was altered: it is not the one that was signed.")
    extent = "It holds the whole trail" if manifest.complete else "It is INCOMPLETE: it holds part of the trail"
    source = (
        "which was given from outside" if given else "which comes from the copy itself; give --key to prove whose it is"
    )
    verdict.manifest, verdict.entries, verdict.head = manifest, manifest.entries, manifest.head
    verdict.summary = [
        f"Intact {manifest.kind}: {manifest.entries:,} entries, made {manifest.made_at} by {manifest.made_by.name}.",
        f"{extent} up to the head {manifest.head}.",
        *(f"Filter: {name} = {value}" for name, value in manifest.filters.items()),
        *manifest.gaps,
        f"Its manifest is signed with the key {signer.label}, {source}.",
    ]
    return manifest
