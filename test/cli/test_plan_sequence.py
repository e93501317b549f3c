"""`mink-warp-ros plan` on a sequence in YAML. MuJoCo judges the rows that it writes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from planning_support import ARM, HOME, poses_of

from mink_warp_ros.cli import main

DOCS = Path(__file__).parents[2] / "docs" / "command-line.md"
CLEAN = """\
- to_pose: [[3, 0, 0.3, 3.141592653589793, 0, 0], [0.5, 0, 0.3, 3.141592653589793, 0, 0]]
  blend: 0.02
- line: {along_tool: [0, 0, 0.1], speed: 0.2}
- wait: 0.25
- arc: {via: [0.55, 0.05, 0.2], pose: [0.5, 0.1, 0.2, 3.141592653589793, 0, 0]}
- to_joints: home
"""
AS_TYPED = """\ufeff# Fräsen: cell 3
---
segments:
  - ToPose:
      pose:
        - {x: 3, y: 0, z: .3, roll: !degrees 180, pitch: 0, yaw: 0}
        - [5e-1, 0, +0.3, !degrees 180, 0., 0]   # the near one
      blend: 2e-2

  - line:
    along_tool: {z: 0.1}
    speed: 0.2
  - {Wait: {seconds: 0.25}}
  - arc: {tool: [0.5, 0.1, 0.2, !degrees 180, 0, 0]}
    via:
      - 0.55
      - 0.05
      - 0.2
  - to-joints: "home"
""".replace("\n", "  \r\n")
BOMB = "- wait: &a0 [0]\n" + "".join(f"- wait: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.fixture
def plan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *options, name="job.yaml", encoding="utf-8"):
        Path(name).write_bytes(text.encode(encoding))
        code = main(["plan", "builtin", "--frame", "tool", name, *options])
        return code, *capsys.readouterr()

    return run


def table(text):
    """The times, the tool's poses and the segments of the rows."""
    rows = np.loadtxt(text.splitlines(), delimiter=",", skiprows=1)
    return rows[:, 0], poses_of(ARM, "tool", rows[:, 1:8]), rows[:, -1]


def test_a_sequence_is_written_with_its_segments_and_its_choice(plan):
    code, out, said = plan(CLEAN)
    assert code == 0 and "segment 0 takes pose 1" in said and "5 segments in" in said
    times, tool, segment = table(out)
    assert out.partition("\n")[0].endswith(",segment") and set(segment) == set(range(5))
    assert abs(tool[segment == 2, 4:] - [0.5, 0, 0.2]).max() < 2e-4
    assert np.ptp(times[segment == 2]) == pytest.approx(0.25, abs=0.011)
    radii = np.linalg.norm(tool[segment == 3, 4:] - [0.5, 0.05, 0.2], axis=1)
    assert abs(radii - 0.05).max() < 5e-4 and tool[segment == 3, 4].max() > 0.549
    assert np.median(np.diff(tool[segment == 1, 6])) == pytest.approx(-0.2 / 100, rel=0.01)
    np.testing.assert_allclose(tool[-1, 4:], poses_of(ARM, "tool", HOME[None])[0, 4:], atol=1e-6)


@pytest.mark.parametrize("name", ["job.YML", "job.txt"])
def test_a_file_as_it_is_typed_gives_the_same_motion(plan, name):
    assert plan(AS_TYPED, name=name) == plan(CLEAN)


def test_a_file_as_programs_save_it_gives_the_same_motion(plan):
    expected, segments = plan(CLEAN), yaml.safe_load(CLEAN)
    assert plan(CLEAN, encoding="utf-16") == expected
    for text in yaml.dump(segments), yaml.dump(segments, version=(1, 1)), json.dumps(segments):
        assert plan(text, name="job") == expected  # `blend` is sorted before `to_pose`.


def test_no_axes_can_be_written_as_in_a_goal(plan):
    job = "- to_pose: [0.5, 0, 0.3]\n"
    assert plan(job + "  orientation_axes: none\n")[:2] == (0, plan(job)[1])


def test_the_sequence_in_the_help_runs_from_standard_input(capsys):
    with pytest.raises(SystemExit):
        main(["plan", "--help"])
    (line,) = re.findall(r"^ *(\[\{to_pose.*)", capsys.readouterr().out, re.MULTILINE)
    code = "import sys; from mink_warp_ros.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "plan", "builtin", "--frame", "tool", "-"]
    done = subprocess.run(command, input=line, capture_output=True, text=True, check=True)
    np.testing.assert_allclose(table(done.stdout)[1][-1, 4:], [0.5, 0, 0.2], atol=2e-4)


