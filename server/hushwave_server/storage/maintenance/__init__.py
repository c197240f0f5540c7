"""What an operator asks for: export, erasure, verification, backup, and the health of the disk.

Also the background work that no report waits for: the stored sums of segments.

May import every part of storage but `store`.
"""
