"""The server's settings, all read from the environment. docs/deployment.md lists them."""

import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Self

from hushwave_server.storage.db.url import sqlite_file
from hushwave_shared.errors import HushwaveError, InvalidInput

DEFAULT_DATABASE_URL = "sqlite:///hushwave.db"

_TOKEN = re.compile(r"[!-~]+")
_ORIGIN = re.compile(r"\*|https?://[^/\s]+")


@dataclass(frozen=True)
class Settings:
    database_url: str = field(repr=False)
    admin_token: str = field(repr=False)
    # Where the token came from, for messages: a variable's name or a file's path.
    admin_token_source: str
    cors_origins: tuple[str, ...]

    @classmethod
    def from_environment(cls) -> Self:
        """Read the settings, making the admin token's file if it is wanted and missing."""
        url = database_url()
        source = "HUSHWAVE_ADMIN_TOKEN"
        token = os.environ.get(source, "").strip()
        if not token:
            path = Path(os.environ.get("HUSHWAVE_ADMIN_TOKEN_FILE") or _default_token_file(url))
            source = str(path.absolute())
            token = _read_or_make_token(path)
        if not _TOKEN.fullmatch(token):
            raise InvalidInput(source, "must hold one token: printable ASCII, with no spaces")
        return cls(url, token, source, _cors_origins())


def database_url() -> str:
    return os.environ.get("HUSHWAVE_DATABASE_URL") or DEFAULT_DATABASE_URL


def existing_database_url() -> str:
    """The database's URL. Refuses a missing SQLite file, which opening would create empty."""
    file = sqlite_file(database_url())
    if file is not None and not file.exists():
        raise InvalidInput("HUSHWAVE_DATABASE_URL", f"there is no database at {file.absolute()}")
    return database_url()


def _default_token_file(url: str) -> Path:
    return (sqlite_file(url) or Path("hushwave")).with_name("hushwave.token")


def _read_or_make_token(path: Path) -> str:
    try:
        if not path.exists():
            # Write a draft, then link it into place. Linking fails if the file exists, so servers
            # that start together all read the same token, and never a half-written one.
            with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                print(f"hw_{secrets.token_hex(24)}", file=draft, flush=True)
                os.fsync(draft.fileno())
                path.hardlink_to(draft.name)
        return path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise HushwaveError(
            f"cannot keep the admin token in {path.absolute()}: {error.strerror}. "
            "Check that directory, or set HUSHWAVE_ADMIN_TOKEN"
        ) from None


def _cors_origins() -> tuple[str, ...]:
    listed = os.environ.get("HUSHWAVE_CORS_ORIGINS", "").replace(",", " ").split()
    origins = tuple(origin.lower().removesuffix("/") for origin in listed)
    if not all(map(_ORIGIN.fullmatch, origins)):
        raise InvalidInput(
            "HUSHWAVE_CORS_ORIGINS", "list origins such as https://example.org, with no path"
        )
    return origins
