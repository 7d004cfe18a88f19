import numpy as np
import pytest
from lap import lapjv

from lookonce.geometry.boxes import intersection
from lookonce.tracking import association
from lookonce.tracking.neighbours import intersecting_pairs


@pytest.mark.parametrize("seed", range(5))
def test_sparse_pairs_and_matches_are_those_of_the_full_table(seed):
    random = np.random.default_rng(seed)
    corners, sizes = random.integers(-200, 200, (2, 150, 2)), random.integers(1, 60, (2, 150, 2))
    sizes[:, 0] = 900
    first, second = np.concatenate([corners, corners + sizes], axis=2).astype(float)
    rows, columns = intersecting_pairs(first, second)
    np.testing.assert_array_equal([rows, columns], np.nonzero(intersection(first, second)))

    table = np.full((150, 150), 9.0)
    table[rows, columns] = random.integers(0, 13, len(rows)) / 10  # with ties, and some that are too costly
    matches = association.cheapest_matches(rows, columns, table[rows, columns], 150)
    best = lapjv(table, extend_cost=True, cost_limit=association.MAX_COST)[1]
    gains = [(association.MAX_COST - table[found >= 0, found[found >= 0]]).sum() for found in (matches, best)]
    assert len(set(matches) - {-1}) == np.count_nonzero(matches >= 0)
    assert gains[0] == pytest.approx(gains[1])
