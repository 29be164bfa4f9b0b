"""A power cut before each sync in turn."""

import pytest

from tests.faults.power import check_after, power_cuts
from tests.faults.scenes import SCENES


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_the_trail_is_whole_after_a_power_cut_at_any_point(stage, scene):
    cuts = power_cuts(stage, scene)
    assert len(cuts) > 1
    for cut in cuts:
        check_after(stage, scene, cut)
    print(f"\n{scene.name}: survived {len(cuts)} power cuts")
