import itertools

import pytest
from pairwise import pairwise


@pytest.mark.parametrize("seed", range(3))
def test_every_pair_of_values_occurs_in_few_rows(seed):
    options = {
        f"option{i}": [[v] for v in range(size)] for i, size in enumerate([4, 3, 3, 2, 2, 1])
    }
    rows = pairwise(options, seed)
    assert rows == pairwise(options, seed) and len(rows) <= 15
    for a, b in itertools.combinations(options, 2):
        for pair in itertools.product(options[a], options[b]):
            assert pair in [(row[a], row[b]) for row in rows]
