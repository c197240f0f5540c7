"""How reports and their sums are stored as checksummed blobs. docs/storage.md gives the bytes.

`tiles` and `patches` hold reports, packed by `packed_codes` and `planes`. `block_sums`,
`slot_totals`, `device_totals` and `segment_sums` hold sums, packed by `packed_numbers`. `version1`
reads the first release's tiles.

May import `db` and `hushwave_server.reports`.
"""
