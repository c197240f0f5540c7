"""Connections, locks, tables and migrations, on SQLite or PostgreSQL.

`Database` is the way in. All that differs between the two is in `sqlite*` and `postgres*`.

The lowest layer of storage: it imports only `storage.errors`.
"""
