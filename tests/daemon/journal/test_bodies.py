"""How much of a payload is kept, and the proof of what was withheld."""

import hmac
import json

import pytest

from glp_daemon.journal.bodies import BodyRules, mask_paths
from glp_schema.config.bodies import BodiesConfig
from glp_schema.shapes import convert
from tests.support.approvals import on_disk
from tests.support.host import succeeded, text_of
from tests.support.lab import Lab
from tests.support.programs import need


def masked(payload, *paths):
    return mask_paths(payload, frozenset(paths))


def test_a_path_masks_its_values_and_leaves_the_digits_of_the_rest():
    payload = b'{"arguments":{"rows":[{"age":91,"name":"Ida"},{"age":1.10,"name":"Bo"}],"n":9007199254740993}}'
    assert masked(payload, "$.rows[?@.age > 89].name") == payload.replace(b"Ida", b"***")
    assert masked(payload, "$..name", "$.rows") == b'{"arguments":{"rows":"***","n":9007199254740993}}'
    assert masked(payload, "$.absent") is payload


def test_a_path_masks_the_structured_result_and_its_copy_as_text():
    data = '{"donor": {"name": "Ida"}, "mean": NaN}'
    content = [{"type": "text", "text": data}, {"type": "resource", "resource": {"text": data}}]
    result = json.dumps({"content": content, "structuredContent": {"donor": {"name": "Ida"}}}).encode()
    assert masked(result, "$.donor.name").count(b"***") == 3


@pytest.mark.parametrize(
    "around",
    [
        lambda data: {"structuredContent": {"content": json.dumps(data)}},  # as server-filesystem repeats a file
        lambda data: {"arguments": {"content": "\ufeff" + json.dumps(data)}},
        lambda data: {"arguments": {"content": f"{json.dumps(data)}\n" * 2}},
        lambda data: {"content": [{"text": json.dumps({"body": json.dumps(data)})}]},
        lambda data: {"messages": [{"content": {"text": json.dumps(data)}}]},
        lambda data: {"inputResponses": {"who": {"action": "accept", "content": data}}},
        lambda data: {"result": {"structuredContent": data}},  # a task's
        lambda data: {"data": {"tool_calls": [{"arguments": data}], "content": [{"type": "tool_use", "input": data}]}},
    ],
)
def test_a_path_masks_wherever_a_tools_data_stands(around):
    payload = json.dumps(around({"donor": "Ida", "other": {"donor": "Bo"}})).encode()
    kept = masked(payload, "$.donor")
    assert (kept.count(b"***"), kept.count(b"Bo"), kept.count(b"Ida")) == (payload.count(b"Ida"),) * 2 + (0,)


def test_data_within_data_is_not_searched_again_without_end():
    assert masked(b'{"arguments":' * 50 + b'{"name":1}' + b"}" * 50, "$.name") is None


def test_a_path_leaves_text_without_a_match_as_it_is():
    payload = json.dumps({"arguments": {"donor": "Ida", "notes": ['{ "ph": 1.10 }\n', "[1] Smith", "[" * 5000]}})
    assert json.loads(masked(payload.encode(), "$.donor")) == json.loads(payload.replace("Ida", "***"))


@pytest.mark.parametrize("payload", [b'{"a":' * 150 + b'{"name":1}' + b"}" * 150, b'{"a":{"name":1},"a":2}'])
def test_a_payload_that_a_path_cannot_be_followed_through_is_withheld(payload):
    assert masked(payload, "$..name") is None


def test_of_the_tables_that_match_the_strictest_mode_holds_and_the_paths_add_up():
    tools = {"a__*": {"redact_paths": ["$.b"]}, "a__x": {"mode": "hash_only"}, "*__y": {"mode": "full"}}
    rules = BodyRules(convert({"redact_paths": ["$.a"], "tools": tools}, BodiesConfig))
    assert rules.of_tools(("a__x",)).mode == "hash_only"
    assert rules.of_tools(("a__y",)) == ("redacted", {"$.a", "$.b"})
    assert rules.of_tools(("b__y",)) == ("full", set())
    assert rules.of_tools(("b__z",)) == ("redacted", {"$.a"})


@pytest.mark.parametrize("glob", ["HR__lookup", "look*"])
def test_a_table_named_in_other_case_or_without_its_server_tightens_and_never_loosens(glob):
    for mode, expected in (("hash_only", "hash_only"), ("full", "redacted")):
        rules = BodyRules(convert({"tools": {glob: {"mode": mode}}}, BodiesConfig))
        assert rules.of_tools(("hr__lookup",)).mode == expected
        assert rules.of_tools(("hr__other",)).mode == "redacted"


