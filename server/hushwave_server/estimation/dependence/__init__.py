"""How readings depend on earlier ones: autocorrelation and autocovariance, and tests of them.

`efficient` and `paper` are the two methods, and each returns `Statistics`. Of `estimation`, this
package may import `kernels`, `uncertainty` and `answers`.
"""
