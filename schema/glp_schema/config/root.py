"""The config file as a whole."""

import tomllib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

import msgspec

from glp_schema.config.alerts import AlertsConfig
from glp_schema.config.bodies import BodiesConfig
from glp_schema.config.listen import ListenConfig
from glp_schema.config.outlets import DestinationConfig, PluginsConfig, TelemetryConfig
from glp_schema.config.policy import PolicyConfig
from glp_schema.config.principal import PrincipalConfig
from glp_schema.config.proof import AnchorConfig, CheckpointsConfig, ChecksConfig
from glp_schema.config.replicas import ReplicaConfig
from glp_schema.config.retention import EncryptionConfig, RetentionConfig
from glp_schema.config.review import ReviewConfig, StudiesConfig
from glp_schema.config.routes import RouteConfig, route_mistakes
from glp_schema.config.section import SecondsOrZero, Section, sections
from glp_schema.config.signatures import LoginConfig, SignaturesConfig
from glp_schema.config.upstream import UpstreamConfig
from glp_schema.errors import GlpError
from glp_schema.shapes import UNDECODABLE, convert
from glp_schema.wire import DEFAULT_SOCKET

MAX_SOCKET_PATH_BYTES = 107


class Config(Section, kw_only=True):
    PATHS = ("state_dir", "socket", "launcher_socket", "export_dir")

    profile: Literal["regulated", "personal"] = "regulated"
    state_dir: str = "/var/lib/glp-audit"
    socket: str = DEFAULT_SOCKET
    launcher_socket: str = "/run/glp-audit/launcher.sock"
    export_dir: str | None = None
    require_ntp: bool = False
    stop_grace_seconds: SecondsOrZero = 20
    max_processes: Annotated[int, msgspec.Meta(ge=1)] = 128
    max_tool_name_length: Annotated[int, msgspec.Meta(ge=24, le=128)] = 46
    principals: dict[str, PrincipalConfig] = {}
    policy: PolicyConfig = msgspec.field(default_factory=PolicyConfig)
    upstreams: dict[str, UpstreamConfig] = {}
    listen: ListenConfig | None = None
    routes: list[RouteConfig] = []
    bodies: BodiesConfig = msgspec.field(default_factory=BodiesConfig)
    signatures: SignaturesConfig = msgspec.field(default_factory=SignaturesConfig)
    login: LoginConfig = msgspec.field(default_factory=LoginConfig)
    review: ReviewConfig = msgspec.field(default_factory=ReviewConfig)
    studies: StudiesConfig = msgspec.field(default_factory=StudiesConfig)
    alerts: AlertsConfig = msgspec.field(default_factory=AlertsConfig)
    checkpoints: CheckpointsConfig = msgspec.field(default_factory=CheckpointsConfig)
    anchors: dict[str, AnchorConfig] = {}
    checks: ChecksConfig = msgspec.field(default_factory=ChecksConfig)
    retention: RetentionConfig = msgspec.field(default_factory=RetentionConfig)
    encryption: EncryptionConfig = msgspec.field(default_factory=EncryptionConfig)
    replicas: dict[str, ReplicaConfig] = {}
    destinations: dict[str, DestinationConfig] = {}
    telemetry: TelemetryConfig | None = None
    plugins: PluginsConfig = msgspec.field(default_factory=PluginsConfig)

    def mistakes(self, key: str) -> Iterator[str]:
        if len(self.socket.encode()) > MAX_SOCKET_PATH_BYTES:
            yield f"socket: Linux allows a socket's path {MAX_SOCKET_PATH_BYTES} bytes at most. Choose a shorter one."
        if not self.principals:
            yield "principals: nobody could connect. Add a [principals.ID] table with `name`, `account` and `roles`."
        if self.listen is not None:
            yield from self.listen.unknown_people(self.principals)
        else:
            for unreachable in (name for name, person in self.principals.items() if person.account is None):
                yield f"principals.{unreachable}.account: missing. Add the person's OS user name, or their uid."
        yield from route_mistakes(self.routes, self.upstreams, self.listen is not None)
        yield from self.policy.strangers(self.principals, self.upstreams)
        if self.profile == "regulated" and not self.policy.require_signature_for_approvals:
            yield "policy.require_signature_for_approvals: the regulated profile always needs one. Remove the key."


def parse_config(text: str, folder: PurePosixPath) -> Config:
    """The config that `text` holds, with relative paths taken from `folder`."""
    try:
        config = convert(tomllib.loads(text), Config)
    except UNDECODABLE as error:  # a number of thousands of digits is no TOMLDecodeError
        raise GlpError(
            f"The file is not valid TOML: {error}.",
            'Put text in straight quotes ("..."), use plain spaces, write true and false in lower case, '
            "and set each key once.",
        ) from None
    anchor_paths(config, folder)
    check(config)
    return config


def anchor_paths(section: Section, folder: PurePosixPath, key: str = "") -> None:
    """Makes every path in `section` and the tables below it absolute."""
    for inner_key, inner in sections(section, key):
        for name in inner.PATHS:
            setattr(inner, name, _anchored(getattr(inner, name), folder, f"{inner_key}.{name}".lstrip(".")))


def check(section: Section, key: str = "") -> None:
    """Raises one error that lists every mistake in `section` and the tables below it."""
    if mistakes := [mistake for inner_key, inner in sections(section, key) for mistake in inner.mistakes(inner_key)]:
        raise GlpError("\n".join(mistakes))


def _anchored(paths: Any, folder: PurePosixPath, key: str) -> Any:
    if isinstance(paths, list):
        return [_anchored(path, folder, key) for path in paths]
    if isinstance(paths, dict):
        return {name: _anchored(path, folder, f"{key}.{name}") for name, path in paths.items()}
    if paths is not None and paths.startswith(("~", "$")):
        raise GlpError(f"{key}: `{paths}` would depend on who starts the daemon.", "Write the full path.")
    return None if paths is None else str(folder / paths)
