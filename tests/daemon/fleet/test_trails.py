"""What the replica makes of a PC's own report."""

from glp_daemon.fleet.trails import HeldTrail, InForce


def test_settings_that_are_nested_too_deeply_count_as_none():
    row = dict.fromkeys(HeldTrail._fields) | {"settings": '{"deep":' + "[" * 200_000}
    assert HeldTrail(**row).in_force == InForce()
