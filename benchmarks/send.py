"""`hushwave send` beside pandas reading the same CSV file and parsing its times.

    python -m benchmarks.send [ROWS]

`send` is timed as a whole command, from starting Python to the last acknowledgement. pandas is
timed over `read_csv` and `to_datetime` alone.
"""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from hushwave_client import Analyst
from tests.support.server import RunningServer

INTERVAL_SECONDS = 60
# A name, how many readings each device has (None for all), and whether devices take turns.
SHAPES = [
    ("one device", None, False),
    ("10,000 readings a device, by device", 10_000, False),
    ("100 readings a device, by time", 100, True),
]

# A child's peak memory starts from its parent's, so a small process stands between.
_MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_HUSHWAVE = [sys.executable, "-c", "from hushwave_client.cli import main; main()"]


def run(url: str, token: str, rows: int = 10**7) -> Iterator[tuple[str, str, str, str, str]]:
    """For each shape of file: the work, Hushwave, pandas, their ratio and the target."""
    for shape, per_device, by_time in SHAPES:
        with TemporaryDirectory() as folder, Analyst(url, token=token) as analyst:
            path = Path(folder, "readings.csv")
            write_file(path, rows, min(per_device or rows, rows), by_time)
            name = f"send-{secrets.token_hex(4)}"
            kernel = {"name": "range", "low": 0, "high": 2}
            analyst.create_stream(name, alpha=1.0, kernel=kernel, interval_seconds=INTERVAL_SECONDS)
            theirs = time_pandas(path)
            ours, peak_bytes = time_send(path, name, url, token)
            # This also waits for the server to finish, which would slow the next shape.
            while (stream := analyst.stream(name)).pending:
                time.sleep(0.1)
            assert stream.reports == rows, stream.reports
        yield (
            f"`send`, {rows:,} rows, {shape}",
            f"{ours:.1f} s, {peak_bytes / 1e6:.0f} MB",
            f"pandas {theirs:.1f} s",
            f"{ours / theirs:.2f} × its time",
            "≤ 2 ×, under 1 GB",
        )


def write_file(path: Path, rows: int, per_device: int, by_time: bool) -> None:
    devices = -(-rows // per_device)
    if by_time:
        index, device = np.divmod(np.arange(rows), devices)
    else:
        device, index = np.divmod(np.arange(rows), per_device)
    columns = {
        "device": pa.array([f"meter-{number:06}" for number in range(devices)]).take(device),
        "time": pa.array(1_100_000_040 + index * INTERVAL_SECONDS, pa.timestamp("s", "UTC")),
        "value": np.random.default_rng(0).gamma(2, 0.2, rows).round(3),
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def time_pandas(path: Path) -> float:
    start = time.perf_counter()
    pd.to_datetime(pd.read_csv(path)["time"], format="ISO8601")
    return time.perf_counter() - start


def time_send(path: Path, stream: str, url: str, token: str) -> tuple[float, int]:
    command = [*_HUSHWAVE, "send", str(path), "--stream", stream, "--max-alpha", "1"]
    settings = {"HUSHWAVE_URL": url, "HUSHWAVE_TOKEN": token, "HUSHWAVE_STATE": str(path.parent)}
    result = subprocess.run(
        [sys.executable, "-c", _MEASURED, *command],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    seconds, peak = result.stdout.split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    rows = int(float(sys.argv[1])) if sys.argv[1:] else 10**7
    with TemporaryDirectory() as folder, RunningServer(f"sqlite:///{folder}/server.db") as server:
        for cells in run(server.url, server.admin_token, rows):
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
