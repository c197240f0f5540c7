from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hushwave_server.reports.codes import Coding
from hushwave_server.storage.formats.packed_codes import layout_of, pack_bodies, unpack_bodies
from hushwave_server.storage.formats.packed_numbers import (
    open_matrices,
    pack_tables,
    seal_vectors,
    unpack_tables,
)
from hushwave_server.storage.formats.planes import GROUP
from hushwave_shared.kernels import Axis

# The axes, the bits of a code, and the bits that it takes where every slot has a report.
CODINGS = [
    (Axis(0, 0), Axis(0, 1), 2, 1),
    (Axis(0, 0), Axis(0, 255), 9, 8),
    (Axis(0, 63), Axis(0, 2), 8, 7.625),
    (Axis(0, 255), Axis(0, 1), 10, 9),
    (Axis(0, 255), Axis(0, 2), 10, 9.625),
    (Axis(0, 255), Axis(0, 3), 11, 10),
    (Axis(-100, 100), Axis(-100, 100), 16, 16),
    (Axis(-2000, 2000), Axis(-1000, 1000), 23, 23),
    (Axis(0, 2**32 - 1), Axis(0, 255), 41, 40),
]


@pytest.mark.parametrize(("z1", "z2", "bits", "full_bits"), CODINGS)
@pytest.mark.parametrize(
    ("width", "present"), [(256, 1), (256, 0.05), (1, 1), (101, 0.99), (13, 0.1)]
)
def test_any_rows_of_any_kernels_reports_come_back_as_they_were_packed(
    z1, z2, bits, full_bits, width, present
):
    rng, coding = np.random.default_rng(bits), Coding(SimpleNamespace(z1=z1, z2=z2))
    steps = [
        rng.integers(axis.lowest, axis.highest, (70, width), endpoint=True) for axis in (z1, z2)
    ]
    for values, axis in zip(steps, (z1, z2), strict=True):
        values[:2] = [[axis.lowest], [axis.highest]]
    codes = coding.pack(*steps)
    assert coding.bits == bits
    assert codes.all()
    assert_array_equal(coding.unpack(codes), steps)

    rows = np.zeros((70, 256), dtype=coding.dtype)
    rows[:, 256 - width :] = codes * (rng.random(codes.shape) < present)
    rows[[0, 35], [[256 - width], [255]]] = 1
    bodies = list(map(memoryview, pack_bodies(np.split(rows, 2), coding)))
    columns = layout_of(bodies[0]).columns
    for wanted in (rng.random(70) < share for share in (1, 0.8, 0.1)):
        assert_array_equal(
            unpack_bodies(bodies, np.array([35, 35]), coding, wanted), rows[wanted, columns]
        )
    stored_bits = full_bits if present == 1 else bits
    assert sum(map(len, bodies)) <= (70 * width + 2 * GROUP) * stored_bits / 8 + 2 * 3


@pytest.mark.parametrize("spread_bits", [0, 1, 8, 9, 33, 64])
def test_tables_of_numbers_come_back_and_take_the_bytes_of_their_spread(spread_bits):
    rng, sizes = np.random.default_rng(0), np.array([1, 32, 33, 200])
    columns = rng.integers(-(2**63), -(2**63) + 2**spread_bits, (3, sizes.sum()))

    payloads = pack_tables(columns, sizes)
    found, found_sizes = unpack_tables(list(map(memoryview, payloads)), 3)
    assert_array_equal(found, columns)
    assert_array_equal(found_sizes, sizes)
    assert len(payloads[1]) == 4 + 3 * (9 + 32 * -(-spread_bits // 8))


def test_matrices_come_back_by_row_whatever_the_spread_of_each_frame():
    rng = np.random.default_rng(0)
    spreads = 2 ** rng.integers(0, [[1], [20], [63]], (5, 3, 4)).repeat(32, axis=2)
    matrices = rng.integers(spreads) - 7
    blobs = seal_vectors(dict(enumerate(matrices.reshape(5, -1))))
    assert_array_equal(open_matrices(blobs.values(), 3, 128), matrices.transpose(1, 0, 2))
