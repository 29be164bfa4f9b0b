"""The register's tables. They stand in memory, and are made from the journal's entries."""

import re
from typing import NamedTuple

import apsw

from glp_daemon.evidence.names import folded
from glp_schema.control.evidence import Table
from glp_schema.labels import CLASSIFICATIONS, full_name, name_key

NEVER = "9999-12-31"
EACH_CONTROL = 0  # in place of a control's number: evidence that collects itself is for each control with its id


class Shape(NamedTuple):
    key: str
    place: str  # with the id and the classification, it tells a row from every other
    fields: tuple[str, ...]
    text: str | None  # the field that is masked, and journalled apart


_OF_CONTROL = ("control_id", "control")  # its id and its full name
SHAPES: dict[Table, Shape] = {
    "controls": Shape(
        "control_id", "business_unit", ("framework", "title", "owner", "business_unit", "classification"), None
    ),
    "evidence": Shape(
        "evidence_id",
        "control",
        (*_OF_CONTROL, "kind", "collected_at", "valid_until", "classification", "sha256"),
        "notes",
    ),
    "findings": Shape("finding_id", "control", (*_OF_CONTROL, "status", "severity", "classification"), "detail"),
}


def belongs_to_control(row: str) -> str:
    """SQL that joins evidence or a finding to the control `c`."""
    return f"{row}.control_id = c.control_id AND +{row}.control IN (c.number, {EACH_CONTROL})"


def level_of(classification: str) -> str:
    """SQL for the rank of a classification, itself given as SQL."""
    ranks = " ".join(f"WHEN '{name}' THEN {level}" for level, name in enumerate(CLASSIFICATIONS))
    return f"CASE {classification} {ranks} END"


def _folded(name: str) -> str:
    """SQL for `folded`. SQLite's own `lower` knows only ASCII, but does not take the interpreter from the calls."""
    return f"iif(length({name}) = octet_length({name}), lower({name}), folded({name}))"


_SCHEMA = """
    PRAGMA temp_store = memory;
    CREATE TABLE controls (
        number INTEGER PRIMARY KEY, control_id TEXT COLLATE NOCASE, framework, title, owner, business_unit,
        classification, level INTEGER, unit, name, id_key, full_key, framework_key, position);
    CREATE INDEX controls_by_id ON controls (control_id, name);
    CREATE INDEX controls_by_key ON controls (id_key);
    CREATE UNIQUE INDEX controls_in_order ON controls (position);
    CREATE TABLE evidence (
        number INTEGER PRIMARY KEY, evidence_id TEXT COLLATE NOCASE, control_id TEXT COLLATE NOCASE, control INTEGER,
        kind, collected_at, valid_until, classification, sha256, level INTEGER, ends, notes, entries, id_key, kind_key);
    CREATE UNIQUE INDEX evidence_by_id ON evidence (id_key, control, level);
    CREATE INDEX evidence_by_validity ON evidence (control_id, level, ends, collected_at, control);
    CREATE INDEX evidence_by_kind ON evidence (kind_key, control_id, level);
    CREATE TABLE findings (
        number INTEGER PRIMARY KEY, finding_id TEXT COLLATE NOCASE, control_id TEXT COLLATE NOCASE, control INTEGER,
        status, severity, classification, level INTEGER, detail, id_key);
    CREATE UNIQUE INDEX findings_by_id ON findings (id_key, control, level);
    CREATE INDEX findings_by_control ON findings (control_id, level, status, severity);
"""
_CONTROL_NUMBER = "(SELECT number FROM controls AS c WHERE c.control_id = given.control_id AND c.name = given.control)"
_DERIVED: dict[Table, dict[str, str]] = {
    "controls": {
        "unit": "name_key(business_unit)",
        "name": "full_name(control_id, name_key(business_unit), classification)",
        "full_key": "folded(full_name(control_id, name_key(business_unit), classification))",
        "framework_key": "framework_key(framework)",
        "position": "position(framework, control_id, business_unit, classification)",
    },
    "evidence": {"control": _CONTROL_NUMBER, "ends": f"coalesce(valid_until, '{NEVER}')", "kind_key": _folded("kind")},
    "findings": {"control": _CONTROL_NUMBER},
}


def framework_key(name: str) -> str:
    """`SOC 2`, `soc2` and `SOC-2` are one framework."""
    return "".join(filter(str.isalnum, name.casefold()))


def new_database() -> apsw.Connection:
    database = apsw.Connection(":memory:")
    for function in (name_key, framework_key, folded, full_name, position):
        database.create_scalar_function(function.__name__, function)  # type: ignore[arg-type]
    database.execute(_SCHEMA).fetchall()
    return database


def apply(database: apsw.Connection, table: Table, is_text: bool, changes: bytes) -> None:
    """Carries out an entry's body: a JSON array of `id`, `old` and `new`. For a text, `row` says whose it is."""
    key, _, fields, text = SHAPES[table]
    each = "FROM jsonb_each(CAST(? AS TEXT)) AS item"
    if is_text:
        found = f"SELECT {_number_of(table, 'row')} AS target, item.value ->> '$.new.{text}' AS words {each}"
        database.execute(f"UPDATE {table} SET {text} = words FROM ({found}) WHERE number = target", (changes,))
        return
    old = f"iif(item.value ->> '$.old.classification' IS NULL, NULL, {_number_of(table, 'old')})"
    # Only after a broken trail has lost a change can the new name be another row's. That row is then this one.
    number = f"coalesce({_number_of(table, 'new')}, {old})"
    given = ", ".join(f"item.value ->> '$.new.{name}' AS {name}" for name in fields)
    columns = {name: name for name in fields} | {"level": level_of("classification"), "id_key": _folded(key)}
    columns |= _DERIVED[table]
    database.execute(
        f"INSERT INTO {table} (number, {key}, {', '.join(columns)}) SELECT number, {key}, {', '.join(columns.values())}"
        f" FROM (SELECT {number} AS number, item.value ->> 'id' AS {key}, {given} {each}) AS given"
        " WHERE classification IS NOT NULL"
        f" ON CONFLICT (number) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns)}",
        (changes,),
    )
    if b'"new":null' in changes:
        removed = f"SELECT {old} {each} WHERE json_type(item.value, '$.new') = 'null'"
        database.execute(f"DELETE FROM {table} WHERE number IN ({removed})", (changes,))


def _number_of(table: Table, side: str) -> str:
    """SQL for the number of the row whose id, place and classification one side of `item` gives."""
    row_id, given = _folded("item.value ->> 'id'"), f"item.value ->> '$.{side}.{SHAPES[table].place}'"
    where = f"r.id_key = {row_id} AND r.classification = item.value ->> '$.{side}.classification'"
    if table == "controls":
        return f"(SELECT r.number FROM controls AS r WHERE {where} AND r.unit = name_key(coalesce({given}, '')))"
    source = f"{table} AS r CROSS JOIN controls AS c ON c.number = r.control"
    return f"(SELECT r.number FROM {source} WHERE {where} AND c.name = {given})"


def position(framework: str, control_id: str, unit: str, classification: str) -> str:
    """Sorts A.5.9 before A.5.10. No name holds a line break, so no two controls get the same."""
    padded = re.sub(r"\d+", lambda number: number[0].zfill(12), control_id.lower())
    return "\n".join((framework_key(framework), padded, control_id, name_key(unit), classification))
