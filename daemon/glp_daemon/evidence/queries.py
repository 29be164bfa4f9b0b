"""The register's queries. Each takes its WHERE clause from the boundary, and none searches or sorts by masked text."""

import re
from datetime import date, datetime
from typing import Any, TypeVar, get_args

import apsw
import msgspec

from glp_daemon.access.boundary import Boundary
from glp_daemon.evidence.names import ambiguity, folded, is_full
from glp_daemon.evidence.tables import belongs_to_control, framework_key
from glp_schema.control import evidence as api
from glp_schema.control.evidence import (
    MASKED,
    MAX_NAME_LENGTH,
    Control,
    Coverage,
    Evidence,
    Finding,
    FrameworkCoverage,
    Gap,
    Gaps,
    Rows,
)
from glp_schema.errors import Refusal, suggest
from glp_schema.labels import name_key

T = TypeVar("T", bound=Control | Evidence | Finding)

MAX_CONTROLS = 2500
MAX_ROWS = 1000

_CONTROL = {name: f"c.{name}" for name in Control.__struct_fields__}
_OF_CONTROL = {"business_unit": "c.business_unit", "control": "c.name"}
# Controls are the outer loop, in the order of the answer, so that a page ends the work.
_CONTROLS = "controls AS c INDEXED BY controls_in_order"


