"""What a restore must not undo: the legal holds, revocations and changes of key that followed the backup."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from glp_daemon.gateway.identity.tokens import SUBJECT as TOKEN_SUBJECT
from glp_daemon.journal.database import open_for_reading
from glp_daemon.journal.files import StateFolder
from glp_daemon.journal.switch import Draft
from glp_daemon.keeping.remains import UNREADABLE
from glp_daemon.keeping.retention import HOLD_SUBJECT
from glp_daemon.proof.keyring import own_key_file
from glp_schema.chain import decode_entry, entry_hash
from glp_schema.config import Config
from glp_schema.entry import Entry, system_event
from glp_schema.notes import BadEvidence, VerifierKey
from glp_schema.sealing import KEYS_SUBJECT, Keys
from glp_schema.signature import SIGNER_SUBJECT

_UNDER = "SELECT CAST(entry AS BLOB), entry_hash FROM {} WHERE subject >= ?1 AND subject < ?1 || char(0x10ffff)"


def repeat_restrictions(draft: Draft, replaced: list[StateFolder], after: int, config: Config) -> None:
    """Records again those that the replaced files still show after entry `after`."""
    latest = {entry.subject: entry for entry in sorted(_states(replaced), key=lambda entry: entry.seq)}
    for subject, entry in latest.items():
        if subject and entry.seq > after and (detail := _restriction(entry, draft.state(subject), config)):
            reason = f"Entry {entry.seq} is lost with the restore, but what it decided still holds."
            draft.append(system_event("segment/repeated", "config", subject=subject, reason=reason, detail=detail))


def _restriction(lost: Entry, restored: Entry | None, config: Config) -> dict[str, Any] | None:
    subject, detail, before = lost.subject or "", lost.detail or {}, (restored and restored.detail) or {}
    if subject.startswith(HOLD_SUBJECT):
        return detail if detail["is_active"] else None
    if subject == KEYS_SUBJECT:
        return detail if _hands_over(before, detail) and _has_newest_key(detail, config) else None
    if not before or before["state"] == "revoked":
        return None
    if subject.startswith(TOKEN_SUBJECT):
        return detail if detail["state"] == "revoked" else None
    # A signer's key has also ended where another has taken its place.
    has_ended = detail["state"] == "revoked" or detail["key"] != before["key"]
    was_confirmed = before.get("replaces", False) or before["state"] == "active"
    return before | {"state": "revoked", "replaces": was_confirmed} if has_ended else None


def _hands_over(restored: dict[str, Any], lost: dict[str, Any]) -> bool:
    """The replaced files may have been forged, so each later key must have been named by the one before."""
    with suppress(msgspec.ValidationError, BadEvidence):
        known, later = (msgspec.convert(each, Keys).keys for each in (restored, lost))
        steps = list(pairwise(later[len(known) - 1 :]))
        if steps and later[: len(known)] == known:
            return all(new.follows(VerifierKey.parse(old.key)) for old, new in steps)
    return False


def _has_newest_key(lost: dict[str, Any], config: Config) -> bool:
    """A change that no readable file records may have deleted it. Nothing could then be signed."""
    newest, private = VerifierKey.parse(lost["keys"][-1]["key"]), StateFolder(Path(config.state_dir)).private
    return bool(config.checkpoints.key or config.checkpoints.previous_key) or own_key_file(private, newest).exists()


def _states(folders: Iterable[StateFolder]) -> Iterator[Entry]:
    for folder in folders:
        with suppress(*UNREADABLE), closing(open_for_reading(folder.journal)) as database:
            for table in ("carried", "journal"):
                for prefix in (HOLD_SUBJECT, TOKEN_SUBJECT, SIGNER_SUBJECT, KEYS_SUBJECT):
                    for text, stored_hash in database.execute(_UNDER.format(table), (prefix,)):
                        if entry_hash(text) == stored_hash:
                            yield decode_entry(text)
