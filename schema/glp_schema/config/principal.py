"""`[principals.ID]`: the people who may connect."""

import re
from collections.abc import Iterator
from typing import Literal, get_args

from glp_schema.config.section import Section
from glp_schema.labels import Classification, Label, name_key

Role = Literal["operator", "approver", "qa", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
# What a principal can be given beside a role. Whatever approves, erases or configures comes only with a role.
OwnScope = Literal[
    "controls:read",
    "evidence:read",
    "coverage:read",
    "findings:read",
    "evidence:write",
    "trail:read",
    "trail:export",
    "approvals:read",
]

_ID = re.compile(r"\w[\w.@-]{0,63}")
# The trail uses these for the daemon and for accounts that are no principal.
_RESERVED_IDS = ("system", "unknown")


class PrincipalConfig(Section, kw_only=True):
    name: str
    account: str | int | None = None  # none: this person comes only over HTTPS
    roles: list[Role]
    scopes: list[OwnScope] = []
    clearance: Classification = "PUBLIC"
    business_units: list[str] = []  # "*" is every unit

    def held(self) -> Label:
        return Label(self.clearance, tuple(sorted({name_key(unit) for unit in self.business_units})))

    def mistakes(self, key: str) -> Iterator[str]:
        principal_id = key.partition(".")[2]
        if not _ID.fullmatch(principal_id) or principal_id in _RESERVED_IDS:
            yield f"{key}: not a usable id. Use up to 64 letters, digits and `_.@-`, other than `system` and `unknown`."
        if not 0 < len(self.name.strip()) <= 200:
            yield f"{key}.name: empty or too long. Give the person's printed name, in up to 200 characters."
        if not all(unit.strip() for unit in self.business_units):
            yield f'{key}.business_units: a name is empty. Give the names of units, or "*" for all.'
        if not self.roles:
            yield f"{key}.roles: empty. Give at least one of {', '.join(ROLES)}."
