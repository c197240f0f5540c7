"""From text cells to one reading for each device and slot.

`series` runs the steps: `parse` (with `numbers` and `times`), `zones`, sorting, and `registers`.
`slots` then fits the series to a stream. This imports `files.read`, `files.detect` and `meters`.
"""
