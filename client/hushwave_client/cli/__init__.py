"""The `hushwave` command.

To add a subcommand, write a function of its name in `cli/<name>.py`, and list it in `_SUMMARIES`.
May import any other part of the client; none of them imports this one.
"""

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

# Listed here so that help imports no command: some are slow to load, or need an extra.
_SUMMARIES = {
    "streams": "Create, list, show and delete streams.",
    "preview": "Show how a meter file is understood, and send nothing.",
    "send": "Privatize a meter file and send its reports.",
    "listen": "Privatize a meter's live readings, from MQTT or a pipe.",
    "labels": "Set, list and remove the labels by which --where selects devices.",
    "estimate": "Show a stream's mean, variance, autocorrelation and cycles.",
    "profile": "Show the mean reading by time of day or of week.",
    "series": "Show the mean and the total reading over time.",
    "compare": "Show how two windows, segments or parts of the week differ.",
    "test": "Test one lag against a value, or for any dependence at all.",
    "plan": "Choose a kernel, and find how many days a margin takes.",
    "export": "Write a stream's reports as CSV.",
    "erase": "Erase a device, or the reports before a time.",
    "tokens": "Create, list and revoke tokens.",
    "audit": "Compute a stream's exact privacy loss.",
}


class _LazyGroup(click.Group):
    """Imports a subcommand only when it is run, and the rest of Hushwave only after `__call__`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as a process of its own. A short command spends most of its time on imports."""
        gc.disable()  # until they are done: they make many objects, and little garbage
        # numpy would start threads that spin, and that no command has work for.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # httpx would load its own command line, and with it `rich` if that is installed.
        sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_SUMMARIES.items()))

    def main(self, *args: Any, **kwargs: Any) -> Any:
        from hushwave_shared.console import print_in_utf8

        print_in_utf8()  # Here and not in the group's function, which --help does not reach.
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        from hushwave_client.cli.common import plain_errors

        with plain_errors():
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hushwave")
def main() -> None:
    """Send private readings to a Hushwave server, and ask it what they show.

    The server and the token come from HUSHWAVE_URL and HUSHWAVE_TOKEN, or --url and --token.
    """
    # The subcommand is imported by now. No collection need look at its modules, even at exit.
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
