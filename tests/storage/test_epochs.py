"""Storage folds, erases and verifies the sums of a `sketch` stream as it does any other's."""

import numpy as np
import pytest

from hushwave_shared.queries import EVERYTHING, Selection
from tests.support.reports import Columns, append, assert_same_sums
from tests.support.study.epochs import sketch_stream


# The second has codes too wide for 32 bits.
@pytest.mark.parametrize(("alpha", "devices", "epochs"), [(2.0, 2000, 3), (6.0, 5, 900)])
def test_stored_sums_are_those_of_a_scan(store, alpha, devices, epochs):
    stream, rng = sketch_stream(alpha, epoch=8), np.random.default_rng(0)
    stored = store.stream(store.create_stream(stream).name)
    names = np.repeat([f"m{number}" for number in range(devices)], epochs).astype(object)
    reports = stream.privatize(rng.normal(size=(names.size, 8)), random_bytes=rng.bytes)
    columns = Columns(names, np.tile(255 + np.arange(epochs), devices), *reports)
    for part in np.array_split(rng.permutation(names.size), 3):
        append(store, stored, columns.take(part))
        assert store.verify(stored) == []
    for selection in (EVERYTHING, Selection(256, 257), Selection(device="m1")):
        assert_same_sums(store, stored, columns, selection)

    assert store.erase_device(stored, "m1") == epochs
    assert store.erase_before(stored, 256) == devices - 1
    assert_same_sums(store, stored, columns.take((names != "m1") & (columns.index >= 256)))
    assert store.verify(stored) == []
