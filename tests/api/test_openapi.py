import re

import jsonschema_rs
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from hushwave_server.api import examples
from hushwave_server.api.openapi import operations
from tests.api.calls import CLOCK, bearer, filled_stream, path
from tests.support.server import PATIENCE_SECONDS

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
def document(server):
    return server.http.get("/openapi.json", headers={"Authorization": ""}).json()


def test_generated_requests_get_documented_answers_and_no_500(server, postgres_server, document):
    schema, servers = schemathesis.openapi.from_dict(document), (server, postgres_server)
    for template, method, operation in operations(document):
        # A stream for each route, since one of them deletes it.
        name = f"generated-{operation['operationId']}" if "{name}" in template else None
        for api in servers if name else ():
            filled_stream(api, 2, 300, name=name, max_lag=8, **CLOCK)
        try_out(schema[template][method], servers, name)


def try_out(operation, servers, name):
    @given(operation.as_strategy() | operation.as_strategy(schemathesis.GenerationMode.NEGATIVE))
    @settings(
        max_examples=12,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    def call(case):
        if name:
            case.path_parameters["name"] = name
        for api in servers:
            response = case.call(api.url, headers=bearer(api.admin_token), timeout=PATIENCE_SECONDS)
            case.validate_response(response, checks=CHECKS)

    call()


def test_every_field_and_parameter_has_a_description(document):
    described = {
        f"{name}.{field}": each
        for name, schema in document["components"]["schemas"].items()
        for field, each in schema.get("properties", {}).items()
    } | {
        f"{method} {template} {each['name']}": each
        for template, method, operation in operations(document)
        for each in operation.get("parameters", [])
    }
    assert {"JsonBatch.index", "JsonBatch.z1", "JsonBatch.z2"} < described.keys()
    assert [name for name, each in described.items() if not each.get("description")] == []


def test_every_request_body_has_an_example_that_fits_its_schema(document):
    components = document["components"]
    bodies = [operation.get("requestBody") for *_, operation in operations(document)]
    names = set(re.findall(r"schemas/(\w+)", str(bodies)))
    assert names == examples.BY_SCHEMA.keys()
    for name in names:
        (example,) = components["schemas"][name]["examples"]
        schema = {"$ref": f"#/components/schemas/{name}", "components": components}
        jsonschema_rs.validate(schema, example)


def test_the_examples_of_requests_work(server):
    stream = server.create_stream(**examples.BY_SCHEMA["Stream"] | {"name": "as-documented"})
    for target, body in [
        (path(stream, "/reports"), examples.BY_SCHEMA["JsonBatch"]),
        (path(stream, "/device-tokens"), examples.BY_SCHEMA["DeviceTokenRequest"]),
        ("/v1/tokens", examples.BY_SCHEMA["Grant"] | {"stream": stream.name}),
    ]:
        assert server.http.post(target, json=body).is_success
    labels = examples.BY_SCHEMA["LabelChanges"]
    assert server.http.put(path(stream, "/labels"), json=labels).is_success
