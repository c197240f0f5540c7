import io

import pandas as pd
import pytest

COLUMNS = [
    "start",
    "index",
    "reports",
    "mean",
    "mean_low",
    "mean_high",
    "total",
    "total_low",
    "total_high",
]


@pytest.mark.parametrize(("form", "read"), [("csv", pd.read_csv), ("records", pd.read_json)])
def test_pandas_reads_the_api_s_tables_as_they_are(server, analyst, homes, form, read):
    response = server.http.get(f"/v1/streams/{homes}/series", params={"format": form})
    assert ("csv" in response.headers["content-type"]) == (form == "csv")
    table, frame = read(io.StringIO(response.text)), analyst.series(homes).to_frame()
    assert list(table) == [*COLUMNS, "status"] and set(table["status"]) == {"ok"}
    assert pd.to_datetime(table["start"])[0] == pd.Timestamp("2024-01-01", tz="Europe/Amsterdam")
    pd.testing.assert_frame_equal(table[COLUMNS[1:]], frame[COLUMNS[1:]])


def test_a_series_without_reports_is_a_header_alone(server, empty):
    text = server.http.get(f"/v1/streams/{empty}/series?format=csv").text
    assert text == ",".join([*COLUMNS, "status"]) + "\n"


def test_the_command_prints_and_draws_a_series(hushwave, homes, tmp_path):
    assert "by week, Europe/Amsterdam" in hushwave(f"series {homes} --step week").stdout
    printed = hushwave(f"series {homes} --step hour --to 2024-01-03 --csv --plot s.png").stdout
    table = pd.read_csv(io.StringIO(printed))
    assert list(table) == COLUMNS and list(table["reports"]) == [200] * 48
    assert (tmp_path / "s.png").stat().st_size
