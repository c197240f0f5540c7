"""JSON with long flat lists, cut into pieces that can be parsed one at a time.

Parsed whole, a value takes about 80 bytes and the interpreter is held throughout.
"""

import re
from collections.abc import Iterator

# About a megabyte, and a few milliseconds, to parse.
VALUES_PER_PIECE = 2**14

_STRING = rb'"(?>[^"\\]++|\\.)*+"'
_UP_TO_A_LIST = re.compile(rb'(?>[^"[]++|%b)*+\[' % _STRING)
_VALUE = rb'(?>[^",\]]++|%b)*+' % _STRING
_PIECE = re.compile(rb"%b(?>,%b){0,%d}+" % (_VALUE, _VALUE, VALUES_PER_PIECE - 1))


def take_out_lists(body: bytes) -> tuple[bytes, list[list[slice]]]:
    """The body with its n-th list replaced by `[n]`, and where the pieces of each list lie.

    `{"a":[5,6],"b":[7]}` becomes `{"a":[0],"b":[1]}`. Nothing is checked: if the body is not valid
    JSON with flat lists, then the outline or one of the pieces is not either.
    """
    outline: list[bytes] = []
    lists: list[list[slice]] = []
    at = 0
    while opening := _UP_TO_A_LIST.match(body, at):
        outline.append(b"%b%d" % (opening[0], len(lists)))
        lists.append(list(_pieces(body, opening.end())))
        at = lists[-1][-1].stop
    return b"".join([*outline, body[at:]]), lists


def _pieces(body: bytes, start: int) -> Iterator[slice]:
    while piece := _PIECE.match(body, start):
        yield slice(*piece.span())
        if not body.startswith(b",", piece.end()):
            return
        start = piece.end() + 1
