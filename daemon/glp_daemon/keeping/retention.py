"""How long each segment is kept, and its removal once that is over."""

import calendar
import shutil
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from glp_daemon.durable import sync
from glp_daemon.journal.files import StateFolder
from glp_daemon.journal.trail import Segment, open_trail
from glp_schema.chain import Head
from glp_schema.config.retention import RetentionConfig
from glp_schema.control.keeping import Hold, SegmentRow, Study
from glp_schema.errors import GlpError, Refusal
from glp_schema.labels import name_key
from glp_schema.periods import day_here
from glp_schema.segments import DISPOSAL_SUBJECT, Disposal

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

STUDY_SUBJECT = "study/"
HOLD_SUBJECT = "hold/"
MAX_NAMED = 5

# `carried` has the requests that were open when the segment began, whose results it may hold.
_STUDY_IDS = " UNION ".join(
    f"SELECT entry ->> '$.via.study' FROM {table} WHERE instr(entry, '\"study\":') AND json_valid(entry)"
    " AND entry ->> '$.via.study' IS NOT NULL AND entry ->> '$.kind' <> 'event'"
    for table in ("journal", "carried")
)


def studies(daemon: "Daemon") -> list[Study]:
    return [msgspec.convert(record.entry.detail, Study) for record in daemon.journal.store.states(STUDY_SUBJECT)]


def holds(daemon: "Daemon") -> list[str]:
    recorded = (msgspec.convert(record.entry.detail, Hold) for record in daemon.journal.store.states(HOLD_SUBJECT))
    in_config = ["retention.legal_hold in the config"] * daemon.config.retention.legal_hold
    return [hold.name for hold in recorded if hold.is_active] + in_config


def refuse_under_hold(daemon: "Daemon") -> None:
    if standing := holds(daemon):
        cause = f"A legal hold applies ({', '.join(standing)}). Nothing was removed."
        raise Refusal("retention:hold", cause, "It must be released first; see `glp-audit retention`.")


def segment_rows(journal: Path) -> list[SegmentRow]:
    """A segment ends when the next begins, which also dates one that cannot be read."""
    with open_trail(journal) as trail:
        live, readable = trail.segments[-1], {each.number: each for each in trail.segments}
        began = {number: _began(each) for number, each in readable.items()}
        rows = []
        for number in sorted({*StateFolder(journal.parent).closed_segments(), live.number}):
            each = readable.get(number)
            ended = next((time for later, time in began.items() if later > number and time), None)
            state = "live" if each is live else "closed" if each and not each.broken else "broken"
            first, last = (each.first, each.last) if each else (None, None)
            rows.append(SegmentRow(number, state, first, last, began.get(number), ended))
        return rows


def study_ids(journal: Path, numbers: set[int]) -> dict[int, list[str]]:
    """The studies that each segment's calls name. It reads those segments whole."""
    found: dict[int, list[str]] = {number: [] for number in numbers}
    with open_trail(journal) as trail:
        for each in trail.segments:
            if each.number in numbers:
                found[each.number] = [name for (name,) in each.rows(_STUDY_IDS)]
    return found


def judge(row: SegmentRow, all_studies: list[Study], config: RetentionConfig, held: list[str], today: date) -> None:
    """Sets the row's last day of retention, and what keeps it. All days are the lab's own."""
    named = {name_key(name): Study(name, row.number) for name in row.studies}  # running, unless recorded otherwise
    by_name = named | {name_key(each.name): each for each in all_studies}
    own = [
        each
        for key, each in by_name.items()
        if key in named or each.first_segment <= row.number <= (each.last_segment or row.number)
    ]
    if row.ended is None:
        row.kept_because = "it is the live segment"
    elif running := [each.name for each in own if each.completed is None]:
        more = f" (and {len(running) - MAX_NAMED:,} more)" if running[MAX_NAMED:] else ""
        row.kept_because = f"the study {', '.join(running[:MAX_NAMED])} is not completed{more}"
    elif not own:
        row.kept_because = "no completed study is recorded for it"
    else:
        # Years count from the segment's end where that is later, so an early date of completion shortens nothing.
        ended = day_here(row.ended)
        dates = [
            months_after(max(ended, date.fromisoformat(each.completed or "")), 12 * max(each.years, config.years))
            for each in own
        ]
        until = max(months_after(ended, config.min_months), *dates)
        row.retained_until = str(until)
        row.kept_because = f"it is retained until {until}" if today <= until else None
    if held and row.kept_because is None:
        row.kept_because = f"a legal hold applies ({', '.join(held)})"


def months_after(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def head_of(journal: Path, number: int) -> Head:
    """A closed segment's last entry, as the next one names it."""
    with open_trail(journal) as trail:
        return next(
            (each.start.previous_head for each in trail.segments if each.start and each.number > number), Head()
        )


def finish_disposal(daemon: "Daemon") -> None:
    if record := daemon.journal.store.state(DISPOSAL_SUBJECT):
        remove_segments(daemon.journal.folder, msgspec.convert(record.entry.detail, Disposal).segment)


def remove_segments(folder: StateFolder, up_to: int) -> None:
    """Each folder goes out of the readers' sight in one step."""
    going = folder.segments / "disposed"
    try:
        if going.exists():
            shutil.rmtree(going)
        for number, path in folder.closed_segments().items():
            if number <= up_to:
                path.parent.rename(going)
                sync(folder.segments)
                shutil.rmtree(going)
    except OSError as error:
        cause = f"The disposal of segment {up_to} is recorded, but its files are still on disk: {error}."
        raise GlpError(cause, "Put that right and restart the daemon, which then removes them.") from None


def _began(segment: Segment) -> str | None:
    rows = segment.rows("SELECT entry ->> '$.timestamp' FROM journal WHERE seq = ?", (segment.first,))
    return next((time for (time,) in rows), None)
