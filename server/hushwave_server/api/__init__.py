"""The HTTP API: thin routes over `service`.

`app.py` assembles it. `routes/` has a module for each group of routes, `dependencies.py` what a
route can ask for, `polling.py` what makes a question a route, `openapi.py` the document, `docs/`
Swagger UI, and `http/` the mechanics of HTTP.

May import service, storage, estimation, reports, settings, the dashboard's router and the shared
package. Only `serving.py` and the demo import it.
"""
