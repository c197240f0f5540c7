"""The mechanics of HTTP: bodies, headers and queries, problems, the fast path, the connection.

May import service, storage's errors and the shared package, and nothing else in `api`.
"""
