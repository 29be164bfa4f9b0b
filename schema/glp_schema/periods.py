"""Days and times as people type them, and as entries spell them."""

import re
from datetime import UTC, date, datetime, timedelta

from glp_schema.errors import GlpError

_DAY_WORDS = {"today": 0, "yesterday": 1}
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_CLOCK = re.compile(r"[T ]\d\d(?P<minute>:?\d\d)?(?P<second>:?\d\d)?(?P<fraction>[.,]\d+)?")
# `fromisoformat` would take a week for its Monday, and an offset straight after the day for a time.
_DAY_THEN_CLOCK = re.compile(r"\d{4}-?\d\d-?\d\d([T ].*)?")
_TICK = timedelta(microseconds=1)


def timestamp(moment: datetime) -> str:
    """The fixed-width UTC form that entries use, which sorts as text."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def timestamp_now() -> str:
    return timestamp(datetime.now(UTC))


def age(stamp: str) -> float:
    """Seconds since a timestamp."""
    return (datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()


def distance(stamp: str) -> float:
    """Like `age`, for what lasts a limited time: a date from a clock that was ahead must not keep it for longer."""
    return abs(age(stamp))


def span(text: str) -> tuple[str, str]:
    """The first and last timestamp of the day, minute or second that `text` names. No offset means local time."""
    spelt = _YEAR_FIRST.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", text.strip().upper(), count=1)
    if spelt.lower() in _DAY_WORDS:
        spelt = str(date.today() - timedelta(days=_DAY_WORDS[spelt.lower()]))  # noqa: DTZ011 - the local day is meant
    try:
        if not _DAY_THEN_CLOCK.fullmatch(spelt):
            raise ValueError(spelt)
        first = datetime.fromisoformat(spelt)
        # Added before the zone is applied, so that a day with a clock change keeps its 23 or 25 hours.
        end = first + _length(spelt)
        repeated = (end - _TICK).replace(fold=1)  # the second time, where the clock goes back over it
        return timestamp(_placed(first)), timestamp(max(_placed(end) - _TICK, _placed(repeated)))
    except (ValueError, OverflowError):
        ambiguous = re.match(r"\d\d?[-/.]\d\d?[-/.]\d", spelt)
        cause = "is ambiguous: day and month can be read both ways" if ambiguous else "is not a day or a time"
        raise GlpError(f"`{text}` {cause}.", "Write it as 2027-01-31 or 2027-01-31T08:00+01:00.") from None


def _placed(moment: datetime) -> datetime:
    """Python 3.11's `astimezone` puts a time that the clock skips, in some zones a midnight, before the change."""
    seconds = moment.replace(microsecond=0).timestamp()
    return datetime.fromtimestamp(seconds, UTC).replace(microsecond=moment.microsecond)


def _length(spelt: str) -> timedelta:
    if not (clock := _CLOCK.search(spelt)):
        return timedelta(days=1)
    if clock["fraction"]:
        return _TICK
    return timedelta(seconds=1 if clock["second"] else 60 if clock["minute"] else 3600)


def local_time(stamp: str, utc_offset: str) -> str:
    """An entry's time as the clock of the lab PC showed it."""
    zone = datetime.strptime(utc_offset, "%z").tzinfo
    return datetime.fromisoformat(stamp).astimezone(zone).isoformat(sep=" ", timespec="seconds")


def time_here(stamp: str) -> str:
    """For a time that has no offset of its own, such as the end of a period."""
    return datetime.fromisoformat(stamp).astimezone().isoformat(sep=" ", timespec="seconds")


def day_here(stamp: str) -> date:
    return datetime.fromisoformat(stamp).astimezone().date()


def bounds(since: str | None, until: str | None) -> tuple[str | None, str | None]:
    """The first and last timestamp of a period, either end of which may be open."""
    first, last = span(since)[0] if since else None, span(until)[1] if until else None
    if first and last and first > last:
        raise GlpError(f"`since` ({since}) lies after `until` ({until}).", "Swap them.")
    return first, last


def shifted(stamp: str, by: timedelta) -> str:
    """A timestamp moved by some time. At the edge of the calendar it stays."""
    try:
        return timestamp(datetime.fromisoformat(stamp) + by)
    except OverflowError:
        return stamp


def period_in_words(since: str, until: str) -> str:
    """By this PC's clock. An end that falls on midnight is given as a day."""
    first, last = (
        datetime.fromisoformat(stamp).astimezone().isoformat(" ", "microseconds") for stamp in (since, until)
    )
    return f"{first[: 10 if '00:00:00.000000' in first else 19]} to {last[: 10 if '23:59:59.999999' in last else 19]}"
