"""The command as a service, beside a real broker and a real server."""

import struct

import pytest

from hushwave_client.live.address import Address
from tests.live.telegrams import P1_OPTIONS, slots, telegrams
from tests.support.server import RunningServer, wait_until

HOME = f"--device-name home {P1_OPTIONS}"
LOGIN = ("meter", "p@ss/wörd #1")


def on(topic, payloads):
    return [(topic, payload) for payload in payloads]


def test_it_outlasts_a_broker_restart_server_outages_and_its_own_restart(
    new_broker, start, sqlite_url, reports, tmp_path
):
    broker = new_broker()
    with RunningServer(sqlite_url) as server:
        stream = server.create_stream(interval_seconds=1800)

        def publish(first_minute, last_minute, *bad):
            broker.publish(on("meter/p1", [*telegrams(first_minute, last_minute), *bad]))

        def wait_for_slots(*numbers):
            wait_until(lambda: reports(server, stream) == slots(*numbers), f"slots {numbers}")

        # Neither is there at the very first start.
        server.kill()
        broker.stop()
        service = start(broker.url("meter/p1"), server, stream, HOME)
        service.wait_for("until the server answers")
        assert service.stop() == 0
        assert "the samples are lost" in service.log
        service = start(broker.url("meter/p1"), server, stream, HOME)
        service.wait_for("Waiting for broker")
        service.wait_for("until the server answers")
        broker.start()
        service.wait_for("Listening")
        publish(0, 44)
        server.start()
        wait_for_slots(0)

        # The edge between slots 1 and 2 passes while the broker is away.
        broker.stop()
        broker.start()
        service.wait_for("Listening", times=2)
        publish(74, 124)
        wait_for_slots(0, 3)
        assert "a gap or a fault (2 so far)" in service.log

        server.kill()
        publish(126, 160, "73519 kWh")
        service.wait_for("A message was left out")
        assert service.stop() == 0
        assert "1 await the next run" in service.log
        assert "2 missing" in service.log
        written = b"".join(path.read_bytes() for path in (tmp_path / "service").iterdir())
        for sample in (b"73519", b"73522", struct.pack("<d", 73519.04), struct.pack(">d", 0.6)):
            assert sample not in written

        # It now knows the stream, and so records while the server is still away.
        service = start(broker.url("meter/p1"), server, stream, HOME)
        service.wait_for("Listening")
        service.wait_for("remembered parameters")
        publish(90, 184)
        server.start()
        wait_for_slots(0, 3, 4, 5)
        assert service.stop() == 0
        assert "2 already spent" in service.log
        assert server.http.get(f"/v1/streams/{stream.name}").json()["conflicts"] == 0


def test_a_wildcard_names_the_devices_and_retained_messages_are_ignored(
    new_broker, start, server, stream, reports
):
    broker = new_broker(login=LOGIN, tls=True)
    broker.publish(on("homes/a/p1", telegrams(0, 0)), retain=True)
    options = f"{P1_OPTIONS} --ca-file {broker.certificate}"
    url = broker.url("homes/+/p1", user=LOGIN[0])
    service = start(url, server, stream, options, HUSHWAVE_MQTT_PASSWORD=LOGIN[1])
    service.wait_for("Listening")
    # A message that is live counts, though the broker is to retain it. No later one confirms these.
    broker.publish(
        on("homes/a/p1", telegrams(2, 60)) + on("homes/b/p1", telegrams(0, 30)), retain=True
    )
    expected = slots(1, device="a") + slots(0, device="b")
    wait_until(lambda: reports(server, stream) == expected, "both homes' reports")
    assert service.stop() == 0
    assert "1 retained" in service.log
    assert LOGIN[1] not in service.log


# paho leaves the socket of a failed handshake for the garbage collector to close.
@pytest.mark.filterwarnings("ignore:unclosed <ssl.SSLSocket:ResourceWarning")
def test_a_wrong_password_or_certificate_ends_it_with_the_cause(new_broker, listen, tmp_path):
    broker = new_broker(login=LOGIN, tls=True)
    (password := tmp_path / "password").write_text("hunter2\n")
    url, options = broker.url("meter", user=LOGIN[0]), f"{HOME} --password-file {password}"
    untrusted = listen([], options, url)
    assert untrusted.exit_code == 1
    assert "certificate is not trusted" in untrusted.stderr
    refused = listen([], f"{options} --ca-file {broker.certificate}", url)
    assert refused.exit_code == 1
    assert "Not authorized" in refused.stderr


def test_two_topics_are_not_mixed_into_one_device(new_broker, start, server, stream, tmp_path):
    broker = new_broker(login=LOGIN)
    (password := tmp_path / "password").write_text(f"{LOGIN[1]}\r\n", encoding="utf-8")
    url = broker.url("meter/#", user=LOGIN[0])
    service = start(url, server, stream, f"{HOME} --password-file {password}")
    service.wait_for("Listening")
    broker.publish(on("meter/a", telegrams(0, 0)) + on("meter/b", telegrams(2, 2)))
    service.wait_for("two topics")
    assert service.process.wait() == 1


def test_sigterm_ends_it_cleanly_while_its_input_is_open(start, server, stream, reports):
    service = start("-", server, stream, HOME)
    service.process.stdin.write("\n".join([*telegrams(0, 70), "?\n"]).encode())
    service.process.stdin.flush()
    service.wait_for("left out")
    assert service.stop() == 0
    assert reports(server, stream) == slots(0, 1)


@pytest.mark.parametrize(
    ("pattern", "topic", "levels"),
    [("a/b", "a/b", ()), ("a/+/c/+", "a/x/c/y", ("x", "y")), ("+/b/#", "x/b/y/z", ("x", "y", "z"))],
)
def test_wildcards_pick_their_levels(pattern, topic, levels):
    assert Address.parse(f"mqtt://127.0.0.1/{pattern}").matched_levels(topic) == levels
