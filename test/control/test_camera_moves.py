"""Moves and grasps under a noisy stream of depth images. MuJoCo renders them, and judges."""

import numpy as np

from evaluation.oracles.collisions import Judge
from evaluation.oracles.depth_camera import DepthCamera, look_at
from evaluation.rigs import sequence_rig
from evaluation.rigs.camera_rig import Watched
from evaluation.rigs.driver_rig import DriverRig
from evaluation.rigs.sequence_rig import PART, PICK, PLACE, TABLE, SequenceRig, cycle
from evaluation.trials.wrist_camera import run_scene
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.scene.seen_space import MAP


def test_a_wrist_camera_keeps_the_arm_off_what_it_has_seen_and_the_arm_does_not_stutter():
    runs = list(run_scene(Watched(DriverRig(move_output="stream")), seed=1, moves=3))
    assert any(run.is_obstructed for run in runs)
    assert all(run.arrived and run.to_seen > 0.01 and run.plans <= 2 for run in runs), runs
    assert not any(run.stops for run in runs)


def test_a_known_part_is_taken_off_a_table_that_only_the_camera_knows():
    rig = SequenceRig("action")
    rig.scene.remove("table")
    rig.scene.add_box("tray", sequence_rig.raised(PLACE, -PART[2] - 0.01), (0.06, 0.06, 0.01))
    watched = Watched(rig, DepthCamera(120, 90, 50.0))
    watched.show({"table": TABLE, "part": ("box", PICK, PART)})
    watched.mount = look_at((1.2, 0.0, 0.9), (0.5, 0.0, 0.25))
    part = watched.world.model.geom(1)
    part.sameframe = 0

    def follow_part():
        part.quat, part.pos = np.split(rig.true_part(), [4])

    watched.before_frame = follow_part
    rig.run(0.5)
    assert len(rig.scene.obstacles[MAP].data) > 3000
    rig.finish(move := rig.start(cycle()))
    assert move.outcome == Outcome.SUCCEEDED, move.sentence
    np.testing.assert_allclose(rig.true_part()[4:], PLACE[4:], atol=2e-3)
    assert Judge(rig.model, {"table": TABLE}).least(q for q, *_ in rig.record[::4]) > 0.005
    rig.scene.remove("part")  # It would hide what is left of it.
    watched.mount = None
    rig.run(0.1)
    above = (voxels := rig.scene.obstacles[MAP].data)[voxels[:, 2] > 0.215]
    assert (np.linalg.norm(above - PLACE[4:], axis=1) < 0.07).sum() > 30
    assert (np.linalg.norm(above - PLACE[4:], axis=1) > 0.11).sum() < 15  # stray pixels
    assert not (abs(above - PICK[4:]) < PART + 0.01).all(axis=1).any()
