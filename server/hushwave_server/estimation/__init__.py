"""Sums in, estimates out: numpy and scipy alone, with no web and no SQL."""
