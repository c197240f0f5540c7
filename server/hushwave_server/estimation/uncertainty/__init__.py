"""Standard errors and intervals, whatever the kernel.

`jackknife` has the arithmetic, `grouping` chooses what it leaves out, and `moments` gives the
scores' means and covariances. `cut_cycles` and `slow_dependence` correct for spans of time not
being quite alike, and not quite independent. This package imports nothing else from `estimation`.
"""
