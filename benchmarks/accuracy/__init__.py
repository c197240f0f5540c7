"""The accuracy study. Run it as `python -m benchmarks.accuracy`."""
