"""Questions about years of a fleet, each asked just after a new slot from every device."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any, NamedTuple

from benchmarks.service_parts.duck import DuckDB
from benchmarks.service_parts.ours import DATABASES, BenchStream, Hushwave
from benchmarks.service_parts.system import Run
from benchmarks.service_parts.tables import duration, median_seconds, print_table, ratio
from benchmarks.service_parts.workloads import DAY, YEAR, device_names, history_posts

HOMES = 2000
HISTORY = 3 * YEAR
# Each label, with its number of values. Every segment is spread over all the tiles.
LABELS = {"region": 2, "feeder": 10, "street": 100}
# On no edge of a stored block, as an analyst's dates are not.
_WINDOW_START = 101 * DAY + 7


class Question(NamedTuple):
    path: str
    query: dict[str, Any]
    # DuckDB takes the plain mean by this expression, of the rows that meet this condition.
    by: str = "slot"
    where: str = "true"


def _window(slots: int, start: int = _WINDOW_START) -> Question:
    stop = start + slots
    where = f"slot >= {start} AND slot < {stop}"
    return Question("estimate", {"from": start, "to": stop}, where=where)


def _segment(path: str, *labels: str) -> Question:
    condition = " AND ".join(f"{label} = '0'" for label in labels)
    by = {"profile": f"slot % {DAY}", "series": f"slot // {DAY}", "estimate": "slot"}[path]
    query = {"where": [f"{label}:0" for label in labels]}
    return Question(path, query, by, f"device IN (SELECT device FROM labels WHERE {condition})")


QUESTIONS = {
    "profile": Question("profile", {}, f"slot % {DAY}"),
    "series by day": Question("series", {"step": "day"}, f"slot // {DAY}"),
    "estimate": Question("estimate", {}),
    "estimate, `within_device`": Question("estimate", {"within_device": True}),
    "estimate of two years": _window(2 * YEAR),
    "estimate of a year": _window(YEAR),
    "estimate of 30 days": _window(30 * DAY),
    "estimate of a week": _window(7 * DAY),
}
SEGMENTS = {
    "profile of a tenth": _segment("profile", "feeder"),
    "series of a tenth": _segment("series", "feeder"),
    "estimate of a tenth": _segment("estimate", "feeder"),
    "estimate of a half": _segment("estimate", "region"),
    "profile of a hundredth (scanned)": _segment("profile", "street"),
    "estimate of a hundredth (scanned)": _segment("estimate", "street"),
    "profile of a tenth, by two labels (scanned)": _segment("profile", "feeder", "region"),
    "estimate of a tenth, by two labels (scanned)": _segment("estimate", "feeder", "region"),
}


def beside_duckdb(run: Run) -> None:
    names = device_names(run.scaled(HOMES, at_least=10 * max(LABELS.values())))
    labels = [{label: str(at % size) for label, size in LABELS.items()} for at in range(len(names))]
    ours, neighbours, labelling = [], [], []
    for database, title in DATABASES.items():
        with Hushwave(database, run.kernel) as server:
            fleet = server.new_stream("fleet", names)
            fleet.grow_to(HISTORY)
            server.analyst.set_labels(fleet.name, dict(zip(names, labels, strict=True)))
            seconds, size = server.wait_for_segment_sums()
            labelling.append([title, duration(seconds), f"{size / (len(names) * HISTORY):.2f}"])
            ours.append({name: _seconds(fleet, q) for name, q in (QUESTIONS | SEGMENTS).items()})
            neighbours.append([title, *map(duration, _neighbour_seconds(server, fleet))])
    with (
        TemporaryDirectory() as folder,
        closing(DuckDB(Path(folder), run.kernel, labels)) as duck,
    ):
        duck.load(history_posts(names, 0, HISTORY))
        print_table(
            [f"{len(names) * HISTORY:,} reports", *DATABASES.values(), "DuckDB", "DuckDB / SQLite"],
            _rows(QUESTIONS, ours, duck, ["reports"]),
        )
        heads = "DuckDB", "DuckDB, sorted by device", "the quicker / SQLite"
        print_table(
            ["a segment", *DATABASES.values(), *heads],
            _rows(SEGMENTS, ours, duck, ["reports", "by_device"]),
        )
    print_table(["summing the segments", "time", "bytes a report"], labelling)
    print_table(["a small stream's estimate", "alone", "beside the fleet's windows"], neighbours)


def _rows(
    questions: dict[str, Question], ours: list[dict[str, float]], duck: DuckDB, tables: list[str]
) -> Iterator[list[str]]:
    for name, question in questions.items():
        own = [seconds[name] for seconds in ours]
        theirs = [duck.mean_seconds(question.by, question.where, table) for table in tables]
        yield [name, *map(duration, own + theirs), ratio(min(theirs) / own[0])]


def with_longer_history(run: Run) -> None:
    def measure(slots: int) -> list[float]:
        fleet.grow_to(slots)
        return [_seconds(fleet, question) for question in questions(slots).values()]

    def questions(slots: int) -> dict[str, Question]:
        names = "profile", "series by day", "estimate", "estimate of a year"
        last_years = {"step": "day", "from": slots - HISTORY}
        return {name: QUESTIONS[name] for name in names} | {
            "estimate of two thirds of it": _window(2 * slots // 3),
            "series by day of the last 3 years": Question("series", last_years),
        }

    with Hushwave("sqlite", run.kernel) as server:
        fleet = server.new_stream("fleet", device_names(run.scaled(HOMES, at_least=10)))
        short, long = measure(HISTORY), measure(10 * HISTORY)
    print_table(
        ["SQLite", "3 years", "30 years", "ratio"],
        (
            [name, duration(first), duration(second), ratio(second / first)]
            for name, first, second in zip(questions(HISTORY), short, long, strict=True)
        ),
    )


def _seconds(stream: BenchStream, question: Question) -> float:
    return median_seconds(partial(stream.ask, question.path, **question.query), stream.add_slot)


def _neighbour_seconds(server: Hushwave, fleet: BenchStream) -> Iterator[float]:
    """Another stream's estimate: alone, then while the fleet is asked window after window."""
    small = server.new_stream("small", device_names(100))
    small.grow_to(30 * DAY)
    is_done = Event()

    def ask_for_windows() -> None:
        for start in count(_WINDOW_START):
            if is_done.is_set():
                return
            fleet.ask("estimate", **_window(30 * DAY, start).query)

    yield _seconds(small, QUESTIONS["estimate"])
    with ThreadPoolExecutor(1) as thread:
        asking = thread.submit(ask_for_windows)
        try:
            seconds = _seconds(small, QUESTIONS["estimate"])
        finally:
            is_done.set()
        asking.result()
    yield seconds
