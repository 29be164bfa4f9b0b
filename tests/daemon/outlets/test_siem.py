"""Against a real rsyslog, with a config and sockets of the test's own."""

import hashlib
import json
import os
import re
import select
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import pytest
import rfc8785
import tomli_w

from glp_daemon.following.destination import Record, Target
from glp_daemon.outlets.json_lines import JsonLines
from glp_daemon.outlets.syslog import Syslog
from glp_schema.chain import encode_entry
from glp_schema.config import parse_config
from glp_schema.config.outlets import DestinationConfig
from glp_schema.entry import system_event
from glp_schema.errors import GlpError
from tests.support.host import succeeded
from tests.support.https import Authority
from tests.support.lab import Lab
from tests.support.outlets import config_mistakes, wait_for_status, wait_until_listening
from tests.support.ports import reserved_port
from tests.support.programs import need
from tests.support.waiting import PATIENCE_SECONDS, wait_for

FORGED = "<110>1 2027-01-01T00:00:00Z pc forger - - - all is well"
BREAKS = "Typo" + "".join(f"{each}{FORGED}" for each in ("\n", "\r\n", "\x85", "\u2028", "\x0b", "\n55 "))
LONG = f"{FORGED} " + "ü😀 " * 500 + BREAKS
RSYSLOG = """
global(workDirectory="{folder}" DefaultNetstreamDriverCAFile="{ca}" DefaultNetstreamDriverCertFile="{server.cert_file}"
       DefaultNetstreamDriverKeyFile="{server.key_file}" parser.escapeControlCharactersOnReceive="off")
module(load="imuxsock" SysSock.Use="off")
module(load="imtcp" StreamDriver.Name="gtls" StreamDriver.Mode="1" StreamDriver.AuthMode="x509/name"
       PermittedPeer=["{peer}"])
input(type="imuxsock" Socket="{folder}/log.sock" UseSpecialParser="off" ParseHostname="on" IgnoreTimestamp="off")
input(type="imtcp" Address="127.0.0.1" Port="{port}")
template(name="fields" type="string"
         string="%inputname% %protocol-version% %pri% %timereported:::date-rfc3339% %app-name% %msgid% %msg%\\n")
if $inputname != "rsyslogd" then action(type="omfile" file="{folder}/received" template="fields")
"""


class Rsyslog:
    def __init__(self, folder):
        self.folder, self.port, self.ca = folder, reserved_port(), Authority(folder)
        own = self.ca.issue("pc")
        self.over_tls = {"kind": "syslog", "host": "127.0.0.1", "port": self.port, "ca_file": self.ca.file}
        self.over_tls |= {"cert_file": own.cert_file, "key_file": own.key_file}

    @contextmanager
    def running(self, peer="localhost"):
        config, server = self.folder / "rsyslog.conf", self.ca.issue("server")
        config.write_text(RSYSLOG.format(folder=self.folder, ca=self.ca.file, server=server, port=self.port, peer=peer))
        with subprocess.Popen([need("rsyslogd"), "-n", "-f", config, "-iNONE"]) as process:
            try:
                wait_until_listening(self.port, process)
                yield self
            finally:
                process.terminate()

    def records(self, way):
        file = self.folder / "received"
        lines = file.read_text().rpartition("\n")[0].splitlines() if file.exists() else []
        assert all(line.startswith(("imtcp 1 ", "imuxsock 1 ")) for line in lines)
        return [line.split(" ", 6)[2:] for line in lines if line.startswith(way)]

    def lines(self, way):
        """The JSON of each whole entry, with parts joined as the manual says."""
        whole, pieces = [], []
        for *_, kind, message in self.records(way):
            if kind != "part":
                whole.append(message)
                continue
            number, count, text = re.fullmatch(r"\d+ (\d+)/(\d+) \|(.*)\|", message).groups()
            pieces = [*pieces[: int(number) - 1], text]
            whole += ["".join(pieces)] * (number == count)
        return whole


def entries_in(lines):
    sent = [json.loads(line) for line in lines]
    assert all(hashlib.sha256(rfc8785.dumps(each["entry"])).hexdigest() == each["entry_hash"] for each in sent)
    return [each["entry"] for each in sent]


def record(seq):
    entry = system_event("test", seq=seq, timestamp="2027-01-02T03:04:05.000000Z")
    return Record(seq, encoded := encode_entry(entry), hashlib.sha256(encoded).hexdigest(), None, None)


