"""Each way of tampering with a journal is caught and located."""

import hashlib
import json
import tempfile
from contextlib import closing
from pathlib import Path

import apsw
import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from glp_daemon.journal.verify import verify_journal
from tests.support.journals import copy_journal, unguarded, write_journal

LAST = 20
seqs = st.integers(1, LAST)
few = settings(max_examples=25)


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return write_journal(tmp_path_factory.mktemp("journal"), calls=LAST // 2)


def verdict_after(journal, tamper):
    with tempfile.TemporaryDirectory() as folder:
        copy = copy_journal(journal, Path(folder))
        with unguarded(copy) as database:
            tamper(database)
        return verify_journal(copy)


def assert_caught_at(verdict, seq):
    assert not verdict.ok
    assert (verdict.problems[0].seq, verdict.problems[0].last_good_seq) == (seq, seq - 1)


def forged(database, source, **changes):
    text = rfc8785.dumps(
        json.loads(database.execute("SELECT entry FROM journal WHERE seq = ?", (source,)).get) | changes
    )
    return text.decode(), hashlib.sha256(text).hexdigest()


def test_an_untouched_copy_passes(journal):
    verdict = verdict_after(journal, lambda database: None)
    assert (verdict.ok, verdict.entries, verdict.head.seq) == (True, LAST, LAST)


@few
@given(seqs, st.sampled_from(["reason", "status", "timestamp", "extra"]), st.text(max_size=5))
def test_an_edit_is_located(journal, seq, field, value):
    def edit(database):
        text, _ = forged(database, seq, **{field: f"x{value}"})
        database.execute("UPDATE journal SET entry = ? WHERE seq = ?", (text, seq))

    assert_caught_at(verdict_after(journal, edit), seq)


@few
@given(seqs)
def test_an_edit_with_its_hash_mended_is_located(journal, seq):
    def edit(database):
        database.execute(
            "UPDATE journal SET entry = ?, entry_hash = ? WHERE seq = ?", (*forged(database, seq, reason="x"), seq)
        )

    verdict = verdict_after(journal, edit)
    assert (verdict.ok, verdict.problems[0].seq) == (False, seq)


@few
@given(seqs, st.integers(1, LAST - 1))
def test_a_deletion_or_a_cut_tail_is_located(journal, first, count):
    def delete(database):
        for table in ("journal", "bodies"):
            database.execute(f"DELETE FROM {table} WHERE seq >= ? AND seq < ?", (first, first + count))

    assert_caught_at(verdict_after(journal, delete), first)


@few
@given(st.integers(2, LAST))
def test_an_insertion_is_located(journal, seq):
    def insert(database):
        before = database.execute("SELECT entry_hash FROM journal WHERE seq = ?", (seq - 1,)).get
        row = forged(database, seq, prev_hash=before, reason="planted")
        for later in range(LAST, seq - 1, -1):
            database.execute("UPDATE journal SET seq = seq + 1 WHERE seq = ?", (later,))
        database.execute("INSERT INTO journal (seq, entry, entry_hash) VALUES (?, ?, ?)", (seq, *row))

    verdict = verdict_after(journal, insert)
    assert not verdict.ok
    assert verdict.problems[0].seq in (seq, seq + 1)


@few
@given(st.lists(seqs, min_size=2, max_size=2, unique=True))
def test_a_swap_is_located(journal, pair):
    def swap(database):
        for old, new in ((pair[0], -1), (pair[1], pair[0]), (-1, pair[1])):
            database.execute("UPDATE journal SET seq = ? WHERE seq = ?", (new, old))

    assert_caught_at(verdict_after(journal, swap), min(pair))


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM bodies WHERE seq = 7",
        "UPDATE bodies SET content = '{}' WHERE seq = 7",
        "UPDATE bodies SET salt = 1 WHERE seq = 7",
        "UPDATE bodies SET salt = CAST(salt || '{' AS BLOB), content = substr(content, 2) WHERE seq = 7",
        "UPDATE bodies SET salt = CAST(salt || content AS BLOB), content = '' WHERE seq = 7",
    ],
)
def test_a_deleted_or_altered_body_is_located(journal, statement):
    assert_caught_at(verdict_after(journal, lambda database: database.execute(statement)), 7)


@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_a_file_that_is_cut_short_is_not_intact(journal, tmp_path, share):
    (copy := copy_journal(journal, tmp_path)).write_bytes(journal.read_bytes()[: int(journal.stat().st_size * share)])
    assert "damaged" in verify_journal(copy).problems[0].message


def test_a_body_without_an_entry_fails(journal):
    verdict = verdict_after(journal, lambda database: database.execute("INSERT INTO bodies VALUES (99, x'00', '{}')"))
    assert [(problem.check, problem.seq) for problem in verdict.problems] == [("body", 99)]


def test_a_doctored_view_fails(journal):
    def doctor(database):
        sql = database.execute("SELECT sql FROM sqlite_schema WHERE name = 'calls'").get
        database.execute(f"DROP VIEW calls; {sql} AND seq <> 3")

    verdict = verdict_after(journal, doctor)
    assert [problem.message for problem in verdict.problems] == ["The view calls was altered."]


def test_a_dropped_trigger_fails(journal, tmp_path):
    with closing(apsw.Connection(str(copy_journal(journal, tmp_path)))) as database:
        database.execute("DROP TRIGGER journal_is_never_deleted")
    assert "journal_is_never_deleted is missing" in verify_journal(tmp_path / "journal.db").problems[0].message


def test_an_index_that_hides_a_call_under_the_right_definition_fails(journal, tmp_path):
    copy = copy_journal(journal, tmp_path)
    with closing(apsw.Connection(str(copy))) as database:
        sql = database.execute("SELECT sql FROM sqlite_schema WHERE name = 'journal_by_tool'").get
        database.execute(f"DROP INDEX journal_by_tool; {sql} AND seq <> 3")
        database.pragma("writable_schema", "on")
        database.execute("UPDATE sqlite_schema SET sql = ? WHERE name = 'journal_by_tool'", (sql,))
    with closing(apsw.Connection(str(copy))) as database:
        assert database.execute("SELECT count(*) FROM calls WHERE tool = 'lab__write_cell'").get == LAST // 2 - 1
    assert {problem.check for problem in verify_journal(copy).problems} == {"database"}


def test_a_damaged_list_of_free_pages_fails(journal, tmp_path):
    changed = bytearray(journal.read_bytes())
    changed[39] += 1  # their number, in the file's header
    (copy := copy_journal(journal, tmp_path)).write_bytes(changed)
    assert ["Freelist" in problem.message for problem in verify_journal(copy).problems] == [True]


def test_an_entry_or_a_head_that_is_nested_very_deeply_is_a_finding(journal, tmp_path):
    copy, deep = copy_journal(journal, tmp_path), '{"x":' + "[" * 100_000
    copy.with_suffix(".head").write_text(deep)
    with unguarded(copy) as database:
        database.create_scalar_function("json_extract", lambda *_: None, deterministic=True)  # SQLite's refuses it
        row = (LAST + 1, deep, hashlib.sha256(deep.encode()).hexdigest())
        database.execute("INSERT INTO journal VALUES (?, ?, ?)", row)
    assert {"hash", "head"} <= {problem.check for problem in verify_journal(copy).problems}


def test_a_missing_head_file_fails(journal, tmp_path):
    copy_journal(journal, tmp_path).with_suffix(".head").unlink()
    assert [problem.check for problem in verify_journal(tmp_path / "journal.db").problems] == ["head"]
