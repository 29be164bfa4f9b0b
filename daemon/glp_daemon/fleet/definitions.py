"""Checks that the replica's views and functions are those that its scripts made. A changed one could hide calls."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from glp_daemon.fleet.schema import applied_upgrades, first_scripts, upgrade_notes, upgrades
from glp_schema.control.trail import Problem

if TYPE_CHECKING:
    from glp_daemon.fleet.dsn import Database

_FUNCTION = re.compile(r"^CREATE (?:OR REPLACE )?FUNCTION (\w+)\(.*?\$\$(.*?)\$\$;", re.DOTALL | re.MULTILINE)
_VIEW = re.compile(r"^CREATE (?:OR REPLACE )?VIEW (\w+) AS(.*?);$", re.DOTALL | re.MULTILINE)
_SOURCE = "SELECT prosrc FROM pg_proc WHERE proname = %s AND pronamespace = 'public'::regnamespace"
_IS_AS_EXPECTED = "SELECT pg_get_viewdef(to_regclass(%s)) = pg_get_viewdef('pg_temp.expected'::regclass)"
_FILTERED = "SELECT relname FROM pg_class WHERE relrowsecurity AND relnamespace = 'public'::regnamespace"
_MAY_COMPARE = """
    SELECT has_database_privilege(current_database(), 'TEMP') AND current_setting('transaction_read_only') = 'off'
"""


def check_definitions(database: "Database") -> tuple[list[Problem], list[str]]:
    """The problems, and notes. Of two definitions of a name, the later counts."""
    sql = "\n".join(first_scripts() + upgrades()[: applied_upgrades(database)])
    changed = [
        f"function {name}"
        for name, source in dict(_FUNCTION.findall(sql)).items()
        if database.execute(_SOURCE, [name]).fetchall() != [(source,)]
    ]
    changed += (f"table {name}" for (name,) in database.execute(_FILTERED))
    [(may_compare,)] = database.execute(_MAY_COMPARE)
    if may_compare:
        changed += _changed_views(database, sql)
    problems = [
        Problem("schema", f"The replica's {each} is not as glp-audit made it, so a search there may mislead.")
        for each in changed
    ]
    unchecked = "The replica's views were not checked, since this login may not make a temporary view."
    return problems, upgrade_notes(database) + ([] if may_compare else [unchecked])


def _changed_views(database: "Database", sql: str) -> Iterator[str]:
    """PostgreSQL keeps no view's text. So it is given the right one, and words both in its own way."""
    from psycopg import ProgrammingError

    for name, query in dict(_VIEW.findall(sql)).items():
        try:
            with database.transaction(force_rollback=True):
                database.execute(f"CREATE TEMPORARY VIEW expected AS {query}")
                [(is_same,)] = database.execute(_IS_AS_EXPECTED, [f"public.{name}"])
        except ProgrammingError:  # what it is built on is gone
            is_same = False
        if not is_same:
            yield f"view {name}"
