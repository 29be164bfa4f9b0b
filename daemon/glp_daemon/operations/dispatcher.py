"""The one dispatcher. Each operation is authorized, run and recorded here, whichever face it is called through."""

import hashlib
import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic

import msgspec

from glp_daemon import operations
from glp_daemon.access.boundary import TRAIL_BOUNDARY, Boundary
from glp_daemon.access.part import Labels
from glp_daemon.access.policy import MAX_REASON_LENGTH, says_something
from glp_daemon.access.roles import READ_REGISTER, READ_SELF, WRITE_REGISTER, require_login, roles_with, scopes_of
from glp_daemon.access.trail_readers import is_labelled, needs_whole_trail
from glp_daemon.background import log_bug
from glp_daemon.journal.recorder import Keep
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.operations.running import Running
from glp_daemon.protocol.exact_json import JsonObject, encode
from glp_schema.config import PrincipalConfig
from glp_schema.control.base import Method, P, PasswordNeeded, R
from glp_schema.credentials import is_credential_field
from glp_schema.entry import Actor, Entry, RecordClass, Via
from glp_schema.errors import GlpError, Refusal
from glp_schema.labels import Label
from glp_schema.periods import timestamp_now
from glp_schema.shapes import UNDECODABLE, convert

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

QUERY_SUBJECT = "register-query/"


@dataclass(frozen=True)
class Prompt:
    """A request for a password, which the caller answers by sending the same parameters again."""

    method: str
    params: bytes | None
    statement: str
    time: str


@dataclass
class Context:
    """One run of an operation."""

    daemon: "Daemon"
    actor: Actor
    via: Via
    tool: str | None = None  # set when a model calls it
    reason: str | None = None
    progress: Callable[[object], Awaitable[None]] | None = None
    is_following: bool = False  # it holds nothing between two sends, so its caller may pause for any time
    detail: dict[str, Any] = field(default_factory=dict)  # facts about the result, for the entry
    tools: tuple[str, ...] = ()  # those whose data the parameters hold, for `[bodies]`
    prompts: list[Prompt] = field(default_factory=list)  # the connection's unanswered one, if any
    now: str = field(default_factory=timestamp_now)  # for a run that answers a prompt, the time of that prompt
    # Set by the dispatcher.
    shown: str | None = None  # the statement of the prompt that this run answers
    method: str = ""
    record_class: RecordClass = "access"
    scope: str = ""
    params: bytes | None = None
    has_own_entry: bool = False
    trail_boundary: Boundary | None = None  # none: the caller may see the whole trail
    label: Label | None = None  # what was asked and how much was found is for those who could have found it too
    subject: str | None = None

    @property
    def boundary(self) -> Boundary:
        return self.daemon.part(Labels).boundary(self.actor)

    def sees_server(self, name: str) -> bool:
        return self.trail_boundary is None or name not in self.trail_boundary.hidden_servers

    def require_whole_trail(self, act: str) -> None:
        if self.trail_boundary:
            cause = f"{act} takes someone who may see the whole trail, and {self.actor.name} may not."
            remedy = 'Ask a person with `clearance = "RESTRICTED"` and `business_units = ["*"]`.'
            raise Refusal("boundary:whole-trail", cause, remedy)

    def entry(self, **fields: Any) -> Entry:
        """An entry for this run. An operation that writes one itself gets none from the dispatcher."""
        self.has_own_entry = True
        entry = Entry(
            **{
                "kind": "local" if self.tool else "event",
                "record_class": self.record_class,
                "principal": self.actor,
                "via": self.via,
                "method": "tools/call" if self.tool else self.method,
                "tool": self.tool,
                "reason": self.reason,
                "status": "ok",
                "detail": self.detail or None,
                "subject": self.subject,
                **fields,
            }
        )
        if self.label and entry.parent is None:  # else it is hidden or shown with what it is about
            entry.detail = {"label": msgspec.to_builtins(self.label), **(entry.detail or {})}
        return entry

    async def record(self, **fields: Any) -> int:
        """Records this run with its parameters."""
        return await self.daemon.recorder.record(self.entry(**fields), self.params, Keep.REDACTED_IF_SMALL, self.tools)


@dataclass(frozen=True)
class Operation(Generic[P, R]):
    method: Method[P, R]
    function: Callable[[Context, P], Awaitable[R]]
    scope: str
    tool: str | None
    record_class: RecordClass
    is_recorded: bool

    @cached_property
    def tool_definition(self) -> JsonObject:
        schema = msgspec.json.schema(self.method.params)
        inputs = schema["$defs"].pop(self.method.params.__name__)
        inputs = {key: value for key, value in inputs.items() if key not in ("title", "description")}
        inputs["properties"].pop("password", None)  # a model is never asked for one
        return {
            "name": self.tool,
            "description": " ".join((self.function.__doc__ or "").split()),
            "inputSchema": {**inputs, "$defs": schema["$defs"]} if schema["$defs"] else inputs,
            "annotations": {"readOnlyHint": self.record_class == "access"},
        }


def operation(
    method: Method[P, R],
    *,
    scope: str,
    tool: str | None = None,
    record_class: RecordClass = "access",
    is_recorded: bool = True,
) -> Callable[[Callable[[Context, P], Awaitable[R]]], Operation[P, R]]:
    """Declares an operation. With `tool`, models can call it, and read its docstring as the description."""
    return lambda function: Operation(method, function, scope, tool, record_class, is_recorded)


