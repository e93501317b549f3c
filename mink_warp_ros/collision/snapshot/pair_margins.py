"""Packs the margins that callers have set for single pairs. See `BroadPhase.margin_of`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .items import Margins
from .schema import CHECK, FORM


class MarginTables(NamedTuple):
    """The margins of pairs, as kernels read them."""

    margins: np.ndarray  # (rows, worlds), in metres. 0 stands for the usual margin, as in row 0
    margin_rows: np.ndarray  # (lists, movers): for a fixed form, its row with each mover


def pack_margins(
    margins: Margins,
    owners: Sequence[str | int],
    movers: int,
    worlds: int,
    forms: np.ndarray,
    checks: np.ndarray,
) -> MarginTables:
    """Also writes into `forms` and `checks` where their margins are."""
    rows, lists = [np.zeros(worlds, np.float32)], [[0] * max(movers, 1)]
    if not margins:
        return MarginTables(np.array(rows), np.array(lists, np.int32))
    numbers = {rows[0].tobytes(): 0}

    def number(row: np.ndarray) -> int:
        found = numbers.setdefault(row.tobytes(), len(rows))
        if found == len(rows):
            rows.append(row)
        return found

    of_pair = defaultdict[frozenset, int](int)
    for pair, values in margins.items():
        row = np.array([value or 0.0 for value in values], np.float32)
        of_pair[pair] = number(np.pad(row, (0, worlds - len(row)), "edge"))

    named = {end for pair in margins for end in pair}
    for form, owner in enumerate(owners[movers:], movers):
        if owner in named:
            FORM.write(forms[form : form + 1], margins=movers * len(lists))
            lists.append([of_pair[frozenset((owner, mover))] for mover in owners[:movers]])

    for check in checks[:, None]:
        mover, other = (int(CHECK.read(check, end)[0]) for end in ("moving", "other"))
        if other >= 0:
            widest = narrowest = of_pair[frozenset((owners[mover], owners[other]))]
        else:
            own = np.array([rows[i] for i in {each[mover] for each in lists}])
            least = np.where(own > 0.0, own, np.inf).min(axis=0)
            widest = number(own.max(axis=0))
            narrowest = number(np.where(least < np.inf, least, np.float32(0.0)))
        CHECK.write(check, widest=widest, narrowest=narrowest)
    return MarginTables(np.array(rows), np.array(lists, np.int32))
