"""Answers as people see them: `text` for a terminal, `tables` for CSV and pandas, and `plots`.

Each has a function for each kind of answer, and `formatting` holds the wording and rounding that
they share. May import only `hushwave_shared`. Import `plots` late: it needs matplotlib, an extra.
"""
