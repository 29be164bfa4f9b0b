"""EIO, ENOSPC and SIGKILL at each write, sync, rename and removal in turn, in shares that can run side by side."""

import random
import traceback
from functools import cache

import pytest

from glp_schema.errors import GlpError
from tests.faults.injection import faults_at, survey, survives
from tests.faults.scenes import SCENES

SHARES = 20
# Entries that happen to share a commit make fewer writes, so a run can end before its point.
TRIES = 3

points_of = cache(survey)


@pytest.mark.parametrize("share", range(SHARES), ids=lambda share: f"share{share + 1:02}")
@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_the_trail_is_whole_after_a_fault_at_any_point(stage, scene, share):
    every = [(point, fault) for point in points_of(stage, scene) for fault in faults_at(scene, point)]
    random.Random(1).shuffle(every)
    assert len(every) >= SHARES
    failures = []
    for point, fault in every[share::SHARES]:
        try:
            assert any(survives(stage, scene, point, fault) for _ in range(TRIES)), "no run came to the point"
        except (AssertionError, GlpError):
            failures.append(f"{fault} at {point}\n{traceback.format_exc()}")
    assert not failures, "\n".join(failures)
