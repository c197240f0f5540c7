"""An MQTT broker as a source.

The session is clean and the subscription at QoS 0. So the broker neither repeats a message nor
keeps samples on its disk for our return, when their times of arrival would be false.
"""

import secrets
import ssl
import threading
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from hushwave_client.live.address import Address
from hushwave_client.live.inbox import Inbox, Note
from hushwave_shared.errors import HushwaveError, InvalidInput

# A broker that vanishes without a word is noticed within twice this.
_KEEPALIVE_SECONDS = 20
# The broker is the home's own, so there is no crowd to spare, and each second away loses samples.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 2.0
_POLL_SECONDS = 0.25


class BrokerRefused(HushwaveError):
    """The broker's certificate, the password or the topic is wrong, so waiting would not help."""


class Subscription:
    def __init__(self, address: Address, ca_file: str | None, note: Note) -> None:
        self._address, self._note = address, note
        self._tls = None
        if address.uses_tls:
            try:
                self._tls = ssl.create_default_context(cafile=ca_file)
            except ssl.SSLError:
                raise InvalidInput("--ca-file", "holds no certificate in PEM form") from None
        self._has_listened = self._is_listening = False
        self._refusal: str | None = None

    def run(self, inbox: Inbox, stop: threading.Event) -> None:
        """Deliver messages until `stop` is set, and connect again whenever that fails.

        A refusal raises only at first. Once these settings have worked, it may be a broker that
        is still starting.
        """
        pause, last_trouble = _FIRST_PAUSE_SECONDS, None
        while True:
            self._is_listening, self._refusal = False, None
            trouble = self._listen(inbox, stop)
            if stop.is_set():
                return
            if self._refusal and not self._has_listened:
                raise BrokerRefused(f"broker {self._address.broker}: {self._refusal}")
            if self._is_listening:
                inbox.interrupt()
                pause, last_trouble = _FIRST_PAUSE_SECONDS, None
            if trouble != last_trouble:
                self._note(f"Waiting for broker {self._address.broker}: {trouble}.")
            last_trouble = trouble
            if stop.wait(pause):
                return
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _listen(self, inbox: Inbox, stop: threading.Event) -> str:
        """One connection, from start to end. Returns why it ended."""
        address = self._address
        client = Client(
            CallbackAPIVersion.VERSION2,
            client_id=f"hushwave{secrets.token_hex(7)}",
            userdata=inbox,
            reconnect_on_failure=False,
        )
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
        if address.username:
            client.username_pw_set(address.username, address.password)
        if self._tls:
            client.tls_set_context(self._tls)
        try:
            client.connect(address.host, address.port, _KEEPALIVE_SECONDS)
            while client.loop(_POLL_SECONDS) == MQTTErrorCode.MQTT_ERR_SUCCESS:
                if stop.is_set() or self._refusal:
                    client.disconnect()
        except ssl.SSLCertVerificationError as error:
            self._refusal = (
                f"its certificate is not trusted ({error.verify_message}); "
                "check the host's name, or give its authority's certificate with --ca-file"
            )
        except OSError as error:
            return error.strerror or str(error)
        if self._is_listening:
            return "the connection was lost"
        other = "mqtt" if address.uses_tls else "mqtts"
        return self._refusal or f"it hung up; check the port, and whether it needs {other}://"

    def _on_connect(
        self, client: Client, _: Any, flags: Any, answer: ReasonCode, *more: Any
    ) -> None:
        if not answer.is_failure:
            client.subscribe(self._address.topic)
        elif answer != "Server unavailable":
            self._refusal = (
                f"it refused to connect ({answer}); give the user as mqtt://USER@HOST/TOPIC, "
                "and the password with --password-file or HUSHWAVE_MQTT_PASSWORD"
            )

    def _on_subscribe(
        self, client: Client, _: Any, number: int, answers: list[ReasonCode], *more: Any
    ) -> None:
        if answers[0].is_failure:
            self._refusal = f"it does not let this user read {self._address.topic!r}"
            return
        self._has_listened = self._is_listening = True
        self._note(f"Listening to {self._address.topic!r} at {self._address.broker}.")

    def _on_message(self, client: Client, inbox: Inbox, message: MQTTMessage) -> None:
        # The flag marks a message that the broker had stored, at some time that nobody knows.
        if message.retain:
            inbox.retained += 1
        else:
            inbox.receive(bytes(message.payload), self._address.matched_levels(message.topic))
