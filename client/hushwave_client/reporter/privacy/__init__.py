"""The audit path: all of the reporter that touches a reading.

`intake` takes the caller's readings apart into floats and labels, and `recorder` draws one report
for each slot. On a `sketch` stream, `epoch_recorder` holds them and draws one for each epoch. They
may import any part of the reporter but `Reporter`, and hand it only labels, slots, counts and
reports. Readings go only to `hushwave_shared.readings` and the kernels.
"""
