"""Standard errors and intervals, whatever the kernel.

`jackknife` has the arithmetic, `groups` chooses what it leaves out, and `moments` gives the scores'
means and covariances. This package imports nothing else from `estimation`.
"""
