"""What an operator asks for: erasure, verification and repair, backup and restore.

May import every part of storage but `store`.
"""
