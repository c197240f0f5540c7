"""What exists, apart from reports: streams, device names and tokens.

May import `formats` and `db`.
"""
