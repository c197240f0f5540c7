"""Connections, locks, tables and migrations, on SQLite or PostgreSQL.

The lowest layer of storage: it imports only `storage.errors`.
"""
