"""A long JSON batch, parsed in pieces, gives what parsing it whole would."""

import json

import pytest

from hushwave_shared import InvalidInput, LimitExceeded, Stream, limits
from hushwave_shared.batch import batch_of_columns
from hushwave_shared.long_json import VALUES_PER_PIECE
from hushwave_shared.wire import decode_json_batch

MECHANISM = Stream(name="s", alpha=1, kernel={"name": "range", "low": 0, "high": 2}).mechanism
NAMES = ["a,b", 'say "]", or [', "Müller", "{x: 1}", "plain"]


def columns(rows):
    return {
        "device": [NAMES[row // 3 % len(NAMES)] for row in range(rows)],
        "index": list(range(rows)),
        "z1": [row % 256 for row in range(rows)],
        "z2": 1,
    }


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("extra", [-1, 0, 1])
def test_pieces_join_up(indent, extra):
    given = columns(2 * VALUES_PER_PIECE + extra)
    body = json.dumps(given, indent=indent).encode()
    assert decode_json_batch(MECHANISM, body) == batch_of_columns(MECHANISM, **given)


def test_a_bracket_in_a_single_name_and_empty_lists_are_no_trouble():
    padding = b" " * 2**19
    assert (
        decode_json_batch(MECHANISM, b'{"device":"[","index":[3],"z1":1,"z2":0}' + padding).names
        == b"["
    )
    assert not decode_json_batch(
        MECHANISM, b'{"device":[],"index":[ ],"z1":1,"z2":0}' + padding
    ).reports


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        (b" 20000,", b" 2.5,", "index.20000"),
        (b" 20000,", b" true,", "index.20000"),
        (b" 20000,", b" ,", "index"),
        (b" 20000,", b" [1],", "body"),
        (b" 20000,", b" 1" + b"0" * 30 + b",", "index"),
        (b" 32767]", b" 32767,]", "index"),
        (b'"z1": [0,', b'"z1": [NaN,', "z1.0"),
        (b'"z2"', b'"z3"', "z3"),
        (b'], "z2": 1}', b"", "body"),
    ],
)
def test_a_fault_is_named(old, new, field):
    body = json.dumps(columns(2 * VALUES_PER_PIECE)).encode()
    with pytest.raises(InvalidInput) as refused:
        decode_json_batch(MECHANISM, body.replace(old, new))
    assert refused.value.field == field


def test_too_long_a_column_is_refused_unparsed():
    values = b"x," * (limits.MAX_BATCH_REPORTS + VALUES_PER_PIECE)
    with pytest.raises(LimitExceeded):
        decode_json_batch(MECHANISM, b'{"device":"a","index":[%b0],"z1":1,"z2":0}' % values)