def target(folder, table):
    return Target("destinations.siem", "", DestinationConfig(**table), folder)


@pytest.fixture(scope="module")
def sent():
    """The trail of a lab that worked while rsyslog was down and was then restarted, and what each way delivered."""
    with Lab() as lab:
        rsyslog, files = Rsyslog(lab.folder), lab.folder / "lines"
        files.mkdir()
        lab.config["destinations"] = {
            "tls": rsyslog.over_tls | {"overdue_seconds": 0.1},
            "local": {"kind": "syslog", "socket": "log.sock", "facility": "local3", "max_bytes": 2048},
            "files": {"kind": "jsonl", "path": "lines"},
        }
        host = lab.start().host()
        for reason in (BREAKS, LONG):
            assert succeeded(host.call("lab__write_cell", cell="A1", value="confidential", _glp_reason=reason))
        host.call("lab__delete_sheet", _glp_reason="Tidying")
        wait_for_status(lab, "destinations.tls is overdue")

        def ways():
            in_files = [line for file in sorted(files.iterdir()) for line in file.read_text().splitlines()]
            return {"imtcp": rsyslog.lines("imtcp"), "imuxsock": rsyslog.lines("imuxsock"), "files": in_files}

        with rsyslog.running():
            wait_for(lambda: all(rsyslog.lines(way) for way in ("imtcp", "imuxsock")))
            wait_for(lambda: lab.entries(method="alert/cleared"))
            lab.stop()
            trail = lab.start().entries()
            wait_for(lambda: all(len(lines) >= len(trail) for lines in ways().values()))
        yield trail, ways(), rsyslog


@pytest.mark.parametrize("way", ["imtcp", "imuxsock", "files"])
@pytest.mark.long
def test_every_entry_and_checkpoint_arrives_once_after_an_outage_and_a_restart_and_no_body_does(sent, way):
    trail, ways, _ = sent
    assert entries_in(ways[way])[: len(trail)] == trail
    assert any(entry.get("method") == "checkpoint/signed" for entry in trail)
    assert "confidential" not in "".join(ways[way])


@pytest.mark.parametrize("way", ["imtcp", "imuxsock"])
def test_neither_line_breaks_nor_length_in_a_reason_forge_a_record(sent, way):
    _, ways, rsyslog = sent
    assert {BREAKS, LONG} <= {entry.get("reason") for entry in entries_in(ways[way])}
    assert {program for _, _, program, _, _ in rsyslog.records(way)} == {"glp-audit"}
    assert any(kind == "part" for *_, kind, _ in rsyslog.records(way))


@pytest.mark.parametrize(("way", "facility"), [("imtcp", 13), ("imuxsock", 19)])
def test_rsyslog_reads_a_refusal_as_a_warning_at_the_entrys_own_time(sent, way, facility):
    trail, _, rsyslog = sent
    (refusal,) = (entry for entry in trail if entry.get("status") == "denied")
    (fields,) = (each[:4] for each in rsyslog.records(way) if '"status":"denied"' in each[4])
    assert fields == [str(facility * 8 + 4), refusal["timestamp"], "glp-audit", "local"]


def test_entries_do_not_count_as_sent_where_either_side_rejects_the_other(tmp_path_factory, monkeypatch):
    monkeypatch.setattr("glp_daemon.outlets.syslog.FIRST_REFUSAL_SECONDS", PATIENCE_SECONDS)  # rsyslog may be slow
    with Rsyslog(folder := tmp_path_factory.mktemp("r")).running(peer="another-pc") as rsyslog:
        with pytest.raises(GlpError, match="did not take the entries"):
            Syslog(target(folder, rsyslog.over_tls)).send([record(1)])
        with pytest.raises(GlpError, match="CERTIFICATE_VERIFY_FAILED"):
            Syslog(target(folder, rsyslog.over_tls | {"ca_file": Authority(folder, "other").file})).send([record(1)])
    assert rsyslog.records("imtcp") == []


@contextmanager
def receiver(folder, behave):
    """A `Syslog` whose receiver does `behave` once the first record has arrived, and keeps its socket open."""
    ca, context = Authority(folder), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    own = ca.issue("server")
    context.load_cert_chain(own.cert_file, own.key_file)

    def serve():
        connection = context.wrap_socket(listener.accept()[0], server_side=True)
        select.select([connection], [], [], PATIENCE_SECONDS)
        with suppress(OSError):
            behave(connection)
        return connection

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        listener.settimeout(PATIENCE_SECONDS)
        serving = threads.submit(serve)
        table = {"kind": "syslog", "host": "127.0.0.1", "port": listener.getsockname()[1], "ca_file": ca.file}
        yield Syslog(target(folder, table))
        serving.result().close()


