"""What commands share: options and their checks, and errors without a traceback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click
from pydantic import ValidationError

from hushwave_shared.clock import iana_zones
from hushwave_shared.errors import HushwaveError, invalid_input
from hushwave_shared.limits import MAX_MAGNITUDE

Command = TypeVar("Command", bound=Callable[..., Any])

# The pip extra that installs each optional module.
_EXTRA_OF_MODULE = {
    "bs4": "files",
    "defusedxml": "files",
    "nemreader": "files",
    "pandas": "files",
    "pyarrow": "files",
    "python_calamine": "files",
    "matplotlib": "analysis",
    "paho": "mqtt",
}


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several options as one decorator, listed in help in the order given."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


# An option that is left out is None, and `Connection` then reads it from the environment.
server_options = stacked(
    click.option("--url", metavar="URL", help="The server.  [default: $HUSHWAVE_URL]"),
    click.option("--token", metavar="TOKEN", help="Its token.  [default: $HUSHWAVE_TOKEN]"),
    click.option("--allow-http", is_flag=True, help="Allow plain HTTP beyond this machine."),
)


def zone_name(name: str) -> str:
    """The IANA name, however its letters were cased."""
    known = {zone.lower(): zone for zone in iana_zones()}
    if name.lower() not in known:
        raise ValueError("use an IANA name, such as Europe/London or UTC")
    return known[name.lower()]


def factor(text: str) -> float:
    if not 1 / MAX_MAGNITUDE <= abs(float(text)) <= MAX_MAGNITUDE:
        raise ValueError("must be a finite number other than 0")
    return float(text)


def slots_or_duration(text: str) -> int | str:
    """A number of slots, or a length of time that is left as text."""
    return int(text) if text.isdecimal() else text


privacy_options = stacked(
    click.option(
        "--max-alpha",
        type=float,
        required=True,
        help="The most privacy that one reading may cost; with sketch, one epoch.",
    ),
    click.option(
        "--min-epoch",
        metavar="LENGTH",
        type=slots_or_duration,
        help="Refuse a stream unless one α covers this long, such as 7d.",
    ),
)

state_options = stacked(
    click.option("--budget", type=float, help="The most α a device may spend, over all streams."),
    click.option(
        "--budget-window",
        metavar="LENGTH",
        type=slots_or_duration,
        help="Apply the budget to any time this long, such as 24h.",
    ),
    click.option(
        "--state",
        metavar="PATH",
        help="Where spent slots are remembered.  [default: $HUSHWAVE_STATE or your state folder]",
    ),
)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn what a user can put right into one line and exit status 1."""
    try:
        yield
    except HushwaveError as error:
        raise click.ClickException(str(error)) from None
    except ValidationError as error:
        raise click.ClickException(str(invalid_input(error, "options"))) from None
    except ModuleNotFoundError as error:
        extra = _EXTRA_OF_MODULE.get(str(error.name).partition(".")[0])
        if extra is None:
            raise
        raise click.ClickException(
            f"the {extra} extra is missing ({error.name}): pip install '.[{extra}]' in a checkout"
        ) from None
    except BrokenPipeError:
        raise  # click ends quietly when a reader such as `head` has had enough
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        raise click.ClickException(f"{prefix}{error.strerror or error}") from None
