"""A summary's payloads as stored: one table for each section, and one sealed blob for each key."""

from sqlalchemy import Connection, Table

from hushwave_server.reports.summaries.base import EncodedSummary, ReadPayloads, Section
from hushwave_server.storage.db import schema
from hushwave_server.storage.formats.blobs import ENVELOPE_BYTES, read_blobs, seal

_TABLES: dict[Section, Table] = {"sums": schema.sums, "device_totals": schema.device_totals}


def payload_reader(connection: Connection, stream_key: int) -> ReadPayloads:
    """How a summary reads what is stored of it. A payload that fails its check raises Damaged."""

    def read(section: Section, keys: list[int]) -> dict[int, bytes]:
        blobs = read_blobs(connection, _TABLES[section], stream_key, keys) if keys else {}
        return {key: blob[ENVELOPE_BYTES:] for key, blob in blobs.items()}

    return read


def summary_blobs(encoded: EncodedSummary) -> dict[Table, dict[int, bytes]]:
    """The blobs to write to each summary table. An empty payload stays empty, to delete its row."""
    return {
        table: {
            key: seal(payload) if payload else b""
            for key, payload in encoded.payloads.get(section, {}).items()
        }
        for section, table in _TABLES.items()
    }
