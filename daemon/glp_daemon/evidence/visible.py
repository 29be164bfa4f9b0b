"""The stored rows as one writer sees them. A write learns of rows only here, so a hidden one can change no answer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import apsw
import msgspec

from glp_daemon.access.boundary import Boundary
from glp_daemon.evidence.names import folded, ids_in, is_full
from glp_daemon.evidence.tables import SHAPES
from glp_schema.control.evidence import Table
from glp_schema.labels import CLASSIFICATIONS, full_name, name_key

Row = dict[str, Any]


class VisibleRows:
    def __init__(self, database: apsw.Connection, boundary: Boundary, table: Table) -> None:
        self._database, self._boundary, self._table, self._shape = database, boundary, table, SHAPES[table]
        self._fetched: dict[str, list[Row]] = {}
        self._controls: dict[str, list[Row]] = defaultdict(list)  # by id, and by full name
        columns = {name: name for name in ("control_id", "name", "level", "unit")}
        for control in self._select(columns, f"controls AS c WHERE {boundary.where()}"):
            for name in (control["control_id"], control["name"]):
                self._controls[folded(name)].append(control)

    def fetch(self, names: Sequence[str]) -> None:
        """Reads the rows that `named` will be asked for."""
        key, _, fields, text = self._shape
        alias, source = self._source()
        columns = {name: f"{alias}.{name}" for name in ("number", key, *fields)}
        if text:
            columns |= {text: f"r.{text}", "control": "c.name"}
        source += f" AND {alias}.id_key IN (SELECT value FROM json_each(CAST(:ids AS TEXT)))"
        ids, self._fetched = msgspec.json.encode([folded(each) for name in names for each in ids_in(name)]), {}
        for row in self._select(columns, source, ids=ids):
            self._fetched.setdefault(folded(row[key]), []).append(row)

    def numbered(self) -> list[Row]:
        """The `number` and `id` of each row whose id has only digits and dots."""
        alias, source = self._source()
        source += f" AND {alias}.id_key >= '0' AND {alias}.id_key < ':' AND {alias}.id_key NOT GLOB '*[^0-9.]*'"
        return self._select({"number": f"{alias}.number", "id": f"{alias}.id_key"}, source)

    def named(self, name: str) -> list[Row]:
        """The rows with this id or this full name."""
        if not is_full(name):
            return self._fetched.get(folded(name), [])
        rows = (row for row_id in ids_in(name) for row in self._fetched.get(folded(row_id), []))
        return [row for row in rows if folded(self.name(row)) == folded(name)]

    def controls(self, name: str) -> list[Row]:
        return self._controls.get(folded(name), [])

    def control_of(self, row: Row) -> Row:
        return next(each for each in self.controls(row["control_id"]) if each["name"] == row["control"])

    def name(self, row: Row) -> str:
        place = row["control"] if self._shape.text else name_key(row["business_unit"])
        return full_name(row[self._shape.key], place, row["classification"])

    def has_place_of(self, given: Row, row: Row) -> bool:
        """Whether a stored row is in the unit, or of the control, that a sheet gives."""
        if self._shape.text:
            return self.control_of(row) in self.controls(given["control_id"])
        return name_key(row["business_unit"]) == name_key(given["business_unit"])

    def label(self, row: Row) -> tuple[int, str]:
        """The level and the unit that it takes to see the row."""
        level = CLASSIFICATIONS.index(row["classification"])
        if not self._shape.text:
            return level, name_key(row["business_unit"])
        control = self.control_of(row)
        return max(level, control["level"]), control["unit"]

    def has_rows(self, control: Row) -> bool:
        """Whether it has evidence or findings that the writer sees, besides what has collected itself."""
        query = (
            "SELECT 1 FROM controls AS c CROSS JOIN {} AS r ON r.control_id = c.control_id AND r.control = c.number"
            f" WHERE c.number = :number AND {self._boundary.where('r')} LIMIT 1"
        )
        values = self._boundary.values | {"number": control["number"]}
        return any(self._database.execute(query.format(table), values).get for table in ("evidence", "findings"))

    def _source(self) -> tuple[str, str]:
        """The table's alias, and SQL for its visible rows."""
        if not self._shape.text:
            return "c", f"controls AS c WHERE {self._boundary.where()}"
        joined = f"{self._table} AS r CROSS JOIN controls AS c ON c.number = r.control"
        return "r", f"{joined} WHERE {self._boundary.where('r')}"

    def _select(self, columns: dict[str, str], source: str, **values: Any) -> list[Row]:
        """One string comes back, since each row that SQLite hands over takes the interpreter from the calls."""
        fields = ", ".join(f"'{name}', {sql}" for name, sql in columns.items())
        query = f"SELECT json_group_array(json_object({fields})) FROM {source}"
        return msgspec.json.decode(self._database.execute(query, self._boundary.values | values).get, type=list[Row])
