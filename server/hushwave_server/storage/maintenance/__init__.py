"""What an operator asks for: export, erasure, verification, backup, and the health of the disk.

May import every part of storage but `store`.
"""
