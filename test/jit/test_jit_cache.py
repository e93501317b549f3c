"""Whole programs are cached, and a change to any of their inputs gives another entry."""

import importlib
import logging
import sys

import numpy as np
import pytest
import warp as wp

from glass_kernels import jit
from glass_kernels.jit.run import fingerprint, machine_code

SOURCE = """
from pathlib import Path

import numpy as np
from glass_kernels import jit

jit.track_package(Path(__file__).parent)
traces = []


class Line:
    SIGN = 1.0

    def __init__(self, slope, offsets, names=frozenset("ab")):
        self.slope, self.parts, self.names = slope, {"offsets": np.array(offsets)}, names
        self.tables = jit.Tables(None)

    def trace(self):
        traces.append(self)
        (x,) = jit.rows(self, 1).load()
        y = self.SIGN * self.slope * x + float(self.parts["offsets"].sum()) + len(self.names)
        jit.rows("y", 1).store([y + self.tables.table("extra", jit.FLOAT32)[0] + 0.5])


class Counting(Line):
    def trace(self):
        self.slope += 1.0
        super().trace()


def measure(line, scale):
    traces.append(line)
    return line, scale * line.slope
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Returns a function that writes a tracked package, and imports it as a new process would."""
    jit.devices()
    monkeypatch.setattr(wp.config, "kernel_cache_dir", str(tmp_path / "cache"))
    monkeypatch.setattr(fingerprint, "_packages", dict(fingerprint._packages))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lines").mkdir()

    def load(source=SOURCE):
        (tmp_path / "lines" / "__init__.py").write_text(source)
        monkeypatch.setattr(machine_code, "_loaded", {})
        sys.modules.pop("lines", None)
        importlib.invalidate_caches()
        return importlib.import_module("lines")

    yield load
    del sys.modules["lines"]


def value(line, precision=jit.FLOAT32, **options):
    """The kernel's result at x = 10, with an extra 100 from its table."""
    dtype = np.float32 if precision == jit.FLOAT32 else np.float64
    line.tables.publish(type("Snapshot", (), {"extra": np.float32([100])}))
    y = np.zeros(1, dtype)
    jit.Program(jit.Kernel(line.trace, precision, **options), {line: y + 10, "y": y}, 1)()
    return y.item()


def test_another_process_binds_its_own_objects_and_traces_nothing(package):
    assert value(package().Line(2.0, [1.0, 3.0])) == 126.5
    lines = package()
    assert value(lines.Line(2.0, [1.0, 3.0])) == 126.5
    assert not lines.traces


def test_each_input_counts(package, monkeypatch):
    lines = package()
    line = lines.Line(2.0, [1.0, 3.0])
    assert value(line) == 126.5
    assert value(lines.Line(3.0, [1.0, 3.0])) == 136.5
    assert value(lines.Line(2.0, [1.0, 3.0], frozenset("abc"))) == 127.5
    line.parts["offsets"][0] = 2.0
    assert value(line) == 127.5
    assert value(line, jit.FLOAT64) == value(line, lanes=4) == 127.5
    monkeypatch.setattr(lines.Line, "SIGN", -1.0)
    assert value(line) == 87.5
    assert len(lines.traces) == 7


def test_the_code_and_the_processor_count(package, monkeypatch):
    assert value(package().Line(2.0, [])) == 122.5
    edited = SOURCE.replace("class Line:", "HALF = 0.5\nclass Line:").replace("+ 0.5", "+ HALF")
    assert value(package(edited).Line(2.0, [])) == 122.5
    lines = package(edited.replace("HALF = 0.5", "HALF = 0.0"))
    assert value(lines.Line(2.0, [])) == 122.0

    compiled, translate = [], machine_code.translate
    monkeypatch.setattr(machine_code, "translate", lambda *a: compiled.append(1) or translate(*a))
    monkeypatch.setattr(machine_code.context, "_get_cpu_target_hash", lambda _: "another CPU")
    assert value(lines.Line(2.0, [])) == 122.0 and compiled


def test_code_that_was_upgraded_under_a_process_is_not_cached(package, tmp_path):
    lines = package()
    (tmp_path / "lines" / "late.py").write_text("# may be imported in the middle of a trace")
    assert value(lines.Line(2.0, [])) == 122.5
    assert not list(tmp_path.glob("cache/wp_glass_entries/*"))


def test_a_users_own_code_is_traced_each_time(package, monkeypatch, caplog):
    lines, slopes = package(), [2.0]

    class Own(lines.Line):
        slope = property(lambda _: slopes[0], lambda *_: None)

    with caplog.at_level(logging.DEBUG, "glass_kernels"):
        assert value(Own(0.0, [])) == 122.5
    assert "Not cached" in caplog.text
    slopes[0] = 3.0
    assert value(Own(0.0, [])) == 132.5

    assert value(lines.Line(2.0, [])) == 122.5
    monkeypatch.setattr(lines.Line, "unused", lambda _: None, raising=False)
    assert value(lines.Line(2.0, [])) == 122.5 and len(lines.traces) == 4


def test_a_trace_with_a_side_effect_keeps_it(package):
    for lines in (package(), package()):
        line = lines.Counting(2.0, [])
        assert value(line) == 132.5 and line.slope == 3.0


@pytest.mark.parametrize("files", ["wp_glass_entries/*", "*/kernel.o"])
def test_damage_is_repaired(package, tmp_path, files):
    assert value(package().Line(2.0, [])) == 122.5
    for path in (damaged := list(tmp_path.glob(f"cache/{files}"))):
        path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    assert damaged and value(package().Line(2.0, [])) == 122.5
    lines = package()
    assert value(lines.Line(2.0, [])) == 122.5 and not lines.traces


def test_cuda_source_is_cached_too(package):
    source = jit.Kernel(package().Line(2.0, []).trace).source(cuda=True)
    lines = package()
    assert jit.Kernel(lines.Line(2.0, []).trace).source(cuda=True) == source and not lines.traces
    assert jit.Kernel(lines.Line(3.0, []).trace).source(cuda=True) != source


def test_a_remembered_result_refers_to_the_callers_own_arguments(package):
    lines = package()
    jit.remembered(lines.measure, lines.Line(2.0, []), 3)
    lines = package()
    line = lines.Line(2.0, [])
    assert jit.remembered(lines.measure, line, 3) == (line, 6.0) and not lines.traces
    assert jit.remembered(lines.measure, line, 4) == (line, 8.0)
