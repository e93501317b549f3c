"""Runs a pip command, and shows its stages in place of its output.

    python pip_progress.py LOG COMMAND...

All that the command prints goes to LOG. If it fails, the end of that is shown.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

# How pip's first line of each stage starts, and what to call the stage.
STAGES = {
    "Obtaining ": "Fetching the build tools",
    "Collecting ": "Fetching the dependencies",
    "Building wheels for collected packages": "Building the package",
    "Installing collected packages": "Installing",
}
LINES_ON_FAILURE = 30


def stage_of(lines: list[str]) -> tuple[int, str]:
    """The number of the last stage that pip has begun, from 1, and its description."""
    begun = [any(line.startswith(start) for line in lines) for start in STAGES]
    number = max((i for i, has_begun in enumerate(begun) if has_begun), default=0)
    name = list(STAGES.values())[number]
    if number == 1:
        name += f": {sum(line.startswith('Collecting ') for line in lines)} so far"
    return number + 1, name


def main(log: Path, command: list[str]) -> int:
    started, shown, is_terminal = time.monotonic(), 0, sys.stderr.isatty()
    with log.open("wb") as sink:
        env = os.environ | {"PYTHONUNBUFFERED": "1"}
        pip = subprocess.Popen(command, stdout=sink, stderr=sink, env=env)
    while True:
        status = pip.poll()
        lines = log.read_text(errors="replace").splitlines()
        number, name = stage_of(lines)
        seconds = time.monotonic() - started
        if is_terminal:
            sys.stderr.write(f"\r\033[K[{number}/{len(STAGES)}] {name} ({seconds:.0f} s)")
        elif number != shown:
            sys.stderr.write(f"[{number}/{len(STAGES)}] {name.partition(':')[0]}\n")
        sys.stderr.flush()
        shown = number
        if status is not None:
            break
        time.sleep(0.25)

    failure = [*lines[-LINES_ON_FAILURE:], f"pip failed. All of its output is in {log}."]
    report = failure if status else [f"Installed in {seconds:.0f} s."]
    print("\n" * is_terminal + "\n".join(report), file=sys.stderr)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
    except KeyboardInterrupt:
        sys.exit(130)
