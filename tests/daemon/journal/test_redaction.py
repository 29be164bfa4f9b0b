import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glp_daemon.config_file import inline_secrets
from glp_daemon.journal.redaction import SLICE_BYTES, Redactor, without_uri_credentials
from glp_schema.config import UpstreamConfig
from tests.support.approvals import on_disk

SECRET = 'tö/k"en-9f8e'


@pytest.mark.parametrize(
    "name", ["password", "Password", "apiKey", "api_key", "X-Auth-Token", "client_secret", "Cookie"]
)
@pytest.mark.parametrize("value", ["hunter2", 1234, -1.5e-30, [], {"inner": ["hunter2]}\\", None]}])
def test_a_credential_named_field_is_masked_at_any_depth(name, value):
    masked = Redactor().payload(json.dumps({"rows": [{name: value, "ph": 7}]}).encode())
    assert json.loads(masked) == {"rows": [{name: "***", "ph": 7}]}


@pytest.mark.parametrize("name", ["key", "max_tokens", "passage", "pass", "token_count", "primary_key", "secretion"])
def test_study_data_under_a_similar_name_is_kept(name):
    payload = json.dumps({name: "12"}).encode()
    assert Redactor().payload(payload) == payload


def test_masking_leaves_every_other_byte_alone():
    payload = b'{ "a": 1.10, "pa\\u0073sword" : "x", "b": [1e16, "\\ud83d"], "password": "y" }'
    assert Redactor().payload(payload) == payload.replace(b'"x"', b'"***"').replace(b'"y"', b'"***"')


@pytest.mark.parametrize("name", ["password", "db/password", "lims:apiKeys"])
@pytest.mark.parametrize("value", ["hunter2", 1234, ["hunter2"], {"user": "a]", "pin": "hunter2"}])
@pytest.mark.parametrize("times", [1, 2, 3])
def test_a_credential_in_json_that_is_passed_as_text_is_masked(name, value, times):
    def as_text(value):
        tree = {"user": "a", name: value, "ph": 7}
        for _ in range(times):
            tree = {"text": f"Found: {json.dumps(tree)}"}
        return json.dumps(tree).encode()

    assert Redactor().payload(as_text(value)) == as_text("***")


@pytest.mark.parametrize("text", ['{"password": read(), "token": null}', 'a 5" "key": 7', '"C:\\key\\" 1.10 \\"'])
def test_other_text_with_quotes_is_kept(text):
    assert Redactor().payload(payload := json.dumps([text]).encode()) == payload


@pytest.mark.parametrize("code", ['log("Bad " + token + ": " + why);\nrun();', 'cat("got", token, ": ", n)\nplot("a")'])
def test_code_between_two_strings_is_not_taken_for_a_name(code):
    assert Redactor().payload(payload := json.dumps([code]).encode()) == payload


@pytest.mark.parametrize("value", ['"hunt', '{"user": "a", "pin": [-1.2e3, null, NaN, "hunt"', '["a", "hunt', "{"])
@pytest.mark.parametrize("rest", ["", "\n2027-01-04 pH 7.1\n2027-01-05 pH 7.2", "\n dose = 5; }"])
def test_a_credential_in_json_text_that_is_cut_short_is_masked_and_the_next_lines_are_kept(value, rest):
    masked = Redactor().payload(json.dumps(['{"token": ' + value + rest]).encode())
    assert json.loads(masked) == ['{"token": "***"' + rest]


def test_a_key_with_line_breaks_in_json_text_is_masked_whole():
    masked = Redactor().payload(json.dumps(['{"private_key": "BEGIN\nhunt\nEND", "ph": 7}']).encode())
    assert json.loads(masked) == ['{"private_key": "***", "ph": 7}']


def test_text_with_a_million_unmatched_quotes_is_searched_once():
    for start in ("key", '"token": ['):
        assert Redactor().payload(json.dumps([start + '\\"' * 1_000_000]).encode())


@pytest.mark.parametrize("allowed", ["*", "lab__echo"])
def test_a_credential_in_a_resources_uri_reaches_neither_entry_nor_body(lab, allowed):
    lab.config["policy"]["allow"] = [allowed]
    uri = "db://ada:{0}@lims:5432/rows?id=7&access_token={0}&key=ph#top"
    lab.start().host("--upstream", "lab").request("resources/read", {"uri": uri.format("hunter2")})
    assert lab.calls()[-1]["tool"] == "lab__" + uri.format("***")
    assert b"hunter2" not in on_disk(lab)


@pytest.mark.parametrize("text", ['{"url":"https://lims?token=%s","lot":"7"}', "`db://ada:%s@lims?a=1` is denied."])
def test_the_text_around_a_uri_is_kept(text):
    assert without_uri_credentials(text % "hunter2") == text % "***"


def test_a_password_in_a_uri_is_masked_though_no_word_hints_at_it():
    assert Redactor().payload(b'{"uri":"db://ada:hunter2@lims/rows"}') == b'{"uri":"db://ada:***@lims/rows"}'


