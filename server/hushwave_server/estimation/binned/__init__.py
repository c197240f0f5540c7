"""Mean readings in bins of time: the load profile, and the local bins that it uses.

Of `estimation`, this package may import `kernels`, `uncertainty` and `answers`.
"""
