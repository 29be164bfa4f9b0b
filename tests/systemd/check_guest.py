"""The life of one lab PC under a real systemd, from the first install to the uninstall. The people are invented.

The tests share one guest and build on one another, in the order written.
"""

import json
import re
import tomllib
from shlex import quote

import pytest
import tomli_w

from tests.docs.pages import blocks
from tests.systemd.image import NEXT_VERSION
from tests.systemd.lab_pc import CONFIG, JOURNAL, SETTINGS, STATE, STUDIES, call, configure, query
from tests.systemd.manual import Manual

MAIN_PID = "systemctl show --value -p MainPID glp-audit"
OWN_DROP_IN = "/etc/systemd/system/glp-audit-launcher@.service.d/override.conf"
INSTALLED = "find /etc/systemd/system /etc/*.d /usr/local -path '*glp-audit*' ! -type d ! -name override.conf"
INSTALLED += " -printf '%p %l %s\\n' | sort"
REACH_LAUNCHER = """python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("/run/glp-audit/launcher.sock")'"""
TOUCH_THE_RECORD = [
    f"cat {JOURNAL}",
    f"echo >> {JOURNAL}",
    f"rm -f {STATE}/journal.head",
    f"ls {STATE}",
    f"echo >> {CONFIG}",
    "cat /etc/glp-audit/secrets/lims",
    "touch /opt/glp-audit/lib/x",
    REACH_LAUNCHER,
]


@pytest.fixture(scope="module")
def manual(guest):
    return Manual(guest, "guest")


def exposure(guest):
    print(summary := guest.run("systemd-analyze security glp-audit.service").splitlines()[-1])
    return float(re.search(r"level for \S+ ([\d.]+)", summary)[1])


def refusals(attempts):
    """A script that prints, for each attempt, the last line of its error."""
    return "\n".join(f"({attempt}) 2>&1 >/dev/null | tail -1 | grep . || echo ALLOWED" for attempt in attempts)


def assert_all_refused(output, attempts):
    refused = [line for line in output.splitlines() if re.search("Permission denied|Read-only file system", line)]
    assert len(refused) == len(attempts), output


def doctor(guest, status):
    findings = json.loads(guest.run("SUDO_UID=$(id -u ivan) glp-audit doctor --json", status=status))
    assert all(finding["remedy"] for finding in findings)
    return [(finding["check"], finding["cause"]) for finding in findings if finding["check"] != "clock"]  # no network


def test_a_dry_run_changes_nothing(guest, manual):
    said = manual.type(manual.take("--dry-run").replace("glp-audit", "/opt/glp-audit/bin/glp-audit"))
    assert "/etc/systemd/system/glp-audit.service" in said
    assert guest.run(f"{INSTALLED}; ls /srv; grep glp- /etc/passwd || true") == ""


def test_install_starts_the_service_and_a_second_run_leaves_it_running(guest, manual):
    guest.write(OWN_DROP_IN, *blocks("install.md", "ini"))
    assert "is serving" in guest.run("umask 077; /opt/glp-audit/bin/glp-audit install")
    manual.run("glp-readers")
    before = guest.run(f"{MAIN_PID}; {INSTALLED}")
    assert "up to date" in guest.run("glp-audit install")
    assert guest.run(f"{MAIN_PID}; {INSTALLED}") == before


def test_the_units_are_valid_and_the_daemon_scores_at_most_one_and_a_half(guest):
    units = "glp-audit.service glp-audit.socket glp-audit-launcher.socket glp-audit-launcher@x.service"
    assert guest.run(f"systemd-analyze verify --man=no --recursive-errors=no {units}") == ""
    assert exposure(guest) <= 1.5


def test_two_users_calls_to_a_node_server_land_on_one_trail_under_their_names(guest):
    for user in ("ada", "ben"):
        script = f'echo {user} >> {quote(STUDIES)}/log; touch ~/cache; id -un; id -Gn; test -n "$LIMS_TOKEN"'
        assert guest.run(call(script), user) == "glp-upstream\nglp-upstream dialout"
    assert guest.run(f"cat {quote(STUDIES)}/log") == "ada\nben"
    assert query(guest, "SELECT principal_id, status FROM calls WHERE tool LIKE '%shell'") == "ada|ok\nben|ok"


