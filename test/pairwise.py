"""Covering arrays: few combinations of options, in which every pair of values still occurs."""

import itertools
import random

_TRIES = 30


def pairwise(options: dict[str, list], seed) -> list[dict]:
    """Rows that give each option one of its values. Values need not be hashable."""
    rng, sizes = random.Random(seed), [len(values) for values in options.values()]

    def pairs(row):
        return set(itertools.combinations(sorted(row.items()), 2))

    def gain(row, choice):
        return sum(tuple(sorted((choice, other))) in missing for other in row.items())

    def greedy_row():
        row = dict(rng.choice(sorted(missing)))
        for option in rng.sample(range(len(sizes)), len(sizes)):
            if option not in row:
                values = rng.sample(range(sizes[option]), sizes[option])
                row[option] = max(values, key=lambda value: gain(row, (option, value)))
        return row

    choices = [(option, value) for option, size in enumerate(sizes) for value in range(size)]
    missing = {(a, b) for a, b in itertools.combinations(choices, 2) if a[0] != b[0]}
    rows = [dict([choice]) for choice in choices] if len(sizes) == 1 else []
    while missing:
        tries = [greedy_row() for _ in range(_TRIES)]
        rows.append(max(tries, key=lambda row: len(pairs(row) & missing)))
        missing -= pairs(rows[-1])
    return [{name: options[name][row[i]] for i, name in enumerate(options)} for row in rows]
