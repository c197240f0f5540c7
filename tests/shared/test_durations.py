import pytest

from hushwave_shared.durations import parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"), [("30s", 30), ("30m", 1800), (" 30 min", 1800), ("7d", 604800)]
)
def test_a_duration_is_read_in_its_unit(text, seconds):
    assert parse_duration(text) == seconds


def test_a_bare_number_is_asked_about():
    with pytest.raises(ValueError, match=r"30 seconds, minutes, hours or days\? Write 30s, 30m"):
        parse_duration("30")
