"""Reads what a model answered, whole or event by event, in OpenAI's two formats and in Anthropic's."""

import io
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from glp_daemon.protocol.exact_json import BadJson, JsonObject, parse, table, tables, text
from glp_schema.chain import storable_text
from glp_schema.shapes import UNDECODABLE

MAX_CALLS_NAMED = 100

_COUNTS = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"} | {
    name: name for name in ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
}
_TOOL_CALL = re.compile(r"(\w+_)?tool_use|\w+_call")
_ENDINGS = ("message_stop", "response.completed", "response.incomplete", "response.failed", "error")


@dataclass
class _ToolCall:
    name: str = ""
    arguments: io.StringIO = field(default_factory=io.StringIO)

    def as_asked(self) -> JsonObject:
        arguments: object = self.arguments.getvalue()
        with suppress(BadJson):
            arguments = parse(self.arguments.getvalue().encode(errors="backslashreplace"))
        return {"name": self.name, "arguments": arguments}


class Inference:
    def __init__(self) -> None:
        self._is_recognised = False  # it is in a format whose end can be told
        self._has_begun = False
        self._finished: dict[str, bool] = {}  # of each choice
        self.error: JsonObject | None = None
        self._model: str | None = None
        self._counts: dict[str, int] = {}
        self._text, self._reasoning = io.StringIO(), io.StringIO()
        self._calls: dict[str, _ToolCall] = {}

    @property
    def may_be_whole(self) -> bool:
        """For a stream that stops with no closing event, as those of some servers do."""
        if self._is_recognised:
            return bool(self._finished) and all(self._finished.values())
        return self._has_begun

    def hear(self, data: bytes) -> bool:
        """Takes an event's data, or a whole answer. True if this ends a stream."""
        self._has_begun |= bool(data)
        if data.startswith(b"[DONE]"):
            return True
        try:
            event = table(json.loads(data))
        except UNDECODABLE:
            return False
        kind, whole = text(event.get("type")) or "", table(event.get("message") or event.get("response")) or event
        self._hear_facts(whole)
        self._hear_choices(tables(event.get("choices")))
        self._hear_blocks(kind, event, whole)
        if whole.get("error") or kind == "error":
            self.error = table(whole.get("error")) or event
        self._is_recognised |= "choices" in event or kind in ("message_start", "response.created")
        return kind in _ENDINGS or self.error is not None

    def facts(self) -> dict[str, Any]:
        """For the entry itself, so it holds nothing that was said."""
        names = [_label(call.name) for call in self._calls.values()][:MAX_CALLS_NAMED]
        facts = {"model": self._model and _label(self._model), "tool_calls": names}
        return {key: value for key, value in facts.items() if value} | self._counts

    def said(self) -> JsonObject:
        """A stream's pieces, put together."""
        calls = [call.as_asked() for call in self._calls.values()]
        said = {"text": self._text.getvalue(), "reasoning": self._reasoning.getvalue(), "tool_calls": calls}
        return {key: value for key, value in (said | {"error": self.error}).items() if value}

    def _hear_facts(self, whole: JsonObject) -> None:
        self._model = text(whole.get("model")) or self._model
        for name, count in table(whole.get("usage")).items():
            if name in _COUNTS and type(count) is int and 0 <= count < 2**53:
                self._counts[_COUNTS[name]] = count

    def _hear_choices(self, choices: list[JsonObject]) -> None:
        """OpenAI's chat completions."""
        for choice in choices:
            part = table(choice.get("delta") or choice.get("message"))
            self._text.write(text(part.get("content") or part.get("refusal") or choice.get("text")) or "")
            self._reasoning.write(text(part.get("reasoning_content") or part.get("reasoning")) or "")
            for place, asked in enumerate(tables(part.get("tool_calls"))):
                function = table(asked.get("function") or asked.get("custom"))
                key = f"{choice.get('index')}.{asked.get('index', asked.get('id') or place)}"
                self._add(key, function.get("name"), function.get("arguments") or function.get("input"))
            index = str(choice.get("index"))
            self._finished[index] = self._finished.get(index) or bool(choice.get("finish_reason"))

    def _hear_blocks(self, kind: str, event: JsonObject, whole: JsonObject) -> None:
        """Anthropic's messages and OpenAI's responses, which both come as numbered blocks."""
        blocks: list[tuple[object, JsonObject]] = [*enumerate(tables(whole.get("content") or whole.get("output")))]
        place, delta = event.get("index", event.get("output_index")), event.get("delta")
        for key, block in [*blocks, (place, table(event.get("content_block") or event.get("item")))]:
            if _TOOL_CALL.fullmatch(block_kind := (text(block.get("type")) or "")[:100]):
                self._add(str(key), block.get("name") or block_kind, None)
        if isinstance(delta, dict):
            self._text.write(text(delta.get("text")) or "")
            self._reasoning.write(text(delta.get("thinking")) or "")
            if "partial_json" in delta:
                self._add(str(place), None, delta["partial_json"])
        elif kind in ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta"):
            self._add(str(place), None, delta)
        elif kind.endswith(("text.delta", "refusal.delta")):
            (self._reasoning if "reasoning" in kind else self._text).write(text(delta) or "")

    def _add(self, key: str, name: object, arguments: object) -> None:
        call = self._calls.get(key) or self._calls.setdefault(key, _ToolCall())
        call.name = text(name) or call.name
        call.arguments.write(text(arguments) or "")


def facts_of(answer: bytes) -> dict[str, Any]:
    inference = Inference()
    inference.hear(answer)
    return inference.facts()


def _label(claimed: str) -> str:
    return storable_text(claimed[:200])
