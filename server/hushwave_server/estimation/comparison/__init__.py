"""Two selections of a stream, side by side.

`selections` makes the answer, and `differences` holds its arithmetic. Of `estimation`, this package
may import `dependence`, `binned` and all below them.
"""
