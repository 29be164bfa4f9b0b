"""Tokens, client certificates, gateways and lock-out."""

import json
import tomllib

import httpx2
import pytest

from glp_schema.config.listen import plain_fingerprint
from tests.daemon.gateway.mcp_http import call, echo, last_call
from tests.support.https import Authority, HttpsLab
from tests.support.regulated import ADA, RegulatedLab
from tests.support.signers import enrol, signed
from tests.support.waiting import wait_for

WRONG = "glp_000000000000_" + "0" * 64


@pytest.fixture(scope="module")
def running():
    with HttpsLab() as lab:
        lab.issued = {name: lab.ca.issue(name) for name in ("ada", "ben", "nobody")}
        lab.config["principals"]["chat"] = {"name": "Chat Front End", "roles": ["operator"]}
        certificates = {name: [lab.issued[name].fingerprint] for name in ("ada", "ben")}
        lab.listen |= {"client_ca_file": lab.ca.file, "certificates": certificates, "gateways": {"chat": ["ben"]}}
        yield lab.start()


def who(lab):
    principal = last_call(lab)["principal"]
    return principal["id"], principal["role"], principal["proof"]


def test_an_anonymous_request_gets_401_on_every_path(running):
    for path in ("/mcp", "/mcp/lab", "/mcp/absent", "/", "/.well-known/oauth-protected-resource"):
        response = running.https().get(path)
        assert (response.status_code, response.headers["www-authenticate"]) == (401, 'Bearer realm="glp-audit"')
    entry = running.entries(rule="identity:missing")[0]
    assert (entry["principal"]["id"], entry["detail"]["address"]) == ("unknown", "127.0.0.1")


def test_a_token_is_printed_alone_is_kept_nowhere_and_outlasts_a_restart_as_its_revocation_does():
    with HttpsLab() as lab:
        (token,), (other,) = (lab.start().cli("token", "create", "ada").stdout.splitlines(), [lab.token("ben")])
        lab.cli("token", "revoke", other, "--reason", "The laptop is lost")
        assert echo(lab.https(other)).status_code == 401
        lab.stop()
        lab.start()
        assert (echo(lab.https(token)).status_code, echo(lab.https(other)).status_code) == (200, 401)
        assert who(lab) == ("ada", "operator", f"token:{token.split('_')[1]}")
        assert [(row["principal"], row["state"]) for row in lab.json("token", "list")] == [
            ("ada", "active"),
            ("ben", "revoked"),
        ]
        assert lab.entries(rule="identity:revoked")[-1]["principal"]["id"] == "ben"
        for file in filter(lambda each: each.is_file(), lab.folder.rglob("*")):
            assert not any(each[-64:].encode() in file.read_bytes() for each in (token, other)), file


def test_a_token_expires_and_needs_its_secret(running):
    client, token = running.https(running.token("ben", days=1e-6)), running.token("ben")
    assert "expired" in wait_for(lambda: echo(client).json().get("error"))
    assert echo(running.https(token[:-64] + "0" * 64)).status_code == 401
    assert echo(running.https(), **{"x-api-key": token}).status_code == 200
    assert running.https().post(f"/mcp?access_token={token}", **call()).status_code == 401
    assert token not in json.dumps(running.entries())


def test_a_token_has_one_role_which_its_principal_must_hold(running):
    assert "--for-role" in running.cli("token", "create", "ben", "--for-role", "admin", status=1).stderr
    assert "Did you mean `ben`" in running.cli("token", "create", "benn", status=1).stderr
    operator, qa = running.https(running.token("ada")), running.https(running.token("ada", role="qa"))
    assert echo(operator, **{"x-audit-role": "qa"}).status_code == 403
    assert echo(qa).json()["result"]["isError"]
    assert operator.post("/mcp", **call("glp_verify_chain")).json()["result"]["isError"]
    assert not qa.post("/mcp", **call("glp_verify_chain")).json()["result"].get("isError")


def test_in_the_regulated_profile_a_token_takes_an_admins_signature():
    with RegulatedLab() as lab:
        enrol(lab.start(), "ivan")
        assert not lab.cli("token", "create", "ben", status=1, input="").stdout
        assert "role operator may not" in lab.cli("token", "create", "ada", uid=ADA, status=1).stderr
        assert lab.json("token", "list") == []
        assert signed(lab, "ivan", "token", "create", "ben").stdout.startswith("glp_")
        (proposed,), (made,) = lab.entries(method="token/proposed"), lab.entries(method="glp/token/create", status="ok")
        assert made["parent"] == proposed["seq"]
        lab.cli("verify")


def test_a_certificate_proves_its_holder_and_nobody_else(running):
    issued = running.issued
    assert echo(running.https(certificate=issued["ben"])).status_code == 200
    assert who(running) == ("ben", "operator", "certificate")
    assert echo(running.https(certificate=issued["ben"]), **{"x-audit-role": "admin"}).status_code == 403
    assert echo(running.https(certificate=issued["nobody"])).status_code == 401
    assert echo(running.https(running.token("ada"), issued["ben"])).status_code == 401
    for bad in (Authority(running.folder, "foreign").issue("forged"), running.ca.issue("expired", days=-1)):
        with pytest.raises(httpx2.TransportError):
            echo(running.https(certificate=bad))


