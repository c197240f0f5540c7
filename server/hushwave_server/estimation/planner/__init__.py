"""What a wanted margin takes, before any report is sent.

`forecast` gives one kernel's margin for a fleet and a time, `advice` picks a kernel, and `plans`
makes the answer. Of `estimation`, this package may import `binned` and all below it.
"""