def test_users_can_touch_neither_the_record_nor_the_launcher_nor_the_governed_folder(guest):
    attempts = [*TOUCH_THE_RECORD, f"touch {quote(STUDIES)}/x"]
    for user in ("ada", "ben"):
        assert_all_refused(guest.run(refusals(attempts), user), attempts)


def test_an_upstream_can_touch_neither_the_record_nor_the_launcher_nor_a_folder_not_named(guest):
    guest.run("install -d -m 777 /srv/open")
    attempts = [*TOUCH_THE_RECORD, "touch /srv/open/x"]
    assert_all_refused(guest.run(call(refusals(attempts)), "ada"), attempts)


def test_doctor_finds_nothing_on_a_fresh_installation(guest):
    assert doctor(guest, status=0) == []


def test_doctor_finds_each_way_around_the_trail_and_a_stale_drop_in(guest):
    guest.write("/home/ben/.cursor/mcp.json", json.dumps({"mcpServers": {"node": {"command": "node"}}}), "ben")
    guest.run(f"gpasswd -a ada glp-readers; chmod 777 {quote(STUDIES)}")
    configure(guest, export_dir="/srv/exports")
    try:
        found = "\n".join(f"{check}: {cause}" for check, cause in doctor(guest, status=1))
    finally:
        guest.run(f"gpasswd -d ada glp-readers; chmod 750 {quote(STUDIES)}")
        configure(guest)
    assert "hosts: ben: `node` in /home/ben/.cursor/mcp.json reaches its server directly" in found
    assert "accounts: Through the group glp-readers, ada can read the whole journal" in found
    assert f"folders: ada can change {STUDIES}" in found
    assert "service: Out of date" in found
    guest.run("glp-audit hosts wire --yes; grep /usr/local/bin/glp-audit-shim ~/.cursor/mcp.json", "ben")


def test_qa_can_query_and_copy_but_change_nothing(guest, manual):
    shell = manual.take("journal.db")
    assert "ada" in guest.run(shell, "quinn", given=blocks("sqlite.md", "sql")[0])
    count = query(guest, "SELECT count(*) FROM calls WHERE tool LIKE '%shell'")
    guest.run(f'sqlite3 -readonly {JOURNAL} ".backup $HOME/copy.db"', "quinn")
    assert query(guest, "SELECT count(*) FROM calls WHERE tool LIKE '%shell'", "~/copy.db") == count != "0"
    assert "readonly database" in guest.attempt(f"sqlite3 {JOURNAL} 'CREATE TABLE t(a)'", "quinn").errors
    attempts = [f"echo >> {STATE}/journal.{end}" for end in ("db", "db-wal", "db-shm", "head")]
    attempts += [f"touch {STATE}/x", f"ls {STATE}/private"]
    assert_all_refused(guest.run(refusals(attempts), "quinn"), attempts)


def test_backups_and_archives_can_be_made_from_inside_the_sandbox(guest):
    for command, folder in (("backup", "~/backup"), ("archive create", "~/archive")):
        guest.run(f"glp-audit {command} --out {folder}", "quinn")
        guest.run(f"glp-audit verify {folder}", "quinn")


@pytest.mark.parametrize("ending", ["systemctl stop glp-audit", "systemctl kill -s KILL glp-audit"])
def test_qa_sees_every_call_while_the_daemon_is_down_and_a_host_brings_it_back(guest, ending):
    stay_down = "/run/systemd/system/glp-audit.service.d/stay-down.conf"
    guest.write(stay_down, "[Service]\nRestart=no\n")
    guest.run("systemctl daemon-reload")
    guest.run(call(f"echo {ending}"), "ada")
    guest.run(ending)
    guest.wait_until(f"test $({MAIN_PID}) = 0")
    assert ending in query(guest, "SELECT result FROM calls ORDER BY seq DESC LIMIT 1")
    guest.run(f"rm {stay_down}; systemctl daemon-reload")
    assert guest.run(call("echo back"), "ben") == "back"


