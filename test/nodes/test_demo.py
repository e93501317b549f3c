"""`mink-warp-ros demo`, as a user runs it."""

import re
import sys

CLI = "import sys; from mink_warp_ros.cli import main; sys.exit(main(['demo']))"


def test_every_pose_is_reached(ros):
    demo = ros.run(sys.executable, "-c", CLI)
    assert demo.wait(600) == 0, demo.output
    gap = re.search(r"round a wall: done, never nearer than (\d+) mm", demo.output)
    assert gap and 19 <= int(gap[1]) < 150
    rows = [line.split() for line in demo.output.splitlines() if line.endswith("reached")]
    assert len(rows) == 5 and "make demo VIEW=1" in demo.output.strip().splitlines()[-1]
    for *_, millimetres, milliradians, microseconds, _ in rows:
        assert float(millimetres) <= 1 and float(milliradians) <= 10 and float(microseconds) > 0


def test_a_pose_that_is_missed_fails_the_demo(ros):
    far = "from mink_warp_ros.nodes.sim import demo; demo.POSES = [(3, 0, 0, 0, 0, 0)]"
    brief = "demo.BESIDE_WALL, demo._MOVE_TIMEOUT = (), 0.5"
    demo = ros.run(sys.executable, "-c", f"{far}; {brief}; {CLI}")
    assert demo.wait(600) == 1, demo.output
    assert "NOT REACHED" in demo.output and "Reached 0 of 1 poses." in demo.output
