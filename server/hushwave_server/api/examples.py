"""An example of each body, for the OpenAPI document. The tests check them against the schemas."""

from typing import Any

_STREAM = {
    "name": "homes",
    "alpha": 1.0,
    "kernel": {"name": "range", "low": 0, "high": 2},
    "unit": "kWh",
    "timezone": "Europe/London",
    "interval_seconds": 1800,
    "origin": "2013-01-01T00:00:00Z",
    "max_lag": 512,
}
_STREAM_INFO = _STREAM | {
    "id": "5f0c9a7e31d84b26a0c3e19b7d52f648",
    "reports": 876_000,
    "devices": 50,
    "repeats": 96,
    "conflicts": 0,
    "first_index": 0,
    "last_index": 17_519,
    "pending": 0,
}
_GRANT = {"role": "read", "stream": "homes", "export": False, "label": "Control room"}
_TOKEN_ID = "0663f1c2a4d8e05b7c19e3a0"
_TOKEN = f"hw_{_TOKEN_ID}_{'0' * 32}"
_TOKEN_INFO = _GRANT | {"device": None, "id": _TOKEN_ID, "created": "2027-01-01T09:00:00Z"}
_ANSWER = {
    "status": "ok",
    "reason": None,
    "level": 0.95,
    "reports": 876_000,
    "devices": 50,
    "pending": 0,
    "unit": "kWh",
    "interval_seconds": 1800,
}


def _band(*values: float, margin: float) -> dict[str, list[float]]:
    return {
        "value": list(values),
        "low": [round(value - margin, 4) for value in values],
        "high": [round(value + margin, 4) for value in values],
    }


CSV = 'device,index,z1,z2\n"meter-17",0,203,0\n"meter-17",1,41,1\n'

BY_SCHEMA: dict[str, Any] = {
    "Stream": _STREAM,
    "StreamInfo": _STREAM_INFO,
    "StreamList": {"streams": [_STREAM_INFO]},
    "JsonBatch": {"device": "meter-17", "index": [0, 1], "z1": [203, 41], "z2": [0, 1]},
    "Accepted": {"accepted": 2},
    "Erased": {"erased": 17_520},
    "Grant": _GRANT,
    "IssuedToken": _TOKEN_INFO | {"token": _TOKEN},
    "TokenPage": {"tokens": [_TOKEN_INFO], "next": None},
    "Devices": {"devices": ["meter-17"]},
    "DeviceTokens": {"device": ["meter-17"], "id": [_TOKEN_ID], "token": [_TOKEN]},
    "Health": {"status": "ok"},
    "Problem": {
        "type": "urn:hushwave:problem:invalid-input",
        "title": "A field is not valid",
        "status": 422,
        "detail": "from: is after to; swap them",
        "field": "from",
    },
    "Estimate": _ANSWER
    | {
        "method": "efficient",
        "model": "none",
        "within_device": False,
        "reports_needed": None,
        "mean": {"value": 0.21, "low": 0.2, "high": 0.22},
        "variance": {"value": 0.1, "low": 0.09, "high": 0.11},
        "between_devices": {"value": 0.15, "low": 0.12, "high": 0.18},
        "autocorrelation": {
            "lag": [0, 1],
            "value": [1, 0.53],
            "low": [1, 0.46],
            "high": [1, 0.6],
            "pairs": [876_000, 875_950],
        },
        "autocovariance": {"lag": [0, 1]} | _band(0.1, 0.053, margin=0.01),
        "spectrum": {
            "frequency": [0, 3.1416],
            "cutoff": 97,
            "units": "radians",
            "peaks": [],
            "smoothed": False,
        }
        | _band(0.21, 0.006, margin=0.004),
        "histogram": {"edges": [0, 1, 2]} | _band(0.96, 0.04, margin=0.01),
    },
    "Profile": _ANSWER
    | {
        "period": "day",
        "timezone": "Europe/London",
        "mean": {"seconds": [0, 1800], "label": ["00:00", "00:30"], "reports": [18_250, 18_250]}
        | _band(0.16, 0.14, margin=0.03),
    },
    "LagTest": _ANSWER
    | {
        "method": "efficient",
        "lag": 1,
        "quantity": "autocorrelation",
        "stated": 0.5,
        "estimate": {"value": 0.53, "low": 0.46, "high": 0.6},
        "decision": 1,
        "p_value": 0.4,
        "rejected": False,
        "detectable": 0.1,
    },
    "IndependenceTest": _ANSWER
    | {"max_lag": 10, "statistic": 29.6, "p_value": 0.001, "rejected": True},
    "Plan": {
        "alpha": 1.0,
        "level": 0.95,
        "kernels": [
            {
                "kernel": {"name": "quantile", "center": 0, "scale": 1},
                "model": "gaussian",
                "reports": 96_000,
                "margin": 0.05,
            }
        ],
    },
}
