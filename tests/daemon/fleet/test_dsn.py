"""What is asked of the server where the DSN does not say."""

from unittest.mock import Mock

import pytest

from glp_daemon.fleet.dsn import connect, parse_dsn


@pytest.mark.parametrize(
    ("dsn", "environment", "sslmode"),
    [
        ("host=qa-db", {}, "verify-full"),
        ("service=qa", {}, "verify-full"),
        ("dbname=glp", {"PGSERVICE": "qa"}, "verify-full"),
        ("dbname=glp", {"PGHOSTADDR": "192.0.2.1"}, "verify-full"),
        ("host=qa-db sslmode=require", {}, "require"),
        ("host=localhost", {}, None),
        ("dbname=glp", {}, None),
    ],
)
def test_a_server_that_may_be_another_machine_must_prove_its_name(monkeypatch, dsn, environment, sslmode):
    monkeypatch.setattr("psycopg.connect", connecting := Mock())
    monkeypatch.setattr("os.environ", environment)
    connect(parse_dsn(dsn))
    assert parse_dsn(connecting.call_args.args[0]).get("sslmode") == sslmode
