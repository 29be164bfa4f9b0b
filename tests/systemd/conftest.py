import pytest

from tests.systemd.guest import Guest
from tests.systemd.image import build_disk, build_wheels
from tests.systemd.lab_pc import ROLES, configure


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """A folder with this tree's wheel and all that it needs."""
    return build_wheels(tmp_path_factory.mktemp("wheels"))


@pytest.fixture(scope="module")
def guest(wheels, tmp_path_factory):
    guest = Guest(*build_disk(tmp_path_factory.mktemp("guest"), wheels))
    guest.boot()
    try:
        guest.run(f"for name in {' '.join(ROLES)}; do useradd -m $name; done")
        configure(guest)
        guest.run("umask 077; mkdir /etc/glp-audit/secrets; echo invented-token > /etc/glp-audit/secrets/lims")
        yield guest
    finally:
        guest.cut_power()
        guest.disk.unlink()