class Dispatcher:
    def __init__(self) -> None:
        names = (module.name for module in pkgutil.iter_modules(operations.__path__, f"{operations.__name__}."))
        found = [value for name in names for value in vars(importlib.import_module(name)).values()]
        self.by_name: dict[str, Operation[Any, Any]] = {op.method.name: op for op in found if isinstance(op, Operation)}
        self.by_tool = {op.tool: op for op in self.by_name.values() if op.tool}
        self.running = Running()

    def tool_definitions(self, actor: Actor, principals: dict[str, PrincipalConfig]) -> list[JsonObject]:
        scopes = scopes_of(actor.role, principals.get(actor.id))
        return [op.tool_definition for op in self.by_tool.values() if op.scope in scopes]

    async def run(self, op: Operation[P, R], context: Context, arguments: JsonObject) -> R:
        """The result is given only once the run is on the trail. Raises `GlpError`."""
        # Not even a digest of a password is kept: it could be tried against faster than its real hash.
        shown = {name: value for name, value in arguments.items() if not is_credential_field(name)}
        context.method, context.record_class = f"glp/{op.method.name}", op.record_class
        context.scope = op.scope
        context.params = encode({"arguments": shown} if context.tool else shown) if shown else None
        _take_prompt(context, has_password=arguments.get("password") is not None)
        _set_boundary(op, context)
        outside = TRAIL_BOUNDARY.set(context.trail_boundary)
        try:
            _authorize(op.scope, op.method.name, context)
            params = _typed(arguments, op.method.params)
            context.reason = getattr(params, "reason", None) or context.reason
            if context.daemon.is_stopping and op.is_recorded:
                raise GlpError("The glp-audit daemon is stopping. Nothing was done.", "Try again in a moment.")
            async with self.running.holding(context):
                result = await op.function(context, params)
        except PasswordNeeded as needed:  # a question, not a refusal: the caller comes again, with a password or none
            context.prompts[:] = [Prompt(context.method, context.params, needed.cause, context.now)]
            context.daemon.counted["password prompt"] += 1
            raise
        except Exception as error:
            raise await self._record_failure(context, error) from None
        finally:
            TRAIL_BOUNDARY.reset(outside)
        if op.is_recorded and not context.has_own_entry:
            await context.record()
        return result

    async def _record_failure(self, context: Context, error: Exception) -> GlpError:
        if not isinstance(error, GlpError):
            log_bug(error)
            error = GlpError("glp-audit met an internal error.", "Tell the lab's IT person; its log says where.")
        refused = {"kind": "local", "status": "denied", "rule": error.rule} if isinstance(error, Refusal) else {}
        with suppress(JournalUnavailable):  # the entry on the gap counts it
            await context.record(**{"status": "failed", "error": error.cause, **refused})
        return error


def require_reason(reason: str | None) -> None:
    if not says_something(reason) or len(reason or "") > MAX_REASON_LENGTH:
        raise Refusal("reason:missing", "A reason is needed.", f"Say why, in up to {MAX_REASON_LENGTH} characters.")


def _take_prompt(context: Context, *, has_password: bool) -> None:
    if has_password and context.prompts:
        prompt = context.prompts.pop()
        if (prompt.method, prompt.params) == (context.method, context.params):
            context.shown, context.now = prompt.statement, prompt.time


def _set_boundary(op: Operation[Any, Any], context: Context) -> None:
    labels = context.daemon.part(Labels)
    context.trail_boundary = labels.trail_boundary(context.actor)
    if op.scope in (*READ_REGISTER, READ_SELF):
        context.label = context.boundary.held
        # The access log reads only the subjects that its caller may see, however many other queries there are.
        context.subject = QUERY_SUBJECT + hashlib.sha256(msgspec.json.encode(context.label)).hexdigest()[:32]
    elif op.scope == WRITE_REGISTER:
        context.label, context.params = context.boundary.held, None  # rows go on the trail under their own labels
    elif labels.are_in_use and is_labelled(op.scope, op.method.name):
        context.label = context.boundary.held


def _authorize(scope: str, name: str, context: Context) -> None:
    actor = context.actor
    if scope not in scopes_of(actor.role, context.daemon.config.principals.get(actor.id)):
        require_login(actor)
        if not roles_with(scope):
            remedy = f"An admin can add it to `scopes` in [principals.{actor.id}]."
            raise Refusal(f"scope:{scope}", f"`{name}` needs the scope {scope}, which {actor.name} lacks.", remedy)
        remedy = f"It needs one of these roles: {', '.join(roles_with(scope))}."
        raise Refusal(f"role:{actor.role}", f"The role {actor.role} may not use `{name}`.", remedy)
    if needs_whole_trail(scope, name):
        context.require_whole_trail(f"`{name}`")


def _typed(arguments: JsonObject, kind: type[P]) -> P:
    try:
        return convert(msgspec.json.decode(encode(arguments)), kind)
    except UNDECODABLE as error:
        raise Refusal("arguments", f"The arguments cannot be read: {error}.", "Send plain text and numbers.") from None
    except GlpError as error:
        raise Refusal("arguments", error.cause, error.remedy) from None
