"""`hushwave-server demo`. Imports come late, so that --help is quick and needs no extra."""

import signal
from pathlib import Path

import click

from hushwave_shared.console import print_in_utf8


@click.command()
@click.option("--once", is_flag=True, help="Exit after printing the estimates.")
@click.option(
    "--port",
    default=8000,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="If it is taken, a free one is used.",
)
@click.option(
    "--sample",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Instead, write a simulated meter export to this new CSV file.",
)
def demo(once: bool, port: int, sample: Path | None) -> None:
    """Run simulated meters against a temporary server, and compare with the truth."""
    print_in_utf8()
    if sample is not None:
        from hushwave_server.demo.sample import write_sample

        click.echo(f"Wrote {write_sample(sample):,} simulated readings to {sample}.")
        return
    # Treat `kill` and a closed terminal as Ctrl-C, so that the temporary database is deleted.
    for name in {"SIGTERM", "SIGHUP"} & set(signal.Signals.__members__):
        signal.signal(signal.Signals[name], signal.default_int_handler)
    try:
        from hushwave_server.demo.tour import run

        run(port, once=once)
    except KeyboardInterrupt:
        if once:
            raise
