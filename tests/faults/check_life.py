"""Seeded lives of a lab. The seed sets the order of the work; where a kill falls in it is up to the machine."""

import pytest

from tests.daemon.fleet.conftest import postgres, site  # noqa: F401
from tests.faults.life import FollowedLife, Life
from tests.support.lab import Lab

STEPS = 40


@pytest.fixture(autouse=True)
def quick_daemons(monkeypatch):
    monkeypatch.setattr(Lab, "is_quick", True)


def live(life):
    with life:
        try:
            life.begin()
            for _ in range(STEPS):
                life.go_on()
            life.check()
        finally:
            print(*life.story, sep="\n")


@pytest.mark.parametrize("seed", range(1, 7))
def test_no_order_of_work_kills_and_restores_loses_a_call_or_raises_a_false_alarm(seed):
    live(Life(seed))


@pytest.mark.parametrize("seed", range(21, 24))
def test_a_replica_and_a_collector_get_every_entry_through_the_same(seed, site):  # noqa: F811
    live(FollowedLife(seed, site))