@pytest.mark.parametrize(
    "uri",
    [
        "docker://r:4.4@sha256:9f",
        "https://lims:8080/a@b?key=7",
        "mailto:ada@lab.example",
        "https://lims:8443?owner=ada@lab.example",
        "jdbc:sqlserver://lims:1433;user=ada@lab",
        "opc.tcp://[fe80::1]:4840#a@b",
        '{"url":"https://lims","by":"ada@lab"}',
    ],
)
def test_a_uri_without_a_credential_is_kept(uri):
    assert Redactor().payload(payload := json.dumps({"uri": uri}).encode()) == payload


@given(st.text(max_size=5), st.text(max_size=5), st.booleans(), st.booleans())
def test_a_configured_secret_is_masked_however_it_is_escaped(before, after, ascii_only, as_json_text):
    text = json.dumps(SECRET) if as_json_text else SECRET
    payload = json.dumps({before + text: [before + text + after]}, ensure_ascii=ascii_only).encode()
    masked = Redactor([SECRET]).payload(payload)
    json.loads(masked)
    assert b"en-9f8e" not in masked


@pytest.mark.parametrize("spelt", ['tö/k\\"en-9f8e', 't\\u00f6\\/k\\"en-9f8e', "t%C3%B6%2Fk%22en-9f8e"])
def test_a_secret_in_text_that_another_language_has_escaped_is_masked(spelt):
    assert Redactor([SECRET]).payload(json.dumps([spelt]).encode()) == b'["***"]'


def test_a_numeric_secret_is_masked_as_a_number_too():
    assert Redactor(["80412399"]).payload(b'{"echo":80412399,"n":1}') == b'{"echo":"***","n":1}'


def test_secrets_in_the_config_are_told_from_settings():
    upstream = UpstreamConfig(
        command="server",
        args=["--api-key", "arg-1", "--token=arg-2", "--header", "Authorization: Bearer arg-3", "/srv/studies"],
        env={"LIMS_KEY": "env-1", "DB": "postgres://lab:env-2@db/lims", "USE_TOKEN": "true", "FOLDER": "/srv/studies"},
    )
    assert set(inline_secrets(upstream)) == {"arg-1", "arg-2", "arg-3", "env-1", "env-2"}


def test_a_secret_in_json_in_the_config_is_known_without_its_escapes():
    setting = json.dumps({"password": (secret := 'hun"ter\\2')})
    redactor = Redactor(inline_secrets(UpstreamConfig(args=[setting])))
    assert (redactor.text(secret), redactor.text(setting)) == ("***", '{"password": "***"}')


def test_secrets_in_json_or_behind_an_option_in_the_config_stay_off_the_trail(lab):
    upstream = lab.config["upstreams"]["lab"]
    upstream["env"] = {"HEADERS": json.dumps({"Authorization": "Bearer hunter-1"})}
    upstream["args"] += [json.dumps({"lims": {"apiKey": "hunter-2", "key": "sample_id"}}), "--env=DB_PASS=hunter-3"]
    lab.start().host().call("lab__echo", text="hunter-1 hunter-2 hunter-3 sample_id")
    assert json.loads(lab.calls()[-1]["arguments"]) == {"text": "*** *** *** sample_id"}
    upstream["secrets"] = {"TOKEN": "hunter-4"}  # in place of its file
    lab.write_config()
    assert "upstreams.lab.secrets.TOKEN" in lab.cli("reload", status=1).stderr
    assert b"hunter" not in on_disk(lab)


def test_a_credential_is_masked_however_deeply_its_value_is_nested():
    assert Redactor().payload(b'{"token":%b,"n":1}' % (b"[" * 50_000 + b"]" * 50_000)) == b'{"token":"***","n":1}'


@pytest.mark.parametrize("before_the_cut", range(1, len("authorization")))
def test_a_credentials_name_is_found_across_the_slices_of_a_large_payload(before_the_cut):
    start = b'{"a":"%b","' % (b"x" * (SLICE_BYTES - before_the_cut - len(b'{"a":"","')))
    assert Redactor().payload(start + b'authorization":"hunter2"}') == start + b'authorization":"***"}'


TRICKY = st.lists(st.sampled_from(["pass", "key", '"', "\\", "İ", "😀", ":", ",", "x"]), max_size=3).map("".join)


@given(st.lists(TRICKY | st.sampled_from([1, SECRET, {"Token": [1, "a"]}])), st.booleans())
def test_no_quote_escape_or_harmless_hint_before_a_credential_hides_it(values, ascii_only):
    masked = Redactor([SECRET]).payload(json.dumps(values, ensure_ascii=ascii_only).encode())
    wanted = ["***" if each == SECRET else {"Token": "***"} if isinstance(each, dict) else each for each in values]
    assert json.loads(masked) == wanted
