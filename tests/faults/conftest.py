import pytest

from tests.faults.stage import Stage


@pytest.fixture(scope="module")
def stage():
    with Stage() as stage:
        yield stage.build()
