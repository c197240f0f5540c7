"""How readings depend on earlier ones: autocorrelation and autocovariance, and tests of them.

`efficient`, `paper` and `within_epoch` each return `Statistics`, and `methods` chooses among them.
Of `estimation`, this package may import `kernels`, `uncertainty` and `answers`.
"""
