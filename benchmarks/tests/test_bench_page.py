"""The page says what was measured, and a section's update touches nothing else."""

import json

import pytest

from benchmarks import page, run
from benchmarks.sections import scripts


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(3.14159e-8, "31.4 ns"), (9.996e-7, "1.00 µs"), (0.0299, "29.9 ms"), (1234.5, "1,230 s")],
)
def test_durations(seconds, text):
    assert page.duration(seconds) == text


def test_a_wrong_answer_is_shown_beside_its_speed():
    assert page.ratio(0.5) == {"Ratio": "0.500×"}
    assert page.ratio(900.0, "a larger error") == {"Ratio": "900×, **but a larger error**"}


def test_a_scripts_last_line_becomes_tables():
    rows = [{"A": "x|y", "B": "yes"}, {"A": 4096, "B": 0}, {"C": 0.012345, "D": None}]
    text = scripts.render("progress\n" + json.dumps({"rows": rows, "notes": "How."}) + "\n")
    assert text.split("\n\n") == [
        "| A | B |\n| --- | --- |\n| x\\|y | yes |\n| 4,096 | 0 |",
        "| C | D |\n| --- | --- |\n| 0.0123 | – |",
        "How.",
    ]


def test_a_script_may_skip_with_a_reason():
    with pytest.raises(scripts.Skipped, match="it needs moveit_msgs"):
        scripts.render(json.dumps({"skipped": "it needs moveit_msgs"}))


def test_writing_replaces_one_block(tmp_path):
    file, text = tmp_path / "page.md", "a\n<!-- x -->\n{}\n<!-- /x -->\n<!-- y -->\nµ\n<!-- /y -->"
    file.write_text(text.format("old\nold"), "utf-8")
    page.write(file, "x", r"new \1")
    with pytest.raises(ValueError, match="<!-- z -->"):
        page.write(file, "z", "lost")
    assert file.read_text("utf-8") == text.format(r"new \1")


def test_the_page_has_a_block_for_every_section():
    text = run.PAGE.read_text("utf-8")
    for name in run.sections(None, run.PAGE.parent):
        assert text.count(f"<!-- {name} -->") == text.count(f"<!-- /{name} -->") == 1, name
