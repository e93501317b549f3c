import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["arm", "humanoid", "custom_task", "resets", "retargeting"])
def test_the_example_meets_its_own_check(name, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))
    assert capsys.readouterr().out
