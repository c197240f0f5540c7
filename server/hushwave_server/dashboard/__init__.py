"""The dashboard: a static page that polls the API. It holds no data, so it needs no token."""

from hushwave_server.dashboard.routes import router

__all__ = ["router"]
