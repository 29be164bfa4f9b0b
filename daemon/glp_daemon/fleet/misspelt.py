"""The replica's rows, for telling a misspelt filter from one that truly finds nothing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from glp_daemon.fleet.search import INDEXED_LENGTH, search_fleet
from glp_daemon.journal.misspelt import MAX_NAMES
from glp_schema.control.trail import Filters
from glp_schema.fleet import FleetRow

if TYPE_CHECKING:
    from glp_daemon.fleet.dsn import Database

# One step through the index for each value.
_DISTINCT = """
    WITH RECURSIVE seen (value) AS (
        SELECT min({0}) FROM entries WHERE request IS NULL UNION ALL
        SELECT (SELECT min({0}) FROM entries WHERE request IS NULL AND {0} > value) FROM seen WHERE value IS NOT NULL)
    SELECT value FROM seen WHERE value IS NOT NULL LIMIT %s"""


@dataclass
class FleetRows:
    database: "Database"
    trails: list[int] | None

    def has(self, column: str, value: str) -> bool:
        return self._newest(column, value) is not None

    def people(self) -> dict[str, str]:
        rows = (self._newest("principal_id", each) for each in self._distinct("principal_id"))
        return {row.principal_id: row.principal_name for row in rows if row}

    def tools(self) -> list[str]:
        return self._distinct("tool")

    def _newest(self, column: str, value: str) -> FleetRow | None:
        setattr(filters := Filters(events=True), column, value)
        return next((page[0] for page in search_fleet(self.database, filters, self.trails, True, 1)), None)

    def _distinct(self, column: str) -> list[str]:
        query = _DISTINCT.format(f"left({column}, {INDEXED_LENGTH})")
        return [value for (value,) in self.database.execute(query, [MAX_NAMES])]