def test_the_sequence_in_the_docs_puts_its_part_down(plan):
    files = dict(re.findall(r"cat > (\w+\.yaml) <<END\n(.*?)END", DOCS.read_text(), re.DOTALL))
    Path("parts.yaml").write_text(files["parts.yaml"])
    code, out, said = plan(files["job.yaml"], "--obstacles", "parts.yaml")
    assert code == 0, said
    _, tool, segment = table(out)
    np.testing.assert_allclose(tool[segment == 5][-1, 4:], [0.5, 0.25, 0.16], atol=1e-3)


def test_poses_and_shifts_are_in_the_nodes_world_frame(plan):
    Path("cell.yaml").write_text("base_pose: [1, 0, 0, 0, 0, !degrees 90]\n")
    job = "- to_pose: [1, 0.4, 0.4]\n- line: {shift: [0.1, 0, 0]}\n"
    code, out, _ = plan(job, "--obstacles", "cell.yaml")
    assert code == 0
    np.testing.assert_allclose(table(out)[1][-1, 4:], [0.4, -0.1, 0.4], atol=3e-4)


def test_a_segment_that_cannot_be_planned_is_named_and_nothing_is_written(plan):
    code, out, said = plan("- wait: 0\n- line: {shift: [2, 0, 0]}\n", "-o", "out.csv")
    assert code == 1 and "segment 1" in said and not (out or Path("out.csv").exists())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "expected a list"),
        ("to_pose: [0.5, 0, 0.3]\nwait: 1", "each after '- '"),
        ("segments: [{wait: 1}]\nstart: home", "segments, start"),
        ("- move: [0.5, 0, 0.3]", "segment 0: it needs exactly one of the keys to_pose"),
        ("- wait: 1\n  line: [0.5, 0, 0.3]", "has wait, line"),
        ("- wait:1", "'wait:1'"),
        ("- wait: 1\n- line: {shift: [0, 0, 0.1], sped: 0.1}", "segment 1: line has no key 'sped'"),
        ("- line: {alongTool: [0, 0, 0.1]}", "did you mean 'along_tool'"),
        ("- wait: 1\n  blend: 0.1", "wait has no key 'blend'"),
        ("- line: {shift: [0, 0, 0.1], speed: 0.1}\n  speed: 0.2", "'speed' is given twice"),
        ("- line: {shift: [0, 0, 0.1], shift: [0, 0, 0.2]}", "'shift' is given twice"),
        ("- line: {shift: [0, 0, 0.1], speed: 100}", "m/s"),
        ("- line: {shift: [0, 0, 0,1]}", "[x, y, z] in metres"),
        ("- line: {shift: [0, 0, 100]}", "100 mm is 0.1"),
        ("- line: {shift: {}}", "[x, y, z] in metres"),
        ("- wait: 1\n\tblend: 0", "indentation at line 2"),
        ("- line: {speed: 0.1}", "segment 0"),
        ("- to_pose: [0, 1, 0, 0, 0.5, 0, 0.3]", "qw"),
        ("- to_pose: [0.5, 0, 0.3, 180, 0, 0]", "180 degrees"),
        ("- to_pose: [0.5 0 0.3]", "a pose must be"),
        ("- to_pose: [0.5, 0, .nan]", "a pose must be"),
        ("- to_pose: [[0.5, 0, 0.3], [0.5, 0, 0.3, 0, 0, 0]]", "a position alone"),
        ("- to_pose: [0.5, 0, 0.3]\n  blend: yes", "'blend' must be a number"),
        ("- arc: [0.5, 0, 0.3]", "arc needs 'via'"),
        ("- to_joints: ready", "a state of home"),
        ("- to_joints: {joint1: 90}", "90 degrees"),
        ("- to_joints: {elbow: 1}", "no joint 'elbow'"),
        ("- attach: {part: 7, link: link7}", "'part' must be text"),
        ("- attach: {part: box, link: link7}", "'box'"),
        ("- wait: 1\n\t- wait: 1", "a tab"),
        ("- wait: 1\n---\n- wait: 1", "single document"),
        ("- wait: !!python/object/apply:os.getcwd []", "not valid YAML"),
        pytest.param("- wait: 0\n" * 10_001, "10,001 segments", id="long"),
        pytest.param("[" * 100_000, "nest", id="deep"),
        pytest.param(BOMB, "1,000,000 values", id="aliases"),
    ],
)
def test_a_mistake_is_named_in_one_line(plan, text, cause):
    code, out, said = plan(text)
    assert (code, out, said.count("\n")) == (2, "", 1) and cause in said, said


def test_an_option_that_a_sequence_would_ignore_is_refused(plan):
    code, _, said = plan(CLEAN, "--speed", "0.1")
    assert code == 2 and "--speed is for poses" in said
