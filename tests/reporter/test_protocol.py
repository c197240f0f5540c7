import csv
import json
import math
import random
import re
import secrets
import struct
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest
from click.testing import CliRunner

from hushwave_client.cli import main
from hushwave_shared import Stream, encode_batch
from hushwave_shared.kernels.noise import RandomizedResponse
from tests.reporter import plain_client
from tests.reporter.mock import sketch

PAGE = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text(encoding="utf-8")
KERNELS = {
    "range": {"name": "range", "low": 0, "high": 2},
    "quantile": {"name": "quantile", "center": 10, "scale": 2},
    "laplace": {"name": "laplace", "c0": 2, "center": 10, "scale": 2},
}
VECTORS = re.findall(
    r"^\| `(\w+)` \| (\S+) \| (\S+) \| (\w+) (\w+) \| (\S+) \| (\S+) \|$", PAGE, re.M
)


def package_report(stream, x, first, second):
    """Feed the package's sampler, which takes a number's top 16 bits and, if need be, the rest."""
    inputs, current = [first, second], None

    def random_bytes(count):
        nonlocal current
        if count == 8:
            return ((current << 16) % 2**64).to_bytes(8, "little")
        current = inputs.pop(0)
        return (current if count == 1 else current >> 48).to_bytes(count, "little")

    z1, z2 = Stream(name="s", **stream).privatize_steps(x, random_bytes=random_bytes)
    return int(z1), int(z2)


@pytest.mark.parametrize("report", [plain_client.report, package_report])
def test_the_vectors_on_the_page_hold(report):
    assert {vector[0] for vector in VECTORS} == set(KERNELS)
    for kernel, alpha, x, first, second, z1, z2 in VECTORS:
        stream = {"alpha": float(alpha), "kernel": KERNELS[kernel]}
        assert report(stream, float(x), int(first, 0), int(second, 0)) == (int(z1), int(z2))


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_client_written_from_the_page_draws_what_the_package_draws(kernel):
    chance = random.Random(1)
    for alpha in (0.3, 1.0, 1.5, 2.0, 3.0, 3.5, 4.5, 5.5, 7.5, 10.0):
        stream = {"alpha": alpha, "kernel": KERNELS[kernel]}
        for _ in range(40):
            x = chance.uniform(-0.5, 2.5) if kernel == "range" else round(chance.gauss(10, 3), 1)
            inputs = chance.getrandbits(64 if kernel == "laplace" else 8), chance.getrandbits(64)
            assert plain_client.report(stream, x, *inputs) == package_report(stream, x, *inputs)


def package_sketch_report(stream, epoch, q, s, v, r, u):
    top, rest = struct.pack("<H", u >> 48), struct.pack("<Q", (u << 16) % 2**64)
    own = [struct.pack("<I", v)] * (q < 102) + [bytes([r])] * (q < 128)
    inputs = iter([bytes([q]), struct.pack("<I", s), *own, top, rest])
    z1, z2 = Stream(name="s", **stream).privatize_steps(epoch, random_bytes=lambda _: next(inputs))
    return int(z1), int(z2)


@pytest.mark.parametrize("report", [plain_client.sketch_report, package_sketch_report])
def test_the_sketch_vectors_on_the_page_hold(report):
    rows = re.findall(r"^\| (\d) \| ([-\d. ]+) \| ([\w ]+) \| (\d+) \| (\d+) \|$", PAGE, re.M)
    assert len(rows) == 10
    for alpha, readings, inputs, z1, z2 in rows:
        stream = {"alpha": float(alpha), "kernel": sketch(8), "max_lag": 3}
        epoch = [None if x == "-" else float(x) for x in readings.split()]
        assert report(stream, epoch, *(int(n, 0) for n in inputs.split())) == (int(z1), int(z2))
    assert f"`{' '.join(map(str, plain_client.direction(12345678, 1, 5)))}`" in PAGE


