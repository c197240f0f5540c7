"""What every command shares: the options that name a server, and errors without a traceback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click
from pydantic import ValidationError

from hushwave_shared.errors import HushwaveError, invalid_input

Command = TypeVar("Command", bound=Callable[..., Any])

# The pip extra that installs each optional module.
_EXTRA_OF_MODULE = {
    "bs4": "files",
    "pandas": "files",
    "pyarrow": "files",
    "python_calamine": "files",
    "matplotlib": "analysis",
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
