"""What someone with root can do to a stopped daemon's files."""

import asyncio
import json
import shutil

from glp_daemon.journal.files import StateFolder, head_bytes
from glp_daemon.journal.writer import Journal
from glp_schema.chain import GENESIS_HASH, Head, entry_hash
from glp_schema.entry import system_event
from tests.support.journals import unguarded


def write(lab, reason="Entering the weight"):
    return lab.host().call("lab__write_cell", cell="A1", value=1, _glp_reason=reason)


async def add_entries(state_dir, count, **fields):
    journal = Journal(StateFolder(state_dir))
    await asyncio.gather(*(journal.append(system_event("filler", **fields)) for _ in range(count)))
    journal.close()


def rechain(journal, change, keep=lambda entry: True):
    """Writes the chain and its head again. The entries that are dropped must have no bodies after them."""
    with unguarded(journal) as database, database:
        rows = list(database.execute("SELECT seq, entry FROM journal ORDER BY seq"))
        head = Head(GENESIS_HASH, 0)
        for seq, text in rows:
            if not keep(entry := json.loads(change(text))):
                database.execute("DELETE FROM journal WHERE seq >= ?; DELETE FROM bodies WHERE seq >= ?", (seq, seq))
                break
            text = json.dumps(entry | {"prev_hash": head.entry_hash}, separators=(",", ":"), ensure_ascii=False)
            head = Head(entry_hash(text.encode()), seq)
            database.execute("UPDATE journal SET entry = ?, entry_hash = ? WHERE seq = ?", (text, head.entry_hash, seq))
    journal.with_suffix(".head").write_bytes(head_bytes(head))


def other_reason(text):
    return text.replace("Entering the weight", "Entering the height")


def replace_everything(lab):
    """A new history under a new key, longer than the old one and flawless in itself."""
    old_length = len(lab.entries())
    shutil.rmtree(lab.state_dir)
    lab.start()
    host = lab.host()
    for _ in range(old_length):
        host.call("lab__echo", text="invented")
    lab.stop()
