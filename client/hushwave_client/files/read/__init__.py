"""From a file's bytes to a table of text cells. To add a file format, see `formats.py`.

Of the client, this imports only `files.errors` and `files.options`.
"""
