"""Whether one device sent so many of a fleet's reports that the answer is largely about it."""

import numpy as np

from hushwave_server.reports.source import Reports
from hushwave_shared.results import Finding

# A device dominates a fleet of at least so many, if it has this share of the reports and this many
# times those of any other.
_FEWEST_DEVICES, _LEAST_SHARE, _LEAST_MULTIPLE = 10, 0.2, 5
# With more than this share, the other devices are strays, and the stream is that device's own.
_MOST_SHARE = 0.99


def dominant_device_findings(reports: Reports) -> list[Finding]:
    # The bound spares a large fleet the reading of its totals.
    most_possible, levels = reports.sums_by_time().most_of_one_device, reports.device_levels()
    if levels.devices < _FEWEST_DEVICES or most_possible < _LEAST_SHARE * levels.reports:
        return []
    second, most = np.partition(reports.device_totals()[1][:, 0], -2)[-2:]
    share = most / levels.reports
    if most < _LEAST_MULTIPLE * second or not _LEAST_SHARE <= share <= _MOST_SHARE:
        return []
    message = (
        f"One of the {levels.devices:,} devices sent {share:.0%} of the reports. Every report "
        "counts alike, so the numbers, and any other finding, may be due to it alone. Select a "
        "time in which the others reported too, or erase that device if it is at fault."
    )
    return [Finding(code="dominant-device", message=message)]
