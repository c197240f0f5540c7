"""From the inbox into tiles and summaries, exactly once, and when to do so.

May import `ingest`, `scan` and the layers below them.
"""
