"""A broker and a topic, as a URL names them."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_TOPIC = re.compile(r"(([^/+#\0]*|\+)/)*([^/+#\0]*|\+|#)")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    uses_tls: bool
    topic: str
    username: str | None
    password: str | None = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address":
        """No error quotes the URL, which may hold a password."""
        # In a topic, # and ? start no fragment and no query.
        match = re.fullmatch(r"(mqtts?)://([^/]+)/(.+)", url)
        address = None
        with suppress(ValueError):
            if match and "@" not in match[3] and (place := urlsplit(f"//{match[2]}")).hostname:
                place.hostname.encode("idna")
                address = cls(
                    place.hostname,
                    place.port or _PORTS[match[1]],
                    match[1] == "mqtts",
                    unquote(match[3]),
                    place.username and unquote(place.username),
                    place.password and unquote(place.password),
                )
        if address is None:
            raise ValueError(
                "write mqtt://HOST:PORT/TOPIC, or mqtts:// for TLS, or - for standard input. "
                "In a password write / as %2F and # as %23, and in a topic @ as %40"
            )
        if not _TOPIC.fullmatch(address.topic):
            raise ValueError("in a topic, + stands for one whole level, and # for all at the end")
        return address

    @property
    def broker(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def has_wildcard(self) -> bool:
        return "+" in self.topic or "#" in self.topic

    def matched_levels(self, topic: str) -> tuple[str, ...]:
        """The levels of a message's topic that stand where the wildcards do."""
        levels, pattern = topic.split("/"), self.topic.split("/")
        matched = [level for level, part in zip(levels, pattern, strict=False) if part == "+"]
        return (*matched, *levels[len(pattern) - 1 :]) if pattern[-1] == "#" else tuple(matched)
