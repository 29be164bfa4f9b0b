"""Answers for a trail of the central copy what a daemon would, so that reviews and reports need no second code."""

import re
from base64 import b64encode
from collections.abc import Callable
from typing import Any

import msgspec

from glp_client.fleet.copies import fork_note
from glp_daemon.fleet.verifying import Copy
from glp_daemon.journal.clock import now_and_offset
from glp_daemon.journal.trail import open_trail
from glp_daemon.proof.records import key_records, last_detail
from glp_daemon.reports.records import refuse_too_many, send_records
from glp_daemon.review.coverage import all_periods
from glp_daemon.review.reviewing import Request, review_journal, stream_review
from glp_daemon.review.source import JournalSource
from glp_schema import __version__
from glp_schema.control.base import Method
from glp_schema.control.plugins import ADDED_FORMATS
from glp_schema.control.reports import REPORT, Cover, ReportParams
from glp_schema.control.review import PERIODS, REVIEW, Review, ReviewParams
from glp_schema.entry import Actor
from glp_schema.errors import GlpError, suggest
from glp_schema.periods import bounds, timestamp_now
from glp_schema.sealing import CHECKPOINT_SUBJECT, Signed

# A journal calls any missing body erased. Here it may never have been sent.
_CALLED_ERASED = re.compile(rb'(?<=,"\{\\")erased(?=\\":\{\\"size\\":\d+\}\}")')


class CopyClient:
    """Stands in for a `ControlClient`."""

    def __init__(self, copy: Copy, login: str) -> None:
        if not copy.verdict.ok:
            cause = f"Its replica is NOT INTACT: {copy.verdict.problems[0].message}"
            raise GlpError(cause, "Run `glp-audit verify --fleet DSN`, and tell QA.")
        self._copy, self._login, self._now = copy, login, timestamp_now()
        self._gaps = [*fork_note(copy.trail), *copy.verdict.notes]

    def call(self, method: Method[Any, Any], params: Any, on_progress: Callable[[Any], None] = print) -> Any:
        if method is REVIEW:
            return self._review(params, on_progress)
        if method is REPORT:
            return self._report(params, on_progress)
        if method is ADDED_FORMATS:
            return {}  # plugins are named in a PC's config, and there is none here
        if method is PERIODS:
            with open_trail(self._copy.journal) as trail:
                return all_periods(JournalSource(trail), self._now)
        raise GlpError(
            "That needs the PC's own key, which the replica does not have.",
            "Run it on that PC, or choose pdf, csv or xlsx. `glp-audit fleet rebuild` gives the entries themselves.",
        )

    def _review(self, params: ReviewParams, on_progress: Callable[[str], None]) -> Review:
        since, until = bounds(params.since, params.until)
        if since and since > self._now:
            raise GlpError(f"`since` ({params.since}) lies in the future.", "Give a day that has begun.")
        rules, until = self._copy.trail.in_force.review, min(until or self._now, self._now)
        asked = self._copy.journal, Request(since, until, rules, self._login, params.findings, params.after)
        review = stream_review(*asked, params.group, on_progress) if params.stream else review_journal(*asked)
        review.gaps = self._gaps
        if params.group is not None:
            known, review.groups = review.groups, [each for each in review.groups if each.id == params.group]
            if not review.groups:
                raise GlpError(f"`{params.group}` is no group.", suggest(params.group, [each.id for each in known]))
        return review

    def _report(self, params: ReportParams, on_progress: Callable[[str], None]) -> Cover:
        copy, facts, line = self._copy, dict[str, Any](), bytearray()

        def send(piece: bytes) -> None:
            line.extend(piece)
            if piece.endswith(b"\n"):
                text = _CALLED_ERASED.sub(b"not_in_replica", line) if copy.bodies_not_held else line
                on_progress(b64encode(text).decode())
                line.clear()

        if params.filters is not None:
            if params.max_rows:
                refuse_too_many(copy.journal, params.filters, params.max_rows, params.format)
            facts = send_records(copy.journal, params.filters, copy.verdict.head.seq, send)
            is_behind = copy.trail.reported_seq > copy.verdict.head.seq
            facts["complete"] = facts["complete"] and not (is_behind or copy.trail.fork)
        with open_trail(copy.journal) as trail:
            live = trail.segments[-1].stored
            signed, keys = last_detail(live, CHECKPOINT_SUBJECT, Signed), key_records(live)
        made_at, utc_offset = now_and_offset()
        cover = Cover(
            made_at=made_at,
            utc_offset=utc_offset,
            made_by=Actor(self._login, self._login, "database login", "postgresql"),
            machine=f"{copy.trail.name} (replica)",
            profile=copy.trail.in_force.profile,
            product_version=__version__,
            head=copy.verdict.head,
            checkpoint=signed.note if signed else "",
            key=keys[-1].key if keys else copy.trail.key,
        )
        return msgspec.structs.replace(cover, **facts | {"gaps": self._gaps})
