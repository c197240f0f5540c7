"""Where the analyst's commands put their results: the terminal, a figure or a private file."""

import functools
import os
from pathlib import Path
from typing import IO

import click

from hushwave_client.analyst import Comparison, Estimate, Plan, Profile, Series
from hushwave_client.analyst.answers import Tabular
from hushwave_client.analyst.render.formatting import cautions
from hushwave_shared import tables
from hushwave_shared.errors import InvalidInput
from hushwave_shared.results import Answer


def print_answer(answer: Tabular, stream: str | None, as_json: bool, as_csv: bool) -> None:
    """Print JSON, CSV or else a summary, which begins with the stream's name if there is one."""
    if as_json and as_csv:
        raise click.UsageError("choose one of --json and --csv")
    if as_json:
        click.echo(answer.model_dump_json())
    elif as_csv:
        rows = answer.rows()
        names = list(dict.fromkeys(name for row in rows for name in row))
        click.echo(tables.as_csv(names, rows), nl=False)
        if isinstance(answer, Answer):
            for caution in cautions(answer):
                click.echo(caution, err=True)
    else:
        click.echo(f"{click.style(stream, bold=True)}: {answer}" if stream else str(answer))


def save_plot(
    answer: Estimate | Profile | Series | Comparison | Plan, title: str | None, path: Path | None
) -> None:
    """Draw the answer in the format that the suffix of `path` names. With no path, do nothing."""
    if path is None:
        return
    import matplotlib
    from matplotlib import pyplot

    matplotlib.use("agg")
    figure = answer.plot(title)
    try:
        # Given no format, matplotlib would add ".png" to a name that has no suffix.
        figure.savefig(path, format=path.suffix[1:] or "png", dpi=150)
    except ValueError as error:
        raise InvalidInput("plot", str(error)) from None
    finally:
        pyplot.close(figure)
    click.echo(f"Drew {path}", err=True)


def new_private_file(path: Path) -> IO[bytes]:
    """Create a file that only its owner can read, for tokens or reports. Fail if it exists."""
    return open(path, "xb", opener=functools.partial(os.open, mode=0o600))
