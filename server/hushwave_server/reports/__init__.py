"""What a report is once stored, and how reports add up.

`codes`, `keys`, `rows` and `arrivals` lay reports out in arrays. `scores`, `pair_sums` and `sums`
do the arithmetic on them. `summaries` says what is kept up to date for each kernel, and `source`
is how an estimator gets at it all.

Storage and estimation both import this package. It imports `hushwave_shared` and no other part of
the server, and knows nothing of SQL or HTTP.
"""
