"""`hushwave tokens`."""

import io
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import click
from pydantic_core import to_json
from tqdm import tqdm

from hushwave_client.analyst import Analyst, DeviceToken
from hushwave_client.analyst.render import formatting
from hushwave_client.cli import analyst_options
from hushwave_client.cli.output import new_private_file
from hushwave_shared.access import TokenInfo
from hushwave_shared.errors import InvalidInput
from hushwave_shared.names import check_device_name
from hushwave_shared.spreadsheet import quoted_cell

_ROWS_PER_PAGE = 10_000


@click.group()
def tokens() -> None:
    """Create, list and revoke tokens. This takes an admin token."""


@tokens.command()
@click.argument("role", type=click.Choice(["admin", "read", "ingest"]))
@click.option("--stream", metavar="NAME", help="Required for ingest. For read, one stream alone.")
@click.option("--device", metavar="NAME", help="For ingest: the only device it may write as.")
@click.option("--export", is_flag=True, help="For read: also export, and pick out one device.")
@click.option("--label", help="A note on who holds it.")
@analyst_options.json_option
@analyst_options.with_analyst
def create(analyst: Analyst, role: str, as_json: bool, **grant: Any) -> None:
    """Create a token and print it. It is shown this once."""
    issued = analyst.create_token(role, **grant)
    click.echo(issued.model_dump_json() if as_json else issued.token)
    click.echo(f"Keep it: it is not shown again. Its id is {issued.id}.", err=True)


@tokens.command()
@click.argument("stream")
@click.argument("devices", type=click.File(encoding="utf-8-sig"))
@click.option(
    "-o", "--output", type=analyst_options.NEW_FILE, required=True, help="A new CSV file."
)
@analyst_options.with_analyst
def bulk(analyst: Analyst, stream: str, devices: TextIO, output: Path) -> None:
    """Create an ingest token for each device named in the file DEVICES, one name a line.

    The output, which only you can read, has the columns device,id,token.
    """
    names = _read_names(devices)
    # Check the stream's name and the token first, so that a mistake leaves no empty file behind.
    analyst.stream(stream)
    issued = analyst.create_device_tokens(stream, names)
    with io.TextIOWrapper(new_private_file(output), "utf-8", newline="\r\n") as file:
        print(*DeviceToken._fields, sep=",", file=file)
        for each in tqdm(issued, total=len(names), unit=" tokens", delay=1, disable=None):
            file.write(f"{quoted_cell(each.device)},{each.id},{each.token}\n")
    click.echo(f"Wrote {formatting.counted(len(names), 'token')} to {output}.")


def _read_names(file: TextIO) -> list[str]:
    """The device names in the file, in order, without blank lines or repeats."""
    names = {}
    try:
        for number, line in enumerate(file, 1):
            if name := line.strip():
                names[check_device_name(name)] = number
    except UnicodeDecodeError:
        raise InvalidInput(file.name, "is not UTF-8 text; save it as UTF-8") from None
    except InvalidInput as error:
        raise click.ClickException(f"{file.name}, line {number}: {error.problem}") from None
    return list(names)


@tokens.command("list")
@click.option("--stream", metavar="NAME", help="Those of this stream alone.")
@click.option("--device", metavar="NAME", help="Those of this device alone.")
@analyst_options.json_option
@analyst_options.with_analyst
def list_all(analyst: Analyst, stream: str | None, device: str | None, as_json: bool) -> None:
    """List the tokens, without their secrets."""
    found = analyst.tokens(stream, device)
    if as_json:
        click.echo(to_json({"tokens": found}).decode())
        return
    heading = ("id", "role", "stream", "device", "created", "label")
    rows = chain([heading], map(_listing_row, found))
    # A fleet may have a million tokens, so print them a page at a time as they arrive.
    while page := list(islice(rows, _ROWS_PER_PAGE)):
        click.echo(formatting.table(page, "<" * len(heading)))


def _listing_row(token: TokenInfo) -> tuple[str, ...]:
    role = f"{token.role}+export" if token.export else token.role
    scope = (token.stream or "(all)", token.device or "")
    return token.id, role, *scope, str(token.created.date()), token.label or ""


@tokens.command()
@click.argument("token_id", metavar="ID")
@analyst_options.with_analyst
def revoke(analyst: Analyst, token_id: str) -> None:
    """Revoke the token with this ID, as `hushwave tokens list` shows it."""
    analyst.revoke_token(token_id)
    click.echo("Revoked.")
