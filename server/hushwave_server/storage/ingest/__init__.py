"""From a checked batch to a durable row of the inbox.

May import `catalog`, `formats` and `db`.
"""
