"""What a report is once stored, and how reports add up.

`codes`, `keys`, `rows` and `arrivals` lay reports out in arrays, and `blocks` cuts time by where
they lie. `scores`, `pair_sums` and `sums` do the arithmetic, and `summaries` says which of it each
kernel needs. `source` is how an estimator gets at it all, through `scanned`.

Storage and estimation both import this package. It imports `hushwave_shared` and no other part of
the server, and knows nothing of SQL or HTTP.
"""
