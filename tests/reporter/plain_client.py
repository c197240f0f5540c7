"""docs/protocol.md in standard-library Python: the kernels and both requests, without the state."""

import json
import math
import struct
from bisect import bisect_right
from itertools import accumulate
from operator import mul
from statistics import NormalDist, fmean, pstdev
from urllib.request import ProxyHandler, Request, build_opener


def draw(weights, u):
    return bisect_right(list(accumulate(weights)), u)


def respond(truth, k, alpha, u):
    lie = math.ceil(2**64 / (math.exp(alpha * (1 - 1e-9)) + k - 1))
    return (truth + draw([2**64 - (k - 1) * lie] + [lie] * (k - 1), u)) % k


def range_report(alpha, x, r, u, low, high):
    k = 2 if alpha < 1.5 else round(1 + math.exp(alpha / 3))
    share = (min(max(x, low), high) - low) / (high - low)
    return r, respond(math.floor(share * (k - 1) + (r + 0.5) / 256), k, alpha, u)


def quantile_report(alpha, x, r, u, center, scale):
    k = [2, 3, 4, 6, 8, 16][bisect_right([2, 3.5, 4.5, 5.5, 7.5], alpha)]
    if k == 2 and r < 18:
        return 1, respond(x > center + scale or x < center - scale, k, alpha, u)
    edges = [center + scale * NormalDist().inv_cdf(j / k) for j in range(1, k)]
    return 0, respond(sum(edge < x or (edge == x and r % 2) for edge in edges), k, alpha, u)


def laplace_report(alpha, x, u1, u2, c0, center, scale):
    b = 1.005 * 3 / alpha
    clamp = math.floor(16 * (1 + 20 * b))
    reach, d = clamp + 16, math.exp(-1 / (16 * b))
    p = [(1 - d) / (1 + d) * d**j for j in range(1, reach)] + [d**reach / (1 + d)]
    side = [round(2**64 * each) for each in p]
    table = [*side[::-1], 2**64 - 2 * sum(side), *side]
    far = x > center + c0 * scale or x < center - c0 * scale
    sign = (x > center) - (x < center)
    return tuple(
        min(max(16 * truth + draw(table, u) - reach, -clamp), clamp)
        for truth, u in ((far, u1), (sign, u2))
    )


def direction(seed, j, size):
    entries = []
    for c in range((size + 3) // 4):
        h = ((seed << 32 | j << 16 | c) + 1) * 0x9E3779B97F4A7C15 % 2**64
        h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        h = (h ^ h >> 27) * 0x94D049BB133111EB % 2**64
        for w in struct.unpack("<4H", struct.pack("<Q", h ^ h >> 31)):
            entries.append(round(256 * NormalDist().inv_cdf((w + 0.5) / 65536)))
    return entries[:size]


def dependence(xs, max_lag):
    """`xs` maps each present position to its reading."""
    xs = {p: min(max(x, -1e50), 1e50) for p, x in xs.items()}
    top = max(xs.values())
    mean = fmean(x - top for x in xs.values())
    d = {p: x - top - mean for p, x in xs.items()}
    products = [[d[p] * d[p + h] for p in d if p + h in d] for h in range(max_lag + 1)]
    pairs = list(map(len, products))
    regained = max(n - least for n, least in zip(pairs, accumulate(pairs, min), strict=True))
    if min(pairs) == 0 or 8 * regained > len(xs):
        return [0] * (max_lag + 1) + [1]
    return [*map(fmean, products), 0]


def sketch_report(stream, epoch, q, s, v, r, u):
    """For an epoch's readings, with None where one is missing. At least half must be present."""
    alpha, low, high = stream["alpha"], stream["kernel"]["low"], stream["kernel"]["high"]
    xs = {position: x for position, x in enumerate(epoch) if x is not None}
    seed = s % 2**26
    if q < 102:
        position = list(xs)[v * len(xs) >> 32]
        _, z2 = range_report(alpha, xs[position], r, u, low, high)
        return 4 * (position << 12 | r << 4 | seed % 16), z2
    if q < 128:
        spread = pstdev((min(max(x, low), high) - low) / (high - low) for x in xs.values())
        return 4 * (r << 4 | seed % 16) + 1, range_report(alpha, spread, r, u, 0, 0.5)[1]
    least_alphas = [0.85, 1.6, 2.2, 2.8, 3.3, 3.8, 4.5, 5.7]
    k = [2, 3, 4, 6, 8, 12, 16, 32, 64][bisect_right(least_alphas, alpha)]
    vector = dependence(xs, stream["max_lag"])
    scores = [sum(map(mul, direction(seed, j, len(vector)), vector)) for j in range(k)]
    return 4 * seed + 2, respond(scores.index(max(scores)), k, alpha, u)


def report(stream, x, first, second):
    """(z1, z2) in steps, from the two random inputs."""
    parameters = dict(stream["kernel"])
    kernels = {"range": range_report, "quantile": quantile_report, "laplace": laplace_report}
    return kernels[parameters.pop("name")](stream["alpha"], x, first, second, **parameters)


def pack(stream, device, start, reports):
    """One run."""
    step = {"laplace": "h", "sketch": "I"}.get(stream["kernel"]["name"], "B")
    layout = f"<{len(reports)}{step}"
    z1, z2 = (struct.pack(layout, *column) for column in zip(*reports, strict=True))
    name = device.encode()
    header = b"HWB\x01" + struct.pack("<6I", len(reports), 1, len(name), 8, 4, len(z1))
    return header + name + struct.pack("<qI", start, len(reports)) + z1 + z2


def call(url, token, body=None, headers=()):
    request = Request(url, body, {"Authorization": f"Bearer {token}", **dict(headers)})
    with build_opener(ProxyHandler({})).open(request) as response:
        return response.status, json.load(response)


def send(url, token, stream, body):
    headers = {"Content-Type": "application/vnd.hushwave.batch", "Hushwave-Stream-Id": stream["id"]}
    return call(f"{url}/v1/streams/{stream['name']}/reports", token, body, headers)
