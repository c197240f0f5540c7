"""The database's URL: its forms, and how a message may name it."""

import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from sqlalchemy import URL, exc, make_url

from hushwave_server.storage.errors import CannotOpen

_FORMS = "sqlite:///path/to/file.db or postgresql://user:password@host/database"
# libpq's form. SQLAlchemy's parser knows only one host, and takes part of a password for the host
# if the password has an @.
_POSTGRES = re.compile(
    r"postgres(?:ql(?:\+psycopg)?)?://"
    r"(?:(?P<user>[^:/]*)(?::(?P<password>.*))?@)?(?P<hosts>[^/@?]*)(?:/(?P<database>[^?]*))?\??"
)
_QUERY_START = re.compile(r"\?(?=\w+=)")
_HOST = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]*))(?::(?P<port>\d*))?")


def parse_url(url: str) -> URL:
    try:
        parsed = _parse_postgres(url) if url.startswith("postgres") else _parse_sqlite(url)
    except (exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None:
        raise CannotOpen(f"the database URL must have the form {_FORMS}")
    return parsed


def sqlite_file(url: str) -> Path | None:
    """The file that a database URL names, or None for PostgreSQL."""
    parsed = parse_url(url)
    return Path(str(parsed.database)) if parsed.get_backend_name() == "sqlite" else None


def without_secrets(url: URL) -> str:
    """For messages. Of the query only the hosts are shown, since several options are secrets."""
    shown = {option: value for option, value in url.query.items() if option in ("host", "port")}
    return unquote(str(url.set(drivername=url.get_backend_name(), query=shown)))


def _parse_sqlite(url: str) -> URL | None:
    parsed = make_url(url)
    is_file = parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:")
    return parsed if is_file else None


def _parse_postgres(url: str) -> URL | None:
    base, *query = _QUERY_START.split(url, maxsplit=1)
    parts = _POSTGRES.fullmatch(base)
    if parts is None:
        return None
    hosts, ports = [], []
    for address in parts["hosts"].split(","):
        match = _HOST.fullmatch(address)
        if match is None:
            return None
        hosts.append(unquote(match["ipv6"] or match["name"]))
        ports.append(match["port"] or "")
    user, password, database = (
        unquote(part) if part else None for part in parts.group("user", "password", "database")
    )
    parsed = URL.create("postgresql+psycopg", user, password, database=database)
    if len(hosts) == 1:
        parsed = parsed.set(host=hosts[0] or None, port=int(ports[0]) if ports[0] else None)
    else:
        parsed = parsed.set(query={"host": ",".join(hosts), "port": ",".join(ports)})
    return parsed.update_query_pairs(parse_qsl("".join(query)))
