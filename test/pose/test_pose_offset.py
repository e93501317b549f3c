"""`PoseSolver` with a tool offset. MuJoCo and SciPy place the tool."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from evaluation.oracles.poses import poses, uniform_q
from glass_kernels import jit

ARM = mw.load_model()
Q = uniform_q(ARM, np.random.default_rng(0), 200)
BENT = [0.9, 0.1, 0.3, -0.2, 0.05, -0.1, 0.3]


def tool(q, offset):
    flange, offset = poses(ARM, ["tool"], q)[:, 0], np.r_[1, 0, 0, 0, offset][-7:]
    rotation, turn = (Rotation.from_quat(p[..., :4], scalar_first=True) for p in (flange, offset))
    return rotation * turn, flange[:, 4:] + rotation.apply(offset[4:])


def targets(offset):
    rotation, position = tool(Q, offset)
    return np.c_[rotation.as_quat(scalar_first=True), position]


def test_the_tool_meets_the_tolerances_and_a_new_offset_compiles_nothing(monkeypatch):
    solver = mw.PoseSolver(ARM, "tool", offset=(0, 0, 0.1))
    solver.compile()
    monkeypatch.setattr(jit.Kernel, "__init__", None)
    for offset in (BENT, (0.0, 0.0, 1.0)):
        solver.offset = offset
        for rows in (slice(None), slice(1)):
            result, wanted = solver.solve(targets(offset)[rows]), tool(Q[rows], offset)
            rotation, position = tool(result.q, offset)
            distances = np.linalg.norm(position - wanted[1], axis=1)
            assert result.success.all() and distances.max() <= 1e-4
            assert (rotation.inv() * wanted[0]).magnitude().max() <= 1e-3
            np.testing.assert_allclose(result.position_error, distances, atol=3e-6)


def test_free_axes_are_the_tools():
    solver = mw.PoseSolver(ARM, "tool", offset=[BENT], orientation_axes="xy")
    result, wanted = solver.solve(targets(BENT)), tool(Q, BENT)
    rotation, position = tool(result.q, BENT)
    assert result.success.all() and abs(position - wanted[1]).max() <= 1e-4
    assert abs(rotation.apply([0, 0, 1]) - wanted[0].apply([0, 0, 1])).max() <= 1e-3
    assert (rotation.inv() * wanted[0]).magnitude().max() > 0.5


@pytest.mark.parametrize("offset", [(0, 0), [0] * 7, (0, np.nan, 0), [BENT, BENT], "z", 0.1, []])
def test_a_bad_offset_is_refused_and_the_old_one_stays(offset):
    solver = mw.PoseSolver(ARM, "tool", offset=mw.SE3(np.array([1.0, 0, 0, 0, 0, 0, 0.1])))
    with pytest.raises(mw.InvalidArgument, match="offset"):
        solver.offset = offset
    assert solver.offset.tolist() == [[1, 0, 0, 0, 0, 0, 0.1]]
