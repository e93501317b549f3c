"""Benchmarks that run alone and print ``{"rows": [...], "notes": "..."}`` as their last line."""

import json
import subprocess
import sys
from collections.abc import Sequence

from .. import environments, page


class Skipped(Exception):
    """A script printed ``{"skipped": "the reason"}``, since something optional is not installed."""


def render(output: str) -> str:
    """The tables and the notes of a script's standard output."""
    result = json.loads(output.splitlines()[-1])
    if "skipped" in result:
        raise Skipped(result["skipped"])
    return "\n\n".join(filter(None, [page.tables(result["rows"]), result.get("notes")]))


def run(*modules: str, arguments: Sequence[str] = ()) -> str:
    """Run modules of `benchmarks.sections`, one after the other."""
    blocks = []
    for module in modules:
        command = [sys.executable, "-m", f"benchmarks.sections.{module}", *arguments]
        output = subprocess.check_output(command, cwd=environments.ROOT, encoding="utf-8")
        blocks.append(render(output))
    return "\n\n".join(blocks)
