"""`hushwave-server`. Commands import what they need, so that --help works without the extras."""

from importlib import import_module
from pathlib import Path
from typing import Any

import click

from hushwave_shared.errors import HushwaveError

_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _ServerCommands(click.Group):
    """Imports the demo only when it is asked for, and prints errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, "demo"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "demo":
            return super().get_command(ctx, cmd_name)
        demo: click.Command = import_module("hushwave_server.demo.command").demo
        return demo

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().main(*args, **kwargs)
        except ModuleNotFoundError as error:
            cause = (
                f"the server extra is missing ({error.name}): pip install '.[server]' in a checkout"
            )
        except (HushwaveError, OSError) as error:
            cause = str(error)
        raise SystemExit(f"Error: {cause}")


@click.group(cls=_ServerCommands)
@click.version_option(package_name="hushwave")
def main() -> None:
    """Run and look after a Hushwave server.

    HUSHWAVE_DATABASE_URL names the database: by default, hushwave.db in this directory.
    """


@main.command(context_settings={"show_default": True})
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option("--workers", default=1, type=click.IntRange(1), help="Processes; needs PostgreSQL.")
@click.option("--ssl-certfile", type=_EXISTING_FILE, help="Serve HTTPS with this PEM certificate.")
@click.option("--ssl-keyfile", type=_EXISTING_FILE, help="The certificate's key.")
def serve(
    host: str, port: int, workers: int, ssl_certfile: Path | None, ssl_keyfile: Path | None
) -> None:
    """Migrate the database, then serve the API and the dashboard."""
    from hushwave_server import serving
    from hushwave_server.settings import Settings

    serving.serve(Settings.from_environment(), host, port, workers, ssl_certfile, ssl_keyfile)


@main.command()
@click.argument("names", metavar="[STREAM]...", nargs=-1)
@click.option("--repair", is_flag=True, help="Rebuild the sums, and drop what is damaged.")
def verify(names: tuple[str, ...], repair: bool) -> None:
    """Recompute the sums from the tiles, and report any difference.

    Checks every stream unless some are named. On SQLite, stop the server first.
    """
    from hushwave_server.settings import existing_database_url
    from hushwave_server.storage import Store

    all_intact = True
    with Store(existing_database_url()) as store:
        for name in names or [stream.name for stream in store.list_streams()]:
            differences = store.verify(store.stream(name), repair)
            for line in differences:
                click.echo(f"{name}: {line}")
            if repair or not differences:
                click.echo(f"{name}: {'repaired' if differences else 'ok'}")
            else:
                all_intact = False
    if not all_intact:
        raise HushwaveError("differences were found; restore a backup, or add --repair")


@main.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Save the database as one new file, while the server runs."""
    from hushwave_server.settings import existing_database_url
    from hushwave_server.storage.maintenance.backup import back_up

    back_up(existing_database_url(), file)
    click.echo(f"Saved {file}")


@main.command()
@click.argument("file", type=_EXISTING_FILE)
def restore(file: Path) -> None:
    """Fill an empty database, of either kind, from a backup."""
    from hushwave_server.settings import database_url
    from hushwave_server.storage.maintenance.backup import restore_from

    click.echo(f"Restored {restore_from(file, database_url())} stream(s)")


@main.command()
@click.argument("url")
def copy(url: str) -> None:
    """Copy the database to the empty one at URL: from SQLite to PostgreSQL, say.

    Stop the server first, or the copy would miss the reports that come meanwhile.
    """
    from hushwave_server.settings import existing_database_url
    from hushwave_server.storage.maintenance.backup import copy_database

    copied = copy_database(existing_database_url(), url)
    click.echo(f"Copied {copied} stream(s); now set HUSHWAVE_DATABASE_URL to the copy")
