"""`hushwave listen`: from a meter's messages to reports, with every sample in memory only.

A source (`broker` or `lines`) runs in a thread of its own and hands each message to the `inbox`,
which reads it through `payloads`. The `listener` takes the samples from there, turns them into
slots with `meters`, and records those through the public `Reporter`. Only `broker` needs paho-mqtt.
"""
