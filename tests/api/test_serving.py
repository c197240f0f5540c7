"""`hushwave-server serve`: its settings, its refusals to start, and how it stops."""

import json
import shutil
import socket
import ssl
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from hushwave_server import cli, serving
from hushwave_server.settings import Settings
from hushwave_server.storage import Store
from tests.api.calls import JSON, REPORT, bearer, connect, head, path, read_response
from tests.support.server import (
    PATIENCE_SECONDS,
    SERVER_COMMAND,
    RunningServer,
    clean_environment,
    is_listening,
    wait_until,
)


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", clean_environment())


def refusal(*arguments):
    with pytest.raises(SystemExit) as stopped:
        cli.main(["serve", "--port", "0", *map(str, arguments)])
    return stopped.value.code


def test_servers_that_start_together_make_one_private_admin_token_and_keep_it():
    with ThreadPoolExecutor(8) as pool:
        tokens = set(pool.map(lambda _: Settings.from_environment().admin_token, range(8)))
    (file,) = Path().iterdir()
    assert (file.name, stat.S_IMODE(file.stat().st_mode)) == ("hushwave.token", 0o600)
    assert tokens == {file.read_text().strip()} == {Settings.from_environment().admin_token}


def test_the_admin_token_lies_beside_a_sqlite_file_unless_it_is_set(monkeypatch):
    Path("data").mkdir()
    monkeypatch.setenv("HUSHWAVE_DATABASE_URL", "sqlite:///data/meters.db")
    assert Settings.from_environment().admin_token in Path("data/hushwave.token").read_text()
    Path("secret").write_text("\ufefffrom-a-file\r\n")
    monkeypatch.setenv("HUSHWAVE_ADMIN_TOKEN_FILE", "secret")
    assert Settings.from_environment().admin_token == "from-a-file"
    monkeypatch.setenv("HUSHWAVE_ADMIN_TOKEN", "from-the-environment")
    assert Settings.from_environment().admin_token == "from-the-environment"


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("HUSHWAVE_DATABASE_URL", "mysql://user:secret@localhost/db", "must have the form sqlite"),
        ("HUSHWAVE_DATABASE_URL", "sqlite:///nowhere/meters.db", "nowhere/hushwave.token: No such"),
        ("HUSHWAVE_ADMIN_TOKEN", "two secrets", "HUSHWAVE_ADMIN_TOKEN: must hold one token"),
        ("HUSHWAVE_CORS_ORIGINS", "example.org", "HUSHWAVE_CORS_ORIGINS: list origins"),
    ],
)
def test_a_bad_setting_is_named_and_not_echoed(monkeypatch, setting, value, message):
    monkeypatch.setenv(setting, value)
    assert message in refusal()
    assert "secret" not in refusal()


def test_an_empty_token_file_lets_nobody_in():
    Path("hushwave.token").touch()
    assert "hushwave.token: must hold one token" in refusal()


def test_a_short_admin_token_is_refused_beyond_loopback():
    with pytest.raises(ValueError, match="needs 16 characters"):
        serving.check_exposure("192.0.2.1", Settings("", "secret", "", ()), is_encrypted=True)


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use. Choose another" in refusal("--port", port)


def test_a_sqlite_file_has_one_server_and_one_worker():
    assert "--workers: one process owns a SQLite file" in refusal("--workers", 2)
    with Store("sqlite:///hushwave.db"):
        assert "another Hushwave server is using hushwave.db" in refusal()


def test_a_bad_certificate_is_named():
    Path("cert.pem").write_text("not a certificate")
    assert "--ssl-certfile: give a PEM" in refusal("--ssl-certfile", "cert.pem")
    assert "--ssl-certfile: is required" in refusal("--ssl-keyfile", "cert.pem")


def test_a_missing_postgres_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.setenv("HUSHWAVE_DATABASE_URL", "postgresql://localhost/hushwave")
    assert "[postgres]" in refusal()


def test_a_missing_server_extra_is_named_and_help_works_without_it():
    hide = "import sys; sys.modules.update(dict.fromkeys(['sqlalchemy', 'uvicorn', 'scipy']))"
    script = f"{hide}; from hushwave_server.cli import main; main()"
    helped, served = (
        subprocess.run([sys.executable, "-c", script, word], capture_output=True, text=True)
        for word in ("--help", "serve")
    )
    assert helped.returncode == 0 and "demo" in helped.stdout
    assert served.returncode == 1 and served.stderr.startswith("Error: the server extra is missing")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_with_a_certificate_and_no_settings_it_serves_https_on_loopback():
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    options = ["--port", "0", "--ssl-certfile", "cert.pem", "--ssl-keyfile", "key.pem"]
    command, trust = (
        [*SERVER_COMMAND, "serve", *options],
        ssl.create_default_context(cafile="cert.pem"),
    )
    with subprocess.Popen(command, env=clean_environment(), stdout=subprocess.PIPE) as process:
        try:
            url, token_file = (process.stdout.readline().decode().split()[-1] for _ in range(2))
            assert url.startswith("https://127.0.0.1:")
            admin = bearer(Path(token_file).read_text().strip())
            with httpx.Client(verify=trust, timeout=PATIENCE_SECONDS, trust_env=False) as http:
                assert http.get(f"{url}/v1/streams", headers=admin).json() == {"streams": []}
        finally:
            process.terminate()


def test_sigterm_finishes_the_request_under_way_and_exits_cleanly(sqlite_url):
    body = json.dumps(REPORT).encode()
    with RunningServer(sqlite_url) as server, connect(server) as connection:
        stream = server.create_stream()
        headers = JSON | bearer(server.admin_token) | {"Content-Length": len(body)}
        connection.sendall(head(path(stream, "/reports"), headers | {"Expect": "100-continue"}))
        assert read_response(connection).status_code == 100
        server.process.terminate()
        wait_until(lambda: not is_listening(server.port))
        connection.sendall(body)
        assert read_response(connection).status_code == 202
        assert server.process.wait(PATIENCE_SECONDS) == 0
        assert len(server.log.splitlines()) == 2
    assert not Path("hushwave.db-wal").exists()
    with Store(sqlite_url) as store:
        assert store.describe(store.stream(stream.name)).reports == 1
