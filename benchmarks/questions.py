"""The comparison's error rates, the planner's margins and the pilot stream, on real homes.

    HUSHWAVE_TEST_DATA=... python -m benchmarks.questions [--runs 500] [compare] [plan] [pilot]

Every run is seeded.
"""

import argparse

from hushwave_shared import Stream
from tests.support.study.questions import comparison_rates, pilot, planned_margins, swiss_homes
from tests.support.study.simulate import real_fleets

PLANS = [(537, days) for days in (49, 28, 14, 7, 2)] + [(100, days) for days in (49, 28, 7)]


def compare(runs):
    readings, fields = swiss_homes()
    single = Stream(name="s", max_lag=16, **fields)
    epochs = fields | {"kernel": fields["kernel"] | {"name": "sketch", "epoch": 672}}
    yield "100 homes, the same", comparison_rates(single, readings[:100], 0, runs)
    yield "100 homes, moved by 1 h", comparison_rates(single, readings[:100], 1, runs // 25)
    yield "537 homes, sketch", comparison_rates(Stream(name="s", **epochs), readings, 0, runs // 2)


def plan(_):
    readings, australian = swiss_homes()[0], real_fleets()[0].readings
    for kernel, plans in (("range", PLANS), ("sketch", PLANS[:2])):
        for homes, days in plans:
            margins = planned_margins(readings, 900, 4, kernel, homes, days, runs=6)
            yield f"{homes} Swiss homes, {days} days, {kernel}", margins
    for days in (28, 182):
        margins = planned_margins(australian, 1800, 2, "range", 50, days, runs=6)
        yield f"50 Australian homes, {days} days, range", margins


def main():
    studies = {
        "compare": compare,
        "plan": plan,
        "pilot": lambda _: [("40 pilots", pilot(swiss_homes()[0], 40))],
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", help=f"of {', '.join(studies)}; by default, all")
    parser.add_argument("--runs", type=int, default=500)
    arguments = parser.parse_args()
    if not real_fleets() or set(arguments.studies) - set(studies):
        parser.error("set HUSHWAVE_TEST_DATA, and name only the studies that --help lists")
    for name in arguments.studies or studies:
        for label, row in studies[name](arguments.runs):
            figures = "  ".join(f"{key} {value:.3f}" for key, value in row.items())
            print(f"{label:40} {figures}", flush=True)


if __name__ == "__main__":
    main()
