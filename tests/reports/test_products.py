from itertools import pairwise

import numpy as np
import pytest

from hushwave_server.reports.products import products_by_piece


def plain_products(later, earlier, max_lag, edges):
    lead = earlier.shape[1] - later.shape[1]
    padded = np.pad(earlier, [(0, 0), (max_lag, 0)])[:, lead:]
    by_column = np.array(
        [
            (later * padded[:, max_lag - lag :][:, : later.shape[1]]).sum(axis=0)
            for lag in range(max_lag + 1)
        ]
    )
    return [by_column[:, first:stop].sum(axis=1) for first, stop in pairwise(edges)]


@pytest.mark.parametrize("max_lag", [0, 5, 96, 128, 129, 700])
@pytest.mark.parametrize(
    "edges",
    [[0, 1], [0, 129], [0, 256], [0, 1, 130], [0, 31, 63, 191, 200], [0, 7, 15, 300], [0, 64, 512]],
)
@pytest.mark.parametrize("lead", [0, 1, 128, 1000])
def test_products_equal_a_plain_loop_over_lags(max_lag, edges, lead):
    rng = np.random.default_rng([max_lag, lead])
    earlier = rng.integers(-1024, 1025, (3, lead + edges[-1]))
    for later in (earlier[:, lead:], rng.integers(-1024, 1025, (3, edges[-1]))):
        found = products_by_piece(later * 1.0, earlier * 1.0, max_lag, edges)
        assert np.array_equal(np.rint(found), plain_products(later, earlier, max_lag, edges))


@pytest.mark.parametrize("rows", [1, 2**10])
def test_rounding_errors_stay_far_below_a_half_in_the_largest_sums(rows):
    values = np.random.default_rng(0).integers(1020, 1025, (rows, 2**18 // rows))
    edges = [0, values.shape[1]]
    found = products_by_piece(values * 1.0, values * 1.0, 100, edges)
    assert np.abs(found - plain_products(values, values, 100, edges)).max() < 0.01
