import json
import struct

import numpy as np
import pytest

from hushwave_shared import InvalidInput, LimitExceeded, encode_batch, limits
from hushwave_shared.arrays import expand_runs
from hushwave_shared.batch import Batch
from hushwave_shared.wire import decode_batch, decode_json_batch, pack_batch
from tests.support.reports import KERNELS, fleet_reports, make_stream


def rows_of(stream, batch):
    mechanism = stream.mechanism
    names = np.repeat(batch.run_names(), batch.run_lengths()).tolist()
    indices = expand_runs(batch.run_starts(), batch.run_lengths()).tolist()
    z1, z2 = (
        (np.frombuffer(z, mechanism.step_type) / mechanism.z1.steps_per_unit).tolist()
        for z in (batch.z1, batch.z2)
    )
    return list(zip(names, indices, z1, z2, strict=True))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", [(1, 300, 1), (300, 1, 1), (20, 40, 0.6)])
def test_json_and_binary_carry_the_same_reports(kernel, shape):
    stream = make_stream(kernel)
    reports = fleet_reports(stream, *shape[:2], present=shape[2])
    text = json.dumps({name: column.tolist() for name, column in reports._asdict().items()})

    batch = decode_batch(stream.mechanism, encode_batch(stream, *reports))
    assert batch == decode_json_batch(stream.mechanism, text.encode())
    assert sorted(rows_of(stream, batch)) == reports.rows()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("z", [0, 1, 1.0, 0.5, -2.0625, 0.01, 255, 256, -1, 1e300])
@pytest.mark.parametrize(("device", "index"), [("é", 2**40), ("m", -1), ("a/b", 0), ("m", 2**63)])
def test_a_single_report_fares_as_a_column_of_one(kernel, z, device, index):
    def outcome(**fields):
        try:
            return decode_json_batch(make_stream(kernel).mechanism, json.dumps(fields).encode())
        except InvalidInput as error:
            return str(error)

    assert outcome(device=device, index=index, z1=z, z2=1) == outcome(
        device=[device], index=[index], z1=[z], z2=[1]
    )


def test_floating_point_laplace_is_rounded_and_clamped_unless_impossible():
    stream = make_stream("laplace", alpha=1.0)
    body = {"device": "m", "index": [0, 1], "z1": [0.26, 100], "z2": -3.49}
    batch = decode_json_batch(stream.mechanism, json.dumps(body).encode())
    assert rows_of(stream, batch) == [("m", 0, 0.25, -3.5), ("m", 1, 61.25, -3.5)]
    with pytest.raises(InvalidInput, match="z1"):
        decode_json_batch(stream.mechanism, json.dumps(body | {"z1": 151}).encode())


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_mangled_body_is_refused_or_decodes_to_valid_reports(kernel):
    stream, rng = make_stream(kernel), np.random.default_rng(0)
    good = encode_batch(stream, *fleet_reports(stream, 3, 6, present=0.7))
    extremes = [struct.pack("<I", value) for value in (0, 1, 2**31, 2**32 - 1)]
    refused = 0
    for _ in range(4000):
        body = bytearray(good)
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(body) + 1)
            patch = [rng.bytes(1), rng.bytes(8), extremes[rng.integers(4)], b""][rng.integers(4)]
            body[at : at + (len(patch) or rng.integers(1, 9))] = patch
        try:
            batch = decode_batch(stream.mechanism, bytes(body))
        except InvalidInput:
            refused += 1
            continue
        rows = rows_of(stream, batch)
        assert len(rows) == batch.reports
        assert encode_batch(stream, *map(list, zip(*rows, strict=True)))
    assert 2000 < refused < 4000


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
@pytest.mark.parametrize("is_collapsed", [True, False])
def test_runs_and_values_are_held_to_their_exact_bounds(names, is_collapsed):
    mechanism, runs = make_stream().mechanism, len(names)
    last_start, highest = limits.MAX_INDEX - 2, mechanism.z2.highest

    def decode(start=last_start, length=3, z2=highest):
        each = 1 if is_collapsed else runs
        starts, lengths = struct.pack("<q", start) * each, struct.pack("<I", length) * each
        columns = bytes([255] * 3 * runs), bytes([0, 0, z2] * runs)
        batch = Batch(3 * runs, runs, "\n".join(names).encode(), starts, lengths, *columns)
        return decode_batch(mechanism, pack_batch(batch))

    assert decode().reports == decode(start=0).reports == 3 * runs
    for field, changes in {
        "index": [{"start": -1}, {"start": last_start + 1}, {"start": 2**63 - 1}],
        "lengths": [{"length": 0}, {"length": 2}, {"length": 4}],
        "z2": [{"z2": highest + 1}],
    }.items():
        for change in changes:
            with pytest.raises(InvalidInput, match=f"^{field}:"):
                decode(**change)


def test_every_truncated_body_is_refused():
    stream = make_stream()
    body = encode_batch(stream, ["a", "b"], [0, 9], 1, 1)
    for size in range(len(body)):
        with pytest.raises(InvalidInput, match="cut short"):
            decode_batch(stream.mechanism, body[:size])


@pytest.mark.parametrize(
    ("count", "step", "what"),
    [
        (limits.MAX_BATCH_REPORTS, 1, "reports"),
        (limits.MAX_BATCH_STRETCHES, limits.STRETCH_SLOTS, "stretches"),
    ],
)
def test_a_batch_may_reach_its_limits_but_not_pass_them(count, step, what):
    stream = make_stream()
    largest, too_large = (
        encode_batch(stream, "m", np.arange(n) * step, 0, 0) for n in (count, count + 1)
    )
    assert decode_batch(stream.mechanism, largest).reports == count
    with pytest.raises(LimitExceeded, match=what):
        decode_batch(stream.mechanism, too_large)
