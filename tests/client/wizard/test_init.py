"""`glp-audit init`, unattended and on a real terminal. As root, the person is the account `nobody`."""

import json
import os
import pty
import pwd
import select
import subprocess
import sys
import tomllib

import pytest

from glp_client.drafting import reach
from glp_client.drafting.upstreams import Server
from tests.support.host import text_of
from tests.support.programs import GLP_AUDIT, as_uid, need
from tests.support.waiting import PATIENCE_SECONDS

KEY = "sk-invented-0451"
PERSON = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
AS_PERSON = PERSON.pw_uid if os.geteuid() == 0 else None


@pytest.fixture
def home(lab):
    """A home whose Cursor starts the server `lab`, which leaves its uid and its key in the file `started`."""
    home, cell = lab.folder / "home of ada", lab.config["upstreams"]["lab"]
    for folder in (home, home / ".cursor", home / "study"):
        folder.mkdir(mode=0o700)
        os.chown(folder, PERSON.pw_uid, PERSON.pw_gid)
    script = f'echo "$(id -u) $LIMS_KEY" > "$1/../started"; exec {cell["command"]} {cell["args"][0]} /dev/null'
    entry = {"command": "sh", "args": ["-c", script, "sh", "~/study"], "env": {"LIMS_KEY": KEY, "MODE": "${env:MODE}"}}
    put_servers(home, lab=entry)
    return home


def put_servers(home, **entries):
    file = home / ".cursor/mcp.json"
    known = json.loads(file.read_text())["mcpServers"] if file.exists() else {}
    file.write_text(json.dumps({"mcpServers": known | entries}))


def environment(home):
    unset = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"), "")
    return {"HOME": str(home), "PATH": "/usr/bin:/bin", "MODE": "fast", **unset}


def init(lab, home, *options, uid=AS_PERSON, **more):
    result = lab.json("init", "--output", home / "new.toml", *options, uid=uid, env=environment(home), **more)
    return tomllib.loads((home / "new.toml").read_text()), result


class Terminal:
    def __init__(self, home, *arguments):
        self.descriptor, theirs = pty.openpty()
        command = [*as_uid(AS_PERSON), GLP_AUDIT, "init", *arguments]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = subprocess.Popen(command, env=environment(home), start_new_session=True, **streams)
        os.close(theirs)
        self.screen, self._read_to = "", 0

    def expect(self, text):
        while (found := self.screen.find(text, self._read_to)) < 0:
            assert select.select([self.descriptor], [], [], PATIENCE_SECONDS)[0], self.screen
            try:
                self.screen += os.read(self.descriptor, 4096).decode()
            except OSError:
                pytest.fail(f"No `{text}` in:\n{self.screen}")
        self._read_to = found + len(text)

    def answer(self, question, typed):
        self.expect(question)
        os.write(self.descriptor, typed.encode() + b"\n")

    def status(self):
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            os.close(self.descriptor)


def test_unattended_it_takes_the_servers_lists_their_tools_and_moves_their_secrets(lab, home):
    put_servers(
        home,
        off={"command": "true", "disabled": True},
        web={"url": "https://lims.example/mcp"},
        wired={"command": "/usr/local/bin/glp-audit-shim"},
        asks={"command": "true", "env": {"A": "${input:token}"}},
    )
    config, result = init(lab, home, "--name", "Ada Analyst", "--deny", "lab__delete_*", "--write-tool", "lab__echo")
    upstream = config["upstreams"].pop("lab")
    assert config["upstreams"] == {}
    assert (upstream["env"], upstream["args"][-1]) == ({"MODE": "fast"}, str(home / "study"))
    secret = home / upstream["secrets"]["LIMS_KEY"]
    assert (secret.read_text(), secret.stat().st_mode & 0o777) == (KEY, 0o600)
    assert KEY not in (home / "new.toml").read_text() + json.dumps(result)
    assert (home / "started").read_text() == f"{PERSON.pw_uid} {KEY}\n"
    tools = {tool["name"]: tool["write"] for tool in result["tools"]}
    assert (tools["lab__echo"], tools["lab__mirror"]) == (True, False)
    assert config["principals"][PERSON.pw_name]["roles"] == ["operator"]
    notes = "\n".join(result["notes"])
    assert all(part in notes for part in ("`web` was left out", "${input:token}", "will not see"))
    lab.cli("config", "check", home / "new.toml")


