"""What the server does, with no HTTP: authorize, ingest, answer, label, export and erase.

`Service` holds what the requests of one process share: the store, the lookups, the cache of
answers and the metrics. The modules named by verbs act on it.

May import storage, estimation, reports and the shared package. Never `api`, FastAPI, Starlette or
uvicorn: failures are the exceptions of `errors.py`, and `api/http/problems.py` gives each a status.
"""

from hushwave_server.service.service import Service

__all__ = ["Service"]
