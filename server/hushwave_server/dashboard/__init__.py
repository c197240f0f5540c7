"""The dashboard: a web page, in `static/`, that polls the API from the browser.

Its files hold no data, so `routes` serves them without a token. It imports nothing else of
Hushwave. The page starts in `static/main.js`, and its charts are listed in `static/figures.js`.
"""

from hushwave_server.dashboard.routes import router

__all__ = ["router"]
