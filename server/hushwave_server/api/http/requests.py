"""Reading the token and the query of a request."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, get_origin
from urllib.parse import parse_qsl

from pydantic import ValidationError

from hushwave_server.service.authorize import TOKEN_FIELD
from hushwave_server.service.errors import InvalidToken
from hushwave_shared.errors import InvalidInput, invalid_input
from hushwave_shared.queries import Query

# As ASGI gives them: names are in lower case.
RawHeaders = Mapping[bytes, bytes]

# Pollers repeat the same few queries, so the latest are kept parsed.
_CACHED_QUERIES = 256
# An error names the parameter at fault, but does not echo a name of any length.
_MAX_ECHOED_LENGTH = 64


def bearer_token(headers: RawHeaders) -> bytes:
    """The TOKEN of `Authorization: Bearer TOKEN`."""
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    token = token.strip()
    if scheme.lower() != b"bearer" or not token:
        raise InvalidToken("send a token, as 'Bearer TOKEN'", TOKEN_FIELD)
    return token


@lru_cache(maxsize=_CACHED_QUERIES)
def parse_query(model: type[Query], query_string: bytes) -> Query:
    """The query as a `model`. Unknown parameters raise InvalidInput, as do repeated ones.

    Only a field that is a tuple may repeat.
    """
    values: dict[str, Any] = {}
    for key, value in parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True):
        if key in model.model_fields and get_origin(model.model_fields[key].annotation) is tuple:
            values.setdefault(key, []).append(value)
        elif key in values:
            raise InvalidInput(key[:_MAX_ECHOED_LENGTH], "is given twice; give it once")
        else:
            values[key] = value
    try:
        return model.model_validate(values, by_alias=True, by_name=False)
    except ValidationError as error:
        raise invalid_input(error, "query") from None
