"""Packs what each pair of shapes must keep in each world (a row of the batch): its margin, if any.

A *rule* is a row of the table "margins", with a number for each world: a margin in metres, 0 for
the default margin, or -1 where the pair is not checked. Rule 0 has the default in all worlds.
"""

from collections.abc import Container, Sequence

import numpy as np

from .items import Margins, Rules, kept_apart
from .schema import CHECK, FORM


class PairRules:
    """The different rules of one snapshot, which are its `rows`.

    Args:
        present: The flags of the worlds in which a shape exists, by its form, unless it is in all.
    """

    def __init__(
        self, rules: Rules, margins: Margins, present: dict[int, np.ndarray], worlds: int
    ) -> None:
        self._rules, self._margins, self._present, self._worlds = rules, margins, present, worlds
        self.rows = [np.zeros(worlds, np.float32)]
        self._numbers = {self.rows[0].tobytes(): 0}

    def write_forms(
        self, forms: np.ndarray, owners: Sequence[str | int], moving: int, exempt: Container
    ) -> np.ndarray:
        """Writes `FORM.rules`, and returns the table "rule_lists".

        A row of that has a fixed obstacle's rule with each moving shape: the first `moving` forms.
        `owners` has each form's obstacle name or body id. `exempt` bodies may touch any obstacle.
        """
        lists, named = dict[tuple[int, ...], int](), set().union(*self._rules, *self._margins)

        def row(owner: str | int, *form: int) -> int:
            is_plane = isinstance(owner, int)  # One of the model's own, which counts as a link.
            pairs = [(frozenset((owner, x)), is_plane or x not in exempt) for x in owners[:moving]]
            own = tuple(self._rule(*pair, *form) for pair in pairs)
            return lists.setdefault(own or (0,), len(lists))

        row("")
        for form, owner in enumerate(owners):
            if form < moving and form in self._present:
                FORM.write(forms[form : form + 1], rules=self._rule(frozenset(), True, form))
            elif form >= moving and (form in self._present or owner in named or type(owner) is int):
                FORM.write(forms[form : form + 1], rules=moving * row(owner, form))
        return np.array(list(lists), np.int32)

    def write_checks(
        self, checks: np.ndarray, pairs: Sequence[tuple[frozenset, bool]], lists: np.ndarray
    ) -> None:
        """Writes each check's rule, and the rules with the largest and smallest of its margins.

        `pairs` has each check's arguments for `_rule`, and `lists` is the table "rule_lists".
        """
        ends = list(zip(*(CHECK.read(checks, end).tolist() for end in ("moving", "other"))))
        CHECK.write(checks, rule=[self._rule(*pair, *both) for pair, both in zip(pairs, ends)])
        for check, (shape, other), (pair, _) in zip(checks[:, None], ends, pairs):
            if self._margins and other < 0:
                own = np.array([self.rows[i] for i in set(lists[:, shape].tolist())]).clip(0.0)
                least = np.where(own > 0.0, own, own.max(axis=0)).min(axis=0)
                CHECK.write(check, widest=self._add(own.max(axis=0)), narrowest=self._add(least))
            elif pair in self._margins:
                rule = CHECK.read(check, "rule")
                CHECK.write(check, widest=rule, narrowest=rule)

    def _rule(self, pair: frozenset, usually: bool, *forms: int) -> int:
        """Returns a pair's rule, for the worlds that have all of `forms`.

        `usually` says whether it is checked where neither `allow` nor `forbid` applies.
        """
        present = [self._present[form] for form in forms if form in self._present]
        if usually and not (present or pair in self._rules or pair in self._margins):
            return 0
        own = [margin or 0.0 for margin in self._margins.get(pair, (None,))]
        own += own[-1:] * (self._worlds - len(own))
        apart = np.array(kept_apart(self._rules.get(pair), usually, self._worlds))
        return self._add(np.where(np.all([apart, *present], axis=0), own, -1.0).astype(np.float32))

    def _add(self, row: np.ndarray) -> int:
        number = self._numbers.setdefault(row.tobytes(), len(self.rows))
        if number == len(self.rows):
            self.rows.append(row)
        return number