@pytest.mark.long
def test_old_values_are_kept_for_a_known_server_and_not_asked_of_one_that_only_has_its_name(lab, home):
    real = {"command": need("node"), "args": [need("mcp-server-filesystem"), "~/study"]}
    cell = lab.config["upstreams"]["lab"]
    put_servers(home, fs=real, old={"command": cell["command"], "args": [cell["args"][0], "server-filesystem"]})
    config, result = init(lab, home)
    assert config["policy"]["shipped_old_values"] == {"fs": "server-filesystem"}
    assert [note.split()[1] for note in result["notes"] if "overwrites" in note] == ["old"]


def test_a_key_under_a_plain_name_stays_out_of_the_config_and_a_setting_stays_in(lab, home):
    keys = {
        "NOTION": "ntn_Invented0451Invented0451",
        "HEADERS": '{"Authorization": "Bearer invented.value-0451"}',
        "WEBHOOK": "https://chat.example/hooks/T01/Invented0451Invented0451",
        "LIMS": "0123456789abcdef" * 2,
    }
    settings = {
        "MODEL": "invented-model-3-5-20270101",
        "SHEET_ID": "Sheet0451Sheet0451Sheet0451",
        "DATA": "/srv/Study0451Study0451Study0451",
        "TENANT": "44a0abc0-db35-443b-ba01-01a2d62f8876",
    }
    put_servers(home, web={"command": "true", "env": keys | settings})
    upstream = init(lab, home, "--no-start")[0]["upstreams"]["web"]
    assert upstream["env"] == settings
    assert {name: (home / file).read_text() for name, file in upstream["secrets"].items()} == keys


def test_a_key_in_an_argument_a_header_or_an_address_stays_out_of_the_config_too(lab, home):
    key, digest = "Invented0451Invented0451", "0123456789abcdef" * 4
    plain = [f"image@sha256:{digest}", f"git+https://git.example/a@{digest}", "--sheet-id", "S" + key[::-1]]
    put_servers(
        home,
        option={"command": "true", "args": ["-k", key]},
        bridge={"command": "true", "args": [f"https://lims.example/s/{key}/mcp"]},
        line={"command": f"true --token={key}"},
        header={"url": "https://lims.example/mcp", "headers": {"X-Lab-Access": key}},
        address={"url": f"https://lims.example/s/{key}/mcp", "headers": {"X-Site": "north"}},
        plain={"command": "true", "args": plain},
    )
    config, result = init(lab, home, "--no-start")
    assert key not in json.dumps([config, result])
    assert list(config["upstreams"]) == ["lab", "option", "bridge", "line", "header", "plain"]
    assert config["upstreams"]["line"]["args"] == ["-c", 'exec /usr/bin/true "$SECRET_ARGUMENT_1"']
    assert config["upstreams"]["plain"]["args"] == plain


@pytest.mark.parametrize("args", [["--upstream", "lab"], []])
def test_it_does_not_replace_a_config_with_one_that_lacks_the_servers_wired_since(lab, home, args):
    init(lab, home, "--no-start")
    before = (config := home / "new.toml").read_text()
    put_servers(home, lab={"command": "glp-audit-shim", "args": args}, later={"command": "true"})
    again = ("init", "--yes", "--no-start", "--force", "--output", config)
    assert "hosts unwire" in lab.cli(*again, uid=AS_PERSON, env=environment(home), status=1).stderr
    assert config.read_text() == before


