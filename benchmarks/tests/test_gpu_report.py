"""The GPU report goes on after any failure, says what failed, and names nobody."""

import getpass
import json
import platform
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import gpu_report
from benchmarks.gpu_report import Step
from benchmarks.sections import gpu


@pytest.fixture
def report(tmp_path, monkeypatch):
    device = SimpleNamespace(name="Some GPU", arch=86, sm_count=20)
    monkeypatch.setattr(gpu_report.jit, "devices", lambda: ["cpu", "cuda:0"])
    monkeypatch.setattr(gpu_report.jit, "get_device", lambda _: device)
    monkeypatch.setattr(gpu_report, "REPORT", tmp_path / "report.md")
    return gpu_report.REPORT


def test_it_refuses_where_there_is_no_gpu(report, monkeypatch, capsys):
    monkeypatch.setattr(gpu_report.jit, "devices", lambda: ["cpu"])
    assert gpu_report.main([]) == 2
    assert "no CUDA device" in capsys.readouterr().err and not report.exists()


def test_every_step_runs_whatever_became_of_those_before(report, monkeypatch):
    row = gpu.ROW_PREFIX + json.dumps({"Work": "arm", "Ours": "1 µs"})
    programs = {
        "Raises": "raise ValueError('the cause')",
        "Dies": f"import os; print({row!r}); os.kill(os.getpid(), 9)",
        "Works": "import os; print('fine in', os.getcwd())",
    }
    steps = [Step(title, ["-c", text], 5) for title, text in programs.items()]
    steps.insert(0, Step("Hangs", ["-c", "import time; time.sleep(1000)"], 0.001))
    monkeypatch.setattr(gpu_report, "STEPS", steps)
    assert gpu_report.main([]) == 1
    text = report.read_text("utf-8")
    for words in (
        "Some GPU, sm_86",
        "warp-lang 1.",
        "| Hangs | FAILED: still running",
        "| Raises | FAILED: exit status 1",
        "ValueError: the cause",
        "| Dies | FAILED: exit status -9",
        "| arm | 1 µs |",
        "| Works | passed",
        "fine in <checkout>",
    ):
        assert words in text
    monkeypatch.setattr(gpu_report, "STEPS", steps[-1:])
    assert gpu_report.main([]) == 0 and "FAILED" not in report.read_text("utf-8")


def test_it_names_no_user_host_or_home(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(platform, "node", lambda: "ada-laptop")
    monkeypatch.setattr(Path, "home", lambda: Path("/data/people/al"))
    text = "/data/people/al/.cache /home/bob/x /tmp/pytest-of-ada/ ada-laptop adapts"
    assert gpu_report.anonymous(text) == "~/.cache ~/x /tmp/pytest-of-<user>/ <host> adapts"


def test_a_long_output_keeps_its_start_and_its_end():
    text = gpu_report.render("first\n" + "more\n" * 100_000 + "last")
    assert "first" in text and "last" in text and len(text) < 70_000


def test_a_race_that_fails_costs_no_other(monkeypatch, capsys):
    races = [lambda workers: 1 / 0, lambda workers: [{"Work": "next"}]]
    monkeypatch.setattr(gpu, "races", lambda device: races)
    assert gpu.main() == 1
    printed = capsys.readouterr()
    assert "ZeroDivisionError" in printed.err
    assert "| next |" in gpu_report.render(printed.out)
