"""Write results into the marked blocks of a Markdown page, and leave the rest of it alone."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

Row = Mapping[str, Any]


def number(value: float) -> str:
    """Three significant digits, with thousands separated and an exponent only below 1e-4."""
    if value == 0 or not math.isfinite(value) or abs(value) < 1e-4:
        return f"{value:.3g}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def duration(seconds: float) -> str:
    """A time in the unit that suits it."""
    rounded = float(f"{seconds:.3g}")
    units = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"))
    size, unit = next((u for u in units if rounded >= u[0]), (1e-9, "ns"))
    return f"{number(seconds / size)} {unit}"


def ratio(value: float, fault: str = "") -> dict[str, str]:
    """The last cell of a row. A `fault` in our answers is shown beside the speed."""
    return {"Ratio": f"{number(value)}×" + (f", **but {fault}**" if fault else "")}


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else number(value)
    return "–" if value is None else " ".join(str(value).split()).replace("|", "\\|")


def tables(rows: Iterable[Row]) -> str:
    """Markdown. The keys are the column titles, and a row with other keys starts a new table."""
    blocks = []
    for titles, group in itertools.groupby(rows, key=list):
        lines = [titles, ["---"] * len(titles), *(map(_cell, row.values()) for row in group)]
        blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
    return "\n\n".join(blocks)


def by_columns(rows: Iterable[Row]) -> list[Row]:
    """The rows, with those that have the same keys together, so that they share a table."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row), []).append(row)
    return [row for group in groups.values() for row in group]


def write(page: Path, section: str, text: str) -> None:
    """Replace what stands between ``<!-- section -->`` and ``<!-- /section -->``."""
    opening, closing = f"<!-- {section} -->", f"<!-- /{section} -->"
    block = re.compile(f"{re.escape(opening)}.*?{re.escape(closing)}", re.DOTALL)
    new, count = block.subn(lambda _: f"{opening}\n{text}\n{closing}", page.read_text("utf-8"))
    if count != 1:
        raise ValueError(f"{page} must have one block from {opening} to {closing}, not {count}")
    page.write_text(new, "utf-8")