def test_on_a_terminal_it_asks_again_after_a_wrong_answer_and_hides_what_is_secret(home):
    put_servers(home, asks={"command": "true", "args": ["--site=${input:site}"]}, unwanted={"command": "true"})
    terminal = Terminal(home, "--output", home / "new.toml")
    for question, typed in [
        ("Profile", "regulatd"),
        ("Did you mean `regulated`?", ""),
        ("OS account", ""),
        ("printed name", "Zoë Müller"),
        ("another person", "root"),
        ("Printed name", "Quinn Quality"),
        ("Roles", "QA, approver, admin"),
        ("another person", ""),
        ("behind glp-audit?", ""),
        ("behind glp-audit?", "y"),
        ("Value of ${input:site} (not shown): ", "typed-unseen"),
        ("behind glp-audit?", "no"),
        ("only read", ""),
        ("to deny", "lab__fial"),
        ("Did you mean `lab__fail`?", "lab__fail"),
        ("May lab write in", "yes"),
        ("second person", "yes"),
    ]:
        terminal.answer(question, typed)
    terminal.expect("hosts wire")
    assert terminal.status() == 0
    text = (home / "new.toml").read_text()
    config = tomllib.loads(text)
    assert "read   lab__echo" in terminal.screen
    assert "typed-unseen" not in terminal.screen + text
    assert "# Wins over `allow`.\ndeny" in text
    assert config["principals"][PERSON.pw_name]["name"] == "Zoë Müller"
    assert config["principals"]["root"]["roles"] == ["qa", "approver", "admin"]
    assert (config["policy"]["deny"], config["policy"]["require_approval_for_writes"]) == (["lab__fail"], True)
    assert list(config["upstreams"]) == ["lab", "asks"]
    assert config["upstreams"]["lab"]["writable"] == [str(home / "study")]


def test_when_the_input_ends_nothing_is_written(home):
    terminal = Terminal(home, "--profile", "personal")
    terminal.answer("printed name", "\x04")
    terminal.expect("nothing was written")
    assert terminal.status() == 1
    assert not (home / ".config").exists()


def test_without_a_terminal_it_asks_for_yes_instead_of_guessing(lab, home):
    assert "--yes" in lab.cli("init", home / "new.toml", status=1, stdin=subprocess.DEVNULL).stderr


def test_root_starts_no_server_as_itself(lab, home):
    as_uid(0)
    os.chown(home, 0, 0)
    config, result = init(lab, home, "--account", "root", uid=None)
    assert "lab" in config["upstreams"]
    assert any("would have run as root" in note for note in result["notes"])
    assert not (home / "started").exists()


def test_root_starts_a_persons_servers_as_that_person(home):
    program = (
        "import pwd, sys; from glp_client.drafting.upstreams import Server; from glp_client.wizard.probe import *;"
        "print(list_tools([Server('a', 'sh', ['-c', 'id > \"$0\"', sys.argv[1]], {})], {}, pwd.getpwnam('nobody')))"
    )
    subprocess.run([*as_uid(0), sys.executable, "-c", program, home / "started"], check=True)
    identity = (home / "started").read_text()
    assert identity.startswith(f"uid={PERSON.pw_uid}(")
    assert "root" not in identity


def test_it_says_what_the_upstream_account_cannot_reach_and_how_to_mend_it(lab, home, monkeypatch):
    if os.geteuid() == 65534:
        pytest.skip("until it is installed, the account nobody stands in for the upstreams, and it owns these folders")
    monkeypatch.setattr(reach, "PRIVATE_TO_EACH_UNIT", ())
    (closed := lab.folder / "closed").mkdir(mode=0o700)
    (closed / "data").mkdir()
    (command := closed / "server").touch(0o755)
    (shared := lab.folder / "shared data").mkdir(mode=0o755)
    server = Server("fs", str(command), [str(closed / "data"), str(shared)], {}, writable=[str(shared)])
    cannot_run, cannot_reach, cannot_write = reach.reach_notes(server)
    assert f"cannot run {command}, since {closed} is closed" in cannot_run
    assert f"cannot reach {closed / 'data'}, since {closed} is closed" in cannot_reach
    assert cannot_write.endswith(f"chown -R glp-upstream: '{shared}'")
    assert reach.reach_notes(Server("fs", "sh", [str(shared)], {})) == []
    (too_wide,) = reach.reach_notes(Server("fs", "sh", ["/usr"], {}, writable=["/usr"]))
    assert "a folder of its own" in too_wide


def test_a_daemon_on_the_personal_config_records_a_call_under_the_name_given(lab, home):
    lab.cli("init", "--yes", "--profile", "personal", "--name", "Ada A.", uid=AS_PERSON, env=environment(home))
    config = home / ".config/glp-audit/glp-audit.toml"
    lab.config = tomllib.loads(config.read_text())
    lab.config_file, lab.socket = config, lab.config["socket"]
    lab.start(prefix=as_uid(AS_PERSON))
    assert text_of(lab.host(uid=AS_PERSON).call("lab__echo", text="hello")) == "hello"
    assert lab.entries(kind="request")[0]["principal"]["name"] == "Ada A."
