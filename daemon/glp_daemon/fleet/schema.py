"""Sets the central database up, and brings it up to date.

A released script is never edited. A change is the next file in `sql/upgrades`, and changes no stored row.
"""

from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING

from glp_schema.errors import CannotCheck, GlpError

if TYPE_CHECKING:
    from glp_daemon.fleet.dsn import Database

# What PCs and readers rely on. Upgrades leave it, since a fleet's PCs change their release one by one.
VERSION = 1
OLDEST_SERVER = 14

_SQL = files(__package__) / "sql"
DESCRIBED = (_SQL / "described.sql").read_text()
_AS_THE_OWNER = (
    "SELECT set_config('role', pg_get_userbyid(relowner), true) FROM pg_class WHERE oid = 'fleet_schema'::regclass"
)
# It keeps out another upgrade and no reader. PCs would queue behind a long wait for any other lock.
_ONE_AT_A_TIME = "LOCK fleet_schema IN SHARE ROW EXCLUSIVE MODE; SET LOCAL lock_timeout = '20s'"


def first_scripts() -> list[str]:
    return _numbered(_SQL)


def upgrades() -> list[str]:
    return _numbered(_SQL / "upgrades")


def set_up(database: "Database") -> bool:
    """All or nothing. False if it had been done before."""
    if database.info.server_version < OLDEST_SERVER * 10_000:
        raise GlpError("That PostgreSQL is too old.", f"Use version {OLDEST_SERVER} or later.")
    if (encoding := database.info.parameter_status("server_encoding")) != "UTF8":
        cause = f"The database has the encoding {encoding}, in which not every entry can be kept."
        raise GlpError(cause, "Make one with `createdb --encoding UTF8 --template template0`.")
    with database.transaction():
        if _has_table(database, "fleet_schema"):
            check_version(database)
            return False
        for script in first_scripts():
            database.execute(script)
        database.execute("INSERT INTO fleet_schema VALUES (%s)", [VERSION])
        upgrade(database)
    return True


def upgrade(database: "Database") -> list[int]:
    """All or nothing. Gives the numbers of those that were due."""
    with database.transaction():
        check_version(database)
        database.execute(_AS_THE_OWNER)  # what a superuser made, the owner could not upgrade later
        database.execute(_ONE_AT_A_TIME)
        due = list(enumerate(upgrades(), 1))[applied_upgrades(database) :]
        for number, script in due:
            database.execute(script)
            database.execute("INSERT INTO fleet_upgrades (number) VALUES (%s)", [number])
    return [number for number, _ in due]


def applied_upgrades(database: "Database") -> int:
    if not _has_table(database, "fleet_upgrades"):
        return 0
    [(count,)] = database.execute("SELECT count(*) FROM fleet_upgrades")
    return int(count)


def upgrade_notes(database: "Database") -> list[str]:
    applied, known = applied_upgrades(database), len(upgrades())
    if applied < known:
        return ["The replica is due for an upgrade. Have its owner run `glp-audit fleet upgrade DSN`."]
    if applied > known:
        return ["A later release has upgraded the replica. Only that one knows all its views and functions."]
    return []


def check_version(database: "Database") -> None:
    if database.execute("SELECT version FROM fleet_schema").fetchall() != [(VERSION,)]:
        raise CannotCheck("The replica was set up by another release of glp-audit.", "Use that release.")


def _numbered(folder: Traversable) -> list[str]:
    names = sorted(each.name for each in folder.iterdir() if each.name[0].isdecimal())
    return [(folder / name).read_text().replace("{described}", DESCRIBED) for name in names]


def _has_table(database: "Database", name: str) -> bool:
    return database.execute("SELECT to_regclass(%s)", [name]).fetchone() != (None,)
