"""Green Button XML: an Atom feed whose entries, tied by links, are those of NAESB's ESPI."""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from hushwave_client.files.errors import FileError
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.records import as_csv

# ESPI's codes.
_UNITS = {"38": "W", "42": "m³", "72": "Wh", "73": "varh", "119": "ft³", "169": "therms"}
_DIRECTIONS = {"1": "delivered", "4": "net", "19": "received"}
_UNTRUSTED_QUALITIES = {"10", "12"}  # questionable, and forecast


def green_button_as_csv(content: bytes, options: FileOptions) -> bytes:
    """A row for each interval. `series` numbers the feed's meter readings, from 1."""
    try:
        # Without a document type there are no entities, which could expand or name other files.
        parser = ElementTree.XMLParser(encoding=options.encoding, forbid_dtd=True)
        parser.feed(content)
        feed = parser.close()
    except DefusedXmlException:
        raise FileError("this XML declares a document type, which is not safe to read") from None
    except ParseError as error:
        raise FileError(f"line {error.position[0]}: this XML is damaged or cut short") from None
    except (LookupError, ValueError):
        raise FileError("this XML is in an encoding that is not read; save it as UTF-8") from None
    if feed.find(".//{*}IntervalReading") is None:
        raise FileError("this XML holds no Green Button intervals; export the readings as CSV")
    try:
        return as_csv(_rows(feed), len(content))
    except (ValueError, ArithmeticError, OSError):
        raise FileError("a Green Button interval lacks its start, or has a bad number") from None


def _rows(feed: Element) -> Iterator[tuple[object, ...]]:
    entries = feed.findall("{*}entry") or [feed]
    types = {
        "".join(_links(entry, "self")): found
        for entry in entries
        if (found := entry.find(".//{*}ReadingType")) is not None
    }
    # A meter reading links to its type, and its own address begins those of its blocks.
    type_of_series = {
        address: types[related]
        for entry in entries
        for related in _links(entry, "related")
        if related in types
        for address in _links(entry, "self") + _links(entry, "related")
    }
    kinds = feed.findall(".//{*}ReadingType") or [Element("")]
    numbers: dict[str, int] = {}
    yield "start", "end", "value", "unit", "direction", "series", "quality"
    for entry in entries:
        if not (readings := entry.findall(".//{*}IntervalReading")):
            continue
        address = "".join((_links(entry, "up") or _links(entry, "self"))[:1])
        series = address.partition("/IntervalBlock")[0]
        kind = type_of_series.get(address, type_of_series.get(series))
        if kind is None and kinds[1:]:
            raise FileError("this Green Button feed does not say which unit each block is in")
        kind = kinds[0] if kind is None else kind
        power = int(_text(kind, "powerOfTenMultiplier") or 0)
        stated = (
            _UNITS.get(_text(kind, "uom")),
            _DIRECTIONS.get(_text(kind, "flowDirection")),
            f"series {numbers.setdefault(series, len(numbers) + 1)}",
        )
        usual_duration = _text(kind, "intervalLength") or 0
        for reading in readings:
            start = int(float(_text(reading, "timePeriod/{*}start")))
            end = start + int(_text(reading, "timePeriod/{*}duration") or usual_duration)
            value = _text(reading, "value")
            qualities = {(each.text or "").strip() for each in reading.findall("*/{*}quality")}
            yield (
                *(datetime.fromtimestamp(time, UTC) for time in (start, end)),
                float(Decimal(value).scaleb(power)) if value else None,
                *stated,
                "invalid" if qualities & _UNTRUSTED_QUALITIES else "valid",
            )


def _links(entry: Element, relation: str) -> list[str]:
    return [link.get("href", "") for link in entry.findall(f"{{*}}link[@rel='{relation}']")]


def _text(element: Element, name: str) -> str:
    return element.findtext(f"{{*}}{name}", "").strip()