def made_up_epoch(chance, slots):
    present = chance.sample(range(slots), chance.choice([slots, slots - 3, slots // 2]))
    return [chance.lognormvariate(-1, 1) if slot in present else None for slot in range(slots)]


def sketch_inputs(chance):
    return map(chance.getrandbits, (8, 32, 32, 8, 64))


def test_a_sketch_written_from_the_page_is_the_package_s():
    chance = random.Random(1)
    for alpha in (0.3, 0.85, 1.6, 2.2, 2.8, 3.3, 3.8, 4.5, 5.7, 10.0):
        stream = {"alpha": alpha, "kernel": sketch(24), "max_lag": 9}
        for _ in range(40):
            given = stream, made_up_epoch(chance, 24), *sketch_inputs(chance)
            assert plain_client.sketch_report(*given) == package_sketch_report(*given)


def test_the_server_stores_a_sketch_written_from_the_page(server):
    name, chance = server.create_stream(kernel=sketch(24)).name, random.Random(2)
    _, stream = plain_client.call(f"{server.url}/v1/streams/{name}", server.admin_token)
    reports = [
        plain_client.sketch_report(stream, made_up_epoch(chance, 24), *sketch_inputs(chance))
        for _ in range(30)
    ]
    body = plain_client.pack(stream, "m1", 5, reports)
    assert plain_client.send(server.url, server.admin_token, stream, body)[0] == 202
    _, *rows = csv.reader(server.http.get(f"/v1/streams/{name}/reports").text.splitlines())
    assert [(int(z1), int(z2)) for _, _, z1, z2 in rows] == reports


def test_the_quantiles_on_the_page_are_the_kernels():
    listed = dict(re.findall(r"^\| (\d+) \| (0\.[\d. ]+) \|$", PAGE, re.M))
    for alpha in (2.0, 3.5, 4.5, 5.5, 7.5):
        mechanism = Stream(name="s", alpha=alpha, kernel=KERNELS["quantile"]).mechanism
        positive = [f"{edge:.9f}" for edge in mechanism.standard_edges if edge > 0]
        assert listed[str(mechanism.bins)].split() == positive


def test_the_bodies_on_the_page_are_what_the_package_encodes():
    bodies = [bytes.fromhex(text) for text in re.findall(r"```hex\n(.*?)```", PAGE, re.S)]
    batches = [json.loads(text) for text in re.findall(r'\{"device".*?\}', PAGE)]
    streams = [Stream(name="s", alpha=1.0, kernel=KERNELS[name]) for name in ("range", "laplace")]
    assert bodies == [encode_batch(s, **batch) for s, batch in zip(streams, batches, strict=True)]


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_server_stores_what_a_client_written_from_the_page_sends(server, kernel):
    name = server.create_stream(kernel=KERNELS[kernel]).name
    token = server.http.post("/v1/tokens", json={"role": "ingest", "stream": name}).json()["token"]
    _, stream = plain_client.call(f"{server.url}/v1/streams/{name}", token)
    first_bits, steps = (64, 16) if kernel == "laplace" else (8, 1)
    reports = [
        plain_client.report(stream, x / 2, secrets.randbits(first_bits), secrets.randbits(64))
        for x in range(30)
    ]
    body = plain_client.pack(stream, "compteur-é", 5, reports)

    assert plain_client.send(server.url, token, stream, body) == (202, {"accepted": 30})
    _, *rows = csv.reader(server.http.get(f"/v1/streams/{name}/reports").text.splitlines())
    stored = [(d, int(i), float(z1) * steps, float(z2) * steps) for d, i, z1, z2 in rows]
    assert stored == [("compteur-é", 5 + i, *report) for i, report in enumerate(reports)]


def audit(mock, *options):
    return CliRunner().invoke(main, ["audit", "homes", "--url", mock.url, *options])


@pytest.mark.parametrize("kernel", [*KERNELS.values(), sketch(336)])
def test_audit_gives_the_exact_ratio_and_a_loss_rounded_up(mock, kernel):
    mock.add_stream("homes", alpha=0.7, kernel=kernel)
    facts = json.loads(audit(mock, "--json").output)
    ratio = Stream(name="s", alpha=0.7, kernel=kernel).mechanism.largest_ratio()
    assert Fraction(facts["largest_ratio"]) == ratio
    assert facts["loss"] == pytest.approx(math.log(ratio), abs=2e-15)
    assert Fraction(Decimal(str(facts["loss"])).exp()) >= ratio
    assert facts["holds"]
    assert str(ratio) in audit(mock).output


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (KERNELS["range"], "a reading; 35,040 a year"),
        (sketch(336), "an epoch of 7 d; 104.3 a year"),
    ],
)
def test_audit_says_what_one_alpha_covers_and_what_a_year_costs(mock, kernel, words):
    mock.add_stream("homes", alpha=2.0, kernel=kernel, interval_seconds=1800)
    assert f"α = 2 for {words}" in audit(mock).output
    facts = json.loads(audit(mock, "--json").output)
    assert f"{facts['unit']}; {round(facts['per_year'], 1):,g} a year" == words


def test_audit_fails_if_the_samplers_table_breaks_the_promise(mock, monkeypatch):
    mechanism = Stream(name="s", alpha=1.0, kernel=KERNELS["range"]).mechanism
    monkeypatch.setattr(mechanism, "response", RandomizedResponse(2, 1.001))
    result = audit(mock)
    assert result.exit_code == 1
    assert "exceeds α" in result.output
