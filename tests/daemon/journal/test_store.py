"""What the writer checks for itself, since its own inserts pass no trigger."""

from contextlib import closing

import apsw
import pytest

from glp_daemon.journal.files import head_path
from glp_daemon.journal.store import BrokenTrail, Store, checked_tip
from glp_schema.chain import encode_entry, entry_hash
from glp_schema.entry import system_event
from tests.support.journals import unguarded


def append(store):
    entry = system_event("test")
    entry.seq, entry.prev_hash = store.tip.seq + 1, store.tip.entry_hash
    encoded = encode_entry(entry)
    store.append([(entry.seq, encoded, entry_hash(encoded))], [(entry.seq, b"salt", b"{}")])


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "journal.db")) as store:
        append(store)
        append(store)
        yield store


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM journal",
        "DELETE FROM journal WHERE seq = 2",
        "UPDATE journal SET entry_hash = 'other' WHERE seq = 2",
        "INSERT INTO journal (seq, entry, entry_hash) SELECT 9, entry, entry_hash FROM journal WHERE seq = 2",
    ],
)
def test_nothing_is_appended_to_a_journal_whose_end_was_changed_under_the_writer(store, change):
    with unguarded(store.path) as database:
        database.execute(change)
    with pytest.raises(apsw.ConstraintError, match="no longer ends"):
        append(store)
    assert store.database.execute("SELECT count(*) FROM journal WHERE seq = 3").get == 0


def test_the_writer_cannot_delete_a_body_that_no_erasure_names(store):
    with pytest.raises(apsw.ConstraintError, match="erasure"):
        store.delete_body(1)
    assert store.database.execute("SELECT count(*) FROM bodies").get == 2


@pytest.mark.parametrize("damaged", [b'{"deep":' + b"[" * 200_000, b'{"entry_hash":"\xff"}'], ids=["deep", "no UTF-8"])
def test_a_head_file_that_cannot_be_decoded_is_unreadable(store, damaged):
    head_path(store.path).write_bytes(damaged)
    with pytest.raises(BrokenTrail, match="missing or unreadable"):
        checked_tip(store.path)