class Queries:
    def __init__(self, database: apsw.Connection, boundary: Boundary) -> None:
        self._database, self._boundary = database, boundary

    def controls(self, params: api.ControlsParams) -> Rows[Control]:
        unit = name_key(params.business_unit or "")
        filters = {"c.framework_key": self._framework(params.framework), "c.unit": unit}
        source = f"{_CONTROLS} WHERE {self._boundary.where()}"
        return self._page(Control, _CONTROL, source, filters, "c.position", MAX_CONTROLS, params.cursor)

    def control(self, control_id: str) -> Control | None:
        source, wanted = f"controls AS c WHERE {self._boundary.where()}", control_id.strip()
        if not wanted:
            return None
        rows = self._page(Control, _CONTROL, source, _naming(wanted), "c.position", MAX_CONTROLS, None).rows
        if len(rows) > 1:
            raise Refusal("arguments", *ambiguity(wanted, [row.full_name for row in rows]))
        return rows[0] if rows else None

    def evidence(self, params: api.EvidenceParams) -> Rows[Evidence]:
        columns = {name: f"e.{name}" for name in Evidence.__struct_fields__} | _OF_CONTROL
        columns |= {"notes": self._masked("e.notes"), "entries": "json(coalesce(e.entries, '[]'))"}
        filters = _naming((params.control_id or "").strip()) | {"e.kind_key": folded((params.kind or "").strip())}
        index = "evidence_by_kind" if filters["e.kind_key"] else "evidence_by_validity"
        source = f"{_CONTROLS} CROSS JOIN evidence AS e INDEXED BY {index} ON {belongs_to_control('e')}"
        source += f" WHERE {self._boundary.where('e')}"
        order = "c.position, e.collected_at DESC, e.evidence_id, e.level"
        return self._page(Evidence, columns, source, filters, order, MAX_ROWS, params.cursor)

    def findings(self, params: api.FindingsParams) -> Rows[Finding]:
        columns = {name: f"f.{name}" for name in Finding.__struct_fields__} | _OF_CONTROL
        columns["detail"] = self._masked("f.detail")
        filters = {
            "f.status": _one_of("status", params.status, get_args(api.FindingStatus)),
            "f.severity": _one_of("severity", params.severity, get_args(api.Severity)),
        }
        source = f"{_CONTROLS} CROSS JOIN findings AS f ON {belongs_to_control('f')}"
        source += f" WHERE {self._boundary.where('f')}"
        order = "c.position, f.finding_id, f.level"
        return self._page(Finding, columns, source, filters, order, MAX_ROWS, params.cursor)

    def coverage(self, params: api.CoverageParams) -> Coverage:
        day, framework = _day(params.as_of), self._framework(params.framework)
        query = (
            f"SELECT min(c.framework), count(*), sum({self._is_covered()}) FROM controls AS c"
            f" WHERE {self._boundary.where()} AND :framework IN ('', c.framework_key) GROUP BY c.framework_key"
        )
        rows: list[Any] = self._database.execute(query, self._values(day=day, framework=framework)).fetchall()
        # Rounded down: only a framework with no gap reads 100.
        each = [FrameworkCoverage(name, n, met, n - met, met * 1000 // n / 10) for name, n, met in rows]
        controls, covered = sum(one.controls for one in each), sum(one.covered for one in each)
        return Coverage(day, controls, covered, controls - covered, each)

    def gaps(self, params: api.GapsParams) -> Gaps:
        day, filters = _day(params.as_of), {"c.framework_key": self._framework(params.framework, must_exist=True)}
        columns = _CONTROL | {"last_valid_until": f"(SELECT max(e.ends) {self._its_evidence('e.ends < :day')})"}
        source = f"{_CONTROLS} WHERE {self._boundary.where()} AND NOT {self._is_covered()}"
        page = self._page(Gap, columns, source, filters, "c.position", MAX_CONTROLS, params.cursor, day=day)
        return Gaps(page.rows, page.count, page.truncated, page.next_cursor, day)

    def _framework(self, given: str | None, must_exist: bool = False) -> str:
        """`ISO 27001` finds `ISO 27001:2022`. A misspelt name must not read as "there are no gaps"."""
        if not (name := (given or "").strip()[:MAX_NAME_LENGTH]):
            return ""
        query = f"SELECT c.framework_key, min(c.framework) FROM controls AS c WHERE {self._boundary.where()} GROUP BY 1"
        rows: list[Any] = self._database.execute(query, self._values()).fetchall()
        if (key := framework_key(name)) in (visible := dict(rows)):
            return key
        near = {each: title for each, title in visible.items() if _words(name) in _words(title)}
        if len(near) == 1:
            return str(next(iter(near)))
        if near or (must_exist and visible):
            cause = f"framework: `{name[:40]}` does not name one framework that you may see."
            raise Refusal("arguments", cause, f"Use one of: {', '.join((near or visible).values())}.")
        return key or name

    def _resumed(self, cursor: str | None) -> tuple[str, int]:
        """A cursor names a control and how many of its rows were given, so a late page costs no more than the first."""
        if not cursor:
            return "", 0
        if parts := re.fullmatch(r"([0-9]{1,9}):(.+)", cursor):
            query = f"SELECT min(c.position) FROM controls AS c WHERE {self._boundary.where()} AND c.name = :control"
            if position := self._database.execute(query, self._values(control=parts[2])).get:
                return position, int(parts[1])
        raise Refusal("arguments", "cursor: it leads to no control that you may see.", "Ask again without it.")

    def _its_evidence(self, dated: str) -> str:
        """The days come first, since they rule out the most."""
        where = f"{dated} AND {belongs_to_control('e')} AND {self._boundary.where('e')}"
        return f"FROM evidence AS e INDEXED BY evidence_by_validity WHERE {where}"

    def _is_covered(self) -> str:
        return f"EXISTS (SELECT 1 {self._its_evidence('e.ends >= :day AND e.collected_at <= :day')})"

    def _masked(self, column: str) -> str:
        """Also where there is no text, or the mask would tell that."""
        return column if self._boundary.reads_text else f"'{MASKED}'"

    def _values(self, **more: Any) -> dict[str, Any]:
        return self._boundary.values | more

    def _page(
        self,
        kind: type[T],
        columns: dict[str, str],
        source: str,
        filters: dict[str, str],
        order: str,
        limit: int,
        cursor: str | None,
        **values: str,
    ) -> Rows[T]:
        """An empty filter is no filter."""
        given = {column: value for column, value in filters.items() if value}
        values |= {column[2:]: value for column, value in given.items()}
        where = "".join(f" AND {column} = :{column[2:]}" for column in given)
        fields = ", ".join(f"'{name}', {sql}" for name, sql in columns.items())
        start, skip = self._resumed(cursor)
        query = f"SELECT json_object({fields}) AS item, c.name FROM {source}{where} AND c.position >= :start"
        query += f" ORDER BY {order} LIMIT :limit OFFSET :skip"
        found, of_controls = self._database.execute(
            f"SELECT '[' || coalesce(group_concat(item), '') || ']', json_group_array(name) FROM ({query})",
            self._values(limit=limit + 1, start=start, skip=skip, **values),
        ).get
        rows: list[T] = msgspec.json.decode(found, type=list[kind])  # type: ignore[valid-type]
        if len(rows) <= limit:
            return Rows(rows, len(rows), False, None)
        *given_controls, control = msgspec.json.decode(of_controls)
        done = given_controls.count(control)
        return Rows(rows[:limit], limit, True, f"{done + skip if done == limit else done}:{control}")


def _naming(control: str) -> dict[str, str]:
    return {"c.full_key" if is_full(control) else "c.id_key": folded(control)}


def _words(name: str) -> str:
    """`Part11` has the words of `part 11`. A space stands at each end, so that only whole words match."""
    return " ".join(["", *re.findall(r"\d+|[^\W\d_]+", name.casefold()), ""])


def _one_of(name: str, given: str | None, choices: tuple[str, ...]) -> str:
    """A misspelt filter must not read as "there are none"."""
    word = "_".join((given or "").lower().replace("-", " ").split())
    if word and word not in choices:
        raise Refusal("arguments", f"{name}: `{word[:40]}` is not a known value.", suggest(word, choices))
    return word


def _day(given: str | None) -> str:
    word = (given or "").strip()
    try:
        return str(date.today() if word.lower() in ("", "today") else datetime.fromisoformat(word).date())  # noqa: DTZ011
    except ValueError:
        raise Refusal("arguments", f"as_of: `{word[:40]}` is not a day.", "Write it as 2027-01-31.") from None
