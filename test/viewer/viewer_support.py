"""The viewer as a process of its own."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager

CLI = """
import signal, sys
from mink_warp_ros.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
sys.exit(main())
"""


@contextmanager
def serving(folder, *arguments):
    """Yields the command's process, with its `url` and what it has `said`. Ctrl-C ends it."""
    command = [sys.executable, "-c", CLI, *map(str, arguments), "--port", "0", "--no-browser"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
        try:
            process.said = ""
            while not (found := re.search(r"The viewer is at (\S+)", process.said)):
                assert (line := process.stderr.readline()), process.said
                process.said += line
            process.url = found[1]
            yield process
            process.send_signal(signal.SIGINT)
            process.output, rest = process.communicate(timeout=120)
            process.said += rest
        finally:
            process.kill()
