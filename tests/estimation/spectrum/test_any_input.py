"""Whatever the autocorrelation, valid or not, the spectrum is finite, ordered and not negative."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwave_server.estimation.spectrum import Dependence, estimate_spectrum

SHAPES = {
    "nil": lambda lags, rng: 0.0 * lags,
    "constant": lambda lags, rng: 1.0 + 0 * lags,
    "impossible": lambda lags, rng: -1.0 + 0 * lags,
    "alternating": lambda lags, rng: (-1.0) ** lags,
    "cycle": lambda lags, rng: np.cos(rng.uniform(0, np.pi) * lags),
    "decay": lambda lags, rng: rng.uniform(-1, 1) ** lags,
    "box": lambda lags, rng: 1.0 * (lags < rng.integers(1, 30)),
    "spikes": lambda lags, rng: 1.0 * (rng.random(lags.size) < 0.05),
    "wild": lambda lags, rng: rng.normal(0, 3, lags.size),
}


@st.composite
def dependences(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    lags = np.arange(1 + draw(st.sampled_from([1, 2, 3, 5, 8, 17, 30, 100, 512])))
    noise = draw(st.sampled_from([0, 1e-9, 1e-3, 0.05, 2]))
    groups = draw(st.sampled_from([2, 5, 32]))
    errors = rng.normal(0, noise / np.sqrt(groups), (groups, lags.size))
    correlation = SHAPES[draw(st.sampled_from(list(SHAPES)))](lags, rng) + errors.sum(axis=0)
    unknown = rng.random(lags.size) < draw(st.sampled_from([0, 0, 0.5, 0.97, 1]))
    correlation[unknown] = errors[:, unknown] = np.nan
    correlation[0], variance = 1, draw(st.sampled_from([1e-100, 1, 1e100]))
    pairs = rng.integers(0 if draw(st.booleans()) else 900, 1000, lags.size)
    variance_errors = variance * rng.normal(0, noise, groups)
    return Dependence(
        correlation,
        errors,
        variance,
        variance_errors,
        pairs,
        groups - 1,
        noise_ratio=draw(st.sampled_from([1, 5, np.inf])),
        history_slots=draw(st.sampled_from([1, 100, np.inf])),
        grouped_by_time=draw(st.booleans()),
    )


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(
    dependences(),
    st.sampled_from([2, 7, 257]),
    st.sampled_from([None, None, None, 0, 1, 9, 4096]),
    st.sampled_from([None, 1, 1800, 366 * 86400]),
)
def test_any_autocorrelation_gives_a_sound_spectrum(dependence, points, cutoff, interval):
    arguments = dependence, np.linspace(0, np.pi, points), 0.95, cutoff, interval
    spectrum, smoothed = estimate_spectrum(*arguments)
    assert np.isfinite(spectrum.high).all()
    assert (
        np.diff([np.zeros(points), spectrum.low, spectrum.value, spectrum.high], axis=0) >= 0
    ).all()
    assert 0 <= spectrum.cutoff < dependence.correlation.size
    assert all(0 < peak.frequency <= np.pi and peak.value > 0 for peak in spectrum.peaks)
    assert estimate_spectrum(*arguments).spectrum.model_dump_json() == spectrum.model_dump_json()
    known = np.isfinite(dependence.correlation) & (dependence.pairs > 0)
    assert (np.isfinite(smoothed) == known)[1:].all()
    assert np.nanmax(np.abs(smoothed)) == smoothed[0] == 1
