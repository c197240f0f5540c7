"""What exists, apart from reports: streams, device names, labels and tokens.

May import `formats` and `db`.
"""
