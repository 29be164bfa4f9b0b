"""The labels in force, and each caller's boundary under them."""

from typing import TYPE_CHECKING

import msgspec

from glp_daemon.access.boundary import Boundary
from glp_daemon.access.roles import WRITE_REGISTER
from glp_daemon.part import Part
from glp_schema.entry import Actor, system_event
from glp_schema.labels import EVERYTHING, Label, name_key

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

SUBJECT = "labels"


class InForce(msgspec.Struct):
    """It outlasts the config: the calls of an upstream that is removed keep its last label."""

    upstreams: dict[str, Label] = {}
    has_register: bool = False  # since anybody could first write to it. Asking for rows would tell of hidden ones


class Labels(Part):
    def __init__(self, daemon: "Daemon") -> None:
        super().__init__(daemon)
        self._in_force = self._recorded()

    @property
    def has_register(self) -> bool:
        return self._in_force.has_register

    @property
    def are_in_use(self) -> bool:
        return self._in_force.has_register or bool(self._in_force.upstreams)

    def configure(self) -> None:
        config, before = self.daemon.config, self._in_force
        upstreams = {name: label for name, label in before.upstreams.items() if name not in config.upstreams}
        for name, upstream in config.upstreams.items():
            unit, classification = upstream.business_unit, upstream.classification
            if unit or classification:
                upstreams[name] = Label(classification or "PUBLIC", (name_key(unit),) if unit else ())
        has_writer = any(WRITE_REGISTER in principal.scopes for principal in config.principals.values())
        self._in_force = InForce(upstreams, before.has_register or has_writer)
        if self._in_force != self._recorded():
            detail = msgspec.to_builtins(self._in_force)
            self.daemon.recorder.note(system_event("labels/set", subject=SUBJECT, detail=detail))

    def boundary(self, actor: Actor) -> Boundary:
        principal = self.daemon.config.principals.get(actor.id)
        held = principal.held() if principal else Label("PUBLIC")
        hidden = (name for name, label in self._in_force.upstreams.items() if not held.covers(label))
        return Boundary(held, frozenset(hidden))

    def trail_boundary(self, actor: Actor) -> Boundary | None:
        """None for a caller who may see the whole trail."""
        boundary = self.boundary(actor)
        misses_rows = self._in_force.has_register and not boundary.held.covers(EVERYTHING)
        return boundary if boundary.hidden_servers or misses_rows else None

    def _recorded(self) -> InForce:
        record = self.daemon.journal.store.state(SUBJECT)
        return msgspec.convert(record.entry.detail, InForce) if record else InForce()
