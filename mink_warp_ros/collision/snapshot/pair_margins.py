"""Packs the margins that `set_margin` gave to single pairs, for `BroadPhase.margin_of` to read."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from .items import Margins
from .schema import CHECK, FORM, RowSet


def pack_margins(
    margins: Margins,
    owners: Sequence[str | int],
    moving: int,
    worlds: int,
    forms: np.ndarray,
    checks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the tables "margins" and "margin_rows", and points `forms` and `checks` into them.

    "margins" is (rows, worlds), in metres. 0 stands for the default margin, as in all of row 0.
    "margin_rows" lists, for a fixed obstacle, its row of "margins" with each moving shape.

    Args:
        owners: The obstacle's name or the body id of each row of `forms`.
        moving: The number of moving shapes, which are the first rows of `forms`.
        worlds: The number of rows of a batch that may differ.
    """
    table, lists = RowSet(np.zeros(worlds, np.float32)), [[0] * max(moving, 1)]
    row_of = defaultdict[frozenset, int](int)
    for pair, values in margins.items():
        row = np.array([value or 0.0 for value in values], np.float32)
        row_of[pair] = table.number(np.pad(row, (0, worlds - len(row)), "edge"))

    named = {end for pair in margins for end in pair}
    for form, owner in enumerate(owners[moving:], moving):
        if owner in named:
            FORM.write(forms[form : form + 1], margins=moving * len(lists))
            lists.append([row_of[frozenset((owner, shape))] for shape in owners[:moving]])

    # Each check also gets the largest and smallest margin of its pairs, for its cutoff.
    for check in checks[:, None] if margins else ():
        shape, other = (int(CHECK.read(check, end)[0]) for end in ("moving", "other"))
        if other >= 0:
            widest = narrowest = row_of[frozenset((owners[shape], owners[other]))]
        else:
            own = np.array([table.rows[i] for i in {each[shape] for each in lists}])
            least = np.where(own > 0.0, own, np.inf).min(axis=0)
            widest = table.number(own.max(axis=0))
            narrowest = table.number(np.where(least < np.inf, least, np.float32(0.0)))
        CHECK.write(check, widest=widest, narrowest=narrowest)
    return np.array(table.rows), np.array(lists, np.int32)
