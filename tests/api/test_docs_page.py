"""Swagger UI at /docs, in a real Chromium that can reach no other host."""

from playwright.sync_api import expect, sync_playwright

from hushwave_server.api.openapi import operations
from tests.api.calls import holder_of
from tests.dashboard.browser import PATIENCE_MS, launch


def execute(page, operation_id, **parameters):
    """Try an operation as the page offers it, and return the part that shows the response."""
    operation = page.locator(f".opblock[id$='-{operation_id}']")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    for name, value in parameters.items():
        operation.locator(f"tr[data-param-name='{name}'] input").fill(value)
    operation.get_by_role("button", name="Execute").click()
    return operation.locator(".live-responses-table .response")


def test_the_page_shows_every_route_and_tries_requests_with_a_token(server):
    document = server.http.get("/openapi.json").json()
    stream = server.create_stream()
    token = holder_of(server, role="admin")["Authorization"].removeprefix("Bearer ")
    requests, errors = [], []
    with sync_playwright() as playwright, launch(playwright) as browser:
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error.message))
        # Whatever the content security policy blocks is an error on the console.
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        policy = page.goto(f"{server.url}/docs").headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
        expect(page.locator(".opblock")).to_have_count(len(list(operations(document))))

        page.get_by_role("button", name="Authorize", exact=True).click()
        dialog = page.locator(".modal-ux")
        dialog.locator("input").fill(token)
        dialog.locator("button.authorize").click()
        dialog.locator("button.btn-done").click()

        expect(execute(page, "send_reports", name=stream.name)).to_contain_text('"accepted": 2')
        expect(execute(page, "get_estimate", name=stream.name)).to_contain_text('"reports": 2')
        assert page.evaluate("localStorage.length + sessionStorage.length") == 0
    assert errors == []
    assert [url for url in requests if not url.startswith(f"{server.url}/") or token in url] == []
