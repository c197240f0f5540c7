from datetime import UTC
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from hushwave_shared.clock import to_local, utc_offsets


# Lord Howe changes by half an hour, and Apia skipped a whole day in 2011.
@pytest.mark.parametrize("timezone", ["Europe/Paris", "Australia/Lord_Howe", "Pacific/Apia"])
@pytest.mark.parametrize("minutes_apart", [50, 1440, 20_000])
def test_local_times_are_those_of_zoneinfo(timezone, minutes_apart):
    instants = np.arange("2011-01-01", "2012-02-01", minutes_apart, dtype="M8[m]").astype("M8[us]")
    expected = [
        instant.replace(tzinfo=UTC).astimezone(ZoneInfo(timezone)).replace(tzinfo=None)
        for instant in instants.tolist()
    ]
    assert to_local(instants, timezone).tolist() == expected


def test_summer_time_goes_on_past_the_year_9999():
    seconds = np.array(["12024-01-15", "12024-07-15"], dtype="M8[s]").astype(np.int64)
    assert utc_offsets(seconds, "Europe/Paris").tolist() == [3600, 7200]
