"""The example does what it says."""

import runpy
from pathlib import Path

import numpy as np
import pytest


def test_the_example_reaches_over_its_wall():
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "collisions.py"))
    assert names["result"].success[0] and names["distance"] > 0
    np.testing.assert_allclose(names["tool"], names["target"][4:], atol=1e-3)
    assert names["least"] == pytest.approx(names["scene"].margin, abs=2e-3)
