"""`glp-audit doctor` against real daemons. What needs systemd or real groups is tested in tests/systemd."""

import json
import os

import pytest

from tests.support.regulated import ADA, BEN, DAEMON, IVAN, UPSTREAM, RegulatedLab
from tests.support.waiting import wait_for


def findings(lab, check, level="problem", **options):
    found = lab.json("doctor", "--config", lab.config_file, status=None, **options)
    assert all(each["remedy"] for each in found)
    return "\n".join(each["cause"] for each in found if (each["check"], each["level"]) == (check, level))


@pytest.fixture
def regulated():
    with RegulatedLab() as lab:
        lab.studies = lab.folder_of(UPSTREAM, "study data")
        lab.config["upstreams"] = {"fs": {"command": "/bin/cat", "writable": [str(lab.studies)]}}
        lab.write_config()
        yield lab


def test_a_stopped_daemon_and_a_broken_upstream_are_problems(lab):
    lab.config["upstreams"] |= {"gone": {"command": "no-such-server"}}
    lab.write_config()
    said = lab.cli("doctor", "--config", lab.config_file, status=1).stdout
    assert "PROBLEM    daemon: There is no socket" in said
    assert "cannot write" not in said  # the first start makes the state folder
    assert "upstreams.gone.command: `no-such-server` was not found" in said
    assert "no-such-server" in findings(lab.start(), "daemon")


def test_a_host_that_goes_around_this_daemon_is_a_problem(lab):
    shim = lab.shim_command()
    servers = {
        "direct": {"command": "server"},
        "remote": {"url": "https://lims.example/mcp"},
        "elsewhere": {"command": shim[0], "args": ["--socket", "/run/other.sock"]},
        "stale": {"command": "/gone/glp-audit-shim", "args": shim[1:]},
        "wired": {"command": shim[0], "args": shim[1:]},
        "off": {"command": "server", "disabled": True},
    }
    (file := lab.folder / ".cursor/mcp.json").parent.mkdir()
    file.write_text(json.dumps({"mcpServers": servers}))
    lab.write_config()
    found = findings(lab, "hosts", env={"HOME": str(lab.folder)})
    assert [line.split("`")[1] for line in found.splitlines()] == ["direct", "remote", "elsewhere", "stale"]


def test_a_project_that_a_host_has_opened_is_looked_at_and_named_in_the_remedy(lab):
    (project := lab.folder / "study 1").mkdir()
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"direct": {"command": "server"}}}))
    (lab.folder / ".claude.json").write_text(json.dumps({"projects": {str(project): {}, "/gone": {}}}))
    lab.write_config()
    said = lab.cli("doctor", "--config", lab.config_file, env={"HOME": str(lab.folder)}, status=1).stdout
    assert f"`direct` in {project}/.mcp.json reaches its server directly" in said
    assert f"--project '{project}'`" in said


def test_an_operator_who_can_write_deep_in_a_governed_folder_or_above_it_is_found(regulated):
    lab = regulated
    (raw := lab.studies / "run 1/raw.csv").parent.mkdir(mode=0o755)
    raw.touch(0o444)
    assert findings(lab, "folders", uid=0) == ""
    os.chown(raw, BEN, BEN)
    assert findings(lab, "folders", uid=0) == f"ben can change {raw} without going through the upstream fs."
    os.chown(lab.folder, ADA, ADA)
    assert f"ada can write {lab.folder}, and so replace {lab.studies}" in findings(lab, "folders", uid=0)


def test_what_the_upstream_account_cannot_reach_is_named(regulated):
    lab = regulated
    assert findings(lab, "upstreams", uid=0) == ""
    os.chown(lab.studies, 0, 0)
    assert f"{UPSTREAM} cannot write {lab.studies}" in findings(lab, "upstreams", uid=0)


def test_open_modes_and_a_readable_secret_are_problems(regulated):
    lab = regulated
    assert findings(lab, "modes", uid=0) == ""
    (secret := lab.folder / "token").touch(0o644)
    lab.config["upstreams"]["fs"]["secrets"] = {"TOKEN": str(secret)}
    lab.write_config()
    lab.config_file.chmod(0o666)
    lab.journal.touch()
    os.chown(lab.journal, ADA, DAEMON)
    found = findings(lab, "modes", uid=0)
    assert f"{lab.config_file} is writable" in found
    assert f"{lab.journal} is not the daemon's alone" in found
    assert f"ada, ben can read {secret}" in found


def test_a_secret_in_a_config_that_operators_can_read_is_a_problem(regulated):
    lab, plain = regulated, regulated.config["upstreams"]["fs"]
    lab.config["upstreams"]["lims"] = plain | {"env": {"LIMS_TOKEN": "invented"}}
    lab.config["upstreams"]["shell"] = plain | {"args": ["-c", 'exec server --token="$LIMS_TOKEN"']}
    lab.write_config()
    found = findings(lab, "modes", uid=0)
    assert found == "upstreams.lims: ada, ben can read a secret in the config, and use it unrecorded."


def test_what_an_ordinary_account_cannot_check_is_not_called_ok(regulated):
    assert "Only root" in findings(regulated, "folders", "unchecked", uid=IVAN)


def test_too_little_space_is_a_problem_and_the_daemons_alert_is_shown(lab):
    lab.config["checks"] = {"min_free_megabytes": 2**40}
    lab.write_config()
    assert "MB are free" in findings(lab, "disk")
    lab.start()
    wait_for(lambda: "Alert " in findings(lab, "daemon", "warning"))


def test_a_backup_of_wire_that_the_agent_can_read_is_named(lab):
    (file := lab.folder / ".cursor/mcp.json").parent.mkdir()
    file.write_text(json.dumps({"mcpServers": {"lab": {"command": "server", "env": {"TOKEN": "invented"}}}}))
    lab.write_config()
    home = {"HOME": str(lab.folder), "XDG_STATE_HOME": "", "XDG_CONFIG_HOME": ""}
    assert findings(lab, "hosts", "warning", env=home) == ""
    wired = lab.json("hosts", "wire", "--host", "cursor", "--config", lab.config_file, env=home)
    assert f"can read {wired['changed'][0]['backup']}," in findings(lab, "hosts", "warning", env=home)


def test_a_missing_account_is_a_problem_and_a_remote_person_or_upstream_is_none(regulated):
    lab = regulated
    lab.config["principals"] |= {
        "remy": {"name": "Remy Remote", "roles": ["operator"]},
        "gone": {"name": "Gail Gone", "account": "no-such-account", "roles": ["operator"]},
    }
    lab.config["listen"] = {"bind": "127.0.0.1", "port": 0, "cert_file": "cert.pem", "key_file": "key.pem"}
    lab.config["upstreams"]["lims"] = {"url": "https://lims.example/mcp"}
    lab.write_config()
    found = str(lab.json("doctor", "--config", lab.config_file, status=1, uid=0))
    assert "has no account `no-such-account`" in found
    assert "There is no socket" in found
    assert "remy" not in found
    assert "lims" not in found
