"""Simulations that the tests run briefly and the benchmarks run at length.

    processes   Gaussian processes whose spectra are known
    simulate    the real meter data, and readings privatized with seeded noise
    rivals      the paper's and Kroll's estimators, and the error by which all are scored
    gaussian    the spectrum's risk and band on those processes
    meters      the same on real meters
    cycles      readings whose cycles are known, and the cycles named for them
    smoothing   the error of the smoothed autocorrelation, over that of the measured one
    laws        the paper's rates of convergence
    questions   the comparison, the planner and a pilot stream, on real homes
    coverage    the intervals, the significance tests and the planner

The benchmarks import from here; nothing under tests/ imports from benchmarks/.
"""
