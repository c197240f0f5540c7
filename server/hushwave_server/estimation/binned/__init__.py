"""Mean readings in bins of time: the load profile, and the series over real dates.

`narrowing` selects days of the week and hours of the day.
`wall_clock` tells when slots fall, and `local_bins` and `steps` which bin each is in. `curves`
turns the bins' totals into means, and `extremes` finds their peak. `few_devices` finds the bins
that a caller without the export grant may not see. `merging` adds up tables by bin.

Of `estimation`, this package may import `kernels`, `uncertainty` and `answers`.
"""
