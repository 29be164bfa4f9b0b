"""The quick pass of `verify` passes what the daemon writes, and nothing that the walk or SQLite's own check refuses."""

import asyncio
import hashlib
import random
import shutil
import sys
from contextlib import closing

import apsw
import pytest

from glp_daemon.journal import verify, verify_quick
from glp_daemon.journal.files import StateFolder
from glp_daemon.journal.recorder import Recorder
from glp_daemon.journal.redaction import Redactor
from glp_daemon.journal.verify import verify_journal
from glp_daemon.journal.writer import Journal
from glp_schema.entry import Entry, system_event
from glp_schema.errors import CannotCheck
from tests.support.journals import ADA, copy_journal, unguarded
from tests.support.programs import ROOT

BATCH, ROUNDS, PAGE = 8, 8, 4096
LAST = 5 * ROUNDS + 1
INDEXES = [f"journal_by_{name}" for name in ("time", "principal", "tool", "request", "parent", "subject")]


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    """Each index is in use, and there are short, long and erased bodies, and entries with none."""
    state = StateFolder(tmp_path_factory.mktemp("journal"))
    state.private.mkdir()

    async def write():
        recorder = Recorder(Journal(state), Redactor())
        for number in range(ROUNDS):
            request = Entry(kind="request", record_class="access", principal=ADA, tool=f'lab__é"\n{number % 3}')
            seq = await recorder.record(request, b'{\n"n":%d}' % number)
            outcome = Entry(kind="outcome", record_class="access", request=seq, status="ok")
            imported = {"imported": {"timestamp": f"2019-01-0{9 - number}T00:00:00Z"}}
            await asyncio.gather(
                recorder.record(outcome, b'"%s"' % (b"x" * 300 * number)),
                recorder.record(Entry(kind="imported", record_class="access", parent=seq, detail=imported), b"{}"),
                recorder.record(system_event("count", detail={"imported": number})),
                recorder.record(system_event("state", subject=str(number))),
            )
        await recorder.record(system_event("erase", subject="erasure", detail={"erased": [3]}))
        recorder.journal.store.database.execute("DELETE FROM bodies WHERE seq = 3")
        recorder.journal.close()

    asyncio.run(write())
    return state.journal


@pytest.fixture
def copy(journal, tmp_path):
    return copy_journal(journal, tmp_path)


