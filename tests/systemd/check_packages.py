"""The package works away from the checkout, installed with the manual's own commands."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.docs.parts import PARTS, steps
from tests.support.programs import ROOT
from tests.systemd.image import run


def type_all(commands, folder):
    path = f"{Path(sys.executable).resolve().parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PIP_CONSTRAINT": str(ROOT / "constraints.txt")}
    return run("bash", "-ec", "\n".join(commands), cwd=folder, env=env)


def test_these_are_all_the_pages_that_install_packages():
    assert [page for page, parts in PARTS.items() if "packages" in parts] == ["README.md", "install.md"]


def test_the_readmes_first_commands_run_the_demo_in_a_clone(tmp_path):
    run("git", "clone", ROOT, clone := tmp_path / "clone")
    commands = [command.replace("~", str(tmp_path)) for command, _ in steps("README.md", "packages")]
    assert "Intact" in type_all(commands, clone)
    assert (tmp_path / "glp-audit/bin/glp-audit").is_file()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_and_the_units_come_along(origin, wheels, tmp_path):
    shutil.copy(next(wheels.glob("this/glp_audit-*.whl")), tmp_path)
    run(sys.executable, "-m", "venv", venv := tmp_path / "with a space")
    script = "\n".join(command for command, _ in steps("install.md", "packages"))
    script = script.replace("sudo /opt/glp-audit", f"'{venv}'")
    if origin == "git":
        script = script.replace("glp_audit-*.whl", f"git+{ROOT.as_uri()}")
    type_all([f". '{venv}/bin/activate'", script], tmp_path)
    assert "Intact" in run(venv / "bin/glp-audit", "demo", cwd=tmp_path)
    assert (venv / "share/glp-audit/systemd/glp-audit-launcher@.service").is_file()
    run(venv / "bin/pip", "install", "--dry-run", "--ignore-installed", "--no-index", *tmp_path.glob("wheels/*.whl"))
