"""Find a table's header, and the role of each column, from its first rows and the options.

This imports `files.read`, and nothing of `files.normalize`.
"""
