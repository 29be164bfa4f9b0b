"""What holds for every test."""

import compileall
import gc
import os
import signal
import time
from collections import Counter

import pytest
from hypothesis import settings

from tests.support.lab import Lab
from tests.support.programs import ROOT
from tests.support.quick_start import NOT_NICE

PACKAGES = ("schema", "migrations", "daemon", "client")
# These measure the daemon or trace it, so it starts as it does in a lab.
FOLDERS_AS_SHIPPED = ("faults", "limits", "soak", "systemd")

# These start first, so that none is left to run alone at the end.
LONG_FILES = (
    "daemon/journal/test_durability.py",
    "client/console/test_in_a_browser.py",
    "daemon/fleet/test_mishaps.py",
    "docs/test_guides.py",
    "client/qualification/test_qualify.py",
    "daemon/keeping/test_segments.py",
    "daemon/sessions/test_pressure.py",
    "soak/test_slice.py",
    "faults/test_slice.py",
    "interop/test_official_clients.py",
)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs all that the tests need, so a skip there hides a test that should have run."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("outside_data"):
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure in CI: {report.longrepr}"
    return report


def pytest_configure(config):
    config.addinivalue_line("markers", "outside_data: reads data that is kept beside the repository, and skips without")
    config.addinivalue_line("markers", "long: left to `make test-long`, so that `make test` stays under five minutes")
    config.addinivalue_line("markers", "as_shipped: its daemons start without tests/support/quick_start.py")
    config.option.loadscopereorder = False  # see `pytest_collection_modifyitems`
    # Some tests speak of "today", so no run may cross midnight. TEST_TZ names another zone.
    os.environ["TZ"] = os.environ.setdefault("TEST_TZ", "LAB+2" if time.gmtime().tm_hour == 23 else "UTC0")
    time.tzset()
    if NOT_NICE not in (folders := os.environ.get("PYTHONPATH", "")):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folders, NOT_NICE]))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it for a job in the background
    if not hasattr(config, "workerinput"):
        # Each process would compile what it imports, where it may not or cannot write bytecode.
        for package in PACKAGES:
            compileall.compile_dir(ROOT / package, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries that tests import stay to the end, and looking through them for garbage takes seconds."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The long files, then the others by their number of tests. Within a file the order stays."""
    places = {ROOT / "tests" / name: place for place, name in enumerate(LONG_FILES)}
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (places.get(item.path, len(places)), -sizes[item.path], item.path))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    folder = item.path.relative_to(ROOT / "tests").parts[0]
    Lab.is_quick = folder not in FOLDERS_AS_SHIPPED and not item.get_closest_marker("as_shipped")


@pytest.fixture
def lab():
    """A lab whose daemon has not been started yet."""
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def shared_lab():
    """A running lab with the plain config, for the tests of a module that do not disturb one another."""
    with Lab() as lab:
        yield lab.start()