def test_a_killed_daemon_comes_back_by_itself_and_feeds_the_watchdog(guest):
    upstream, pid = guest.run("pidof node"), guest.run(MAIN_PID)
    guest.run(f"kill -KILL {pid}")
    guest.wait_until(f"test $({MAIN_PID}) != {pid} && systemctl is-active glp-audit && ! test -e /proc/{upstream}")
    last_beat = "systemctl show --value -p WatchdogTimestampMonotonic glp-audit"
    pid, beat = guest.run(f"{MAIN_PID}; {last_beat}").split()
    guest.wait_until(f"test $({last_beat}) != {beat}")
    assert guest.run(MAIN_PID) == pid


def test_reload_takes_a_good_config_and_fails_on_a_wrong_one(guest):
    configure(guest, max_procesess=9)
    guest.run("systemctl reload glp-audit", status=1)
    configure(guest, policy=SETTINGS["policy"] | {"deny": ["node__delete"]})
    guest.run("systemctl reload glp-audit")
    guest.wait_until(f"sqlite3 -readonly {JOURNAL} 'SELECT entry FROM journal' | grep -F policy.deny", "quinn")


def test_an_install_whose_daemon_does_not_start_puts_the_old_one_back(guest):
    before = guest.run(INSTALLED)
    guest.run("install -d -o glp-audit -m 750 /srv/damaged; echo junk > /srv/damaged/journal.db")
    configure(guest, "/etc/glp-audit/other.toml", state_dir="/srv/damaged")
    said = guest.run("glp-audit install --config /etc/glp-audit/other.toml", status=1)
    assert "/srv/damaged/journal.db" in said
    assert "put back, and is serving" in said
    assert guest.run(INSTALLED) == before


def test_an_interrupted_install_finishes_with_odd_paths_a_credential_and_the_network(guest):
    other, socket = '/etc/glp-audit/lab "B" $HOME 5%.toml', "/run/lab b/5% daemon.sock"
    guest.run(
        "mkdir -p /etc/credstore.encrypted; install -d -o glp-audit '/srv/alerts and anchors'\n"
        "openssl genpkey -algorithm ed25519 | systemd-creds encrypt --name=signer - /etc/credstore.encrypted/signer"
    )
    needs = {
        "checkpoints": {"key": {"kind": "credential", "name": "signer"}},
        "anchors": {"share": {"kind": "folder", "path": "/srv/alerts and anchors"}},
        "alerts": {"command": ["node", "-e", "0"]},
    }
    configure(guest, other, socket=socket, state_dir="/srv/journal of lab B", **needs)
    try:
        guest.run(
            f"glp-audit install --config {quote(other)} & "
            "until grep -q 'lab b' /etc/systemd/system/glp-audit.socket.d/*; do kill -0 $!; sleep 0.2; done\n"
            "kill -TERM $!; wait $!",
            status=143,
        )
        assert guest.run(call("echo there", "--socket", quote(socket)), "ada") == "there"
        guest.wait_until("ls '/srv/alerts and anchors' | grep .")
        assert exposure(guest) <= 2
        assert "up to date" in guest.run("glp-audit install")
    finally:
        guest.run(f"glp-audit install --config {CONFIG}")


def test_the_trail_verifies_after_a_power_cut_in_the_middle_of_a_call(guest):
    guest.run("sync")
    guest.run(f"{call(f'touch {quote(STUDIES)}/begun; sleep 3000')} >/dev/null 2>&1 &", "ben")
    guest.wait_until(f"test -e {quote(STUDIES)}/begun")
    guest.cut_power()
    guest.boot()
    guest.wait_until("systemctl is-active glp-audit")
    assert query(guest, "SELECT principal_id, status FROM calls WHERE arguments LIKE '%begun%'") == "ben|unknown"
    assert "Intact" in guest.run("glp-audit verify", "quinn")


