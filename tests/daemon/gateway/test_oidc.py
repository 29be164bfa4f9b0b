"""Access tokens of a real OpenID provider."""

import re
import shutil

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.daemon.gateway.mcp_http import echo, last_call
from tests.daemon.gateway.node import need_module, node_server
from tests.support.https import Authority, HttpsLab
from tests.support.waiting import wait_for

AUDIENCE = "https://lab-pc.example/mcp"


@pytest.fixture(scope="module")
def lab():
    need_module("oidc-provider")
    with HttpsLab() as lab, node_server("provider.cjs", *lab.ca.issue("provider")[:2]) as port:
        lab.issuer = f"https://127.0.0.1:{port}"
        provider = {"issuer": lab.issuer, "audience": AUDIENCE, "ca_file": lab.ca.file, "scope": "lab"}
        lab.listen["providers"] = {"company": provider | {"people": {"ben": "ben-at-provider"}}}
        lab.listen["lockout"] = {"max_failures": 1000}
        yield lab.start()


def token_of(lab, client="ben-at-provider", resource=AUDIENCE, scope="lab"):
    form = {"grant_type": "client_credentials", "resource": resource, "scope": scope}
    return lab.https().post(f"{lab.issuer}/token", data=form, auth=(client, "invented")).json()["access_token"]


def refusal(lab, token):
    before, response = lab.effects(), echo(lab.https(token))
    assert lab.effects() == before
    return response.status_code, response.json()["error"]


def test_an_anonymous_host_is_led_to_the_provider_whose_token_then_admits(lab):
    challenge = echo(lab.https()).headers["www-authenticate"]
    metadata = lab.https().get(re.search('resource_metadata="(.*?)"', challenge)[1]).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{lab.url}/mcp", [lab.issuer])
    assert echo(lab.https(token := token_of(lab, scope=metadata["scopes_supported"][0]))).status_code == 200
    assert last_call(lab)["principal"] == {
        "id": "ben",
        "name": "Ben Bench",
        "role": "operator",
        "proof": "oidc:company",
    }
    assert token.encode() not in lab.effects()[-1]


def test_a_token_stops_working_when_it_expires(lab):
    client = lab.https(token_of(lab, resource=f"{AUDIENCE}/brief"))
    wait_for(lambda: echo(client).status_code == 401, pause=0.2)
    assert 'error="invalid_token"' in echo(client).headers["www-authenticate"]
    assert lab.entries(rule="identity:expired")[0]["principal"]["id"] == "ben"


def test_a_token_for_another_service_person_or_scope_is_refused(lab):
    status, text = refusal(lab, token_of(lab, resource="https://other.example"))
    assert (status, "another service" in text) == (401, True)
    assert refusal(lab, token_of(lab, client="outsider"))[0] == 403
    assert refusal(lab, token_of(lab, scope="other"))[0] == 403


def test_a_token_that_the_provider_did_not_sign_is_refused(lab):
    real = token_of(lab)
    claims, header = (
        jwt.decode(real, options={"verify_signature": False}),
        {"kid": jwt.get_unverified_header(real)["kid"]},
    )
    outsiders, own_key = token_of(lab, client="outsider").split("."), rsa.generate_private_key(65537, 2048)
    for token in (
        jwt.encode(claims, None, "none", header),
        real.rpartition(".")[0] + ".",
        jwt.encode(claims, "an invented secret of 32 letters", "HS256", header),
        jwt.encode(claims, own_key, "RS256", header),
        jwt.encode(claims, own_key, "RS256"),
        jwt.encode(claims | {"iss": "https://other.example"}, own_key, "RS256", header),
        ".".join((outsiders[0], real.split(".")[1], outsiders[2])),
        "a.b.c",
    ):
        assert refusal(lab, token)[0] == 401


def test_a_new_key_is_learnt_and_the_old_one_dropped(lab):
    old = lab.https(token_of(lab))
    assert echo(old).status_code == 200
    lab.https().post(f"{lab.issuer}/rotate")
    assert echo(lab.https(token_of(lab))).status_code == 200
    assert echo(old).status_code == 401


def test_a_provider_that_cannot_be_trusted_admits_nobody_until_its_ca_is_put_in_place_and_other_tokens_go_on(lab):
    provider = lab.listen["providers"]["company"]
    provider["ca_file"] = Authority(lab.folder, "another").file
    lab.reload()
    try:
        status, text = refusal(lab, token_of(lab))
        assert (status, "CERTIFICATE_VERIFY_FAILED" in text) == (503, True)
        assert echo(lab.https(lab.token("ben"))).status_code == 200
        shutil.copy(lab.ca.file, provider["ca_file"])
        assert echo(lab.https(token_of(lab))).status_code == 200
    finally:
        provider["ca_file"] = lab.ca.file
        lab.reload()
