"""From text cells to one reading for each device and slot.

`series` runs the steps: `parse` (with `numbers` and `times`), `zones`, sorting, and `intervals` or
`registers`, asking `evidence` what the file means.
`slots` then fits the series to a stream. This imports `files.read`, `files.detect` and `meters`.
"""
