"""Print the tables of docs/benchmarks.md as Markdown, each as soon as it is measured.

    python -m benchmarks.service [questions ingest ...] [--scale 0.02] [--kernel range]

It needs Linux, the `benchmarks` extra, and Debian's victoria-metrics, influxdb and postgresql.
"""

import argparse
import subprocess
import sys
import time

from benchmarks.service_parts import fleets, ingest, questions, small_streams
from benchmarks.service_parts.system import KERNELS, Run


def device(run: Run) -> None:
    command = [sys.executable, "-m", "benchmarks.client", "--readings", str(run.scaled(10**7))]
    subprocess.run(command, check=True)


SECTIONS = {
    "questions": questions.beside_duckdb,
    "ingest": ingest.beside_peers,
    "fleets": fleets.slot_by_slot,
    "history": questions.with_longer_history,
    "small": small_streams.through_clients,
    "device": device,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--kernel", choices=KERNELS, default="range")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the work, for a trial")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}")
    for name in options.sections or SECTIONS:
        started = time.monotonic()
        print(f"<!-- {name} -->\n", flush=True)
        SECTIONS[name](Run(options.kernel, options.scale))
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
