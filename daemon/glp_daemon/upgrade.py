"""The copy of the journal that is made before a new release migrates it."""

import shutil
from contextlib import closing
from pathlib import Path

import apsw

from glp_daemon.durable import sync, write_durably
from glp_daemon.journal.database import BlankDatabase, open_for_reading
from glp_daemon.journal.files import READABLE_BY_GROUP, StateFolder, head_path
from glp_daemon.journal.switch import finish_switch
from glp_migrations.runner import latest_version, schema_version
from glp_schema.errors import GlpError

BACKUPS = "before-upgrade"


def back_up_before_migration(folder: StateFolder) -> Path | None:
    """The copy's folder, if a migration is due. The caller holds the state folder, so no entry is missed."""
    folder.refuse_half_restored()
    finish_switch(folder)  # the file that is on its way out may be unreadable, or parted from its WAL
    if not folder.journal.exists():
        return None
    try:
        journal = open_for_reading(folder.journal)
    except BlankDatabase:
        return None
    with closing(journal):
        if (version := schema_version(journal)) >= latest_version():
            return None
        (last_seq,) = journal.execute("SELECT coalesce(max(seq), 0) FROM journal").fetchall()[0]
        # Named by its content, so that a start that keeps failing does not fill the disk with copies.
        backup = folder.path / BACKUPS / f"schema-{version}-entry-{last_seq}"
        if not backup.exists():
            _copy(journal, folder.journal, backup)
    return backup


def _copy(journal: apsw.Connection, source: Path, backup: Path) -> None:
    draft = backup.with_name("unfinished")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir(parents=True)
        (copy := draft / source.name).touch(READABLE_BY_GROUP)
        with closing(apsw.Connection(str(copy))) as target, target.backup("main", journal, "main") as pages:
            pages.step()
        if head_path(source).exists():
            write_durably(head_path(copy), head_path(source).read_bytes(), READABLE_BY_GROUP)
        draft.rename(backup)
        for folder in (backup, backup.parent, source.parent):  # the migration's commit must not outlast its copy
            sync(folder)
    except (apsw.Error, OSError) as error:
        shutil.rmtree(draft, ignore_errors=True)
        raise GlpError(
            f"The journal could not be copied to {backup.parent} before its upgrade: {error}.",
            "It was left unchanged. Free as much space as it takes, and start again.",
        ) from None
