"""Starts a new segment while no daemon runs, which is the way on from a trail too broken for it to start."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from glp_daemon.access.people import account_name
from glp_daemon.access.roles import has_scope
from glp_daemon.journal.database import open_for_reading
from glp_daemon.journal.files import StateFolder, sync_wal
from glp_daemon.journal.store import BrokenTrail, checked_tip
from glp_daemon.journal.switch import Draft, finish_switch
from glp_daemon.keeping.closing import all_breaks, find_breaks, writing_a_segment
from glp_daemon.keeping.remains import UNREADABLE, Remains, furthest, known_heads, last_known, read_remains
from glp_daemon.operations.dispatcher import require_reason
from glp_daemon.signatures.keys import KeyFolder, public_key, signature_entry
from glp_schema.config import Config
from glp_schema.control.keeping import Closed
from glp_schema.entry import Actor, Entry
from glp_schema.errors import CannotCheck, GlpError, suggest
from glp_schema.sealing import TRAIL_SUBJECT
from glp_schema.segments import Break, SegmentStart
from glp_schema.signature import SIGNER_SUBJECT


@contextmanager
def claimed(config: Config) -> Iterator[StateFolder]:
    folder = StateFolder(Path(config.state_dir))
    lock = folder.claim()
    try:
        folder.give_to_owner(folder.private)
        finish_switch(folder)
        sync_wal(folder.journal)  # the new segment must not outlast the entry that it follows
        yield folder
    finally:
        os.close(lock)


def close_offline(
    config: Config, reason: str, ticket: str | None, people: list[str], password_of: Callable[[str], str]
) -> Closed:
    require_reason(reason)
    StateFolder(Path(config.state_dir)).refuse_half_restored()
    if not any(Path(config.state_dir).glob("journal.*")) and not StateFolder(Path(config.state_dir)).segments.exists():
        raise GlpError(
            f"There is no trail in {config.state_dir}.", "Check the config, and that you may read the folder."
        )
    with claimed(config) as folder:
        remains = read_remains(folder.journal)
        number = folder.live_number(remains.start)
        breaks = find_breaks(folder.journal, number)
        if number not in (each.segment for each in breaks) and (cause := _why_it_halts(folder, remains)):
            breaks.append(Break(number, cause))
        if breaks and not (ticket or "").strip():
            raise GlpError(f"The trail is broken: {breaks[0].cause}", "Name the incident with --ticket.")
        if breaks and config.profile == "regulated" and len(set(people)) < 2:
            raise GlpError(
                f"The trail is broken, and going on takes two people: {breaks[0].cause}",
                "Give --signer ID twice. Each is asked for their password.",
            )
        start = SegmentStart(number=number + 1, previous_head=remains.tip, ticket=ticket)
        start.open_requests, start.broken = remains.open_requests, all_breaks(remains.start, breaks, start.number)
        signers = [_signer(config, folder, person, password_of) for person in dict.fromkeys(people)]
        entry = own_entry(reason)
        entry.detail = {"signers": [actor.id for actor, _ in signers]}
        with drafted(folder, start) as draft:
            head = draft.begin(entry, start, furthest(remains.tip, *known_heads(folder), last_known(folder)))
            for actor, key in signers:
                # A key that was lost with the trail still proves a password, but its signature could not be checked.
                known = (state.detail or {}) if (state := draft.state(SIGNER_SUBJECT + actor.id)) else {}
                if known.get("key") == public_key(key):
                    if known["state"] == "revoked":  # a crash came before the key's removal
                        raise GlpError(f"The key of `{actor.id}` was revoked. Nothing was done.", "Name a signer.")
                    draft.append(signature_entry(key, actor, None, head, "approved"))
        return Closed(start, head.seq)


@contextmanager
def drafted(folder: StateFolder, start: SegmentStart) -> Iterator[Draft]:
    """A draft with all the state that can be read. It becomes the live segment when the block ends well."""
    with writing_a_segment():
        draft = Draft(folder)
        try:
            try:
                with closing(open_for_reading(folder.journal)) as source:
                    draft.carry_state(source)
                    draft.carry_rest(source, start.open_requests)
            except UNREADABLE:
                draft.state_lost.append("*")
            yield draft
            draft.commit()
        except BaseException:
            draft.discard()
            raise
    finish_switch(folder)


def own_entry(reason: str) -> Entry:
    """With no daemon, all that is proved of the caller is the account that runs this process."""
    account = account_name(os.geteuid())
    actor = Actor(f"account:{account}", account, "none", "process", os.geteuid())
    return Entry(kind="event", record_class="config", principal=actor, reason=reason, status="ok")


def _why_it_halts(folder: StateFolder, remains: Remains) -> str | None:
    """What stops a daemon though the file may be sound by itself."""
    try:
        checked_tip(folder.journal)
    except (BrokenTrail, CannotCheck) as error:
        return error.cause
    if (known := last_known(folder).seq) > remains.tip.seq:
        return f"Entry {known} was written, and is now gone: the journal was replaced or cut."
    with closing(open_for_reading(folder.journal)) as database:
        last = "SELECT entry ->> '$.error' FROM journal WHERE subject = ? ORDER BY seq DESC LIMIT 1"
        recorded: str | None = database.execute(last, (TRAIL_SUBJECT,)).get
    return recorded


def _signer(
    config: Config, folder: StateFolder, person: str, password_of: Callable[[str], str]
) -> tuple[Actor, Ed25519PrivateKey]:
    if (principal := config.principals.get(person)) is None:
        raise GlpError(f"`{person}` is not a principal.", suggest(person, config.principals))
    if (role := next((role for role in principal.roles if has_scope(role, "trail:archive")), None)) is None:
        raise GlpError(f"{principal.name} may not close a segment.", "It takes the role qa or admin.")
    private_key = KeyFolder(folder.private).open_without_journal(person, password_of(principal.name))
    return Actor(person, principal.name, role, "password"), private_key
