"""What `make demo` shows while it installs."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(log, program):
    command = [sys.executable, ROOT / "scripts/pip_progress.py", log, sys.executable, "-c", program]
    return subprocess.run(command, capture_output=True, text=True)


def test_stages_stand_in_for_the_output(tmp_path):
    done = run(tmp_path / "log", "print('Collecting numpy\\nInstalling collected packages: numpy')")
    assert done.returncode == 0 and "[4/4] Installing\nInstalled in" in done.stderr
    assert "numpy" not in done.stdout + done.stderr
    assert "Collecting numpy" in (tmp_path / "log").read_text()


def test_a_failure_shows_its_cause(tmp_path):
    done = run(tmp_path / "log", "raise SystemExit('ERROR: no compiler')")
    assert done.returncode == 1 and "ERROR: no compiler" in done.stderr


def test_the_demo_installs_no_extras():
    command = ["make", "--dry-run", "--always-make", "demo"]
    steps = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "install --editable .\n" in steps and "[test" not in steps
