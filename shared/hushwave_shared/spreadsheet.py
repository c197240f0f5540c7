"""Keep users' text from becoming a formula when a CSV file is opened in a spreadsheet."""

import re

# Text such as '=1, which only looks escaped, gets another apostrophe. Otherwise undoing the
# escape would remove an apostrophe that belongs to the text.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. Other text is unchanged."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def quoted_cell(text: str) -> str:
    """A user's text as one cell of a CSV file, safe to open in a spreadsheet.

    It is always quoted, since a spreadsheet may be set to split on ';' or on spaces.
    """
    return '"' + escape_formula(text).replace('"', '""') + '"'
