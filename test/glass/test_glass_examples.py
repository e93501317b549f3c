"""The examples check their own results; this runs them, and the code on the conventions page."""

import re
import runpy
from pathlib import Path

import pytest
import warp as wp

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def on_device(device, monkeypatch):
    monkeypatch.setattr(wp.config, "enable_cpu_blocks", False)  # and put back afterwards
    with wp.ScopedDevice(device):
        yield


@pytest.mark.parametrize("name", ["rnea", "retract", "mppi", "cone", "collision", "best_fit"])
def test_example(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"glass_{name}.py"), run_name=name)["main"]()
    assert re.search(r"\de-\d\d", capsys.readouterr().out)


def test_the_code_in_the_manual(tmp_path):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/glass-conventions.md").read_text(), re.S
    )
    (script := tmp_path / "manual.py").write_text("\n".join(blocks))
    names = runpy.run_path(str(script), run_name="manual")
    assert names["weights"].numpy().sum() == pytest.approx(8)
