import time

import pytest

from glp_schema.errors import GlpError
from glp_schema.periods import local_time, span

ZURICH = "CET-1CEST,M3.5.0,M10.5.0/3"
SANTIAGO = "<-04>4<-03>,M9.1.6/24,M4.1.6/24"  # skips a midnight
NUUK = "<-02>2<-01>,M3.5.0/-1,M10.5.0/0"  # skips the last hour of a day


@pytest.fixture
def move_to(monkeypatch):
    def move(zone):
        monkeypatch.setenv("TZ", zone)
        time.tzset()

    yield move
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("2027-01-31", "2027-01-30T23:00:00.000000Z", "2027-01-31T22:59:59.999999Z"),
        ("2027/1/31", "2027-01-30T23:00:00.000000Z", "2027-01-31T22:59:59.999999Z"),
        ("2027-03-28", "2027-03-27T23:00:00.000000Z", "2027-03-28T21:59:59.999999Z"),
        ("2027-01-31 08:00", "2027-01-31T07:00:00.000000Z", "2027-01-31T07:00:59.999999Z"),
        ("2027-01-31t08:00:05z", "2027-01-31T08:00:05.000000Z", "2027-01-31T08:00:05.999999Z"),
        ("2027-01-31T08:00-05:00", "2027-01-31T13:00:00.000000Z", "2027-01-31T13:00:59.999999Z"),
        ("2027-01-31T08:00:05.250000Z", "2027-01-31T08:00:05.250000Z", "2027-01-31T08:00:05.250000Z"),
    ],
)
def test_a_day_or_time_means_all_of_it_in_local_time_unless_it_has_an_offset(move_to, text, first, last):
    move_to(ZURICH)
    assert span(text) == (first, last)


@pytest.mark.parametrize(
    ("zone", "text", "first", "last"),
    [
        (SANTIAGO, "2027-09-04", "2027-09-04T04:00", "2027-09-05T03:59"),
        (SANTIAGO, "2027-09-05", "2027-09-05T04:00", "2027-09-06T02:59"),
        (SANTIAGO, "2027-04-03", "2027-04-03T03:00", "2027-04-04T03:59"),
        (NUUK, "2027-03-27", "2027-03-27T02:00", "2027-03-28T00:59"),
        (ZURICH, "2027-03-28 01:59", "2027-03-28T00:59", "2027-03-28T00:59"),
        (ZURICH, "2027-10-31 02:30", "2027-10-31T00:30", "2027-10-31T01:30"),
    ],
)
def test_a_change_of_the_clock_neither_cuts_a_day_or_minute_nor_adds_to_it(move_to, zone, text, first, last):
    move_to(zone)
    assert span(text) == (f"{first}:00.000000Z", f"{last}:59.999999Z")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2027", "ambiguous"),
        *((text, "not a day") for text in ("2027-02-30", "", "2027-W05", "2027-01-31+01:00", "2027-01-31_08:00")),
    ],
)
def test_an_unclear_date_is_refused_with_its_cause(text, cause):
    with pytest.raises(GlpError, match=cause):
        span(text)


def test_a_time_is_shown_as_the_lab_clock_had_it():
    assert local_time("2027-01-31T23:30:00.000000Z", "+09:00") == "2027-02-01 08:30:00+09:00"
