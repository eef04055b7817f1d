"""What `make` and `make install` ask pip for must exist on every machine that the docs name."""

import os
import re
import subprocess

import pytest
import uv

from support.work import ROOT

PYTHONS = re.findall(r"3\.\d+", (ROOT / "docs/install.md").read_text().partition(". ")[0])
MACOS = re.search(r"macOS (\d+)", (ROOT / "docs/install.md").read_text())[1]
WITHOUT_WHEELS = "connection-pool,immutables"
"""Snakemake needs these, and pip builds them."""


def extras_of(target):
    asking = ["make", "--dry-run", "--always-make", target]
    shown = subprocess.run(asking, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    (extras,) = re.findall(r"--constraint constraints.txt --editable '\.(.*)'", shown)
    return re.findall(r"\w+", extras)


def test_plain_make_takes_no_extra():
    assert (extras_of("all"), "dev" in extras_of("install")) == ([], True)


@pytest.mark.long
@pytest.mark.xdist_group("resolving")
@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize(
    "machine", ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin"]
)
def test_each_machine_has_wheels_for_both(machine, python):
    for target in ("all", "install"):
        asking = [uv.find_uv_bin(), "pip", "compile", "pyproject.toml", "-c", "constraints.txt"]
        asking += ["--python-platform", machine, "--python-version", python]
        asking += [
            "--only-binary",
            ":all:",
            *(f"--no-binary={n}" for n in WITHOUT_WHEELS.split(",")),
        ]
        asking += [f"--extra={extra}" for extra in extras_of(target)]
        environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{MACOS}.0"}
        try:
            found = subprocess.run(
                asking, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=45
            )
        except subprocess.TimeoutExpired:
            pytest.skip("the package index is too slow")
        if found.returncode == 2 and "Failed to" in found.stderr:  # a conflict exits with 1
            pytest.skip("the package index cannot be reached")
        assert found.returncode == 0, found.stderr
        assert ("\nexecutorch==" in found.stdout) == (target == "install")
