"""One script, run directly and through the proxy. `undo_rewrites` is the list of rewrites in docs/mcp.md."""

import functools
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.host import LEGACY, META, MODERN, Host, succeeded
from tests.support.lab import Lab
from tests.support.programs import need

CAPABILITIES = {"sampling": {}, "elicitation": {"form": {}}, "roots": {}}
SDK_SERVER = str(Path(__file__).with_name("sdk_server.py"))


def call(tool, /, **arguments):
    return "tools/call", {"name": tool, "arguments": arguments}


def everything(folder):
    template = {"type": "ref/resource", "uri": "demo://resource/dynamic/text/{resourceId}"}
    prompt = {"type": "ref/prompt", "name": "completable-prompt"}
    return [need("mcp-server-everything"), "stdio"], [
        *((f"{kind}/list", {}) for kind in ("tools", "prompts", "resources", "resources/templates")),
        call("echo", message="ü 日本語"),
        call("get-sum", a=1.5, b=2),
        call("get-sum", a="wrong"),
        call("get-tiny-image"),
        call("get-annotated-message", messageType="error", includeImage=True),
        call("get-structured-content", location="Chicago"),
        call("get-resource-links", count=2),
        call("trigger-long-running-operation", duration=0.02, steps=2),
        call("trigger-sampling-request", prompt="Name it"),
        call("trigger-elicitation-request"),
        call("get-roots-list"),
        ("prompts/get", {"name": "args-prompt", "arguments": {"city": "Basel"}}),
        ("prompts/get", {"name": "no-such-prompt"}),
        ("resources/read", {"uri": "demo://resource/static/document/features.md"}),
        ("resources/read", {"uri": "demo://nothing"}),
        ("completion/complete", {"ref": prompt, "argument": {"name": "department", "value": "E"}}),
        ("completion/complete", {"ref": template, "argument": {"name": "resourceId", "value": "1"}}),
        ("acme/unknown", {}),
    ]


def filesystem(folder):
    file = str(folder / "plate.csv")
    return [need("mcp-server-filesystem"), str(folder)], [
        ("tools/list", {}),
        call("write_file", path=file, content="A1,1.10\n"),
        call("edit_file", path=file, edits=[{"oldText": "1.10", "newText": "1.20"}]),
        call("read_text_file", path=file),
        call("read_media_file", path=file),
        call("read_text_file", path=str(folder / "missing")),
        call("list_directory", path=str(folder)),
    ]


def git(folder):
    (folder / "sop.md").write_text("Weigh.\n")
    author = ["-c", "user.name=Ada Analyst", "-c", "user.email=ada@example.org"]
    for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Add the SOP"]):
        subprocess.run([need("git"), "-C", folder, *words], check=True)
    (folder / "sop.md").write_text("Weigh twice.\n")
    steps = [call(f"git_{name}", repo_path=str(folder)) for name in ("status", "diff_unstaged", "log")]
    staging = [call("git_add", repo_path=str(folder), files=["sop.md"]), call("git_reset", repo_path=str(folder))]
    return [need("mcp-server-git"), "--repository", str(folder)], [("tools/list", {}), *steps, *staging]


def sdk(folder):
    prompt = {"type": "ref/prompt", "name": "review"}
    return [sys.executable, "-W", "ignore", SDK_SERVER], [
        *((f"{kind}/list", {}) for kind in ("tools", "prompts", "resources", "resources/templates")),
        call("add", a=2**63, b=1),
        call("add", a="wrong"),
        call("count"),
        call("label"),
        ("prompts/get", {"name": "review", "arguments": {"study": "S-17"}}),
        ("resources/read", {"uri": "assay://plate"}),
        ("resources/read", {"uri": "assay://well/B2"}),
        ("completion/complete", {"ref": prompt, "argument": {"name": "study", "value": "S"}}),
    ]


# The script, the upstream's `protocol`, and the era that it then speaks (None: the host's).
SERVERS = {
    "everything": (everything, "auto", LEGACY),
    "filesystem": (filesystem, "auto", LEGACY),
    "git": (git, "auto", None),
    "sdk-legacy": (sdk, "legacy", LEGACY),
    "sdk-modern": (sdk, "modern", MODERN),
}