@pytest.fixture
def old_release(tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/format-1/state", tmp_path / "old") / "journal.db"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(verify_quick, "BATCH", BATCH)


@pytest.fixture(params=["alone", "with a helper"])
def either_way(request, monkeypatch):
    if request.param != "alone":
        monkeypatch.setattr(verify_quick, "ENTRIES_WORTH_A_HELPER", 0)


def outcome(path):
    try:
        return verify_journal(path)
    except CannotCheck as error:
        return error.cause


def outcome_without_the_quick_pass(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(verify, "passes_quickly", lambda *_: False)
        return outcome(path)


def test_a_sound_trail_needs_no_slow_check(copy, old_release, either_way, monkeypatch):
    trails = [copy, old_release]
    expected = list(map(outcome_without_the_quick_pass, trails))
    monkeypatch.setattr(verify, "integrity_problems", lambda path: pytest.fail(f"{path} was not passed"))
    assert list(map(outcome, trails)) == expected
    assert [verdict.ok for verdict in expected] == [True, True]


def test_a_helper_that_cannot_start_or_dies_changes_no_verdict(copy, monkeypatch):
    monkeypatch.setattr(verify_quick, "ENTRIES_WORTH_A_HELPER", 0)
    for program in (str(copy.with_name("absent")), shutil.which("false")):
        monkeypatch.setattr(sys, "executable", program)
        verdict = verify_journal(copy)
        assert (verdict.ok, verdict.entries) == (True, LAST)


@pytest.mark.parametrize("seq", [BATCH, BATCH + 1, 3 * BATCH + 2])
def test_a_replaced_entry_is_located_inside_a_batch_and_at_its_edges(copy, either_way, seq):
    with unguarded(copy) as database:
        text = database.execute("SELECT entry || ' ' FROM journal WHERE seq = ?", (seq,)).get
        mended = hashlib.sha256(text.encode()).hexdigest()
        database.execute("UPDATE journal SET entry = ?, entry_hash = ? WHERE seq = ?", (text, mended, seq))
    assert [(problem.check, problem.seq) for problem in verify_journal(copy).problems] == [("link", seq)]


@pytest.mark.parametrize(
    ("seq", "statement"),
    [
        (11, "UPDATE bodies SET salt = CAST(salt || '{' AS BLOB), content = substr(content, 2) WHERE seq = ?"),
        (37, "UPDATE bodies SET salt = CAST(salt || content AS BLOB), content = '' WHERE seq = ?"),
        (37, "UPDATE bodies SET content = content || ' ' WHERE seq = ?"),
        (37, "DELETE FROM bodies WHERE seq = ?"),
        (3, "INSERT INTO bodies VALUES (?, zeroblob(16), '{}')"),
        (14, "INSERT INTO bodies VALUES (?, x'', '')"),
    ],
)
def test_a_body_that_is_changed_planted_or_hidden_in_its_salt_is_located(copy, seq, statement):
    with unguarded(copy) as database:
        database.execute(statement, (seq,))
    assert [(problem.check, problem.seq) for problem in verify_journal(copy).problems] == [("body", seq)]


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("fault", ["one missing", "all rows", "wrong keys", "wrong order", "wrong numbers"])
def test_each_doctored_index_fails_under_its_right_definition(copy, index, fault):
    with closing(apsw.Connection(str(copy))) as database:
        sql = database.execute("SELECT sql FROM sqlite_schema WHERE name = ?", (index,)).get
        start, where = sql.split("WHERE")
        first = database.execute(f"SELECT min(seq) FROM journal WHERE {where}").get
        doctored = {
            "one missing": f"{sql} AND seq <> {first}",
            "all rows": start,
            "wrong keys": sql.replace(")", " || 'x')"),
            "wrong order": sql.replace(")", " DESC, entry_hash)"),
            # A third field passes for the row's number, behind one that a search takes for it.
            "wrong numbers": sql.replace(")", ", seq - 5)"),
        }
        database.execute(f"DROP INDEX {index}; {doctored[fault]}")
        database.pragma("writable_schema", "on")
        database.execute("UPDATE sqlite_schema SET sql = ? WHERE name = ?", (sql, index))
    assert "database" in {problem.check for problem in verify_journal(copy).problems}


@pytest.mark.parametrize("name", ["journal", "bodies", "journal_by_tool"])
def test_a_page_whose_rows_all_read_well_but_whose_free_space_does_not_add_up_fails(copy, name):
    with closing(apsw.Connection(str(copy))) as database:
        page = database.execute("SELECT max(pageno) FROM dbstat WHERE name = ? AND pagetype = 'leaf'", (name,)).get
    changed = bytearray(copy.read_bytes())
    changed[(page - 1) * PAGE + 7] += 1
    copy.write_bytes(changed)
    assert ["Fragmentation" in problem.message for problem in verify_journal(copy).problems] == [True]


def test_an_entry_or_a_head_that_is_nested_very_deeply_is_a_finding(copy):
    deep = '{"x":' + "[" * 100_000
    copy.with_suffix(".head").write_text(deep)
    with closing(apsw.Connection(str(copy))) as database:
        # SQLite would refuse to index it.
        database.create_scalar_function("json_extract", lambda *_: None, deterministic=True)
        database.execute("DROP TRIGGER journal_extends_the_tip")
        database.execute(
            "INSERT INTO journal VALUES (?, ?, ?)", (LAST + 1, deep, hashlib.sha256(deep.encode()).hexdigest())
        )
    assert {"hash", "head"} <= {problem.check for problem in verify_journal(copy).problems}


@pytest.mark.long
def test_a_changed_byte_gives_the_same_verdict_as_without_the_quick_pass(old_release):
    sound, chance, verdicts = old_release.read_bytes(), random.Random(1), []
    # Much of a small file is zeros or the schema's text, so the places are drawn page by page.
    pages = [[at for at in range(start, start + PAGE) if sound[at]] for start in range(PAGE, len(sound), PAGE)]
    for _ in range(100):
        at, changed = chance.choice(chance.choice([places for places in pages if places])), bytearray(sound)
        changed[at] ^= 1 << chance.randrange(8)
        old_release.write_bytes(changed)
        verdicts.append(getattr(outcome(old_release), "ok", None))
        assert verdicts[-1] == getattr(outcome_without_the_quick_pass(old_release), "ok", None), at
    assert verdicts.count(False) > 50
