"""The report of a review."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from glp_client.control import ControlClient
from glp_client.reports.cover import counts_text, covered, gaps_text, labelled, meaning_text, period_text
from glp_client.reports.model import Cell, Column, Paragraph, PrintedRow, PrintedTable, Report, Table
from glp_client.reports.words import Words, clock_time
from glp_schema.control.reports import Cover
from glp_schema.control.review import REVIEW, Finding, Group, Note, PeriodParams, Review, ReviewParams, SignOff

PRINTED_FINDINGS = 50  # of each group

_DATA = {"row_type": 14, "seq": 9, "time": 25, "principal_id": 12, "principal_name": 20, "kind": 22, "group": 45}
_DATA |= {"state": 12, "what": 26, "text": 60, "recorded": 45, "reason": 45}
_SIGNATURES = {"principal_name": 28, "time": 26, "meaning": 30, "signed": 92}
_GROUPS = {"number": 6, "group": 60, "findings": 14, "state": 18, "notes": 78}
_FINDINGS = {"seq": 11, "time": 17, "who": 22, "what": 28, "state": 15, "finding": 83}


def fetch_review(client: ControlClient, period: PeriodParams, only: str | None = None) -> Review:
    """With every finding of every group, or of `only` that one."""
    found = defaultdict[str, list[Finding]](list)

    def take(piece: str) -> None:
        for group, finding in msgspec.json.decode(piece, type=list[tuple[str, Finding]]):
            found[group].append(finding)

    review = client.call(REVIEW, ReviewParams(since=period.since, until=period.until, group=only, stream=True), take)
    for group in review.groups:
        group.findings = found[group.id]
    return review


def review_report(words: Words, cover: Cover, review: Review) -> Report:
    period = period_text(words, review.since, review.until)
    sign_offs = list({each.seq: each for part in review.periods for each in part.sign_offs}.values())
    states = {"open": review.open, "flagged": review.flagged, "closed": review.findings - review.open - review.flagged}
    coverage = (
        f"{words.term(each.state)}{words('colon')} {period_text(words, each.since, each.until)}"
        for each in review.periods
    )
    facts = labelled(
        words,
        period=period,
        visible_to=cover.filters.get("visible_to"),
        coverage="\n".join(coverage),
        calls=words("calls", calls=review.calls, writes=review.writes),
        by_person=", ".join(
            f"{name}{words('colon')} {words.number(n)}" for name, n in sorted(review.calls_by_person.items())
        ),
        findings=f"{words.number(review.findings)} ({counts_text(words, states)})",
        rules="; ".join(f"{name}{words('colon')} {value}" for name, value in settings(words, review).items()),
    )
    numbered = list(enumerate(review.groups, 1))
    printed = [
        PrintedTable(words.label("signatures"), _columns(_SIGNATURES), lambda: (_signed(words, s) for s in sign_offs)),
        PrintedTable(words.label("findings"), _columns(_GROUPS), lambda: (_group(words, *each) for each in numbered)),
        *(_findings_table(words, *each) for each in numbered),
    ]
    data = Table(words("review_title"), _columns(_DATA), lambda: _data_rows(words, cover, review, sign_offs))
    document = {"format": "glp-audit review 1", "cover": cover, "review": review}
    return covered(words, cover, period, facts, data, printed, document)


def settings(words: Words, review: Review) -> dict[str, str]:
    """Those of `[review]` that were applied and are not empty."""
    days = ", ".join(map(words.term, review.rules.get("working_days", "").split(", ")))
    return {words.label(name): value for name, value in (review.rules | {"working_days": days}).items() if value}


def _columns(widths: dict[str, int]) -> list[Column]:
    return [Column(*each) for each in widths.items()]


def _title(words: Words, group: Group) -> str:
    if words.language == "en":
        return group.title
    return f"{words('colon')} ".join(
        filter(None, (words.term(group.kind), ", ".join(filter(None, group.facts.values()))))
    )


def _described(words: Words, finding: Finding) -> str:
    if words.language == "en":
        return finding.text
    sentences = []
    for phrase in finding.phrases:
        values = {name: words.verdict(value) if name == "status" else value for name, value in phrase.values.items()}
        sentences.append(words.tables["finding"][phrase.key].format_map(values))
    return " ".join(sentences)


def _scope(words: Words, signed: SignOff) -> str:
    counts = {"calls": signed.calls, "findings": signed.findings, "flagged": signed.flagged}
    text = words("scope", period=period_text(words, signed.since, signed.until), seq=str(signed.seq), **counts)
    return f"{text} {words('own_left_out', count=signed.own_left_out)}" if signed.own_left_out else text


def _when_and_who(each: Finding | Note | SignOff) -> tuple[Cell, ...]:
    return each.seq, clock_time(each.timestamp, each.utc_offset), each.principal_id, each.principal_name


def _data_rows(words: Words, cover: Cover, review: Review, sign_offs: list[SignOff]) -> Iterator[Sequence[Cell]]:
    """One table holds it all, so that a CSV file also shows what was left out, the signatures and the notes."""
    for label, text in labelled(words, visible_to=cover.filters.get("visible_to"), gaps=gaps_text(words, cover.gaps)):
        yield [{"row_type": label, "text": text}.get(name) for name in _DATA]
    said: tuple[Cell, ...]
    for signed in sign_offs:
        said = meaning_text(words, signed.meaning), _scope(words, signed), None, signed.comment
        yield words.label("signature"), *_when_and_who(signed), None, None, None, *said
    for group in review.groups:
        about = words.term(group.kind), _title(words, group)
        for note in group.notes:
            said = words.term(note.action), note.comment, None, None
            yield words.label("note"), *_when_and_who(note), *about, None, *said
        for each in group.findings:
            said = each.what, _described(words, each), each.recorded, each.reason
            yield words.label("finding"), *_when_and_who(each), *about, words.term(each.state), *said


def _signed(words: Words, signed: SignOff) -> PrintedRow:
    when = clock_time(signed.timestamp, signed.utc_offset)
    texts = f"{signed.principal_name} ({signed.principal_id})", when, meaning_text(words, signed.meaning)
    scope = [Paragraph("", _scope(words, signed)), *labelled(words, comment=signed.comment)]
    return PrintedRow([*([Paragraph("", text)] for text in texts), scope])


def _group(words: Words, number: int, group: Group) -> PrintedRow:
    notes = []
    for note in group.notes:
        about = f", {words.label('seq')} {note.call}" if note.call else ""
        text = f"{note.comment} ({note.principal_name}, {clock_time(note.timestamp, note.utc_offset)}{about})"
        notes.append(Paragraph(words.term(note.action), text))
    states = {"open": group.open, "flagged": group.flagged, "closed": group.count - group.open - group.flagged}
    state = counts_text(words, {name: count for name, count in states.items() if count})
    texts = str(number), _title(words, group), words.number(group.count), state
    return PrintedRow([*([Paragraph("", text)] for text in texts), notes], group.state != "closed")


def _findings_table(words: Words, number: int, group: Group) -> PrintedTable:
    def rows() -> Iterator[PrintedRow]:
        # Where not all are printed, those that still need a person come first.
        chosen = sorted(group.findings, key=lambda each: ("flagged", "open", "closed").index(each.state))
        for each in sorted(chosen[:PRINTED_FINDINGS], key=lambda each: each.seq):
            when = clock_time(each.timestamp, each.utc_offset).replace(" ", "\n")
            texts = str(each.seq), when, f"{each.principal_name}\n{each.principal_id}", each.what
            cells = [[Paragraph("", text)] for text in (*texts, words.term(each.state))]
            said = [Paragraph("", _described(words, each))] * bool(each.phrases)
            said += labelled(words, recorded=each.recorded, reason=each.reason)
            yield PrintedRow([*cells, said], each.state == "flagged")
        if (left := group.count - PRINTED_FINDINGS) > 0:
            yield PrintedRow([[]] * (len(_FINDINGS) - 1) + [[Paragraph(words("more_findings", count=left), "")]])

    return PrintedTable(f"{number}. {_title(words, group)}", _columns(_FINDINGS), rows)
