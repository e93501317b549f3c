"""Test and time everything on the first GPU, and write a report to send us: ``make gpu-report``.

Each step runs in a process of its own, so one that fails, crashes or hangs costs no other.
"""

import argparse
import datetime
import getpass
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from glass_kernels import jit

from . import page
from .environments import REQUIREMENTS, ROOT
from .sections.gpu import ROW_PREFIX

REPORT = ROOT / "gpu-report.md"
DEVICE = "cuda:0"
NO_GPU = (
    "There is no CUDA device here, so there is nothing to report. It needs an NVIDIA GPU and a "
    'recent driver: see "With a GPU" in docs/install.md.'
)
_MOST_OUTPUT = 60_000  # characters of a step's output; its start and its end are kept


class Step(NamedTuple):
    """A title, the arguments of Python, and the minutes after which it counts as hung."""

    title: str
    arguments: Sequence[str]
    minutes: float


_SELF_TEST = f"""from mink_warp_ros.runtime.devices import resolve_device
print(resolve_device({DEVICE!r}, 1), "agrees with the CPU.")"""
_COMMAND_LINE = "import sys; from mink_warp_ros.cli import main; sys.exit(main(sys.argv[1:]))"

STEPS = [
    Step("Self-test", ["-c", _SELF_TEST], 10),
    Step("Solvers against MuJoCo", ["-c", _COMMAND_LINE, "check", "--collisions"], 60),
    Step("CUDA tests", ["-m", "pytest", "-q", "-k", "cuda", "--tb=short", "--durations=10"], 180),
    Step("Benchmarks", ["-m", "benchmarks.sections.gpu"], 180),
]


class Outcome(NamedTuple):
    """What a command printed, and why it failed, or ""."""

    output: str
    fault: str


def execute(command: Sequence[str], seconds: float) -> Outcome:
    """Run a command in the checkout. Its processes are ended at the time limit, or by Ctrl-C."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            return Outcome("", f"could not start: {error.strerror}")
        try:
            status = process.wait(seconds)
            fault = f"exit status {status}" if status else ""
        except subprocess.TimeoutExpired:
            fault = f"still running after {seconds:.0f} s"
        except KeyboardInterrupt:
            fault = "skipped by Ctrl-C"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        return Outcome(log.read().strip(), fault)


def _answer(*command: str) -> str:
    output, fault = execute(command, 60)
    return f"unknown ({command[0]}: {fault})" if fault else output


def machine() -> dict[str, str]:
    """The hardware, the driver, the versions and the commit."""
    gpu = jit.get_device(DEVICE)
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    query = "--query-gpu=name,driver_version,display_active,power.limit"
    packages = ("mink_warp_ros", "warp-lang", "mujoco", "numpy")
    return {
        "Date": str(datetime.date.today()),
        "Commit": _answer("git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"),
        "GPU": f"{gpu.name}, sm_{gpu.arch}, {gpu.sm_count} multiprocessors",
        "Name, driver, display, power": _answer("nvidia-smi", query, "--format=csv,noheader"),
        "CPU": f"{cpu[1] if cpu else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{jit.default_lanes()} lanes, load average {os.getloadavg()[0]:.1f}",
        "System": f"{platform.platform()}, Python {platform.python_version()}",
        "Packages": ", ".join(f"{name} {metadata.version(name)}" for name in packages),
        "Peers": ", ".join(REQUIREMENTS[name][0] for name in ("mink-warp", "newton")),
    }


def render(output: str) -> str:
    """A step's output as Markdown: its rows of figures as tables, and the rest as it is."""
    lines = output.splitlines()
    rows = [json.loads(x.removeprefix(ROW_PREFIX)) for x in lines if _is_row(x)]
    text, half = "\n".join(x for x in lines if not _is_row(x)), _MOST_OUTPUT // 2
    if len(text) > _MOST_OUTPUT:
        text = f"{text[:half]}\n[{len(text) - _MOST_OUTPUT:,} characters left out]\n{text[-half:]}"
    parts = page.tables(page.by_columns(rows)), text and f"````text\n{text}\n````"
    return "\n\n".join(filter(None, parts))


def _is_row(line: str) -> bool:
    return line.startswith(ROW_PREFIX) and line.endswith("}")


def anonymous(text: str) -> str:
    """`text` without the checkout's path, home folders, or the names of the user and the host."""
    for path, name in ((ROOT, "<checkout>"), (Path.home(), "~")):
        if path != path.parent:
            text = re.sub(rf"{re.escape(str(path))}(?![\w-])", name, text)
    text = re.sub(r"/home/[^/\s]+", "~", text)
    names = {platform.node(): "<host>"}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names[getpass.getuser()] = "<user>"
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", names[name], text)
    return text


def main(arguments: Sequence[str] | None = None) -> int:
    """Exits with 1 if a step fails, and with 2 if there is no GPU."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_report", description=__doc__)
    parser.parse_args(arguments)
    if DEVICE not in jit.devices():
        print(NO_GPU, file=sys.stderr)
        return 2
    facts = page.tables({"Item": item, "Value": value} for item, value in machine().items())
    results, sections = dict.fromkeys((step.title for step in STEPS), "not run"), []

    def write() -> None:
        summary = page.tables({"Step": title, "Result": text} for title, text in results.items())
        text = "\n\n".join(["# GPU report", facts, summary, *sections])
        REPORT.write_text(anonymous(text) + "\n", "utf-8")

    write()  # and after each step, in case the GPU takes the machine down
    print("Ctrl-C skips the step that is running.")
    failed = False
    for step in STEPS:
        print(f"{step.title}: ", end="", flush=True)
        start = time.monotonic()
        output, fault = execute([sys.executable, *step.arguments], 60 * step.minutes)
        verdict = f"FAILED: {fault}" if fault else "passed"
        results[step.title] = f"{verdict} ({time.monotonic() - start:.0f} s)"
        sections += [f"## {step.title}", render(output)]
        failed |= bool(fault)
        write()
        print(results[step.title], flush=True)
    print(f"Please read {REPORT}, and send it to us.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
