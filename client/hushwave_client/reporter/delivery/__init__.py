"""Getting reports to the server. Nothing here sees a reading.

`outbox` stores reports until they are acknowledged, `batches` sizes them for requests, and
`courier` is the thread that sends them. Of the reporter, they may import `streams` and `state`.
"""
