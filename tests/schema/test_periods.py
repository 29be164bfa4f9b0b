import time

import pytest

from glp_schema.errors import GlpError
from glp_schema.periods import local_time, span


@pytest.fixture
def in_zurich(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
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
def test_a_day_or_time_means_all_of_it_in_local_time_unless_it_has_an_offset(in_zurich, text, first, last):
    assert span(text) == (first, last)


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
