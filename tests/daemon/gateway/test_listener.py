"""TLS, Host and Origin, and requests that are slow, large or badly framed."""

import hashlib
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.daemon.gateway.mcp_http import call, echo, open_session, read_to_end
from tests.support.https import HttpsLab
from tests.support.ports import reserved_port
from tests.support.waiting import PATIENCE_SECONDS, wait_for


@pytest.fixture(scope="module")
def running():
    with HttpsLab() as lab:
        lab.listen |= {"hosts": ["lab-pc.example"], "origins": ["https://chat.example/"]}
        lab.listen["request_seconds"] = PATIENCE_SECONDS
        yield lab.start()


@pytest.fixture(scope="module")
def token(running):
    return running.token("ben")


def post(token, *lines, body=b""):
    head = ["POST /mcp HTTP/1.1", "host: localhost", f"authorization: Bearer {token}", "content-type: application/json"]
    return "\r\n".join([*head, *lines, "", ""]).encode() + body


def served_fingerprint(lab):
    with lab.tls() as connection:
        return hashlib.sha256(connection.getpeercert(binary_form=True)).hexdigest()


def test_only_tls_1_3_is_spoken(running):
    assert running.tls().version() == "TLSv1.3"
    older = running.ca.client_context()
    older.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises((ssl.SSLError, ConnectionResetError)):
        older.wrap_socket(running.tcp(), server_hostname="localhost")
    (plain := running.tcp()).sendall(b"GET /mcp HTTP/1.1\r\nhost: localhost\r\n\r\n")
    assert b"HTTP" not in read_to_end(plain)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "LOCALHOST.:8443"}, 200),
        ({"host": "lab-pc.example"}, 200),
        ({"host": "other.example"}, 421),
        ({"host": "localhost.other.example"}, 421),
        ({"host": "localhost@other.example"}, 400),
        ({"origin": "https://chat.example"}, 200),
        ({"origin": "https://chat.example.other.example"}, 403),
        ({"origin": "http://chat.example"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(running, token, headers, status):
    assert echo(running.https(token), **headers).status_code == status


@pytest.mark.parametrize(
    ("lines", "body", "status"),
    [
        (["content-length: 2", "transfer-encoding: chunked"], b"0\r\n\r\n", 400),
        (["content-length: 2", "content-length: 3"], b"{} ", 400),
        (["content-length: -2"], b"", 400),
        (["transfer-encoding: gzip, chunked"], b"0\r\n\r\n", 400),
        (["transfer-encoding: chunked"], b"zz\r\n", 400),
        (["x-folded: a", " b"], b"", 400),
        (["host: 127.0.0.1"], b"", 400),
        (["connection: upgrade", "upgrade: websocket"], b"", 400),
        (["x-long: " + "a" * 70_000], b"", 431),
        (["x-many: a"] * 200, b"", 431),
        ([f"content-length: {32 * 2**20 + 1}"], b"", 413),
    ],
    ids=range(11),
)
def test_a_badly_framed_or_oversized_request_is_refused_unread(running, token, lines, body, status):
    before = running.effects()
    (connection := running.tls()).sendall(post(token, *lines, body=body))
    assert connection.recv(12) == b"HTTP/1.1 %d" % status
    assert running.effects() == before


def test_a_chunked_body_past_the_limit_is_refused(running, token):
    pieces = (b" " * 2**20 for _ in range(33))
    assert (
        running.https(token).post("/mcp", content=pieces, headers={"content-type": "application/json"}).status_code
        == 413
    )
    assert running.entries(kind="local")[-1]["rule"] == "http:size"


def test_a_header_that_never_ends_is_cut_off(running):
    (connection := running.tls()).sendall(b"GET /mcp HTTP/1.1\r\nx-endless: " + b"a" * 66_000)
    assert read_to_end(connection).startswith(b"HTTP/1.1 431")


def test_a_trailer_does_not_count_as_a_header(running, token):
    head = b"POST /x HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n"
    (connection := running.tls()).sendall(head + b"0\r\nauthorization: Bearer %b\r\n\r\n" % token.encode())
    assert connection.recv(12) == b"HTTP/1.1 401"


def test_of_pipelined_requests_the_first_is_answered_and_the_connection_closed(running, token):
    (connection := running.tls()).sendall(post(token, "content-length: 2", body=b"{}") * 500)
    assert read_to_end(connection).count(b"HTTP/1.1 ") == 1


def test_idle_and_slow_connections_are_ended_and_block_nobody(running, token, request):
    def limit_requests_to(seconds):
        running.listen["request_seconds"] = seconds
        running.reload()

    request.addfinalizer(lambda: limit_requests_to(PATIENCE_SECONDS))
    quiet, head, body, dribble = (running.tls() for _ in range(4))
    head.sendall(b"POST /mcp HTTP/1.1\r\nhost: loc")
    body.sendall(post(token, "content-length: 100", body=b"{"))
    dribble.sendall(post(token, "content-length: 100000"))
    assert echo(running.https(token)).status_code == 200
    limit_requests_to(1)
    silent = running.tcp()  # a handshake keeps the limit that it began with
    dribble.settimeout(0.1)

    def dribbler_is_refused():
        with suppress(TimeoutError):
            return dribble.recv(12) == b"HTTP/1.1 408"
        dribble.sendall(b" ")
        return False

    wait_for(dribbler_is_refused)
    assert read_to_end(silent) == read_to_end(quiet) == b""
    assert read_to_end(head)[:12] == read_to_end(body)[:12] == b"HTTP/1.1 408"


def test_strangers_who_fill_every_place_keep_nobody_out_and_a_host_that_does_not_read_is_cut_off():
    with HttpsLab() as lab:
        lab.listen |= {"max_connections": 8, "request_seconds": 600}
        strangers = [connect() for connect in (lab.start().tcp, lab.tls) for _ in range(20)]
        token = lab.token("ben")
        with lab.https(token) as client:
            assert echo(client).status_code == 200
        assert read_to_end(strangers[0]) == b""
        for stranger in strangers:
            stranger.close()

        with lab.https(token).stream("POST", "/mcp", **call("lab__big", size=30_000_000)):
            lab.listen |= {"idle_seconds": 0.1, "request_seconds": 0.1}
            lab.reload()
            wait_for(lambda: ", 0 connections" in lab.json("status")["reports"]["HTTPS"])


def test_one_person_cannot_take_every_place():
    with HttpsLab() as lab:
        lab.listen["max_connections"] = 2
        ben = lab.start().https(lab.token("ben"))
        with ben.stream("GET", "/mcp", headers=open_session(ben)):
            assert echo(ben).status_code == 429
            assert echo(lab.https(lab.token("ada"))).status_code == 200


def test_a_renewed_certificate_is_served_without_a_restart_and_a_broken_one_is_not():
    with HttpsLab() as lab:
        client = lab.start().https(lab.token("ben"))
        assert echo(client).status_code == 200
        renewed = lab.ca.issue("server", days=1)
        wait_for(lambda: served_fingerprint(lab) == renewed.fingerprint)
        assert echo(client).status_code == 200
        wait_for(lambda: "Alert https certificate expiry" in lab.json("status")["reports"])
        assert lab.entries(method="listen/certificate")[-1]["detail"]["fingerprint"] == renewed.fingerprint

        Path(renewed.cert_file).write_text("half a file")
        wait_for(lambda: "Alert https certificate" in lab.json("status")["reports"])
        assert "listen.cert_file" in lab.cli("reload", status=1).stderr
        assert served_fingerprint(lab) == renewed.fingerprint


def test_a_reload_adds_and_removes_the_listener():
    with HttpsLab() as lab:
        del lab.config["listen"], lab.config["principals"]["ben"]
        token = lab.start().token("ada")
        lab.config["listen"] = lab.listen | {"port": reserved_port()}
        lab.reload()
        wait_for(lambda: "HTTPS" in lab.json("status")["reports"])
        assert echo(lab.https(token)).status_code == 200
        del lab.config["listen"]
        lab.reload()
        wait_for(lambda: "HTTPS" not in lab.json("status")["reports"])
        with pytest.raises(ConnectionRefusedError):
            lab.tcp()


def test_a_listener_that_cannot_work_stops_the_start_and_says_why():
    with HttpsLab() as lab, socket.create_server(("127.0.0.1", 0)) as taken:
        other, loose, good = lab.ca.issue("other"), lab.ca.issue("loose"), dict(lab.listen)
        Path(loose.key_file).chmod(0o644)
        for change, said in (
            ({"key_file": other.key_file}, "is not the key of"),
            ({"cert_file": loose.cert_file, "key_file": loose.key_file}, "chmod 600"),
            ({"port": taken.getsockname()[1]}, "already in use"),
            ({"bind": "127.0.0.1:8443"}, "no IP address"),
            ({"gateways": {"benn": ["ada"]}}, "Did you mean `ben`"),
        ):
            lab.config["listen"] = good | change
            lab.write_config()
            assert said in lab.cli("serve", "--config", lab.config_file, status=1, timeout=60).stderr
        assert not lab.entries(method="daemon/start")


def test_pem_files_as_windows_saves_them_work():
    with HttpsLab() as lab:
        for file in (Path(lab.listen["cert_file"]), Path(lab.listen["key_file"])):
            file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n").rstrip())
        assert lab.start().https().get("/mcp").status_code == 401


def test_a_daemon_with_no_listener_imports_none_of_it(lab):
    lab.start(prefix=[sys.executable, "-v"], stdout=subprocess.DEVNULL)
    lab.host().call("lab__echo")
    lab.stop()
    imported = {line.split("'")[1] for line in lab.log().splitlines() if line.startswith("import '")}
    lab.log_file.unlink()
    assert {name for name in imported if name.startswith("glp_daemon.gateway.")} == {"glp_daemon.gateway.part"}
    assert not imported & {"uvicorn", "httptools", "jwt", "mcp", "httpx2"}