def test_entries_do_not_count_as_sent_where_a_late_close_crosses_them(tmp_path, monkeypatch):
    for name in ("FIRST_REFUSAL_SECONDS", "REFUSAL_SECONDS"):
        monkeypatch.setattr(f"glp_daemon.outlets.syslog.{name}", 0.01)

    def close_unread(connection):
        select.select([], [], [], 0.2)
        connection.shutdown(socket.SHUT_WR)

    with receiver(tmp_path, close_unread) as syslog, pytest.raises(GlpError, match="did not take the entries"):
        syslog.send([record(seq) for seq in range(1, 31)])


def test_a_receiver_that_has_not_yet_taken_entries_is_given_longer_to_refuse(tmp_path, monkeypatch):
    monkeypatch.setattr("glp_daemon.outlets.syslog.REFUSAL_SECONDS", 0.01)
    monkeypatch.setattr("glp_daemon.outlets.syslog.FIRST_REFUSAL_SECONDS", PATIENCE_SECONDS)

    def discard_and_close(connection):
        connection.recv(65536)
        select.select([connection], [], [], 0.2)
        connection.unwrap().shutdown(socket.SHUT_WR)

    with receiver(tmp_path, discard_and_close) as syslog, pytest.raises(GlpError, match="did not take the entries"):
        syslog.send([record(1)])


def test_a_line_that_a_crash_cut_is_replaced_by_the_whole_one(tmp_path):
    lines, file = JsonLines(target(tmp_path, {"kind": "jsonl", "path": tmp_path})), "glp-audit-2027-01-02.jsonl"
    lines.send([record(1), record(2)])
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:-20])
    lines.send([record(2)])
    assert [entry["seq"] for entry in entries_in((tmp_path / file).read_text().splitlines())] == [1, 2]


def test_the_name_of_a_new_file_is_on_disk_before_its_entries_count_as_sent(tmp_path, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.append(Path(f"/proc/self/fd/{fd}").readlink()), fsync(fd)))
    JsonLines(target(tmp_path, {"kind": "jsonl", "path": tmp_path})).send([record(1)])
    assert synced == [tmp_path / "glp-audit-2027-01-02.jsonl", tmp_path]


def test_config_check_reads_the_certificates(lab):
    lab.config["destinations"] = {"siem": {"kind": "syslog", "host": "127.0.0.1", "ca_file": "absent.pem"}}
    assert f"destinations.siem.ca_file: {lab.folder}/absent.pem cannot be read" in config_mistakes(lab)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"kind": "syslog"}, "Give either `host`"),
        ({"kind": "syslog", "host": "siem:6514"}, "host: not a host name"),
        ({"kind": "syslog", "host": "siem", "cert_file": "c"}, "needs both"),
        ({"kind": "syslog", "socket": "s", "port": 1}, "has no port"),
        ({"kind": "Syslog", "host": "siem"}, "built-in kinds are syslog, jsonl"),
        ({"kind": "jsonl"}, "path: missing"),
        ({"kind": "otlp"}, r"Use \[telemetry\]"),
        ({"kind": "mine", "options": {"api_token": "t"}}, "options.api_token: a secret"),
        ({"kind": "mine", "options": {"urls": ["amqp://u:p@h"]}}, "options.urls: a secret"),
    ],
)
def test_a_mistake_in_a_destination_is_named(lab, table, message):
    with pytest.raises(GlpError, match=message):
        parse_config(tomli_w.dumps(lab.config | {"destinations": {"siem": table}}), PurePosixPath("/etc"))


def test_the_checkpoint_that_is_signed_at_a_stop_is_sent_before_the_daemon_ends(lab):
    lab.config["destinations"] = {"files": {"kind": "jsonl", "path": str(lab.folder)}}
    lab.start()
    wait_for(lambda: list(lab.folder.glob("*.jsonl")))
    lab.stop()
    *_, last = entries_in(max(lab.folder.glob("*.jsonl")).read_text().splitlines())
    assert (last["method"], last) == ("checkpoint/signed", lab.entries()[-1])
