"""The Hushwave server. Importing this package pulls in none of its parts.

From the top down: `cli` and `demo`; `serving` (uvicorn); `api` (HTTP) with `dashboard`; `service`
(what the server does); `storage` and `estimation`, which do not know each other; `reports`.
"""
