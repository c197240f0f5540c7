import zlib
from itertools import product

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import multivariate_normal

from hushwave_server.estimation.kernels.link import Link
from hushwave_server.estimation.kernels.normal_fit import StepStatistics
from hushwave_server.reports.codes import Coding
from hushwave_server.reports.scores import scoring_for
from tests.support.reports import make_stream
from tests.support.study.coverage import exact_gain

ALPHAS = (0.05, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10)


def some_codes(mechanism):
    axes = (
        np.arange(max(z.lowest, -20), min(z.highest, 255) + 1) for z in (mechanism.z1, mechanism.z2)
    )
    return Coding(mechanism).pack(*np.meshgrid(*axes)).ravel()


@pytest.mark.parametrize(
    ("kernel", "checksum"),
    [("laplace", 2209219385), ("quantile", 1046863127), ("range", 3331123467)],
)
def test_scores_and_categories_stay_as_stored_sums_know_them(kernel, checksum):
    found = 0
    for alpha in ALPHAS:
        stream = make_stream(kernel, alpha=alpha)
        codes, scoring = some_codes(stream.mechanism), scoring_for(stream)
        scores, categories = scoring.score(codes), scoring.category(codes)
        assert (scores == np.rint(scores)).all() and np.abs(scores).max() <= 1024
        assert (
            set(categories) == set(range(scoring.category_count)) and scoring.category_count <= 512
        )
        assert scoring.score(np.zeros(1, codes.dtype)) == 0
        found = zlib.crc32(np.array([scores, categories], dtype="<i2").tobytes(), found)
    assert found == checksum


@pytest.mark.parametrize(
    ("kernel", "checksum"),
    [("laplace", 2209219385), ("quantile", 640258630), ("range", 3843525721)],
)
def test_slot_terms_stay_as_stored_totals_know_them(kernel, checksum):
    found = 0
    for alpha in ALPHAS:
        stream = make_stream(kernel, alpha=alpha)
        codes, scoring = some_codes(stream.mechanism), scoring_for(stream)
        terms = np.stack(scoring.slot_terms(codes))
        assert (terms == np.rint(terms)).all() and (terms[0] == scoring.score(codes)).all()
        assert not np.any(scoring.slot_terms(np.zeros(1, codes.dtype)))
        found = zlib.crc32(terms.astype("<i2").tobytes(), found)
    assert found == checksum


@pytest.mark.parametrize(
    ("kernel", "alpha", "gain"), [("laplace", 1, 2.6), ("quantile", 1, 14), ("quantile", 4, 5.5)]
)
def test_the_tables_give_a_smaller_error_than_the_papers(kernel, alpha, gain):
    assert exact_gain(kernel, alpha)["gain"] >= gain


@pytest.mark.parametrize("thresholds", [[0], [1.3], [-0.6, 0.05, 0.2, 2]])
def test_the_normal_link_is_a_sum_of_orthants(thresholds):
    jumps = np.arange(1.0, len(thresholds) + 1)
    link = Link.normal(np.array([thresholds], dtype=float), jumps)
    for rho in (-0.4, 0.02, 0.6, 0.995):
        law = multivariate_normal(cov=[[1, rho], [rho, 1]])
        covariance = sum(
            jump * other_jump * (law.cdf([edge, other_edge]) - ndtr(edge) * ndtr(other_edge))
            for (edge, jump), (other_edge, other_jump) in product(
                zip(thresholds, jumps, strict=True), repeat=2
            )
        )
        assert link.correlation(covariance) == pytest.approx(rho, abs=2e-5)


@pytest.mark.parametrize(
    ("edges", "locations"),
    [
        ([-2, 0, 2], [-1, -1, 1, 1]),
        ([-0.43, 0.43], [-1, 0, 1]),
        (np.linspace(-1.5, 1.5, 15), np.linspace(-1, 1, 16)),
    ],
)
def test_a_normal_law_is_recovered_from_its_steps_however_far_off(edges, locations):
    spreads = np.linspace(-1, 1, len(locations)) ** 2
    steps = StepStatistics(np.array(edges, dtype=float), np.array(locations, dtype=float), spreads)
    grid = np.meshgrid(np.linspace(-3.5, 3.5, 29), np.geomspace(0.02, 20, 31))
    offset, inverse_sd = (each.ravel() for each in grid)
    location, spread = steps.means(ndtr(offset[:, None] - np.outer(inverse_sd, edges))).T
    law = steps.solve(location[:, None], spread, np.ones(1))
    solved = ~(law.too_narrow | law.unbounded)
    assert solved[(inverse_sd > 0.3) & (inverse_sd < 1.5) & (np.abs(offset) < 2)].all()
    assert law.inverse_sd[solved] == pytest.approx(inverse_sd[solved], rel=1e-6)
    assert law.offset[solved, 0] == pytest.approx(offset[solved], abs=1e-6)
