from importlib.resources import files

import httpx


def test_the_page_needs_no_token_and_allows_only_its_own_scripts(server):
    response = httpx.get(server.url)
    assert response.headers["Content-Type"] == "text/html; charset=utf-8"
    policy = response.headers["Content-Security-Policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "connect-src 'self'"} <= set(policy)


def test_plotly_comes_from_its_package_compressed_and_is_sent_once(server):
    script = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    first = server.http.get("/static/plotly.min.js")
    assert first.content == script
    assert first.num_bytes_downloaded < len(script) / 2
    assert first.headers["Cache-Control"] == "no-cache"

    again = server.http.get(first.url, headers={"If-None-Match": first.headers["ETag"]})
    assert (again.status_code, again.content) == (304, b"")


def test_a_client_without_gzip_gets_plain_text(server):
    response = server.http.get("/static/main.js", headers={"Accept-Encoding": "identity"})
    assert "Content-Encoding" not in response.headers
    assert response.text.startswith("//")


def test_only_the_pages_own_files_are_served(server):
    assert server.http.get("/static/routes.py").status_code == 404
    assert server.http.get("/static/..%2Froutes.py").status_code == 404
