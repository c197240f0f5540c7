"""Reports a second and bytes a report, beside VictoriaMetrics, InfluxDB and the obvious build."""

from benchmarks.service_parts import workloads
from benchmarks.service_parts.ours import DATABASES, Hushwave
from benchmarks.service_parts.peers import (
    InfluxDB,
    NativeVictoriaMetrics,
    ObviousBuild,
    VictoriaMetrics,
)
from benchmarks.service_parts.system import Run
from benchmarks.service_parts.tables import print_table, rate, ratio
from benchmarks.service_parts.workloads import Workload

_VICTORIA, _INFLUX, _OBVIOUS = "VictoriaMetrics", "InfluxDB", "obvious build"
# Each with the peer that its ratio is taken to.
WORKLOADS = {
    "long": (workloads.LONG, _VICTORIA),
    "wide": (workloads.WIDE, _VICTORIA),
    "daily": (workloads.DAILY, _INFLUX),
    "single": (workloads.SINGLE, _INFLUX),
}
# The slow systems get shorter rounds, which still keep them busy for a second or more.
_INFLUX_REPORTS = 2_000_000
_OBVIOUS_REPORTS, _OBVIOUS_REQUESTS = 20_000, 1000


def beside_peers(run: Run) -> None:
    rate_rows, size_rows = [], []
    systems = [*DATABASES.values(), _VICTORIA, _INFLUX, _OBVIOUS]
    for name, (workload, peer) in WORKLOADS.items():
        rates, sizes = _measure(run, workload)
        against = f"{ratio(rates['SQLite'] / rates[peer])} {peer}"
        rate_rows.append([name, *(rate(rates[system]) for system in systems), against])
        if not workload.as_json:
            size_rows.append([name, *(f"{size:.2f}" for size in sizes)])
    print_table(["reports a second", *systems, "SQLite's ratio"], rate_rows)
    print_table(["bytes a report", *DATABASES.values(), _VICTORIA], size_rows)


def _measure(run: Run, workload: Workload) -> tuple[dict[str, float], list[float]]:
    rates, sizes, posts = {}, [], run.scaled(workload.posts_in_a_round)
    post_reports = next(workload.posts()).reports
    for database, title in DATABASES.items():
        with Hushwave(database, run.kernel) as ours:
            rates[title] = ours.rate(workload, posts)
            sizes.append(ours.disk_bytes() / ours.reports_sent)
    with VictoriaMetrics(run.kernel) as victoria:
        rates[_VICTORIA] = victoria.rate(workload, posts)
        sizes.append(victoria.disk_bytes() / victoria.reports_sent)
        if workload is workloads.LONG:
            with NativeVictoriaMetrics(victoria) as native:
                rates[_VICTORIA] = max(rates[_VICTORIA], native.rate(workload, posts))
    with InfluxDB() as influx:
        rates[_INFLUX] = influx.rate(workload, min(posts, _INFLUX_REPORTS // post_reports))
    with ObviousBuild() as obvious:
        few = min(_OBVIOUS_REQUESTS, _OBVIOUS_REPORTS // post_reports)
        rates[_OBVIOUS] = obvious.rate(workload, run.scaled(few))
    return rates, sizes
