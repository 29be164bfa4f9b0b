"""A few of the faults that `python -m tests.faults` tries at every point."""

import pytest

from tests.faults.injection import Point, survives
from tests.faults.power import check_after, power_cuts
from tests.faults.scenes import SCENES


@pytest.mark.parametrize(
    ("scene", "point", "fault"),
    [
        ("first_start", Point("pwrite64", "journal.db-wal", 9), "signal=SIGKILL"),
        ("call", Point("fdatasync", "journal.db-wal", 2), "error=EIO"),
        ("segment_close", Point("fsync", "segments", 2), "error=ENOSPC"),
    ],
)
def test_the_trail_is_whole_after_a_fault(stage, scene, point, fault):
    assert survives(stage, SCENES[scene], point, fault)


def test_an_approved_write_keeps_its_entries_through_a_power_cut(stage):
    check_after(stage, SCENES["approval"], power_cuts(stage, SCENES["approval"])[-1])


def test_the_same_check_fails_when_commits_are_not_synced(stage):
    cut = power_cuts(stage, SCENES["call"], synchronous="off")[-1]
    with pytest.raises(AssertionError, match="an effect has no entry"):
        check_after(stage, SCENES["call"], cut)
