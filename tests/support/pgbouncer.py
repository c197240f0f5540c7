"""A throw-away PgBouncer in transaction mode, on loopback."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.postgres import USER
from tests.support.server import free_port, is_listening, wait_until

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pgbouncer(cluster):
    """Gives the port on which it serves all the cluster's databases."""
    port = free_port()
    with TemporaryDirectory(prefix="hushwave-pgbouncer-") as directory:
        Path(directory).chmod(0o755)
        config = Path(directory, "pgbouncer.ini")
        config.write_text(
            f"[databases]\n* = host=127.0.0.1 port={cluster.port} user=hushwave\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\n"
            # So that one client's transactions go to different sessions.
            "server_round_robin = 1\n"
        )
        with subprocess.Popen([PGBOUNCER, "--quiet", config], user=USER) as process:
            try:
                wait_until(lambda: is_listening(port) or process.poll() is not None, "PgBouncer")
                assert process.poll() is None, "PgBouncer exited"
                yield port
            finally:
                process.kill()
