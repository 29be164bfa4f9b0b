"""The upstreams' tools: their state, and accepting a change."""

import asyncio
import fnmatch
import shlex

from glp_daemon.calls.call import Nature
from glp_daemon.operations.dispatcher import Context, operation, require_reason
from glp_daemon.protocol.names import full_name, short_name, split_name
from glp_daemon.protocol.request_meta import is_hinted_read_only
from glp_daemon.protocol.revisions import PLAIN_CLIENT
from glp_daemon.signatures.signing import authenticate_if_regulated, in_words
from glp_daemon.upstreams.slot import look_at
from glp_daemon.upstreams.upstream import Upstream
from glp_schema.control.base import Params
from glp_schema.control.tools import ACCEPT_TOOLS, TOOLS, AcceptParams, ToolList, ToolRow
from glp_schema.errors import GlpError, suggest

_MOST_URGENT_FIRST = ("changed", "new", "pinned", "removed")


@operation(TOOLS, scope="tools:read")
async def list_tools(context: Context, params: Params) -> ToolList:
    """Each upstream is asked first, so that a change shows here before any host meets it."""
    upstreams = _visible(context)
    errors = await asyncio.gather(*map(_look, upstreams))
    rows = [row for upstream in upstreams for row in _rows(context, upstream).values()]
    return ToolList(rows, [error.cause for error in errors if error])


@operation(ACCEPT_TOOLS, scope="service:configure", record_class="config")
async def accept_tools(context: Context, params: AcceptParams) -> list[ToolRow]:
    """Pins what `tools.list` last showed. The upstream is not asked again, so nothing unseen gets in."""
    require_reason(params.reason)
    accepted = _withheld_by_name(context, params.name)
    command = shlex.join(["glp-audit", "tools", "accept", params.name, "--reason", params.reason])
    changes = in_words([change for row in accepted for change in row.difference])
    what, signed = f"accept {', '.join(row.name for row in accepted)}:\n{changes}", None
    if signer := await authenticate_if_regulated(context, params.password, command=command, what=what):
        signed = await signer.sign_run("authorised", {"accepted": accepted}, method="tools/proposed")
    if _withheld_by_name(context, params.name) != accepted:
        raise GlpError("The tools changed while you signed. Nothing was accepted.", "Run `glp-audit tools` again.")
    for server, upstream in list(context.daemon.upstreams.by_name.items()):
        if names := [split_name(row.name)[1] for row in accepted if row.server == server]:
            await upstream.catalogue.accept(names, lambda: context.entry(tool=params.name, parent=signed))
            context.daemon.tools_changed(server)
    return accepted


def _visible(context: Context) -> list[Upstream]:
    return [upstream for name, upstream in context.daemon.upstreams.by_name.items() if context.sees_server(name)]


def _withheld_by_name(context: Context, name: str) -> list[ToolRow]:
    rows = (row for upstream in _visible(context) for row in _rows(context, upstream).values())
    withheld = {row.name: row for row in rows if row.state in ("changed", "new")}
    if not (chosen := [row for row in withheld.values() if _is_named(row, name)]):
        remedy = suggest(name, withheld) if withheld else "`glp-audit tools` asks the servers and lists each state."
        raise GlpError(f"No withheld tool is named `{name}`.", remedy)
    return chosen


async def _look(upstream: Upstream) -> GlpError | None:
    """A tool that a running process has added or changed is shown, though a fresh process might not offer it."""
    for slot in upstream.slots:
        if slot.offer and slot.pins and slot.pins.seeing(slot.offer).withheld():
            await upstream.catalogue.observe(slot.client, slot.offer)
            return None
    known = [pins.client for pins in upstream.catalogue.by_profile.values()]
    return await look_at(upstream, upstream.client_for(known[-1] if known else PLAIN_CLIENT))


def _is_named(row: ToolRow, name: str) -> bool:
    return name in (row.name, row.exposed_as) or fnmatch.fnmatchcase(row.name, name)


def _rows(context: Context, upstream: Upstream) -> dict[str, ToolRow]:
    """One row for each tool, over all kinds of client, with every difference that accepting it would pin."""
    policy, limit = context.daemon.path.policy, context.daemon.config.max_tool_name_length
    all_pins, rows = upstream.catalogue.by_profile.values(), {}
    for name in dict.fromkeys(name for pins in all_pins for name in pins.offer.tools | pins.pinned):
        knowing = [pins for pins in all_pins if name in pins.offer.tools or name in pins.pinned]
        shown = min(knowing, key=lambda pins: _MOST_URGENT_FIRST.index(pins.state(name)))
        full, changes = full_name(upstream.name, name), []
        for change in (each for pins in knowing if name in pins.offer.tools for each in pins.difference(name)):
            if change not in changes:
                changes.append(change)
        writes = policy.is_write(full, is_hinted_read_only(shown.pinned.get(name) or shown.offer.tools[name]))
        allowed = policy.allows(full, Nature.TOOL)
        rulings = writes.holds, writes.rule, allowed.holds, allowed.rule
        rows[name] = ToolRow(full, short_name(full, limit), upstream.name, shown.state(name), *rulings, changes)
    return rows