class Bench:
    def __init__(self, lab, script, protocol, era):
        self.lab, self.era, self.folder = lab, era, lab.folder / "data"
        self.folder.mkdir()
        self.command, self.steps = script(self.folder)
        lab.config["upstreams"] = {"up": {"command": self.command[0], "args": self.command[1:], "protocol": protocol}}
        lab.config["policy"]["require_reason_for_writes"] = False
        self.directly = functools.cache(self._directly)

    def _directly(self, era):
        return self.transcript(Host(self.command, era, CAPABILITIES, stderr=subprocess.DEVNULL), "")

    def transcript(self, host, prefix):
        try:
            steps = [self._step(host, method, prefixed(params, prefix)) for method, params in self.steps]
        finally:
            host.kill()
        return [{"result": host.greeting["result"]}, *steps]

    def _step(self, host, method, params):
        """The answer, with the questions and the progress that led to it."""
        params, heard = {**params, "_meta": {"progressToken": "token"}}, {"asked": [], "progress": []}
        request_id = host.send(method, params)
        while True:
            message = host.next_message()
            result = message.get("result", {})
            if message.get("method") == "notifications/progress":
                heard["progress"].append(message["params"])
            elif "method" in message and "id" in message:
                host.write({"jsonrpc": "2.0", "id": message["id"], "result": self._reply(message, heard)})
            elif result.get("resultType") == "input_required":
                responses = {key: self._reply(asked, heard) for key, asked in result["inputRequests"].items()}
                state = {key: result[key] for key in ["requestState"] if key in result}
                request_id = host.send(method, {**params, "inputResponses": responses, **state})
            elif message.get("id") == request_id:
                heard["asked"].sort(key=lambda asked: asked[0])
                return {key: message[key] for key in ("result", "error") if key in message} | heard

    def _reply(self, question, heard):
        if question["method"] == "roots/list":  # servers ask this when they like, so it is not compared
            return {"roots": [{"uri": self.folder.as_uri(), "name": "data"}]}
        heard["asked"].append((question["method"], question["params"]))
        if question["method"] == "elicitation/create":
            return {"action": "accept", "content": {"name": "Ada", "colour": "blue"}}
        return {"role": "assistant", "model": "invented", "content": {"type": "text", "text": "Sample 7"}}


def prefixed(params, prefix):
    if "name" in params.get("ref", {}):
        return {**params, "ref": prefixed(params["ref"], prefix)}
    return {**params, "name": prefix + params["name"]} if "name" in params else params


def undo_rewrites(step, *, bridged):
    """Takes out of a step, direct or proxied, whatever the proxy may have rewritten."""
    step = {**step, "result": (result := dict(step.get("result", {})))}
    for key in result.keys() & {"tools", "prompts"}:
        kept = [item for item in result[key] if not item["name"].startswith(("glp_", "whoami"))]
        result[key] = [{**item, "name": item["name"].removeprefix("up__")} for item in kept]
    for tool in result.get("tools", []):
        properties = {k: v for k, v in tool["inputSchema"].get("properties", {}).items() if k != "_glp_reason"}
        tool["inputSchema"] = {**tool["inputSchema"], "properties": properties}
        if bridged:
            tool.pop("execution", None)
    if "capabilities" in result:
        offered = {name: options for name, options in result["capabilities"].items() if not bridged or name != "tasks"}
        result["capabilities"] = {name: {**options, "listChanged": True} for name, options in offered.items()}
    info = result.pop("serverInfo", None) or result.get("_meta", {}).get(META + "serverInfo")
    if "capabilities" in result:
        result["info"] = info
    if bridged or result.keys() & {"capabilities", "tools", "prompts", "resources", "resourceTemplates"}:
        result["_meta"] = {key: value for key, value in result.get("_meta", {}).items() if key != META + "serverInfo"}
    if "supportedVersions" in result:  # the proxy adds the revisions that it bridges
        result["supportedVersions"] = [each for each in result["supportedVersions"] if each >= "2026-07-28"]
    for key in ("resultType", "ttlMs", "cacheScope", "protocolVersion", "supportedVersions") if bridged else ():
        result.pop(key, None)
    return step


@pytest.fixture(scope="module", params=SERVERS)
def bench(request):
    with Lab() as lab:
        bench = Bench(lab, *SERVERS[request.param])
        lab.start()
        yield bench


@pytest.mark.long
@pytest.mark.parametrize("front", [True, False], ids=["--upstream", "merged"])
@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_a_transcript_through_the_proxy_matches_the_direct_one(bench, era, front):
    direct = bench.directly(bench.era or era)
    assert sum(map(succeeded, direct)) > 0.7 * len(direct), "the script should mostly succeed"
    host = bench.lab.host(*(["--upstream", "up"] if front else []), revision=era, capabilities=CAPABILITIES)
    proxied = bench.transcript(host, "" if front else "up__")
    bridged = bench.era not in (None, era)
    first = 0 if front else 1  # a merged greeting is the daemon's own
    for step, theirs, ours in list(zip(["greeting", *bench.steps], direct, proxied, strict=True))[first:]:
        assert undo_rewrites(ours, bridged=bridged) == undo_rewrites(theirs, bridged=bridged), step
    if era == MODERN:
        assert {step["result"]["resultType"] for step in proxied if "result" in step} == {"complete"}
    assert "in_flight" not in {row["status"] for row in bench.lab.calls() if row["method"] != "roots/list"}