def test_an_offline_upgrade_backs_up_and_migrates_and_keeps_the_socket(guest, manual):
    schema, socket = query(guest, "PRAGMA user_version"), guest.run("stat -c '%i %z' /run/glp-audit/daemon.sock")
    assert f"{NEXT_VERSION} is serving" in manual.type(
        manual.take("wheels").removesuffix("wheels") + "'/media/next wheels'"
    )
    assert guest.run("stat -c '%i %z' /run/glp-audit/daemon.sock") == socket
    assert query(guest, "SELECT * FROM from_next_release") == "42"
    backup = f"{STATE}/before-upgrade/schema-{schema}-entry-*"
    assert "Intact" in guest.run(f"/opt/glp-audit/bin/glp-audit verify {backup}", "quinn")
    assert guest.run(call("echo upgraded"), "ada") == "upgraded"


def test_a_person_can_run_the_personal_profile_as_a_user_unit(guest, manual):
    guest.run("loginctl enable-linger ada")
    guest.wait_until("systemctl --user is-active default.target", "ada")
    upstream = {key: SETTINGS["upstreams"]["node"][key] for key in ("command", "args", "start_timeout")}
    own = {"profile": "personal", "state_dir": "state", "socket": "my.sock", "upstreams": {"node": upstream}}
    guest.write("/home/ada/.config/glp-audit/glp-audit.toml", tomli_w.dumps(SETTINGS | own), "ada")
    manual.run("install --user", "ada")
    assert guest.run(call("id -un", "--socket", "~/.config/glp-audit/my.sock"), "ada") == "ada"
    guest.run("glp-audit uninstall --user; ! systemctl --user is-active glp-audit", "ada")
    guest.run("test -s ~/.config/glp-audit/state/journal.db", "ada")


def test_uninstall_removes_the_service_and_leaves_the_journal(guest, manual):
    calls = query(guest, "SELECT count(*) FROM calls")
    manual.run("hosts unwire", "ben")
    assert "shim" not in guest.run("cat ~/.cursor/mcp.json", "ben")
    manual.run("sudo glp-audit uninstall")
    guest.run(f"rm {OWN_DROP_IN}")
    assert guest.run(f"{INSTALLED}; ls /run/glp-audit") == ""
    guest.wait_until("! pidof node")
    assert query(guest, "SELECT count(*) FROM calls") == calls
    assert "Intact" in guest.run(f"/opt/glp-audit-{NEXT_VERSION}-*/bin/glp-audit verify {STATE}", "quinn")


def test_the_manuals_steps_lead_from_a_hosts_entry_to_a_recorded_call(guest, manual):
    entry = {
        "command": "python3",
        "args": ["/opt/checks/tests/support/cell_server.py", "/tmp/effects"],
        "env": {"API_KEY": "invented-key"},
    }
    servers = json.dumps({"mcpServers": {"filesystem": entry}})
    guest.write("/home/ada/.cursor/mcp.json", servers, "ada")
    guest.run(f"rm -r /etc/glp-audit {STATE}")
    manual.run("'filesystem__move_file'")
    written = tomllib.loads(guest.run(f"cat {CONFIG}; rm -r /etc/glp-audit"))
    assert (list(written["principals"]), list(written["upstreams"])) == (["ada", "quinn"], ["filesystem"])

    manual.run("glp-audit init", answers={"who uses the agents [ivan]: ": "ada"})
    manual.run("glp-audit install")
    manual.run(f"--user ada --config {CONFIG}")
    assert "Problems: 0." in manual.run("doctor")
    wired = json.loads(guest.run("cat ~/.cursor/mcp.json", "ada"))["mcpServers"]["filesystem"]
    assert guest.run(f"python3 /opt/checks/call.py echo '{{}}' {' '.join(wired['args'])}", "ada") == "done"
    assert "ada" in guest.run("glp-audit search --tool '*echo'").lower()

    guest.write("/home/ada/study/.cursor/mcp.json", servers, "ada")
    manual.run(f"/home/ada/study --config {CONFIG}")
    guest.write("/home/ada/.gemini/settings.json", "{}", "ada")
    manual.run("--add --user ada")
    guest.run("for file in ~/study/.cursor/mcp.json ~/.gemini/settings.json; do grep glp-audit-shim $file; done", "ada")


def test_each_of_the_manuals_commands_for_this_guest_has_been_typed(manual):
    assert manual.left == []
