"""The commands of the Dockerfile and of docker-compose.yml, run outside a container."""

import json
import re
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.api.calls import REPORT, bearer
from tests.support.reports import KERNELS
from tests.support.server import (
    PATIENCE_SECONDS,
    clean_environment,
    free_port,
    is_listening,
    wait_until,
)

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def instruction(pattern):
    return json.loads(re.search(rf"^{pattern} (\[.*\])$", DOCKERFILE, re.MULTILINE)[1])


def on_loopback(command, ports, programs):
    """The same command, on ports that are free here and with the programs installed here."""
    text = json.dumps(command).replace("0.0.0.0", "127.0.0.1")
    program, *arguments = json.loads(re.sub("|".join(ports), lambda m: str(ports[m[0]]), text))
    return [programs / program, *arguments]


def sample(metrics, name, **labels):
    families = text_string_to_metric_families(metrics)
    return sum(s.value for f in families for s in f.samples if (s.name, s.labels) == (name, labels))


def test_the_image_is_built_from_all_the_packages_and_nothing_private():
    copied = {
        name for line in re.findall(r"^COPY (\w.*) \S+$", DOCKERFILE, re.M) for name in line.split()
    }
    admitted = set(re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.M))
    assert copied == admitted >= {package.parent.name for package in ROOT.glob("*/hushwave_*")}
    assert all((ROOT / name).exists() for name in copied)


def test_the_composed_services_start_serve_and_stop(postgres, postgres_url, tmp_path):
    port, programs = free_port(), Path(sys.executable).parent
    ports = {"8000": port, "5432": postgres.port}
    database_check = SERVICES["database"]["healthcheck"]["test"][1:]
    subprocess.run(on_loopback(database_check, ports, postgres.programs), check=True)

    server, server_check = SERVICES["server"], on_loopback(instruction(" +CMD"), ports, programs)
    assert server["command"][:-2] == instruction("CMD")
    assert subprocess.run(server_check, capture_output=True).returncode != 0
    settings = dict.fromkeys(server["environment"], "") | {"HUSHWAVE_DATABASE_URL": postgres_url}
    command = on_loopback(instruction("ENTRYPOINT") + server["command"], ports, programs)
    with subprocess.Popen(command, cwd=tmp_path, env=clean_environment(**settings)) as process:
        try:
            wait_until(lambda: is_listening(port))
            subprocess.run(server_check, check=True)
            token_file = tmp_path / "hushwave.token"
            assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
            assert_workers_count_together(port, token_file.read_text().strip())
        finally:
            process.terminate()
        assert process.wait(PATIENCE_SECONDS) == 0


def assert_workers_count_together(port, token):
    # A new connection for each request, so that either worker may take it.
    headers = bearer(token) | {"Connection": "close"}
    with httpx.Client(
        base_url=f"http://127.0.0.1:{port}",
        headers=headers,
        timeout=PATIENCE_SECONDS,
        trust_env=False,
    ) as http:
        http.post("/v1/streams", json={"name": "homes", "alpha": 1, "kernel": KERNELS["range"]})
        for index in range(40):
            http.post("/v1/streams/homes/reports", json=REPORT | {"index": index})
        assert http.get("/v1/streams/homes/estimate").json()["reports"] == 40

        def counts():
            metrics = http.get("/metrics").text
            assert "homes" not in metrics
            assert "hushwave_fold_seconds_count" in metrics
            return [
                sample(
                    metrics, "hushwave_request_seconds_count", route="send_reports", status="202"
                ),
                sample(metrics, "hushwave_reports_accepted_total"),
                sample(metrics, "hushwave_reports_folded_total"),
                sample(metrics, "hushwave_backlog_reports"),
            ]

        wait_until(lambda: counts() == [40, 40, 40, 0])
