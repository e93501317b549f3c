"""`ik_node` on a machine with a GPU. It runs in this process, so that its launches can be seen."""

import threading

import numpy as np
import pytest
from rclpy.parameter import Parameter

import mink_warp_ros as mw
from evaluation.oracles.judge import locate
from evaluation.rigs.ik_client import Client
from glass_kernels import jit
from mink_warp_ros.msg import BatchSolutions, BatchTargets
from mink_warp_ros.nodes.ik_node import IKNode
from mink_warp_ros.runtime.devices import GPU_FROM

ARM = mw.load_model()
HOME = ARM.key("home").qpos


def start(ros, monkeypatch, device, avoids=False):
    """Returns the (thread, device) of each launch from now on, and the devices of new programs."""
    values = {"device": device, "switchable_solvers": False, "joint_state_timeout": 60.0}
    values |= {"avoid_collisions": avoids, "moves": False}
    overrides = [Parameter(name, value=value) for name, value in values.items()]
    ros.wait(ros.add(IKNode(context=ros.context, parameter_overrides=overrides)).builder.is_done)
    launches, built, run, build = set(), [], jit.Program.run, jit.Program.__init__

    def watched_run(program, *arguments):
        launches.add((threading.current_thread().name.split("_")[0], program.device.alias))
        run(program, *arguments)

    def watched_build(program, *arguments, **options):
        build(program, *arguments, **options)
        built.append(program.device.alias)

    monkeypatch.setattr(jit.Program, "run", watched_run)
    monkeypatch.setattr(jit.Program, "__init__", watched_build)
    return launches, built


def solve_a_large_batch(ros):
    joints = HOME + np.random.default_rng(0).uniform(-0.3, 0.3, (GPU_FROM, 7))
    poses = locate(ARM, joints, ("tool", "site"))
    request = BatchTargets(quaternion_layout=BatchTargets.WXYZ)
    request.poses.frombytes(np.roll(poses, 3, axis=1).astype(np.float32).tobytes())
    answers = ros.record(BatchSolutions, "ik/batch_solutions")
    ros.publisher(BatchTargets, "ik/batch_targets/any").publish(request)
    (answer,) = ros.wait(lambda: answers)
    assert answer.error == "" and all(answer.success)
    reached = locate(ARM, np.reshape(answer.positions, (-1, 7)), ("tool", "site"))
    assert np.linalg.norm(reached[:, 4:] - poses[:, 4:], axis=1).max() < 1.01e-4


@pytest.mark.parametrize("avoids", [False, True], ids=["unchecked", "avoiding"])
def test_the_node_tracks_on_a_gpu_and_keeps_pose_batches_off_it(ros, cuda, monkeypatch, avoids):
    launches, built = start(ros, monkeypatch, "cuda", avoids)
    ros.start("sim_node")
    arm = Client(ros, ARM).watch_states()
    arm.reach(HOME + 0.1)
    arm.check_trajectories()
    solve_a_large_batch(ros)
    assert {thread for thread, device in launches if device != "cpu"} == {"MainThread"}
    assert ("worker", "cpu") in launches and cuda.alias not in built


def test_with_auto_a_large_batch_finds_its_gpu_kernel_ready(ros, cuda, monkeypatch):
    launches, built = start(ros, monkeypatch, "auto")
    solve_a_large_batch(ros)
    assert {thread for thread, device in launches if device != "cpu"} == {"worker"}
    assert not built
