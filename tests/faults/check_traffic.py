"""Seeded traffic. The seed sets each call's fate and the order of the changes; how they meet is up to the machine."""

import pytest

from tests.faults.traffic import Traffic
from tests.faults.traffic_hosts import HttpsAgent, ShimAgent
from tests.support.host import LEGACY, MODERN
from tests.support.lab import Lab

STEPS = 60
HOSTS = {
    "shim": [(ShimAgent, LEGACY), (ShimAgent, MODERN), (ShimAgent, "2025-06-18")],
    "https": [(HttpsAgent, LEGACY), (HttpsAgent, MODERN), (ShimAgent, MODERN)],
}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("way", HOSTS)
def test_no_order_of_calls_mishaps_and_changes_loses_or_misreports_a_call(way, seed, monkeypatch):
    monkeypatch.setattr(Lab, "is_quick", True)
    with Traffic(seed, HOSTS[way]) as traffic:
        traffic.run(STEPS)
        traffic.check()
