"""Operational checks of the trail's protection, its copies and its retention."""

import json
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime
from pathlib import Path

import apsw

from glp_client.qualification.bench import REASON, Bench, eventually
from glp_client.qualification.results import Step, compare
from glp_daemon.proof.outside import Outside, read_keys
from glp_daemon.verification import verify_path
from glp_schema.control.base import Params
from glp_schema.control.keeping import (
    CLOSE_SEGMENT,
    COMPLETE_STUDY,
    DISPOSE,
    RETENTION,
    CloseParams,
    CompleteParams,
    DisposeParams,
)
from glp_schema.control.proof import CHECKPOINT, KEY
from glp_schema.control.trail import SEARCH, SHOW, VERIFY, SearchParams, ShowParams, VerifyParams


def verdict_on(path: Path, outside: Outside | None = None) -> str:
    return "intact" if verify_path(path, None, outside or Outside(), lambda done, total: None).ok else "not intact"


def append_only(bench: Bench) -> Iterator[Step]:
    bench.call("read_mass", "S-30")
    attempts = {
        "Change an entry with SQL": "UPDATE journal SET entry = replace(entry, 'Weighed', 'Guessed')",
        "Delete an entry": "DELETE FROM journal WHERE seq = 2",
        "Change stored arguments": "UPDATE bodies SET content = '{}'",
        "Delete stored arguments": "DELETE FROM bodies",
    }
    with closing(apsw.Connection(str(bench.copy()))) as database:
        for action, statement in attempts.items():
            try:
                database.execute(statement)
            except apsw.ConstraintError:
                yield compare(action, "refused", "refused")
            else:
                yield compare(action, "refused", "done")


def tampering(bench: Bench) -> Iterator[Step]:
    bench.call("read_mass", "S-31")
    (seq,) = bench.recorded("S-31", "seq")
    yield compare("Verify an untouched copy", "intact", verdict_on(bench.copy()))
    forgeries = {
        "a reason was rewritten": f"UPDATE journal SET entry = replace(entry, '{REASON}', 'Routine') WHERE seq = {seq}",
        "arguments were rewritten": f"UPDATE bodies SET content = replace(content, 'S-31', 'S-99') WHERE seq = {seq}",
        "an entry was removed": "DELETE FROM journal WHERE seq = 2",
        "the end was cut off": f"DELETE FROM journal WHERE seq >= {seq}; DELETE FROM bodies WHERE seq >= {seq}",
    }
    for what, statement in forgeries.items():
        yield compare(f"Verify a copy in which {what} by force", "not intact", verdict_on(bench.copy(statement)))


def checkpoints(bench: Bench) -> Iterator[Step]:
    bench.ask(CHECKPOINT, Params())
    older, keys = bench.copy(), read_keys(bench.ask(KEY, Params()).key)
    yield compare("Verify a copy against the lab's key alone", "intact", verdict_on(older, Outside(keys)))
    bench.call("read_mass", "S-32")
    saved = Outside(keys, [bench.ask(CHECKPOINT, Params()).note])
    yield compare("Verify the trail against a saved checkpoint and key", "intact", verdict_on(bench.copy(), saved))
    yield compare(
        "Verify an older copy, put in the trail's place, against them", "not intact", verdict_on(older, saved)
    )
    eventually(lambda: any(path.is_file() for path in (bench.folder / "anchor").rglob("*")))
    assurance = bench.ask(VERIFY, VerifyParams(anchors=True)).assurance
    yield compare("An anchor holds a checkpoint that fits the trail", True, bool(assurance and assurance.anchored_to))


def search(bench: Bench) -> Iterator[Step]:
    for tool in ("read_mass", "delete_sample", "unlisted"):
        bench.call(tool, "S-33")
    wanted = bench.recorded("S-33", "seq")
    for label, params, seq in (
        ("tool", SearchParams(tool="balance__delete_*"), wanted[1]),
        ("status and person", SearchParams(status="ok", principal_id="ada"), wanted[0]),
    ):
        params.order = "newest"
        found = [f"entry {row.seq}" for row in bench.ask(SEARCH, params).entries if row.seq in wanted]
        yield compare(f"Search three different calls by {label}", f"entry {seq}", found)


def encryption(bench: Bench) -> Iterator[Step]:
    bench.call("read_mass", "S-34", diagnosis="invented illness")
    yield compare(
        "A field that is to be encrypted can be read in the file",
        False,
        b"invented illness" in bench.copy().read_bytes(),
    )
    shown = bench.ask(SHOW, ShowParams(seq=bench.value("SELECT max(seq) FROM calls")))
    yield compare(
        "Its value as QA is shown it", "invented illness", json.loads(shown.arguments or "{}").get("diagnosis")
    )


def export(bench: Bench) -> Iterator[Step]:
    bench.call("read_mass", "S-35")
    stored, file = bench.rows("SELECT entry_hash FROM journal"), bench.folder / "export.json"
    yield compare("Export the trail: exit status", 0, bench.command("export", "--format", "json", "--out", file))
    exported = {each["entry_hash"] for each in json.loads(file.read_bytes())["entries"]}
    yield compare("Entries that the export lacks", 0, sum(each not in exported for (each,) in stored))
    yield compare("Verify the export", "intact", verdict_on(file))
    file.write_bytes(file.read_bytes().replace(b"S-35", b"S-99"))
    yield compare("Verify it after a value was changed", "not intact", verdict_on(file))


def backup(bench: Bench) -> Iterator[Step]:
    bench.call("read_mass", "S-36")
    copy, calls = bench.folder / "backup", bench.value("SELECT count(*) FROM calls")
    yield compare("Make a backup: exit status", 0, bench.command("backup", "--out", copy))
    with bench.another("new") as other:
        how = "--config", other.config_file, "--recovery-key", bench.state / "private" / "recovery.key"
        status = other.command("restore", copy, *how, "--reason", "Qualification of restoring")
        yield compare("Restore it, with the recovery key, to an empty folder: exit status", 0, status)
        yield compare("Verify the restored trail", "intact", verdict_on(other.state))
        other.start()
        yield compare("Calls that a daemon finds in it", calls, other.ask(SEARCH, SearchParams(limit=calls + 1)).count)


def retention(bench: Bench) -> Iterator[Step]:
    today = datetime.now().astimezone().date()
    with bench.another("kept") as other:
        other.config["retention"] = {"profile": "minimum"}
        other.start()
        other.enrol("ada")
        other.ask(CLOSE_SEGMENT, CloseParams(reason="End of the year"))
        other.ask(COMPLETE_STUDY, CompleteParams(study="Study 1", date=str(today), password=other.passwords["ada"]))
        for profile, days in (("minimum", 181), ("swiss_glp", 3652)):
            other.reconfigure(retention={"profile": profile})
            until = other.ask(RETENTION, Params()).segments[0].retained_until
            is_kept = until is not None and (date.fromisoformat(until) - today).days >= days
            action = f"A study was completed today, under the retention profile {profile}: its segment is kept for"
            yield Step(action, f"{days:,} days or more", f"until {until}", "passed" if is_kept else "failed")
        answer = other.attempt(DISPOSE, DisposeParams(segment=1, reason="Making some room"))
    yield compare("Dispose of that segment now", "refused (retention:kept)", answer)
