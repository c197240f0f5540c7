"""`hushwave listen`: privatize a meter's live readings, from MQTT or standard input."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TextIO

import click

from hushwave_client import errors
from hushwave_client.cli.common import (
    factor,
    privacy_options,
    server_options,
    state_options,
    zone_name,
)
from hushwave_client.connection import Connection
from hushwave_client.live.address import Address
from hushwave_client.live.devices import Settings
from hushwave_client.live.lines import read_lines
from hushwave_client.live.listener import Listener, Source
from hushwave_client.live.payloads import PayloadFormat
from hushwave_client.meters import Combine, Stamp
from hushwave_client.reporter import Reporter, Unreported
from hushwave_shared.access import GrantInfo
from hushwave_shared.durations import parse_duration
from hushwave_shared.names import check_device_name

_SECONDS_TO_CHECK_TOKEN = 3.0

_note = partial(click.echo, err=True)


def _address(source: str) -> Address | None:
    return None if source == "-" else Address.parse(source)


@click.command()
@click.argument("address", metavar="SOURCE", type=_address)
@click.option("--stream", metavar="NAME", required=True, help="The stream to report to.")
@privacy_options
@click.option(
    "--value", metavar="FIELD", multiple=True, help="The sample in JSON. Repeat it to sum fields."
)
@click.option("--time", metavar="FIELD", help="Its time.  [default: when it arrives]")
@click.option("--device", metavar="FIELD", help="Its device's name.")
@click.option("--device-name", metavar="NAME", type=check_device_name, help="One name for all.")
@click.option("--cumulative", is_flag=True, help="Samples are a register: take its rises.")
@click.option(
    "--combine", type=click.Choice(["sum", "mean"]), help="Add amounts up, or average a rate."
)
@click.option(
    "--stamp", type=click.Choice(["start", "end"]), help="Which end of its interval a time is."
)
@click.option(
    "--max-gap",
    metavar="LENGTH",
    type=parse_duration,
    help="The longest silence to bridge, for a meter that publishes only on change.",
)
@click.option("--multiply", metavar="FACTOR", type=factor, help="Convert the readings' unit.")
@click.option("--timezone", metavar="ZONE", type=zone_name, help="The zone of local times.")
@click.option(
    "--password-file",
    metavar="PATH",
    type=click.File(encoding="utf-8-sig"),
    help="Holds the broker's password.  [default: $HUSHWAVE_MQTT_PASSWORD]",
)
@click.option(
    "--ca-file",
    metavar="PATH",
    type=click.Path(exists=True, dir_okay=False),
    help="The certificate authority of an mqtts broker.  [default: the system's]",
)
@state_options
@server_options
def listen(
    address: Address | None,
    value: tuple[str, ...],
    time: str | None,
    device: str | None,
    device_name: str | None,
    cumulative: bool,
    combine: Combine | None,
    stamp: Stamp | None,
    max_gap: int | None,
    multiply: float | None,
    timezone: str | None,
    password_file: TextIO | None,
    ca_file: str | None,
    **reporter_settings: Any,
) -> None:
    """Turn live samples into a reading for each slot, privatize it here, and send the report.

    SOURCE is mqtt://[USER@]HOST[:PORT]/TOPIC, mqtts:// for TLS, or - for lines of standard input.
    A message is a bare number or JSON. What a topic's + or # matches names the device.

    \b
    hushwave listen mqtt://127.0.0.1:1883/meter/p1 --stream homes --max-alpha 2 \\
        --device-name home --value import_kwh --time time --cumulative
    """
    if cumulative and combine:
        raise click.UsageError("--cumulative already gives each slot's use; leave --combine out")
    if len(set(value)) < len(value):
        raise click.UsageError("--value names one field twice, which would double it")
    if device and device_name:
        raise click.UsageError("give --device or --device-name, not both")
    if not (device or device_name or (address and address.has_wildcard)):
        raise click.UsageError(
            "name the device with --device-name, with --device, or with a + in the topic"
        )
    if ca_file and not (address and address.uses_tls):
        raise click.UsageError("--ca-file is for TLS; start the source with mqtts://")
    # An amount cannot be published before its interval is over.
    stamp = stamp or ("end" if combine == "sum" and time is None else "start")
    kind = "register" if cumulative else combine or "reading"
    settings = Settings(kind, stamp, max_gap, multiply or 1.0, timezone, device_name)
    listener = Listener(PayloadFormat(value, time, device), settings, _note)
    counts = listener.run(
        _source(address, password_file, ca_file),
        partial(_open_reporter, device_name, **reporter_settings),
    )
    click.echo(_summary(counts, reporter_settings["stream"]))
    if not listener.was_stopped:
        if counts["undelivered"]:
            raise click.ClickException("not every report is delivered; the next run sends the rest")
        if counts["bad"] and not counts["samples"]:
            raise click.ClickException("no line held a sample")


def _source(address: Address | None, password_file: TextIO | None, ca_file: str | None) -> Source:
    if address is None:
        return lambda inbox, _: read_lines(inbox)
    from hushwave_client.live.broker import Subscription  # standard input needs no extra

    password = address.password or os.environ.get("HUSHWAVE_MQTT_PASSWORD")
    if password_file:
        try:
            password = password_file.readline().rstrip("\r\n")
        except UnicodeError:
            raise click.UsageError("--password-file is not text in UTF-8") from None
    if password and not address.username:
        raise click.UsageError("a password needs its user, as in mqtt://USER@HOST/TOPIC")
    return Subscription(replace(address, password=password), ca_file, _note).run


def _open_reporter(
    device_name: str | None, url: str | None, token: str | None, allow_http: bool, **settings: Any
) -> Reporter:
    """First see, if the server is there to ask, that slots would not be spent in vain."""
    with (
        Connection(url, token, allow_http=allow_http, timeout=_SECONDS_TO_CHECK_TOKEN) as server,
        suppress(errors.Unreachable, errors.ServerError),
    ):
        grant = server.fetch(GrantInfo, "GET", "/v1/access")
        if grant.role == "read":
            raise click.ClickException("this token may only read; listen with an ingest token")
        if grant.device not in (None, device_name):
            raise click.ClickException(
                f"this token sends only as {grant.device!r}; give it as --device-name"
            )
    return Reporter(url, token=token, device=device_name, allow_http=allow_http, **settings)


def _summary(counts: Counter[str], stream: str) -> str:
    def some(name: str, noun: str) -> str:
        return f"{counts[name]:,} {noun}{'' if counts[name] == 1 else 's'}"

    waiting = f"; {counts['undelivered']:,} await the next run" if counts["undelivered"] else ""
    reports = f" in {some('reports', 'report')}" if counts["reports"] != counts["recorded"] else ""
    unreported = Unreported(counts["held"], counts["too_sparse"])
    return (
        f"Heard:    {some('samples', 'sample')} from {some('devices', 'device')}\n"
        f"Ignored:  {counts['bad']:,} bad, {counts['retained']:,} retained, "
        f"{counts['ignored']:,} repeated or late\n"
        f"Recorded: {some('recorded', 'reading')} for {stream!r}{reports}, "
        f"{counts['clipped']:,} clipped{waiting}\n"
        f"Skipped:  {counts['missing']:,} missing, "
        f"{counts['already_spent']:,} already spent"
        + (f"\nLeft out: {unreported}" if any(unreported) else "")
    )
