"""A request that carries another call's data: a server's question, or a poll of a task."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

from glp_daemon.calls.call import Call


@dataclass(slots=True)
class _FollowUp(Call):
    causes: tuple[str, ...] = ()

    @property
    def tools(self) -> tuple[str, ...]:
        return (self.name, *self.causes)


def following(call: Call, causes: Iterable[str]) -> Call:
    """`call`, of whose payloads no more is stored than of the calls with these names."""
    return _FollowUp(**{each.name: getattr(call, each.name) for each in fields(call)}, causes=tuple(causes))