@pytest.mark.parametrize(
    ("bodies", "said"),
    [
        ({"redact_paths": ["donor.name"]}, "bodies.redact_paths[0]: `donor.name` is not an RFC 9535 path"),
        ({"tools": {"lab__*": {"redact_paths": ["$.a", "$.b["]}}}, "bodies.tools.lab__*.redact_paths[1]"),
        ({"mode": "full", "redact_paths": ["$.a"]}, "would keep these values"),
        ({"mode": "hash"}, "Did you mean `hash_only`"),
    ],
)
def test_config_check_fails_on_bodies_that_cannot_work(lab, bodies, said):
    lab.config["bodies"] = bodies
    lab.write_config()
    done = lab.cli("config", "check", lab.config_file, status=1)
    assert said in done.stdout + done.stderr


@pytest.fixture(scope="module")
def mixed():
    with Lab() as lab:
        lab.config["upstreams"]["lab"]["env"] = {"API_TOKEN": "configured-secret"}
        lab.config["upstreams"]["other"] = lab.config["upstreams"]["lab"]
        lab.config["bodies"] = {
            "tools": {
                "lab__echo": {"mode": "hash_only"},
                "lab__mirror": {"redact_paths": ["$..donor"]},
                "other__*": {"mode": "full"},
            }
        }
        yield lab.start(), lab.host()


def test_each_mode_keeps_what_it_says_and_forwards_everything(mixed):
    lab, host = mixed
    host.call("other__echo", text="y" * 70_000 + "configured-secret", password="typed")
    assert json.loads(lab.calls()[-1]["arguments"])["password"] == "typed"
    assert "y" * 70_000 + "***" in lab.calls()[-1]["result"]
    host.call("lab__big", size=70_000, password="typed")
    assert json.loads(lab.calls()[-1]["arguments"]) == {"size": 70_000, "password": "***"}
    assert "withheld" in json.loads(lab.calls()[-1]["result"])
    assert text_of(host.call("lab__echo", text="confidential")) == "confidential"
    assert "confidential" in str(host.call("lab__mirror", donor="confidential", filler="z" * 20_000))
    assert json.loads(lab.calls()[-1]["arguments"])["donor"] == "***"
    assert b"confidential" not in on_disk(lab)
    assert b"configured-secret" not in on_disk(lab)
    lab.cli("verify")


@pytest.mark.parametrize("tool", ["lab__echo", "lab__mirror"])
def test_arguments_that_are_tried_on_the_policy_are_kept_like_those_of_a_call(mixed, tool):
    lab, _ = mixed
    lab.cli("policy", "explain", tool, "--arguments", '{"donor": "confidential"}')
    assert b"confidential" not in on_disk(lab)


@pytest.mark.parametrize("misspelt", ["lab__ecko", "labb__echo", "echo", "glp_echo"])
def test_a_call_of_a_misspelt_tool_is_kept_like_the_most_confidential_one(mixed, misspelt):
    lab, host = mixed
    assert not succeeded(host.call(misspelt, text="confidential"))
    assert b"confidential" not in on_disk(lab)


def test_whoever_holds_withheld_arguments_or_a_result_can_prove_it_and_nothing_else_matches(mixed):
    lab, host = mixed
    params = {"name": "lab__echo", "arguments": {"text": "private ü", "n": 1.1}, "_meta": {"traceparent": "00-1"}}
    answer, seq = host.request("tools/call", params), lab.calls()[-1]["seq"]

    def prove(content, status, **options):
        (file := lab.folder / "held.json").write_bytes(content.encode())
        return lab.json("match", seq, file, status=status, **options)

    proof = prove('\ufeff{\r\n "n": 1.1,\r\n "text": "private \\u00fc"\r\n}\r\n', 0)
    assert proof["seq"] == seq
    offline = hmac.digest(bytes.fromhex(proof["key"]), '{"n":1.1,"text":"private ü"}'.encode(), "sha256").hex()
    assert offline == lab.entries(seq=seq)[0]["detail"]["arguments_digest"]
    assert prove(json.dumps(answer, indent=2), 0)["seq"] == seq + 1
    assert prove('{"n": 1.10, "text": "private ü"}', 1)["key"] is None
    assert b"private " not in on_disk(lab)
    assert [entry["detail"]["matches"] for entry in lab.entries(method="glp/match")] == [True, True, False]
    assert "Nothing of this call was withheld" in lab.cli("match", 1, lab.config_file, status=2).stderr


def test_a_large_file_proves_itself_against_the_read_that_kept_only_its_digest(lab):
    (file := lab.folder / "readings.csv").write_text('7;"µg"\t1.10\r\n' * 10_000)
    lab.config["upstreams"]["fs"] = {"command": need("mcp-server-filesystem"), "args": [str(lab.folder)]}
    assert succeeded(lab.start().host().call("fs__read_text_file", path=str(file)))
    assert "It matches" in lab.cli("match", lab.calls()[-1]["seq"], file).stdout


def test_with_a_lost_digest_key_a_true_payload_is_not_called_false(lab):
    lab.config["bodies"] = {"mode": "hash_only"}
    lab.start().host().call("lab__echo", text="7.10")
    lab.stop()
    (lab.state_dir / "private/digest.key").unlink()
    (held := lab.folder / "held.json").write_text('{"text": "7.10"}')
    assert "no longer has" in lab.start().cli("match", lab.calls()[0]["seq"], held, status=2).stderr
