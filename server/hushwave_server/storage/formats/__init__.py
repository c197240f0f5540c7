"""How tiles and summaries are stored as checksummed blobs. docs/storage.md gives the bytes.

May import `db` and `hushwave_server.reports`.
"""
