"""RFC 5424 records, over TLS (RFC 5425) or a local datagram socket."""

import fcntl
import socket
import ssl
import termios
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from glp_daemon.certificates import client_context
from glp_daemon.config_file import read_secret
from glp_daemon.following.destination import Record, Target
from glp_daemon.outlets.lines import HOST, line_of
from glp_schema.chain import decode_entry
from glp_schema.config.outlets import DestinationConfig
from glp_schema.entry import Entry
from glp_schema.errors import GlpError

PORT = 6514
MAX_BYTES = 8000  # rsyslog takes 8096 unless it is told otherwise
TIMEOUT_SECONDS = 5
# How long a receiver is given to refuse: until it has taken a batch, and from then on.
FIRST_REFUSAL_SECONDS, REFUSAL_SECONDS = 3, 0.5
FACILITIES = {"daemon": 3, "auth": 4, "authpriv": 10, "audit": 13} | {f"local{n}": 16 + n for n in range(8)}
WARNING, NOTICE, INFO = 4, 5, 6
PART_LABEL_BYTES = 64


def messages(record: Record, facility: int, max_bytes: int) -> Iterator[bytes]:
    """A long entry goes in parts. A receiver would cut it, and might take the rest for a record of its own."""
    entry, line = decode_entry(record.entry), line_of(record)
    start = f"<{facility * 8 + _severity(entry)}>1 {entry.timestamp} {HOST} glp-audit -"
    if len(whole := f"{start} {entry.kind} - ".encode() + line) <= max_bytes:
        yield whole
        return
    room = max_bytes - len(start) - PART_LABEL_BYTES
    offsets = range(0, len(line), room)
    for number, offset in enumerate(offsets, 1):
        yield f"{start} part - {record.seq} {number}/{len(offsets)} |".encode() + line[offset : offset + room] + b"|"


def _severity(entry: Entry) -> int:
    if entry.status in ("failed", "denied", "unknown"):
        return WARNING
    return NOTICE if entry.record_class == "config" else INFO


class Syslog:
    def __init__(self, target: Target) -> None:
        self._config: DestinationConfig = target.settings
        self._tls = _tls(self._config, target.key) if self._config.host else None
        self._refusal_seconds: float = FIRST_REFUSAL_SECONDS

    def position(self) -> None:
        """Syslog cannot be asked."""

    def send(self, records: Sequence[Record]) -> None:
        if not records:
            return
        config = self._config
        facility, max_bytes = FACILITIES[config.facility or "audit"], config.max_bytes or MAX_BYTES
        batch = (message for record in records for message in messages(record, facility, max_bytes))
        try:
            if self._tls:
                self._send_over_tls(self._tls, batch)
            else:
                self._send_locally(batch)
        except OSError as error:
            cause = f"Syslog at {config.socket or config.host} did not take the entries: {error}."
            raise GlpError(cause, "Check that it listens there, and that each side accepts the other.") from None

    def close(self) -> None:
        pass

    def _send_locally(self, batch: Iterable[bytes]) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local:
            local.settimeout(TIMEOUT_SECONDS)
            local.connect(self._config.socket or "")
            for message in batch:
                local.send(message)

    def _send_over_tls(self, tls: ssl.SSLContext, batch: Iterable[bytes]) -> None:
        """Syslog has no receipts. So each batch has its own connection, whose orderly end shows that it was read."""
        address = (self._config.host, self._config.port or PORT)
        with (
            socket.create_connection(address, TIMEOUT_SECONDS) as plain,
            tls.wrap_socket(plain, server_hostname=self._config.host) as connection,
        ):
            for message in batch:
                connection.sendall(b"%d %b" % (len(message), message))
            _end_in_good_order(connection, self._refusal_seconds)
        self._refusal_seconds = REFUSAL_SECONDS


def _end_in_good_order(connection: ssl.SSLSocket, refusal_seconds: float) -> None:
    """A receiver judges the client's certificate after the handshake, and says no only by closing first."""
    connection.settimeout(refusal_seconds)
    with suppress(TimeoutError):
        connection.recv(1)
        raise ConnectionError("it ended the connection")
    connection.settimeout(TIMEOUT_SECONDS)
    with suppress(ssl.SSLEOFError):  # some close without saying so
        connection.unwrap()
    # One that closes in answer has acknowledged every byte. Otherwise its close crossed them, however late it came.
    if any(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4))):
        raise ConnectionError("it ended the connection before it had them all")
    connection.shutdown(socket.SHUT_WR)
    while connection.recv(4096):  # one that closed with records unread resets the connection, which raises
        pass


def _tls(config: DestinationConfig, key: str) -> ssl.SSLContext:
    context = client_context(config.ca_file, f"{key}.ca_file")
    if config.cert_file and config.key_file:
        read_secret(Path(config.key_file), f"{key}.key_file")
        try:
            context.load_cert_chain(config.cert_file, config.key_file, password="")
        except OSError as error:
            cause = f"{key}.cert_file: {config.cert_file} and {config.key_file} cannot be used ({error.strerror})."
            raise GlpError(cause, "Give a certificate and its key, in PEM form and with no passphrase.") from None
    return context
