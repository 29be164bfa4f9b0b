"""One call or event: its difference, its approval and signatures, and the reviewers' notes."""

from starlette.responses import Response

from glp_client.console.payloads import named_values
from glp_client.console.visit import Page, Visit
from glp_client.held_calls import difference_lines
from glp_client.reports.payloads import changed_settings, result_text
from glp_client.reviews import DONE
from glp_client.story import fetch_story
from glp_schema.control.payloads import Values
from glp_schema.control.review import CALL_NOTES, NOTE, CallParams, NoteParams
from glp_schema.shapes import convert


def show(visit: Visit) -> Response:
    call, values = fetch_story(visit.client, visit.number("seq"))
    first = call.entries[0].entry
    linked = {each.entry["seq"]: each for each in (*call.held, *call.entries)}
    return visit.render(
        "call.html",
        call=call,
        first=first,
        detail=first.get("detail", {}),
        arguments=named_values(call.arguments),
        result={"text": text} if (text := result_text(call.result)) else {},
        changes=changed_settings(call, call.arguments),
        values=values,
        difference=_difference(values),
        history=[linked[seq] for seq in sorted(linked)],
        notes=[] if call.imported else visit.client.call(CALL_NOTES, CallParams(seq=call.seq)),
    )


def _difference(values: Values | None) -> list[str] | None:
    sides = (values.old, values.new) if values else ()
    known = [side.text or "" for side in sides if side and side.state in ("found", "not_found")]
    return list(difference_lines(*known)) if len(known) == 2 else None


def add_note(visit: Visit) -> Response:
    fields = {"action": visit.typed("action"), "comment": visit.typed("comment"), "call": visit.number("seq")}
    note = visit.client.call(NOTE, convert(fields, NoteParams))
    return visit.done(f"{DONE[note.action]} entry {note.call}. Your note is entry {note.seq}.", f"/trail/{note.call}")


PAGES = [Page("/trail/{seq}", "Entry", show, submit=add_note)]
