"""The examples that need more than a daemon: a database, another program's library, a host, or a broken trail."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.docs.pages import blocks
from tests.docs.props import REASON, last_call, setting_of
from tests.docs.reader import Reader
from tests.docs.terminal import run_in_terminal
from tests.support.approvals import with_approvals, with_people
from tests.support.https import HttpsLab
from tests.support.journals import unguarded
from tests.support.postgres import PASSWORD, Postgres, server_folder
from tests.support.programs import SHIM, TOOLS, need
from tests.support.regulated import ADA, PEOPLE
from tests.support.remote import Remote, secret_file
from tests.support.signers import enrol, password_of
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

ASK_BOTH_MODELS = """
import anthropic, openai
asked = {"model": "invented", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
openai.OpenAI().chat.completions.create(**asked)
anthropic.Anthropic().messages.create(**asked)
"""


@pytest.mark.parametrize("example", blocks("hosts.md", "python"), ids=lambda text: re.search(r"from (\w+)", text)[1])
def test_each_librarys_example_writes_a_file_and_is_recorded(example, lab):
    if not (python := TOOLS / "agents/bin/python").exists():
        pytest.skip("the agents' libraries are not installed; .ci/run shows how to get them")
    (studies := lab.folder / "studies").mkdir()
    lab.config["upstreams"] = {"fs": {"command": need("mcp-server-filesystem"), "args": [str(studies)]}}
    lab.start()
    example = example.replace("/run/glp-audit/daemon.sock", str(lab.socket)).replace("/srv/studies", str(studies))
    env = {"PATH": f"{Path(SHIM).parent}:{os.environ['PATH']}", "HOME": str(lab.folder)}
    status, screen = run_in_terminal([python, "-c", example], {}, env=env)
    assert (status, "Successfully wrote" in screen) == (0, True), screen
    assert (studies / "note.txt").read_text() == "pH 7.4"
    writes = [(call["status"], call["reason"]) for call in lab.calls() if call["method"] == "tools/call"]
    assert writes == [("ok", "Record the buffer check")]


def test_the_official_clients_reach_a_model_with_the_pages_variables():
    with HttpsLab() as lab, Remote(lab.ca) as model:
        lab.config |= setting_of("rest-and-llm.md", -1)
        lab.config["upstreams"]["model"] |= model.upstream(secrets={"KEY": secret_file(lab, "key", "the-labs-own-key")})
        swaps = {"https://labpc.lab.example:8443": lab.start().url, "/etc/glp-audit/lab-ca.pem": lab.ca.file}
        with Reader(lab, "rest-and-llm.md", swaps, part="models") as reader:
            reader.env["TOKEN"] = lab.token("ben")
            (reader.home / "ask.py").write_text(ASK_BOTH_MODELS)
            exports = [reader.take("export")[0] for _ in list(reader.left)]
            reader.type("\n".join([*exports, f"{sys.executable} ask.py"]))
        assert [seen.target for seen in model.seen] == ["/v1/chat/completions", "/v1/messages"]
        assert [call["status"] for call in lab.calls() if call["principal_id"] == "ben"] == ["ok", "ok"]


def test_claude_code_connects_over_https_with_the_pages_entry():
    with HttpsLab() as lab:
        entry = json.dumps(json.loads(blocks("https.md", "json")[0])["mcpServers"]["lab"], ensure_ascii=False)
        entry = entry.replace("https://lab-pc.example.org:8443", lab.start().url)
        env = {"PATH": os.environ["PATH"], "HOME": str(lab.folder), "NODE_EXTRA_CA_CERTS": lab.ca.file}
        env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "NO_COLOR": "1"}
        for words in (["add-json", "lab", re.sub(r"glp_\w+…", lab.token("ben"), entry)], ["list"]):
            done = subprocess.run(
                [need("claude"), "mcp", *words], cwd=lab.folder, env=env, input="", text=True, capture_output=True
            )
        assert re.search("lab: .* Connected", done.stdout), done
        wait_for(lambda: any(each.get("principal", {}).get("id") == "ben" for each in lab.entries()))


def test_alerts_notices_and_siem_lines_have_the_members_that_their_pages_show(lab):
    (out := lab.folder / "out").mkdir()
    with_approvals(lab).config |= {
        "alerts": {"command": ["sh", "-c", f"cat > {out}/$$.told"]},
        "checks": {"min_free_megabytes": 2**40},
        "destinations": {"agent": {"kind": "jsonl", "path": str(out)}},
    }
    lab.start().host(uid=ADA).call("lab__write_cell", _glp_reason=REASON)

    def first_in(files, words):
        lines = (line for file in out.glob(files) for line in file.read_text().split("\n")[:-1])
        return next((json.loads(line) for line in lines if words in line), None)

    real = {"alerts.md": ("*.told", '"disk"'), "approvals.md": ("*.told", '"notice"'), "siem.md": ("*.jsonl", "")}
    for page, place in real.items():
        shown = json.loads(blocks(page, "json")[0].replace(", …", ""))
        assert set(wait_for(partial(first_in, *place))) == set(shown)


def break_the_stopped_trail(lab):
    lab.host(uid=ADA).call("lab__echo")
    seq = last_call(lab)
    lab.stop()
    with unguarded(lab.journal) as database:
        database.execute("UPDATE bodies SET content = '{}' WHERE seq = ?", (seq,))


def test_a_broken_segment_is_closed_with_the_daemon_stopped_and_running(lab):
    people = with_people(lab).config["principals"]
    people["ivan"] = people.pop("root")
    enrol(lab.start(), "quinn", "ivan")
    swaps = {"/etc/glp-audit/glp-audit.toml": lab.config_file}
    with Reader(lab, "archives.md", swaps, person="ivan", part="broken") as reader:
        close = reader.take("close --reason")[0]
        break_the_stopped_trail(lab)
        reader.run("--config", answers={f"{PEOPLE[name][0]}: ": password_of(name) for name in ("quinn", "ivan")})
        break_the_stopped_trail(lab.start())
        lab.start().cli("verify", status=1)
        reader.type(close)
    assert lab.cli("verify").stdout.count("BROKEN") == 2


def test_qualify_writes_its_report(lab):
    with Reader(lab, "qualification.md") as reader:
        assert "Failed" not in reader.run()
    assert len(list(reader.home.glob("glp-audit-qualification-*.html"))) == 1


def test_a_replica_is_set_up_a_lost_pc_rebuilt_and_a_fork_accepted(lab):
    if not server_folder():
        pytest.skip("PostgreSQL is not installed; .ci/run shows how to get it")
    with Postgres("fsync=off") as server:
        login = {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGUSER": "owner", "PGPASSWORD": PASSWORD}
        swaps = {"DSN": "'dbname=glp user=quinn'", "--trail lab-pc-7": "--trail lab_pc_7"}
        swaps |= {"--trail pc-7": "--trail lab_pc_7", "qa-db": "127.0.0.1"}

        def catch_up():
            last = lab.entries()[-1]["seq"]
            wait_for(lambda: server.query("glp", "SELECT 1 FROM entries WHERE seq = %s", last), pause=0.1)

        with Reader(lab, "fleet.md", swaps) as reader:
            reader.env |= login | {"PATH": f"{server_folder()}:{reader.env['PATH']}"}
            for words in ("createdb", "fleet init", "createuser", "createuser"):
                reader.run(words, answers=dict.fromkeys(("new role: ", "again: "), PASSWORD))
            replica = setting_of("fleet.md")["replicas"]["qa"] | {"password_file": secret_file(lab, "qa", PASSWORD)}
            replica["dsn"] = re.sub(
                "sslrootcert=.*", f"port={server.port}", replica["dsn"].replace("qa-db", "127.0.0.1")
            )
            lab.start().stop()
            earlier = shutil.copytree(lab.state_dir, lab.folder / "earlier")
            lab.config["replicas"] = {"qa": replica}
            lab.start().host().call("lab__write_cell", _glp_reason=REASON)
            reader.type("glp-audit key > lab-pc-7.key; glp-audit checkpoint")
            catch_up()
            reader.run("rebuild")
            assert "by a key that you gave" in reader.run("verify")
        with Reader(lab, "cli.md", swaps, part="fleet") as reader:
            reader.env |= login
            for words in ("init", "status", "rebuild"):
                reader.run(words)
            lab.stop()
            shutil.rmtree(lab.state_dir)
            earlier.rename(lab.state_dir)
            lab.start()
            wait_for(lambda: "FORK" in lab.cli("fleet", "status", server.dsn("glp"), status=None).stdout)
        wait_for(lambda: len(server.query("glp", "SELECT 1 FROM trails")) == 2, pause=0.1)
