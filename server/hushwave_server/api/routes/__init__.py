"""The routes, a module for each group. A route's docstring is its description at /docs.

A new route takes `dependencies=[needs(Access...)]` and a row in docs/api.md, and a new module's
router joins `ROUTERS`. A new question about a stream is one function in `questions.py`.

May import `api.dependencies`, `api.polling`, `api.http` and all that `api` may.
"""

from hushwave_server.api.routes import (
    export,
    health,
    ingest,
    labels,
    plan,
    questions,
    streams,
    tokens,
)

# Routes are tried in turn, so the busiest come first.
ROUTERS = (
    questions.router,
    ingest.router,
    export.router,
    streams.router,
    labels.router,
    plan.router,
    tokens.router,
    health.router,
)
