"""The guest's disk: a cached Debian, with this tree's wheel installed as the manual says."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.parts import all_commands
from tests.support.programs import ROOT, TOOLS, need

# The Debian release whose Python is that of the tests, or the one before.
SUITE, GUEST_PYTHON = ("trixie", "3.13") if sys.version_info >= (3, 13) else ("bookworm", "3.11")
PACKAGES = "systemd,systemd-sysv,systemd-timesyncd,dbus,libpam-systemd,python3,python3-venv,sqlite3,nodejs"
PACKAGES += ",sudo,linux-image-cloud-amd64,docker.io,apparmor,podman,netavark,uidmap,slirp4netns,dbus-user-session"
SOURCES = ("schema", "migrations", "daemon", "client", "systemd", "pyproject.toml", "README.md", "LICENSE")
PACKAGES += ",docker-cli,nftables" * (SUITE == "trixie")
NEXT_VERSION = "99.0.0"
ENGINES = ["docker.service", "docker.socket", "containerd.service", "apparmor.service", "podman.service"]
ENGINES += ["podman.socket", "podman-restart.service", "podman-auto-update.service", "podman-auto-update.timer"]
AGENT_IMAGE = f"""
python3 -m venv --without-pip /opt/agent
/opt/glp-audit/bin/pip --python /opt/agent/bin/python install --no-deps /media/wheels/glp_audit-*.whl
tar --create --dereference --file /media/agent-image.tar --exclude fonts --exclude glp_daemon \\
    /opt/agent /opt/checks /usr/bin/python3 /usr/lib/python{GUEST_PYTHON} $(ldd /usr/bin/python3 | grep -o '/[^ ]*')
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command}: {done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout


def pip(*arguments):
    return run(sys.executable, "-m", "pip", *arguments)


def build_wheels(folder):
    """`this` holds the tree's release. `next` holds an invented later one, which brings a migration."""
    (source := folder / "source").mkdir()
    run("cp", "-r", *(ROOT / name for name in SOURCES), source)
    pip("wheel", "--no-deps", "--wheel-dir", folder / "this", source)
    (ours,) = (folder / "this").iterdir()
    platforms = [f"--platform=manylinux{name}_x86_64" for name in ("2014", "_2_28", "_2_34")]
    for_guest = ["--only-binary=:all:", f"--python-version={GUEST_PYTHON}", *platforms]
    # pip reads requirements' markers for the Python that runs it, whatever --python-version says.
    is_the_guests = sys.version.startswith(f"{GUEST_PYTHON}.")
    python = [] if is_the_guests else ["--python", f"/usr/bin/python{GUEST_PYTHON}"]
    pip(*python, "download", *for_guest, "--constraint", ROOT / "constraints.txt", "--dest", folder / "this", ours)

    shutil.copytree(folder / "this", folder / "next", ignore=shutil.ignore_patterns(ours.name))
    version = source / "schema/glp_schema/__init__.py"
    version.write_text(re.sub('__version__ = ".*"', f'__version__ = "{NEXT_VERSION}"', version.read_text()))
    (source / "migrations/glp_migrations/9999_next.sql").write_text("CREATE VIEW from_next_release AS SELECT 42;\n")
    pip("wheel", "--no-deps", "--wheel-dir", folder / "next", source)
    return folder


def base_system():
    base = TOOLS / "guest" / hashlib.sha256(f"{SUITE} {PACKAGES}".encode()).hexdigest()[:12]
    if not base.exists():
        draft = base.with_name("unfinished")
        run("rm", "-rf", "--one-file-system", draft)
        draft.mkdir(parents=True)
        mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
        run(need("debootstrap"), "--variant=minbase", f"--include={PACKAGES}", SUITE, draft, *mirrors.split()[:1])
        for package in draft.glob("var/cache/apt/archives/*.deb"):
            package.unlink()
        draft.rename(base)
    return base


def build_disk(folder, wheels):
    """Gives the disk and the folder that holds the kernel."""
    if os.geteuid() != 0:
        pytest.skip("only root can build the guest's disk")
    root, disk = folder / "root", folder / "disk.img"
    with Path(__file__).open() as lock:  # two guests are made side by side
        fcntl.flock(lock, fcntl.LOCK_EX)
        base = base_system()
    run("cp", "-a", base, root)
    shutil.copytree(wheels / "this", root / "media/wheels")
    shutil.copytree(wheels / "next", root / "media/next wheels")
    # Done before the boot, since pip is slow under emulation. The upgrade test runs it in the guest.
    inside = {"env": {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, "umask": 0o022}
    for command in all_commands("disk"):
        run("chroot", root, "bash", "-ec", f"cd /media; {command.removeprefix('sudo ')}", **inside)

    shutil.copytree(Path(__file__).with_name("inside"), checks := root / "opt/checks")
    (support := checks / "tests/support").mkdir(parents=True)
    for name in ("host.py", "waiting.py", "cell_server.py"):
        shutil.copy(ROOT / "tests/support" / name, support)
    shutil.copy(ROOT / "tests/docs/terminal.py", checks)
    run("chmod", "-R", "a+rX,go-w", checks)
    run("chroot", root, "bash", "-ec", AGENT_IMAGE, **inside)
    run("chroot", root, "systemctl", "disable", *ENGINES, **inside)  # they would slow each boot
    (root / "etc/hostname").write_text("localhost\n")  # sudo looks it up
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "etc/sudoers.d/ivan").write_text("ivan ALL=(ALL) NOPASSWD: ALL\n")
    shutil.copy(checks / "console.service", units := root / "etc/systemd/system")
    (units / "multi-user.target.wants/console.service").symlink_to("../console.service")
    (root / "etc/machine-id").write_text("0123456789abcdef0123456789abcdef\n")
    # An emulated guest on a busy machine can be slower than systemd's patience.
    with (root / "etc/systemd/system.conf").open("a") as manager:
        manager.write("DefaultTimeoutStartSec=900\nDefaultDeviceTimeoutSec=900\n")
    run(need("mkfs.ext4"), "-q", "-F", "-d", root, disk, "4G")
    shutil.rmtree(root)
    return disk, base / "boot"
