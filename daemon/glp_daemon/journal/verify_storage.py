"""Steps 5 to 7 of `verify`: the head, the schema and SQLite's own structures."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import apsw

from glp_daemon.journal.database import open_for_reading
from glp_daemon.journal.files import head_path, read_head
from glp_migrations.runner import migrate, schema_version
from glp_schema.chain import Head
from glp_schema.control.trail import Problem
from glp_schema.errors import CannotCheck
from glp_schema.shapes import UNDECODABLE


def read_heads(path: Path, expected: Head | None) -> tuple[dict[str, Head], list[Problem]]:
    heads = {"the expected head": expected} if expected else {}
    try:
        return {"the head file": read_head(path), **heads}, []
    except FileNotFoundError:
        if expected:  # it stands in for the file, as for a copy made with `.backup`
            return heads, []
        cause = "is missing, so a cut tail would not show. Put it beside the journal, or give --expect-head"
    except UNDECODABLE:
        cause = "holds no head, so a cut tail would not show"
    except OSError as error:
        raise CannotCheck(f"{head_path(path)} cannot be read: {error.strerror}.", "Check its permissions.") from None
    return heads, [Problem("head", f"The head file {head_path(path).name} {cause}.")]


def head_problems(database: apsw.Connection, head: Head, source: str) -> Iterator[Problem]:
    """5. The trail holds the entry that a head names. It may have grown since."""
    last = database.execute("SELECT max(seq) FROM journal").get or 0
    if head.seq > last:
        cause = f"The tail was cut: the trail ends at entry {last}, but {source} names entry {head.seq}."
        yield Problem("head", cause, last + 1, last)
    elif head != Head():
        found = database.execute("SELECT entry_hash FROM journal WHERE seq = ?", (head.seq,)).get
        if found != head.entry_hash:
            cause = f"Entry {head.seq} is not the one that {source} names: it or an earlier one was rewritten."
            yield Problem("head", cause, head.seq)


def schema_problems(database: apsw.Connection) -> Iterator[Problem]:
    """6. Tables, indexes, views and triggers are those of the migrations. A doctored view could hide calls."""
    listing = "SELECT type || ' ' || name, sql FROM sqlite_schema WHERE name NOT GLOB 'sqlite_stat[1-4]'"
    with closing(apsw.Connection(":memory:")) as model:
        migrate(model, up_to=schema_version(database))
        wanted = {name: sql for name, sql in model.execute(listing)}  # noqa: C416 - rows are not typed as pairs
    found = {name: sql for name, sql in database.execute(listing)}  # noqa: C416
    for name in wanted | found:
        if name not in wanted or name not in found or wanted[name] != found[name]:
            fate = "is missing" if name not in found else "was altered" if name in wanted else "was added"
            yield Problem("schema", f"The {name} {fate}.")


def integrity_problems(path: Path) -> list[Problem]:
    """7. SQLite finds its pages sound and each index complete."""
    try:
        with closing(open_for_reading(path)) as database:
            # The whole check leaves out the list of free pages if SQLite happens to list a view first.
            checks = "PRAGMA integrity_check(10); PRAGMA integrity_check(sqlite_schema)"
            findings = list(dict.fromkeys(text for (text,) in database.execute(checks) if text != "ok"))
    except apsw.Error as error:
        findings = [str(error)]
    return [Problem("database", f"The database is damaged: {finding}.") for finding in findings]
