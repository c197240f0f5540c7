"""JSON: a list of records at any depth, or one record on each line."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

from hushwave_client.files.errors import FileError
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.cells import CellType, cell_type_of
from hushwave_client.files.read.records import as_csv, cell_text
from hushwave_client.files.read.text import decoded

Record = dict[str, Any]
Path = tuple[str, ...]

_MOST_FIELDS = 1000  # with more, the keys are data, and a table of them would be nearly empty
_SPACE = re.compile(r"[\s\ufeff]*")


def json_as_csv(content: bytes, options: FileOptions) -> bytes:
    """A row for each record. Nested fields get names such as "interval.start"."""
    tables: dict[Path, list[tuple[Record, Record]]] = defaultdict(list)
    try:
        documents = list(_documents(decoded(content, options.encoding)))
        for path, around, record in _records(documents if documents[1:] else documents[0], (), {}):
            tables[path].append((around, record))
    except json.JSONDecodeError as error:
        raise FileError(f"line {error.lineno}: this JSON is damaged or cut short") from None
    except (RecursionError, ValueError):
        raise FileError("this JSON is nested too deeply, or has an endless number") from None
    rows = tables[_choose(tables, options.sheet)]
    names = list(dict.fromkeys(name for around, record in rows for name in chain(record, around)))
    _check_width(names)
    header = ["" if name.isdigit() else name for name in names]
    cells = ([record.get(name, around.get(name)) for name in names] for around, record in rows)
    return as_csv(chain([header], cells), len(content))


def _documents(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        document, at = decoder.raw_decode(text, space.end())
        yield document


def _records(node: Any, path: Path, around: Record) -> Iterator[tuple[Path, Record, Record]]:
    """Each item of each list: the list's path, the fields of what encloses it, and its own."""
    if isinstance(node, dict):
        # Text beside a list may state its unit or device. Numbers there are counts and totals.
        stated = {
            name: value
            for name, value in _fields(node)
            if isinstance(value, str) and cell_type_of(value) is CellType.TEXT
        }
        around = around | stated
        _check_width(around)
        for name, child in node.items():
            yield from _records(child, (*path, name), around)
    elif isinstance(node, list):
        for item in node:
            if isinstance(item, list) and not any(isinstance(each, dict | list) for each in item):
                yield path, around, {str(at): value for at, value in enumerate(item)}
            elif isinstance(item, list):
                yield from _records(item, path, around)
            elif isinstance(item, dict):
                record = dict(_fields(item))
                yield path, around, record
                for name, child in item.items():
                    if isinstance(child, dict | list):
                        yield from _records(child, (*path, name), around | record)


def _fields(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            yield prefix + name, value


def _check_width(names: Record | list[str]) -> None:
    if len(names) > _MOST_FIELDS:
        raise FileError(f"this JSON has records with more than {_MOST_FIELDS:,} different fields")


def _choose(tables: dict[Path, list[tuple[Record, Record]]], wanted: str | None) -> Path:
    """The list that --sheet names, or else the longest with numbers, unless it has a rival."""
    sizes = {
        path: len(rows)
        for path, rows in tables.items()
        if wanted == ".".join(path)
        or any(
            cell_type_of(cell_text(value)) is CellType.NUMBER
            for _, record in rows
            for value in record.values()
        )
    }
    if not sizes:
        raise FileError('this JSON holds no list of records, such as [{"time": ..., "value": ...}]')
    if named := [path for path in sizes if ".".join(path) == wanted]:
        return named[0]
    longest = max(sizes, key=sizes.__getitem__)
    # A list around the longest, or inside it, is part of the same table.
    rivals = [
        path
        for path, size in sizes.items()
        if size >= min(2, sizes[longest]) and path[: len(longest)] != longest[: len(path)]
    ]
    if rivals:
        names = ", ".join(repr(".".join(path)) for path in [longest, *rivals][:20])
        raise FileError(f"this JSON holds several lists; choose one with --sheet: {names}")
    return longest
