"""The tutorial, followed as it is written: its files are saved, and its commands are run."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pinocchio as pin
import pytest
from sensor_msgs.msg import JointState

TEXT = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", TEXT, re.DOTALL)).splitlines()
URDF = "example-robot-data/robots/ur_description/urdf/ur5_robot.urdf"


def commands(start):
    """The tutorial's commands that begin so, with the programs of this environment."""
    lines = [shlex.split(line) for line in COMMANDS if line.startswith(start)]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return [["env", f"PATH={path}", *words] for words in lines]


def output(start):
    (command,) = commands(start)
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_shown(line):
    """Whether the tutorial shows this line of output, apart from its decimal numbers."""
    return re.sub(r"\d+\.\d+", "#", line.strip()) in re.sub(r"\d+\.\d+", "#", TEXT)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, example_robots):
    """The reader's folder after step 1, with the installed package in place of the download."""
    monkeypatch.chdir(tmp_path)
    (share := tmp_path / "download/cmeel.prefix/share").mkdir(parents=True)
    (share / "example-robot-data").symlink_to(example_robots.parent)
    output("mv ")
    for name, text in re.findall(r"Save this as `(.*?)`:\n\n```\w+\n(.*?)```", TEXT, re.DOTALL):
        Path(name).write_text(text)


def test_inspecting_shows_the_flange_and_misses_no_mesh():
    printed = output("mink-warp-ros inspect")
    excerpt = re.search(r"```text\n(JOINT.*?)```", TEXT, re.DOTALL)[1].replace("...\n", "")
    assert set(excerpt.splitlines()) <= set(printed.splitlines()) and "mesh" not in printed


def test_python_plans_over_the_wall_and_refuses_a_goal_inside_it():
    summary, *_, refusal = output("python plan.py").splitlines()
    assert is_shown(summary) and float(summary.split()[-2]) >= 0.009
    assert is_shown(refusal) and refusal.startswith("GOAL_COLLIDES")


def test_the_node_moves_the_simulated_arm_round_the_wall(ros):
    model = pin.buildModelFromUrdf(URDF)
    data, states = model.createData(), ros.record(JointState, "joint_states")

    def flange(state):
        q = np.array([state.position[state.name.index(name)] for name in model.names[1:]])
        pin.framesForwardKinematics(model, data, q)
        return data.oMf[model.getFrameId("tool0")].translation.copy()

    nodes = [ros.run(*command) for command in commands("sim_node") + commands("ik_node")]
    ros.wait(lambda: states and "Ready" in nodes[1].output)
    assert "WARN" not in nodes[0].output + nodes[1].output.partition("Ready")[0]
    for command, code in zip(commands("python send_move.py"), (0, 2), strict=True):
        client = ros.run(*command)
        ros.processes.remove(client)  # Its exit status is checked here, and fails no `wait`.
        ros.wait(lambda client=client: client.poll() is not None)
        result = client.output.splitlines()[-1]
        assert result.startswith(f"{code} ") and is_shown(result), client.output
        assert client.returncode == (code != 0)
    ros.wait(lambda: np.linalg.norm(flange(states[-1]) - (0.5, -0.3, 0.2)) < 1e-3)

    path = np.array([flange(state) for state in states])
    outside_wall = np.maximum(abs(path - (0.55, 0.0, 0.15)) - (0.2, 0.02, 0.15), 0.0)
    assert path[0, 1] > 0.25 and np.linalg.norm(outside_wall, axis=1).min() > 0.01
    assert [node.stop() for node in nodes] == [0, 0]
