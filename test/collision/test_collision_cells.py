"""An arm among cylinders, meshes and clouds, and holding them, judged by coal on the triangles."""

import numpy as np
import pytest

from evaluation.trials.cells import JUDGED_WITHIN, KINDS, Cell
from evaluation.trials.problems import FOLDER, Problems
from mink_warp_ros.collision.kernel.narrow_phase import HOLLOWS
from mink_warp_ros.collision.snapshot.mesh_topology import DENT


@pytest.fixture(scope="module")
def cell():
    return Cell("UR5")


@pytest.mark.parametrize("kind", KINDS)
def test_never_free_in_contact_and_always_free_a_little_apart(cell, kind):
    truth, is_free, clearance = cell.judge(kind, np.random.default_rng(0), 150, each=50)
    assert np.mean(truth <= 0) > 0.3 and np.mean((truth > 0) & (truth < 0.005)) > 0.1
    assert not is_free[truth <= 0].any() and is_free[truth > 2 * DENT].all()
    assert np.all((clearance < truth + 2e-6)[truth < JUDGED_WITHIN])
    assert np.all((clearance > np.minimum(truth, HOLLOWS) - 2 * DENT)[truth > 2 * DENT])


@pytest.mark.skipif(not FOLDER.is_dir(), reason="needs the problems in ../shared/planning")
def test_the_hollows_of_a_ur5_leave_the_ends_of_its_problems_free():
    work = Problems("ur5")
    free = [work.scene.is_free(work.enter(problem)).all() for problem in work.problems]
    assert np.mean(free) >= 0.98
