"""Puts a server that is reached over HTTPS into a draft, with the secrets of its headers taken out of the text."""

import re
from dataclasses import dataclass, field
from typing import Any

from glp_client.drafting.draft import Draft
from glp_client.drafting.upstreams import Server, holds_a_secret, keys_in
from glp_daemon.config_file import inline_secrets
from glp_schema.config import UpstreamConfig
from glp_schema.credentials import is_credential_variable
from glp_schema.errors import GlpError


@dataclass
class RemoteServer(Server):
    url: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)

    def launch(self) -> dict[str, Any]:
        return {"url": self.url, "headers": self.headers}

    def secret_values(self) -> set[str]:
        named = inline_secrets(UpstreamConfig(url=self.url, headers=self.headers))
        after_host = re.sub(r"\A\w+://[^/?#]*/*", "", self.url)
        return {*self.hidden, *named, *keys_in([*self.headers.items(), ("", after_host)])} - {""}

    def check_address(self) -> None:
        """An address cannot stand in a file of its own, so one with a secret is not written at all."""
        if re.match(r"\w+://[^/?#]*@", self.url) or holds_a_secret(self.url, self.secret_values()):
            remedy = "Add the upstream by hand, with that in a header and its value under `secrets`."
            raise GlpError("Its address holds a secret, and everyone can read the config.", remedy)


def add_remote_upstream(draft: Draft, server: RemoteServer) -> None:
    headers, secrets, known = dict(server.headers), {}, server.secret_values()
    for name, value in server.headers.items():
        if value and (is_credential_variable(name) or "${" in value or any(secret in value for secret in known)):
            variable = re.sub(r"\W", "_", name).upper()
            scheme = found[0] if (found := re.match("(Bearer|Basic) ", value)) else ""
            headers[name], secrets[variable] = f"{scheme}${{{variable}}}", value.removeprefix(scheme)
    draft.data.setdefault("upstreams", {})[server.name] = {"url": server.url, "headers": headers}
    draft.secrets[server.name] = secrets
