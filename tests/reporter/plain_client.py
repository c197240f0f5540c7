"""docs/protocol.md in standard-library Python: the kernels and both requests, without the state."""

import json
import math
import struct
from bisect import bisect_right
from itertools import accumulate
from statistics import NormalDist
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


def report(stream, x, first, second):
    """(z1, z2) in steps, from the two random inputs."""
    parameters = dict(stream["kernel"])
    kernels = {"range": range_report, "quantile": quantile_report, "laplace": laplace_report}
    return kernels[parameters.pop("name")](stream["alpha"], x, first, second, **parameters)


def pack(stream, device, start, reports):
    """One run."""
    layout = f"<{len(reports)}{'h' if stream['kernel']['name'] == 'laplace' else 'B'}"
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
