"""A script runs before anything is set up, so it may import only what comes with Python."""

import sys

import pytest

from harness.processes import ROOT, run


@pytest.mark.parametrize("script", ["bench", "moto-suite"])
def test_a_script_starts_with_no_packages(script):
    assert run([sys.executable, "-S", ROOT / "scripts" / script, "--help"], {}).stdout.startswith("usage:")
