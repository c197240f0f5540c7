"""From a meter's samples to readings for slots: registers, spacing and aggregation.

Samples come as arrays, sorted by device and then by time. `same_device` says, for each sample but
the last, whether the next is of the same device. Problems come back as masks for the caller to
word, so nothing here knows of files or lines. This imports only numpy and `hushwave_shared`.
"""
