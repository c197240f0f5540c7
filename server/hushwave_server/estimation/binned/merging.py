"""Tables with a column for each bin, whose first row is the bins' keys."""

from collections.abc import Sequence

import numpy as np

from hushwave_shared.arrays import Integers, run_edges


def merged(tables: list[Integers], combine: Sequence[np.ufunc]) -> Integers:
    """One column for each key, ascending. `combine` has the function that merges each row."""
    table = np.hstack(tables)
    if (table[0, 1:] < table[0, :-1]).any():
        table = table.take(np.argsort(table[0], kind="stable"), axis=1)
    firsts = run_edges(table[0])[:-1]
    return np.stack([how.reduceat(row, firsts) for how, row in zip(combine, table, strict=True)])