def test_both_can_be_required_and_a_reload_acts_on_open_connections():
    with HttpsLab() as lab:
        ben = lab.ca.issue("ben")
        lab.listen |= {"client_ca_file": lab.ca.file, "certificates": {"ben": [ben.fingerprint]}}
        lab.listen["require"] = "certificate_and_token"
        token = lab.start().token("ben")
        clients = lab.https(token), lab.https(certificate=ben), lab.https(token, ben)
        assert [echo(client).status_code for client in clients] == [401, 401, 200]
        assert who(lab)[2].startswith("certificate+token:")
        lab.listen["certificates"] = {"ben": ["0" * 64]}
        lab.reload()
        assert echo(clients[2]).status_code == 401


@pytest.mark.parametrize("form", ["sha256 Fingerprint={}", "SHA256 Fingerprint={}", "sha256:{}", "\u200e{} ", "{}"])
@pytest.mark.parametrize("between", [":", " ", ""])
def test_a_fingerprint_is_read_as_tools_print_it(form, between):
    assert plain_fingerprint(form.format(between.join(["AB"] * 32))) == "ab" * 32


def test_the_end_user_header_is_honoured_only_from_a_gateway_and_for_its_people(running):
    chat, ada = running.https(token := running.token("chat")), running.https(running.token("ada"))
    assert echo(chat, **{"x-end-user": "ben"}).status_code == 200
    assert who(running) == ("ben", "operator", f"gateway:chat (token:{token.split('_')[1]})")
    before = running.effects()
    for client, user in ((ada, "ben"), (chat, "ada"), (chat, "absent"), (chat, ""), (chat, "*")):
        assert echo(client, **{"x-end-user": user}).status_code == 403
    assert running.effects() == before
    assert running.entries(rule="identity:end-user")[0]["principal"]["id"] == "ada"


def test_a_flood_of_bad_logins_is_locked_out_fills_no_journal_and_shuts_nobody_out():
    with HttpsLab() as lab:
        token, stranger = lab.start().token("ben"), lab.https()
        before = len(lab.entries())
        guesses = [token[:-64] + f"{number:064x}" for number in range(300)]
        answers = [echo(stranger, authorization=f"Bearer {guess}") for guess in guesses]
        assert [answer.status_code for answer in answers] == [401] * 10 + [429] * 290
        assert 0 < int(answers[-1].headers["retry-after"]) <= 900
        assert len(lab.entries()) - before < 30
        assert lab.entries(method="listen/lockout")[0]["detail"]["address"] == "127.0.0.1"
        assert (echo(lab.https(token)).status_code, echo(stranger).status_code) == (200, 401)
        lab.stop()
        assert lab.entries(method="daemon/stop")[0]["detail"]["counted"]["identity:locked-out"] == 290
        refused = [entry["detail"].get("count", 1) for entry in lab.entries(status="denied")]
        assert sum(refused) == 300 + len(["the lock-out", "the caller with no token"])


def test_a_lockout_ends_and_so_does_its_alert():
    with HttpsLab() as lab:
        lab.listen["lockout"] = {"max_failures": 1, "block_seconds": 0.5}
        stranger = lab.start().https(WRONG)
        wait_for(lambda: echo(stranger).status_code == 429)
        wait_for(
            lambda: {"topic": "https lock-out"} in [each["detail"] for each in lab.entries(method="alert/cleared")]
        )
        wait_for(lambda: echo(stranger).status_code == 401)  # the alert may have been that of an earlier lock-out


def test_the_references_listen_converts_to_a_listener_that_admits_the_same_people():
    with HttpsLab() as lab:
        chat = lab.ca.issue("chat")
        holder = {"id": "chat", "name": "Chat", "role": "operator", "fingerprint": f"sha256:{chat.fingerprint.upper()}"}
        identity = {"mode": "mtls", "client_ca_file": "ca.pem", "principals": [holder], "end_user_header": "X-User"}
        identity["end_users"] = [{"id": "uma", "name": "Uma User", "role": "operator"}]
        limit = {"max_failures": 3, "window_seconds": 60, "block_seconds": 120, "key": "both"}
        listen = lab.listen | {"cert_file": "server.pem", "identity": identity, "auth_failure_limit": limit}
        principal = {"id": "olive", "name": "Olive Operator", "role": "operator"}
        (old := lab.folder / "config.json").write_text(json.dumps({"principal": principal, "listen": listen}))
        result = lab.json("import", "config", old)
        assert "listen.auth_failure_limit.key" in [each["key"] for each in result["not_carried_over"]]
        converted = tomllib.loads(result["config"])
        assert converted["listen"]["lockout"]["max_failures"] == 3
        lab.config["listen"] = converted["listen"]
        lab.config["principals"] |= {name: converted["principals"][name] for name in ("chat", "uma")}
        assert echo(lab.start().https(certificate=chat), **{"x-user": "uma"}).status_code == 200
        assert who(lab) == ("uma", "operator", "gateway:chat (certificate)")
        assert echo(lab.https(lab.token("uma"))).status_code == 401
