import pytest

from tests.support.postgres import Postgres, server_folder
from tests.support.waiting import wait_for


class Site:
    """One replica, and the ways in which PCs and QA reach it."""

    def __init__(self, server, database=None):
        self.server, self.database = server, database or server.new_database()
        self.owner, self.reader = server.dsn(self.database), server.new_login("glp_reader")
        self.fleet = "--fleet", server.dsn(self.database, self.reader)

    def join(self, lab, **settings):
        lab.login = self.server.new_login("glp_pc")
        lab.config["replicas"] = {"qa": {"dsn": self.server.dsn(self.database, lab.login), "bodies": True, **settings}}
        return lab

    def query(self, sql, *values, login="owner"):
        return self.server.query(self.database, sql, *values, login=login)

    def held(self, lab):
        newest = "SELECT max(id) FROM trails WHERE login = %s"
        return self.query(
            f"SELECT seq, entry, entry_hash FROM entries WHERE trail_id = ({newest}) ORDER BY seq", lab.login
        )

    def catch_up(self, lab):
        [tip] = lab.query("SELECT entry_hash FROM journal ORDER BY seq DESC LIMIT 1")
        wait_for(lambda: self.query("SELECT 1 FROM entries WHERE entry_hash = %s", tip["entry_hash"]), pause=0.1)


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    if not server_folder():
        pytest.skip("PostgreSQL is not installed; .ci/run shows how to get it")
    with Postgres("fsync=off") as server:  # a kill loses nothing that the kernel holds
        yield server


@pytest.fixture
def site(postgres):
    return Site(postgres)


@pytest.fixture(scope="module")
def shared_site(postgres):
    return Site(postgres)
